import { randomBytes, randomUUID } from "node:crypto";
import { createServer } from "node:https";
import express, { type Request, type Response } from "express";
import type { JWTPayload } from "jose";
import { createFederation, type Fault, type Federation, type Trust } from "./federation.ts";
import { serve, type Tls } from "./serve.ts";

const TOKEN_LIFETIME_SECONDS = 3599;

interface LoginOptions {
  /** The `host:port` that clients use, which is not where it listens. */
  address: string;
  storageSuffix: string;
  tls: Tls;
}

interface ApplicationOptions extends Pick<Trust, "issuer" | "subjects"> {
  audience?: string;
  /** Azure's Go SDK exchanges again before each request once its token has under 20 minutes left. */
  accessTokenSeconds?: number;
}

interface Application {
  accessTokenSeconds: number;
  secret?: string;
  federation?: Federation;
}

interface Tenant {
  id: string;
  applications: Map<string, Application>;
}

type Form = Record<string, string | undefined>;

/** A stand-in for Azure's cloud metadata and Entra's token endpoint. It starts with one service principal. */
export async function startAzureLogin({ address, storageSuffix, tls }: LoginOptions) {
  const tenant: Tenant = { id: randomUUID(), applications: new Map() };
  const principal = {
    tenantId: tenant.id,
    clientId: randomUUID(),
    clientSecret: `Abc8Q~${randomBytes(25).toString("base64url")}`,
  };
  tenant.applications.set(principal.clientId, {
    accessTokenSeconds: TOKEN_LIFETIME_SECONDS,
    secret: principal.clientSecret,
  });

  /** An application that has federated credentials and no secret. */
  function addApplication({
    audience = "api://AzureADTokenExchange",
    accessTokenSeconds = TOKEN_LIFETIME_SECONDS,
    ...trust
  }: ApplicationOptions) {
    if (trust.subjects.length > 20 || [trust.issuer, ...trust.subjects].some((text) => text.length > 600))
      throw new Error("Entra takes 20 federated credentials, with issuers and subjects of 600 characters");
    const clientId = randomUUID();
    const federation = createFederation({ ...trust, audience });
    tenant.applications.set(clientId, { accessTokenSeconds, federation });
    return { clientId, exchanges: federation.exchanges, refusals: federation.refusals };
  }

  const app = express()
    .get("/metadata/endpoints", (_request, response) => {
      response.json(describeCloud(`https://${address}`, storageSuffix));
    })
    // OpenTofu's backend asks these two first. It sends the first to login.microsoftonline.com in any cloud.
    .get("/common/discovery/instance", (_request, response) => {
      response.json({
        tenant_discovery_endpoint: `https://${address}/${tenant.id}/v2.0/.well-known/openid-configuration`,
        metadata: [{ preferred_network: address, preferred_cache: address, aliases: [address] }],
      });
    })
    .get("/:tenant/v2.0/.well-known/openid-configuration", (request, response) => {
      const url = `https://${address}/${request.params.tenant}`;
      response.json({
        issuer: `${url}/v2.0`,
        authorization_endpoint: `${url}/oauth2/v2.0/authorize`,
        token_endpoint: `${url}/oauth2/v2.0/token`,
      });
    })
    .post("/:tenant/oauth2/v2.0/token", express.urlencoded(), (request, response) =>
      grantToken(tenant, request, response),
    );
  return { ...principal, addApplication, ...(await serve(createServer(tls, app))) };
}

function describeCloud(url: string, storageSuffix: string) {
  return {
    name: "TestCloud",
    resourceManager: url,
    microsoftGraphResourceId: url,
    authentication: { loginEndpoint: url, audiences: [url], tenant: "common", identityProvider: "AAD" },
    suffixes: { storage: storageSuffix, keyVaultDns: "vault.test" },
  };
}

async function grantToken(tenant: Tenant, request: Request<{ tenant: string }>, response: Response) {
  const form: Form = request.body ?? {};
  const verdict = await authenticate(tenant, request.params.tenant, form);
  if ("error" in verdict) {
    response.status(verdict.error === "invalid_client" ? 401 : 400).json(errorBody(verdict));
    return;
  }
  response.json({
    token_type: "Bearer",
    expires_in: verdict.accessTokenSeconds,
    ext_expires_in: verdict.accessTokenSeconds,
    access_token: accessToken(tenant.id, form, verdict.accessTokenSeconds),
  });
}

interface Refusal {
  error: string;
  code: number;
  text: string;
}

const refuse = (error: string, code: number, text: string): Refusal => ({ error, code, text });

async function authenticate(tenant: Tenant, tenantId: string, form: Form): Promise<Application | Refusal> {
  if (tenantId !== tenant.id) return refuse("invalid_request", 90002, `Tenant '${tenantId}' not found.`);
  if (form.grant_type !== "client_credentials")
    return refuse("unsupported_grant_type", 70003, "The app requested an unsupported grant type.");
  if (!readResource(form))
    return refuse("invalid_scope", 1002012, `The provided value for scope ${form.scope} is not valid.`);
  const application = tenant.applications.get(form.client_id ?? "");
  if (!application)
    return refuse(
      "unauthorized_client",
      700016,
      `Application with identifier '${form.client_id}' was not found in the directory '${tenantId}'.`,
    );
  const refusal = form.client_assertion
    ? await checkAssertion(application, form)
    : checkSecret(application, form);
  return refusal ?? application;
}

/** Microsoft's own library lists OpenID's scopes after the resource's. */
const readResource = ({ scope }: Form) =>
  scope?.match(/^(\S+)\/\.default(?: (?:openid|offline_access|profile))*$/)?.[1];

function checkSecret({ secret }: Application, form: Form) {
  if (!form.client_secret)
    return refuse(
      "invalid_client",
      7000216,
      "'client_assertion', 'client_secret' or 'request' is required for the 'client_credentials' grant type.",
    );
  if (form.client_secret !== secret)
    return refuse(
      "invalid_client",
      7000215,
      `Invalid client secret provided. Ensure the secret being sent in the request is the client secret value, not the client secret ID, for a secret added to app '${form.client_id}'.`,
    );
  return undefined;
}

async function checkAssertion({ federation }: Application, form: Form) {
  if (form.client_assertion_type !== "urn:ietf:params:oauth:client-assertion-type:jwt-bearer")
    return refuse(
      "invalid_request",
      900144,
      "The request body must contain the following parameter: 'client_assertion_type'.",
    );
  if (!federation)
    return refuse(
      "invalid_client",
      70025,
      `The client '${form.client_id}' has no configured federated identity credentials.`,
    );
  const { fault, claims } = await federation.exchange(String(form.client_assertion));
  return fault && refuse("invalid_client", ...describeFault(fault, claims));
}

function describeFault(fault: Fault, { iss, aud, sub, nbf = 0, exp = 0 }: JWTPayload) {
  const date = (seconds: number) => new Date(seconds * 1000).toISOString().replace("Z", "0000Z");
  const noMatch = (claim: string, value: unknown) =>
    `No matching federated identity record found for presented assertion ${claim} '${value}'. Check your federated identity credential Subject, Audience and Issuer against the presented assertion.`;
  const faults: Record<Fault, [code: number, text: string]> = {
    malformed: [50027, "JWT token is invalid or malformed."],
    issuer: [700211, noMatch("issuer", iss)],
    audience: [700212, noMatch("audience", aud)],
    subject: [700213, noMatch("subject", sub)],
    length: [700213, noMatch("subject", sub)],
    discovery: [50166, "Request to External OIDC endpoint failed."],
    key: [700027, "Client assertion contains an invalid signature. [Reason - The key was not found.]"],
    signature: [700027, "Client assertion failed signature validation."],
    dates: [
      700024,
      `Client assertion is not within its valid time range. Current time: ${date(Date.now() / 1000)}, assertion valid from ${date(nbf)}, expiry time of assertion ${date(exp)}.`,
    ],
  };
  return faults[fault];
}

function errorBody({ error, code, text }: Refusal) {
  const [traceId, correlationId] = [randomUUID(), randomUUID()];
  const timestamp = `${new Date().toISOString().slice(0, 19).replace("T", " ")}Z`;
  return {
    error,
    error_description: `AADSTS${code}: ${text} Trace ID: ${traceId} Correlation ID: ${correlationId} Timestamp: ${timestamp}`,
    error_codes: [code],
    timestamp,
    trace_id: traceId,
    correlation_id: correlationId,
    error_uri: `https://login.microsoftonline.com/error?code=${code}`,
  };
}

/** Azurite checks a token's audience, issuer and dates, but not its signature. */
function accessToken(tenantId: string, form: Form, seconds: number) {
  const now = Math.floor(Date.now() / 1000);
  const claims = {
    aud: readResource(form),
    iss: `https://sts.windows.net/${tenantId}/`,
    iat: now - 300,
    nbf: now - 300,
    exp: now + seconds,
    appid: form.client_id,
    tid: tenantId,
  };
  const parts = [JSON.stringify({ typ: "JWT", alg: "RS256" }), JSON.stringify(claims), "unsigned"];
  return parts.map((part) => Buffer.from(part).toString("base64url")).join(".");
}

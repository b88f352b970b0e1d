import { createHash, randomBytes } from "node:crypto";
import { createServer as createPlainServer } from "node:http";
import { createServer } from "node:https";
import express, { type Request, type Response } from "express";
import { createFederation, type Fault, type Federation, type Trust } from "./federation.ts";
import type { Pki } from "./pki.ts";
import { serve } from "./serve.ts";

const HOSTS = ["sts.googleapis.com", "iamcredentials.googleapis.com", "storage.googleapis.com"];
const BUCKET = "states";
const ACCESS_TOKEN_TYPE = "urn:ietf:params:oauth:token-type:access_token";

const FAULTS: Record<Fault, [error: string, description: string]> = {
  malformed: ["invalid_grant", "Unable to parse the ID Token."],
  issuer: ["invalid_grant", "The issuer in ID Token does not match the expected one in config."],
  discovery: ["invalid_grant", "Error connecting to the given credential's issuer."],
  key: ["invalid_grant", "Unable to verify the ID Token signature."],
  signature: ["invalid_grant", "Unable to verify the ID Token signature."],
  dates: ["invalid_grant", "ID Token is stale to sign-in."],
  audience: ["invalid_grant", "The audience in ID Token does not match the expected audience."],
  length: ["invalid_request", "The size of mapped attribute google.subject exceeds the 127 bytes limit."],
  subject: ["unauthorized_client", "The given credential is rejected by the attribute condition."],
};

interface ProviderOptions extends Pick<Trust, "issuer" | "subjects"> {
  /** By default the provider's name after `//iam.googleapis.com/`, with or without `https:`. */
  audience?: string;
  accessTokenSeconds?: number;
}

interface Provider {
  federation: Federation;
  serviceAccount: string;
  accessTokenSeconds: number;
}

/**
 * A stand-in for Google's workload identity federation, and for one bucket as Terraform's gcs backend uses it.
 * Give `routes` to the proxy. `subjects` is the provider's attribute condition.
 */
export async function startGoogle(pki: Pki) {
  const providers = new Map<string, Provider>();
  const tokens = new Map<string, { provider: Provider; expires: Date }>();
  const bucket = createBucket();

  function grant(provider: Provider) {
    const token = `ya29.${randomBytes(48).toString("base64url")}`;
    const expires = new Date(Date.now() + provider.accessTokenSeconds * 1000);
    tokens.set(token, { provider, expires });
    return { token, expires };
  }

  function findCaller(request: Request) {
    const found = tokens.get(request.get("authorization")?.replace(/^Bearer /, "") ?? "");
    return found && found.expires > new Date() ? found.provider : undefined;
  }

  const app = express()
    .post("/v1/token", express.urlencoded(), async (request, response) => {
      const verdict = await authenticate(providers, request.body ?? {});
      if (Array.isArray(verdict))
        response.status(400).json({ error: verdict[0], error_description: verdict[1] });
      else
        response.json({
          access_token: grant(verdict).token,
          issued_token_type: ACCESS_TOKEN_TYPE,
          token_type: "Bearer",
          expires_in: verdict.accessTokenSeconds,
        });
    })
    .use((request, response, next) =>
      findCaller(request) ? next() : refuse(response, 401, "Invalid Credentials"),
    )
    .post("/v1/projects/-/serviceAccounts/:call", (request, response) => {
      const caller = findCaller(request);
      if (!caller || request.params.call !== `${caller.serviceAccount}:generateAccessToken`)
        return refuse(response, 403, "Permission 'iam.serviceAccounts.getAccessToken' denied on resource");
      const { token, expires } = grant(caller);
      response.json({ accessToken: token, expireTime: expires });
    })
    .use(bucket.router);
  const server = await serve(createServer(pki.issue(HOSTS), app));
  // Google's libraries have no switch for the metadata server, so they are given one that knows nothing.
  const metadata = await serve(createPlainServer(express()));

  function addProvider({ audience, accessTokenSeconds = 3600, ...trust }: ProviderOptions) {
    const id = `provider-${providers.size + 1}`;
    const name = `projects/123456789012/locations/global/workloadIdentityPools/terraform/providers/${id}`;
    const resource = `//iam.googleapis.com/${name}`;
    const federation = createFederation({
      ...trust,
      audience: audience ?? [resource, `https:${resource}`],
      maxSubjectBytes: 127,
    });
    const serviceAccount = `${id}@example.iam.gserviceaccount.com`;
    providers.set(resource, { federation, serviceAccount, accessTokenSeconds });
    return { name, serviceAccount, exchanges: federation.exchanges, refusals: federation.refusals };
  }

  return {
    addProvider,
    readObject: bucket.read,
    routes: Object.fromEntries(HOSTS.map((host) => [`${host}:443`, server.port])),
    env: { GCE_METADATA_HOST: `127.0.0.1:${metadata.port}` },
    /** The state is the object `<prefix>/default.tfstate`. */
    backend: (prefix: string) => `terraform {
  backend "gcs" {
    bucket = "${BUCKET}"
    prefix = "${prefix}"
  }
}
`,
    stop: () => Promise.all([server.stop(), metadata.stop()]),
  };
}

async function authenticate(providers: Map<string, Provider>, form: Record<string, string | undefined>) {
  if (form.grant_type !== "urn:ietf:params:oauth:grant-type:token-exchange")
    return ["unsupported_grant_type", 'Invalid value for "grant_type".'];
  if (!/^urn:ietf:params:oauth:token-type:(jwt|id_token)$/.test(form.subject_token_type ?? ""))
    return ["invalid_request", 'Invalid value for "subject_token_type".'];
  const provider = providers.get(form.audience ?? "");
  if (!provider)
    return ["invalid_target", 'The target service indicated by the "audience" parameters is invalid.'];
  const { fault } = await provider.federation.exchange(form.subject_token ?? "");
  return fault ? FAULTS[fault] : provider;
}

function refuse(response: Response, code: number, message: string) {
  response.status(code).json({ error: { code, message } });
}

function createBucket() {
  const objects = new Map<string, { content: string; generation: string }>();
  let generations = 0;

  function describe(name: string) {
    const { content = "", generation } = objects.get(name) ?? {};
    return { bucket: BUCKET, name, generation, md5Hash: createHash("md5").update(content).digest("base64") };
  }

  function meetsCondition({ query }: Request, name: string) {
    return [undefined, objects.get(name)?.generation ?? "0"].includes(query.ifGenerationMatch?.toString());
  }

  const router = express
    .Router()
    .get(`/storage/v1/b/${BUCKET}/o`, ({ query }, response) => {
      const names = [...objects.keys()].filter((name) => name.startsWith(String(query.prefix ?? "")));
      response.json({ items: names.map(describe) });
    })
    .post(
      `/upload/storage/v1/b/${BUCKET}/o`,
      express.text({ type: "multipart/related" }),
      (request, response) => {
        const name = String(request.query.name);
        if (!meetsCondition(request, name)) return refuse(response, 412, "Precondition Failed");
        const boundary = request.get("content-type")?.split("boundary=")[1];
        const [, media = ""] = String(request.body).split(`\r\n--${boundary}`);
        objects.set(name, {
          content: media.slice(media.indexOf("\r\n\r\n") + 4),
          generation: String(++generations),
        });
        response.json(describe(name));
      },
    )
    .get(`/storage/v1/b/${BUCKET}/o/:name`, ({ params: { name } }, response) => {
      if (!objects.has(name)) return refuse(response, 404, "No such object");
      response.json(describe(name));
    })
    .delete(`/storage/v1/b/${BUCKET}/o/:name`, (request, response) => {
      if (!meetsCondition(request, request.params.name)) return refuse(response, 412, "Precondition Failed");
      response.status(objects.delete(request.params.name) ? 204 : 404).end();
    })
    .get(`/${BUCKET}/*name`, ({ params }, response) => {
      const object = objects.get(params.name.join("/"));
      response.status(object ? 200 : 404).send(object?.content);
    });
  return { router, read: (name: string) => objects.get(name)?.content };
}

import { createHash, randomBytes, randomUUID } from "node:crypto";
import { createServer } from "node:http";
import { devNull } from "node:os";
import express, { type Request, type Response } from "express";
import type { JWTPayload } from "jose";
import { REGION, readSignature } from "./aws-signature.ts";
import { createFederation, type Fault, type Federation, type Trust } from "./federation.ts";
import { serve } from "./serve.ts";

const ACCOUNT = "123456789012";
const BUCKET = "states";
const STS_NAMESPACE = "https://sts.amazonaws.com/doc/2011-06-15/";

interface RoleOptions extends Pick<Trust, "issuer" | "subjects"> {
  audience?: string;
  /** The real least is 900. */
  sessionSeconds?: number;
  /** It may write only lock files, which a plan needs. */
  readOnly?: boolean;
}

interface Role {
  name: string;
  federation: Federation;
  sessionSeconds: number;
  readOnly: boolean;
}

interface Session {
  role: Role;
  arn: string;
  userId: string;
  secret: string;
  token: string;
  expires: Date;
}

interface Account {
  roles: Map<string, Role>;
  /** By access key. */
  sessions: Map<string, Session>;
  objects: Map<string, Buffer>;
}

type Refusal = [status: number, code: string, message: string];

const NOT_AUTHORIZED: Refusal = [
  403,
  "AccessDenied",
  "Not authorized to perform sts:AssumeRoleWithWebIdentity",
];
const BAD_SIGNATURE: Refusal = [
  403,
  "SignatureDoesNotMatch",
  "The request signature we calculated does not match the signature you provided.",
];
const CREDENTIAL_REFUSALS = {
  sts: {
    missing: [403, "MissingAuthenticationToken", "Request is missing Authentication Token"],
    unknown: [403, "InvalidClientTokenId", "The security token included in the request is invalid."],
    expired: [403, "ExpiredToken", "The security token included in the request is expired"],
  },
  s3: {
    missing: [403, "AccessDenied", "Access Denied"],
    unknown: [403, "InvalidAccessKeyId", "The AWS Access Key Id you provided does not exist in our records."],
    expired: [400, "ExpiredToken", "The provided token has expired."],
  },
} satisfies Record<string, Record<string, Refusal>>;

/** A stand-in for STS's web identity exchange, and for one S3 bucket as Terraform's s3 backend uses it. */
export async function startAws() {
  const account: Account = { roles: new Map(), sessions: new Map(), objects: new Map() };
  const app = express()
    .set("etag", false)
    .use(express.raw({ type: () => true, limit: "50mb" }))
    .post("/", async (request, response) => {
      const refusal = await answerSts(account, request, response);
      if (!refusal) return;
      const [status, Code, Message] = refusal;
      const fields = { Error: { Type: "Sender", Code, Message }, RequestId: randomUUID() };
      sendXml(response.status(status), "ErrorResponse", fields, STS_NAMESPACE);
    })
    .all("/:bucket{/*key}", (request, response) => {
      const refusal = answerS3(account, request, response);
      if (refusal) sendXml(response.status(refusal[0]), "Error", { Code: refusal[1], Message: refusal[2] });
    });
  const { port, stop } = await serve(createServer(app));
  const url = `http://127.0.0.1:${port}`;

  function addRole({
    audience = "sts.amazonaws.com",
    sessionSeconds = 3600,
    readOnly = false,
    ...trust
  }: RoleOptions) {
    const name = `role-${account.roles.size + 1}`;
    const arn = `arn:aws:iam::${ACCOUNT}:role/${name}`;
    const federation = createFederation({ ...trust, audience });
    account.roles.set(arn, { name, federation, sessionSeconds, readOnly });
    return { arn, exchanges: federation.exchanges, refusals: federation.refusals };
  }

  return {
    port,
    stop,
    addRole,
    readObject: (key: string) => account.objects.get(key)?.toString(),
    env: {
      AWS_ENDPOINT_URL: url,
      AWS_ENDPOINT_URL_STS: url,
      AWS_ENDPOINT_URL_S3: url,
      AWS_ENDPOINT_URL_IAM: url,
      AWS_ENDPOINT_URL_DYNAMODB: url,
      AWS_ENDPOINT_URL_SSO: url,
      AWS_REGION: REGION,
      // Neither the machine's own identity nor its user's may be tried.
      AWS_EC2_METADATA_DISABLED: "true",
      AWS_CONFIG_FILE: devNull,
      AWS_SHARED_CREDENTIALS_FILE: devNull,
    },
    backend: (key: string) => `terraform {
  backend "s3" {
    bucket         = "${BUCKET}"
    key            = "${key}"
    use_lockfile   = true
    use_path_style = true
  }
}
`,
  };
}

async function answerSts(
  account: Account,
  request: Request,
  response: Response,
): Promise<Refusal | undefined> {
  const form = new URLSearchParams(String(request.body));
  const action = form.get("Action");
  let result: Fields | Refusal;
  if (action === "AssumeRoleWithWebIdentity") result = await assumeRole(account, form);
  else if (action === "GetCallerIdentity") result = describeCaller(account, request);
  else return [400, "InvalidAction", `Could not find operation ${action} for version ${form.get("Version")}`];
  if (Array.isArray(result)) return result;
  const fields = { [`${action}Result`]: result, ResponseMetadata: { RequestId: randomUUID() } };
  sendXml(response, `${action}Response`, fields, STS_NAMESPACE);
  return undefined;
}

function describeCaller(account: Account, request: Request): Fields | Refusal {
  const session = authenticate(account, request, "sts");
  return Array.isArray(session) ? session : { Arn: session.arn, UserId: session.userId, Account: ACCOUNT };
}

async function assumeRole({ roles, sessions }: Account, form: URLSearchParams): Promise<Fields | Refusal> {
  const name = form.get("RoleSessionName") ?? "";
  if (!/^[\w+=,.@-]{2,64}$/.test(name))
    return [
      400,
      "ValidationError",
      `1 validation error detected: Value '${name}' at 'roleSessionName' failed to satisfy constraint: Member must have 2 to 64 characters of [\\w+=,.@-]`,
    ];
  const role = roles.get(form.get("RoleArn") ?? "");
  if (!role) return NOT_AUTHORIZED;
  const { fault, claims } = await role.federation.exchange(form.get("WebIdentityToken") ?? "");
  if (fault) return describeFault(fault, claims);

  const accessKeyId = `ASIA${randomBytes(8).toString("hex").toUpperCase()}`;
  const session = {
    role,
    arn: `arn:aws:sts::${ACCOUNT}:assumed-role/${role.name}/${name}`,
    userId: `AROA${accessKeyId.slice(4)}:${name}`,
    secret: randomBytes(30).toString("base64"),
    token: randomBytes(120).toString("base64"),
    expires: new Date(Date.now() + role.sessionSeconds * 1000),
  };
  sessions.set(accessKeyId, session);
  return {
    SubjectFromWebIdentityToken: String(claims.sub),
    Audience: String(claims.aud),
    Provider: String(claims.iss),
    AssumedRoleUser: { Arn: session.arn, AssumedRoleId: session.userId },
    Credentials: {
      AccessKeyId: accessKeyId,
      SecretAccessKey: session.secret,
      SessionToken: session.token,
      Expiration: session.expires.toISOString(),
    },
  };
}

function describeFault(fault: Fault, { iss, exp }: JWTPayload) {
  const invalid = (message: string): Refusal => [400, "InvalidIdentityToken", message];
  const noKey = invalid(
    "Couldn't retrieve verification key from your identity provider,  please reference AssumeRoleWithWebIdentity documentation for requirements",
  );
  const now = Math.floor(Date.now() / 1000);
  const faults: Record<Fault, Refusal> = {
    malformed: invalid("The ID Token provided is not a valid JWT."),
    issuer: invalid(`No OpenIDConnect provider found in your account for ${iss}`),
    audience: invalid("Incorrect token audience"),
    subject: NOT_AUTHORIZED,
    length: NOT_AUTHORIZED,
    discovery: noKey,
    key: noKey,
    signature: invalid("The web identity token provided could not be validated."),
    dates: [
      400,
      "ExpiredTokenException",
      `Token expired: current date/time ${now} must be before the expiration date/time ${exp}`,
    ],
  };
  return faults[fault];
}

function authenticate({ sessions }: Account, request: Request, service: "s3" | "sts"): Session | Refusal {
  const refusals = CREDENTIAL_REFUSALS[service];
  const signature = readSignature(request, service);
  if (!signature) return refusals.missing;
  const session = sessions.get(signature.accessKeyId);
  if (!session || session.token !== request.get("x-amz-security-token")) return refusals.unknown;
  if (!signature.isSignedWith(session.secret)) return BAD_SIGNATURE;
  return session.expires > new Date() ? session : refusals.expired;
}

function answerS3(
  account: Account,
  request: Request<{ bucket: string; key?: string[] }>,
  response: Response,
): Refusal | undefined {
  const { method, params } = request;
  const key = params.key?.join("/");
  const session = authenticate(account, request, "s3");
  if (Array.isArray(session)) return session;
  if (params.bucket !== BUCKET) return [404, "NoSuchBucket", "The specified bucket does not exist"];
  if (!key && method === "GET" && request.query["list-type"] === "2") {
    const Prefix = String(request.query.prefix ?? "");
    const keys = [...account.objects.keys()].filter((name) => name.startsWith(Prefix)).sort();
    const Contents = keys.map((Key) => ({ Key }));
    sendXml(response, "ListBucketResult", { Name: BUCKET, Prefix, IsTruncated: "false", Contents });
    return undefined;
  }
  if (!key || !["GET", "HEAD", "PUT", "DELETE"].includes(method))
    return [501, "NotImplemented", "The stand-in lacks this operation."];
  if (["PUT", "DELETE"].includes(method) && session.role.readOnly && !key.endsWith(".tflock")) {
    const action = method === "PUT" ? "s3:PutObject" : "s3:DeleteObject";
    return [
      403,
      "AccessDenied",
      `User: ${session.arn} is not authorized to perform: ${action} on resource: "arn:aws:s3:::${BUCKET}/${key}" because no identity-based policy allows the ${action} action`,
    ];
  }
  return answerObject(account.objects, key, request, response);
}

function answerObject(
  objects: Account["objects"],
  key: string,
  request: Request,
  response: Response,
): Refusal | undefined {
  const etag = (body: Buffer) => `"${createHash("md5").update(body).digest("hex")}"`;
  const stored = objects.get(key);
  if (request.method === "PUT") {
    if (stored && request.get("if-none-match") === "*")
      return [412, "PreconditionFailed", "At least one of the pre-conditions you specified did not hold"];
    const body: Buffer = request.body ?? Buffer.alloc(0);
    objects.set(key, body);
    response.set("etag", etag(body)).end();
  } else if (request.method === "DELETE") {
    objects.delete(key);
    response.status(204).end();
  } else {
    if (!stored) return [404, "NoSuchKey", "The specified key does not exist."];
    // Terraform downloads a state in ranges.
    const ranges = request.range(stored.length);
    const [range] = Array.isArray(ranges) ? ranges : [];
    if (range)
      response.status(206).set("content-range", `bytes ${range.start}-${range.end}/${stored.length}`);
    response.set("etag", etag(stored)).send(range ? stored.subarray(range.start, range.end + 1) : stored);
  }
  return undefined;
}

interface Fields {
  [name: string]: string | Fields | Fields[];
}

function sendXml(response: Response, root: string, fields: Fields, namespace?: string) {
  const attribute = namespace ? ` xmlns="${namespace}"` : "";
  response
    .set("x-amzn-requestid", randomUUID())
    .type("text/xml")
    .send(`<${root}${attribute}>${toXml(fields)}</${root}>`);
}

function toXml(value: string | Fields): string {
  if (typeof value === "string")
    return value.replace(/[<>&]/g, (character) => `&#${character.charCodeAt(0)};`);
  return Object.entries(value)
    .flatMap(([name, children]) => [children].flat().map((child) => `<${name}>${toXml(child)}</${name}>`))
    .join("");
}

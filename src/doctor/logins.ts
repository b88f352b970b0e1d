import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { accessWith, type CredentialSet } from "../core/requirements/access.ts";
import { diagnosisOf } from "../core/text/hints.ts";
import { parseJsonOrNull } from "../core/text/json.ts";
import type { Masker } from "../core/text/masker.ts";
import { errorMessage } from "../core/user-error.ts";
import type { Variables } from "../core/variables.ts";
import { path } from "../forges/fields.ts";
import type { HttpClient, HttpRequest } from "../system/http-client.ts";
import { findProgram } from "../system/programs.ts";
import { buildEnvironment } from "../worker/executor/environment.ts";
import { detailsForOperator } from "../worker/run.ts";
import { type Check, check, type Finding, failure, probeUrl } from "./check.ts";
import { checkRancher, rancherLogins } from "./rancher.ts";
import { goBoolean, LOGIN_TIMEOUT_MS } from "./variables.ts";

export interface LoginContext {
  http: HttpClient;
  inherited: Variables;
  withheld: string[];
  sets: Record<string, CredentialSet>;
  /** Is given each secret that is read, so that none is printed. */
  masker: Masker;
}

/** Tries the logins of the inherited environment, and of each credential set as a run would get it. */
export async function checkLogins(context: LoginContext): Promise<Check[]> {
  const checks = await Promise.all([
    checkSet(context, null),
    ...Object.keys(context.sets).map((name) => checkSet(context, name)),
  ]);
  return checks.flat();
}

async function checkSet(
  { http, inherited, withheld, sets, masker }: LoginContext,
  setName: string | null,
): Promise<Check[]> {
  const credentials = (setName !== null && sets[setName]) || {};
  const name = `Credential set ${setName}`;
  const scratchDir = await mkdtemp(join(tmpdir(), "landfall-doctor-"));
  try {
    const access = accessWith(sets, setName === null ? [] : [setName]);
    const { environment: env, injectedSecrets } = await buildEnvironment({
      inherited,
      withheld,
      access,
      gitLogins: [],
      network: http,
      scratchDir,
    });
    masker.add(injectedSecrets);
    const own = Object.keys(setName === null ? env : credentials);
    const suffix = setName === null ? "" : ` (${setName})`;
    // A client id may be shared, and only its secret come from a set.
    const setsHaveSecret = setName === null && Object.values(sets).some((set) => "ARM_CLIENT_SECRET" in set);
    const hasAzure = own.includes("ARM_CLIENT_SECRET") || (own.includes("ARM_CLIENT_ID") && !setsHaveSecret);
    return await Promise.all([
      ...(setName === null || own.length === 0 ? [] : [check(name, () => `Read ${own.join(", ")}`)]),
      ...(hasAzure ? [check(`Azure${suffix}`, () => checkAzure(http, env))] : []),
      ...rancherLogins(env)
        .filter(({ secret }) => own.includes(secret))
        .map((login) => check(`Rancher ${login.secret}${suffix}`, () => checkRancher(http, env, login))),
    ]);
  } catch (error) {
    const fix = "Mend its source on this machine, or in repos.yaml.";
    return [{ name, fix, ...failure(detailsForOperator(error) ?? errorMessage(error)) }];
  } finally {
    await rm(scratchDir, { recursive: true, force: true });
  }
}

/** With every name that the providers and the backend accept for each. */
const AZURE_CLOUDS = [
  { login: "https://login.microsoftonline.com", names: ["public", "global", "canary"] },
  {
    login: "https://login.microsoftonline.us",
    names: ["usgovernment", "usgovernmentl4", "usgovernmentl5", "dod"],
  },
  { login: "https://login.chinacloudapi.cn", names: ["china"] },
];
const OTHER_AZURE_CREDENTIAL = /^ARM_(CLIENT_CERTIFICATE|CLIENT_SECRET_FILE|OIDC_|USE_(OIDC|MSI|AKS))/;

const metadataSchema = z.object({
  authentication: z.object({ loginEndpoint: z.url({ protocol: /^https$/ }) }),
});
const tokenSchema = z.object({
  access_token: z.string().optional(),
  error_description: z.string().optional(),
});

/** Signs in as the service principal, as the azurerm backend would. Other kinds of credential are not tried. */
async function checkAzure(http: HttpClient, env: Variables): Promise<Finding> {
  const [tenant, client_id, client_secret] = [
    env.ARM_TENANT_ID,
    env.ARM_CLIENT_ID,
    env.ARM_CLIENT_SECRET,
  ].map((value) => value?.trim());
  if (!client_secret) return checkAzureWithoutSecret(env);
  if (!tenant || !client_id) {
    const detail = `${tenant ? "ARM_CLIENT_ID" : "ARM_TENANT_ID"} is not set, so the secret was not tried.`;
    return { status: "warning", detail, fix: "Set it, unless every project's Terraform files do." };
  }
  const metadataHost = env.ARM_METADATA_HOSTNAME || env.ARM_METADATA_HOST;
  const cloud = (env.ARM_ENVIRONMENT || "public").toLowerCase();
  const cloudLogin = AZURE_CLOUDS.find(({ names }) => names.includes(cloud))?.login;
  const firstUrl = metadataHost ? `https://${metadataHost}` : cloudLogin;
  if (!firstUrl)
    return failure(
      `ARM_ENVIRONMENT must be one of: ${AZURE_CLOUDS.flatMap(({ names }) => names).join(", ")}.`,
    );

  return probeUrl(http, firstUrl, "Check ARM_TENANT_ID, ARM_CLIENT_ID and ARM_CLIENT_SECRET.", async () => {
    const login = metadataHost ? await loginUrlFrom(http, firstUrl) : firstUrl;
    const form = {
      grant_type: "client_credentials",
      client_id,
      client_secret,
      scope: "https://storage.azure.com/.default",
    };
    const { status, text } = await fetchText(http, login + path`/${tenant}/oauth2/v2.0/token`, {
      method: "POST",
      headers: { "content-type": "application/x-www-form-urlencoded" },
      body: new URLSearchParams(form).toString(),
    });
    const reply = tokenSchema.safeParse(parseJsonOrNull(text)).data;
    if (status === 200 && reply?.access_token) return `Signed in as ${client_id}`;
    throw new Error(
      `${login} answered ${status}: ${reply?.error_description?.split(/[\r\n]/)[0] ?? "no token"}`,
    );
  });
}

async function loginUrlFrom(http: HttpClient, metadataUrl: string): Promise<string> {
  const { status, text } = await fetchText(http, `${metadataUrl}/metadata/endpoints?api-version=2022-09-01`);
  const metadata = metadataSchema.safeParse(parseJsonOrNull(text)).data;
  if (!metadata) throw new Error(`${metadataUrl} answered ${status}, and named no login endpoint`);
  return metadata.authentication.loginEndpoint.replace(/\/$/, "");
}

async function checkAzureWithoutSecret(env: Variables): Promise<Finding> {
  const other = Object.keys(env).find(
    (name) => OTHER_AZURE_CREDENTIAL.test(name) && env[name] && goBoolean(env[name]) !== false,
  );
  const fallback = other ?? (goBoolean(env.ARM_USE_CLI) === false ? null : findProgram(["az"], env.PATH));
  if (fallback)
    return {
      status: "warning",
      detail: `ARM_CLIENT_SECRET is not set. Terraform will use ${fallback}, which was not tried.`,
    };
  return failure("ARM_CLIENT_ID is set, but ARM_CLIENT_SECRET is not.", diagnosisOf("no-azure-credential"));
}

async function fetchText(
  http: HttpClient,
  url: string,
  request: HttpRequest = {},
): Promise<{ status: number; text: string }> {
  const { statusCode, body } = await http.request(url, {
    ...request,
    signal: AbortSignal.timeout(LOGIN_TIMEOUT_MS),
  });
  return { status: statusCode, text: await body.text() };
}

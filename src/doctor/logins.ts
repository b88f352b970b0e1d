import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { z } from "zod";
import { accessWith, type CredentialSet } from "../core/requirements/access.ts";
import { diagnosisOf } from "../core/text/hints.ts";
import { parseJsonOrNull } from "../core/text/json.ts";
import type { Masker } from "../core/text/masker.ts";
import { errorMessage } from "../core/user-error.ts";
import { path } from "../forges/fields.ts";
import type { HttpClient, HttpRequest } from "../system/http-client.ts";
import { findProgram } from "../system/programs.ts";
import { buildEnvironment } from "../worker/executor/environment.ts";
import { detailsForOperator } from "../worker/run.ts";
import { type Check, check, type Finding, failure, probeUrl, wrongToken } from "./check.ts";

const TIMEOUT_MS = 20_000;

type Variables = Record<string, string>;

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
      ...(setName === null ? [] : [check(name, () => `Read ${own.join(", ")}`)]),
      ...(hasAzure ? [check(`Azure${suffix}`, () => checkAzure(http, env))] : []),
      ...rancherLogins(env)
        .filter(({ tokenVariable }) => own.includes(tokenVariable))
        .map((login) =>
          check(`Rancher ${login.tokenVariable}${suffix}`, () => checkRancher(http, env, login)),
        ),
    ]);
  } catch (error) {
    const fix = "Mend its source on this machine, or in repos.yaml.";
    return [{ name, fix, ...failure(detailsForOperator(error) ?? errorMessage(error)) }];
  } finally {
    await rm(scratchDir, { recursive: true, force: true });
  }
}

const AZURE_LOGIN_URLS = new Map([
  ["public", "https://login.microsoftonline.com"],
  ["usgovernment", "https://login.microsoftonline.us"],
  ["china", "https://login.chinacloudapi.cn"],
]);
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
  const { ARM_TENANT_ID: tenant, ARM_CLIENT_ID: client_id, ARM_CLIENT_SECRET: client_secret } = env;
  if (!client_secret) return checkAzureWithoutSecret(env);
  if (!tenant || !client_id) {
    const detail = `${tenant ? "ARM_CLIENT_ID" : "ARM_TENANT_ID"} is not set, so the secret was not tried.`;
    return { status: "warning", detail, fix: "Set it, unless every project's Terraform files do." };
  }
  const metadataHost = env.ARM_METADATA_HOSTNAME || env.ARM_METADATA_HOST;
  const cloudLogin = AZURE_LOGIN_URLS.get((env.ARM_ENVIRONMENT || "public").toLowerCase());
  const firstUrl = metadataHost ? `https://${metadataHost}` : cloudLogin;
  if (!firstUrl)
    return failure(`ARM_ENVIRONMENT must be one of: ${[...AZURE_LOGIN_URLS.keys()].join(", ")}.`);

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
    (name) => OTHER_AZURE_CREDENTIAL.test(name) && !/^(false|0|)$/i.test(env[name] ?? ""),
  );
  const fallback =
    other ?? (/^(false|0)$/i.test(env.ARM_USE_CLI ?? "") ? null : findProgram(["az"], env.PATH));
  if (fallback)
    return {
      status: "warning",
      detail: `ARM_CLIENT_SECRET is not set. Terraform will use ${fallback}, which was not tried.`,
    };
  return failure("ARM_CLIENT_ID is set, but ARM_CLIENT_SECRET is not.", diagnosisOf("no-azure-credential"));
}

const RANCHER_VARIABLE = /^(?:TF_VAR_)?RANCHER(?:_|$)/i;
const URL_WORDS = /_(API_)?URL/i;
const TOKEN_WORDS = /_(API_|BEARER_)?TOKEN(_KEY)?/i;

interface RancherLogin {
  tokenVariable: string;
  urlVariable: string | undefined;
}

/** Pairs each token with the URL whose name is otherwise the same, or with the only URL that there is. */
function rancherLogins(env: Variables): RancherLogin[] {
  const names = Object.keys(env).filter((name) => RANCHER_VARIABLE.test(name) && env[name]);
  const urls = names.filter((name) => URL_WORDS.test(name));
  return names
    .filter((name) => TOKEN_WORDS.test(name) && !urls.includes(name))
    .map((tokenVariable) => ({
      tokenVariable,
      urlVariable:
        urls.find((name) => name.replace(URL_WORDS, "") === tokenVariable.replace(TOKEN_WORDS, "")) ??
        (urls.length === 1 ? urls[0] : undefined),
    }));
}

async function checkRancher(
  http: HttpClient,
  env: Variables,
  { tokenVariable, urlVariable }: RancherLogin,
): Promise<Finding> {
  if (urlVariable === undefined) {
    return {
      status: "warning",
      detail: `No variable gives the URL for ${tokenVariable}, so it was not tried.`,
      fix: "Set RANCHER_URL.",
    };
  }
  const given = env[urlVariable] ?? "";
  if (!/^https?:\/\//.test(given) || !URL.canParse(given))
    return failure(`${urlVariable} must be a URL that starts with https://.`);
  const api = `${given.replace(/(\/v3)?\/*$/, "")}/v3`;
  return probeUrl(http, api, `Check that ${urlVariable} is the address of Rancher.`, async () => {
    const { status } = await fetchText(http, api, {
      headers: { authorization: `Bearer ${env[tokenVariable]?.trim()}` },
    });
    if (status === 200) return "The token is accepted";
    if (status !== 401) throw new Error(`${api} answered ${status}`);
    return wrongToken(`${api} answered 401`, `Set ${tokenVariable} to a current API token.`);
  });
}

async function fetchText(
  http: HttpClient,
  url: string,
  request: HttpRequest = {},
): Promise<{ status: number; text: string }> {
  const { statusCode, body } = await http.request(url, {
    ...request,
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  return { status: statusCode, text: await body.text() };
}

import { diagnose } from "../core/text/hints.ts";
import { errorMessage } from "../core/user-error.ts";
import type { Variables } from "../core/variables.ts";
import type { HttpClient } from "../system/http-client.ts";
import { statusWithOwnTls } from "../system/own-tls.ts";
import { type Finding, failure, probeUrl, wrongToken } from "./check.ts";
import { goBoolean, LOGIN_TIMEOUT_MS } from "./variables.ts";

const RANCHER_VARIABLE = /^(?:TF_VAR_)?RANCHER(?:_|$)/i;
const URL_WORDS = /_(API_)?URL/i;
const TOKEN_WORDS = /_(API_|BEARER_)?TOKEN(_KEY)?/i;
const SECRET_KEY_WORDS = /_SECRET_KEY/i;
/** These say something about a token, and are none. */
const DESCRIBES = /_(FILE|PATH|TTL|NAME|ID)$/i;

/** The names of the variables that one configuration of the rancher2 provider gets. */
export interface RancherLogin {
  /** A whole token, or the secret key that goes with `accessKey`. */
  secret: string;
  accessKey: string | undefined;
  url: string | undefined;
  caCerts: string | undefined;
  insecure: string | undefined;
  bootstrap: string | undefined;
}

/** Gives each secret the settings whose names are otherwise the same, or else those that the provider reads itself. */
export function rancherLogins(env: Variables): RancherLogin[] {
  const names = Object.keys(env).filter((name) => RANCHER_VARIABLE.test(name) && env[name]);
  const urls = names.filter((name) => URL_WORDS.test(name));
  const named = (words: RegExp, stem: string): string | undefined =>
    names.find((name) => words.test(name) && name.replace(words, "") === stem);
  return names
    .filter((name) => !urls.includes(name) && !DESCRIBES.test(name))
    .flatMap((secret) => {
      const isToken = TOKEN_WORDS.test(secret);
      if (!isToken && !SECRET_KEY_WORDS.test(secret)) return [];
      const stem = secret.replace(isToken ? TOKEN_WORDS : SECRET_KEY_WORDS, "");
      const setting = (words: RegExp): string | undefined => named(words, stem) ?? named(words, "RANCHER");
      const accessKey = isToken ? undefined : setting(/_ACCESS_KEY/i);
      // The provider prefers a token to a pair of keys.
      if (!isToken && (!accessKey || named(TOKEN_WORDS, stem))) return [];
      return {
        secret,
        accessKey,
        url: named(URL_WORDS, stem) ?? (urls.length === 1 ? urls[0] : undefined),
        caCerts: setting(/_CA_CERTS?/i),
        insecure: setting(/_INSECURE/i),
        bootstrap: named(/_BOOTSTRAP/i, stem),
      };
    });
}

export async function checkRancher(http: HttpClient, env: Variables, login: RancherLogin): Promise<Finding> {
  const { secret, accessKey, url, caCerts, insecure, bootstrap } = login;
  const read = (name: string | undefined): string => (name === undefined ? "" : (env[name] ?? ""));
  if (url === undefined) {
    const detail = `No variable gives the URL for ${secret}, so it was not tried.`;
    return { status: "warning", detail, fix: "Set RANCHER_URL." };
  }
  if (!/^https?:\/\//i.test(read(url)) || !URL.canParse(read(url)))
    return failure(`${url} must be a URL that starts with https://.`);
  const notBoolean = [insecure, bootstrap].find((name) => name && goBoolean(read(name)) === null);
  if (notBoolean) return failure(`${notBoolean} must be true or false.`);
  if (goBoolean(read(bootstrap))) {
    const detail = `${bootstrap} is on, and the provider then refuses a token, so ${secret} was not tried.`;
    return { status: "warning", detail, fix: "Unset one of them, unless the Terraform files override it." };
  }
  if (caCerts && !read(caCerts).includes("-----BEGIN CERTIFICATE-----"))
    return failure(`${caCerts} must hold the certificates themselves, as PEM, and not a path.`);

  // The provider drops the URL's path.
  const api = `${new URL(read(url)).origin}/v3`;
  const token = [accessKey, secret].flatMap((name) => (name ? read(name).trim() : [])).join(":");
  const tls = { ca: read(caCerts) || undefined, verifies: !goBoolean(read(insecure)) };
  return probeUrl(http, api, `Check that ${url} is the address of Rancher.`, async () => {
    const request = {
      headers: { authorization: `Bearer ${token}` },
      signal: AbortSignal.timeout(LOGIN_TIMEOUT_MS),
    };
    try {
      const status = await statusWithOwnTls(http, api, request, tls);
      if (status === 401) return wrongToken(`${api} answered 401`, `Set ${secret} to a current API token.`);
      if (status !== 200) throw new Error(`${api} answered ${status}`);
      return `The token is accepted${tls.verifies ? "" : `. The certificate is not checked, as ${insecure} asks`}`;
    } catch (error) {
      if (!caCerts || diagnose(errorMessage(error))?.cause !== "unknown-ca") throw error;
      const fix = `Put Rancher's CA in ${caCerts}. While that is set, the provider trusts no other.`;
      return { ...failure(errorMessage(error)), fix };
    }
  });
}

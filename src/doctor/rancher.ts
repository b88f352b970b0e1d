import type { HttpClient } from "../system/http-client.ts";
import { type Finding, failure } from "./check.ts";
import { fetchText, reach } from "./reach.ts";

const VARIABLE = /^(?:TF_VAR_)?RANCHER(?:_|$)/i;
const URL_WORDS = /_(API_)?URL/i;
const TOKEN_WORDS = /_(API_|BEARER_)?TOKEN(_KEY)?/i;

export interface RancherLogin {
  tokenVariable: string;
  urlVariable: string | undefined;
}

/** Pairs each token with the URL whose name is otherwise the same, or with the only URL that there is. */
export function rancherLogins(env: Record<string, string>): RancherLogin[] {
  const names = Object.keys(env).filter((name) => VARIABLE.test(name) && env[name]);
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

export async function checkRancher(
  http: HttpClient,
  env: Record<string, string>,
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
  return reach(http, api, `Check that ${urlVariable} is the address of Rancher.`, async () => {
    const { status } = await fetchText(http, api, {
      headers: { authorization: `Bearer ${env[tokenVariable]?.trim()}` },
    });
    if (status === 200) return "The token is accepted";
    if (status !== 401) throw new Error(`${api} answered ${status}`);
    return {
      status: "failed",
      detail: `${api} answered 401`,
      cause: "wrong-token",
      fix: `Set ${tokenVariable} to a current API token.`,
    };
  });
}

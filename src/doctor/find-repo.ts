import { isNetworkAddress } from "../core/git-address.ts";
import { errorMessage } from "../core/user-error.ts";
import type { Forge, FoundRepo } from "../forges/forge.ts";
import { type Finding, failure } from "./check.ts";

export interface Located extends FoundRepo {
  forge: Forge;
}

/** One way to read what was typed. */
interface Candidate {
  /** Null if it names no host. */
  host: string | null;
  path: string;
}

const NAME_FIX =
  "Check the name, and that Landfall's account may read the repository. On Bitbucket Data Center, give its URL or PROJECTKEY/slug.";

/** Finds a repository by its id, its full name, or its web or clone URL. Otherwise it says why not. */
export async function findRepo(forges: Forge[], typed: string): Promise<Located | Finding> {
  // A login or a query that ended up in the path may be a secret, and is neither sent nor shown.
  const candidates = candidatesFor(typed.trim()).filter(({ path }) => !/[@:?]/.test(path));
  const [first] = candidates;
  if (!first) {
    const fix = "Give the repository's id, its owner/name, or its web or clone URL.";
    return { status: "failed", detail: "--repo names no repository.", fix };
  }
  const named = forges.filter(({ baseUrl }) => candidates.some(({ host }) => host === hostOf(baseUrl)));
  // Landfall may call a forge by another name than people do.
  const asked = named.length > 0 ? named : forges;
  const answers = await Promise.allSettled(asked.map((forge) => search(forge, candidates)));
  const hits = answers.flatMap((answer) => (answer.status === "fulfilled" && answer.value) || []);
  const matches = hits.filter(({ isOnHost }) => isOnHost).map(({ located }) => located);
  const [match, other] = matches;
  if (match && !other) return match;
  if (match) {
    const ids = matches.map(({ repo }) => repo.id).join(" and ");
    return { status: "failed", detail: `The name fits ${ids}.`, fix: "Give one of these ids, or its URL." };
  }
  const refusal = answers.find((answer) => answer.status === "rejected");
  if (refusal) {
    const fix = "Check that the token is current, and that it may read repositories.";
    return { fix, ...failure(errorMessage(refusal.reason)) };
  }
  // A URL is not repeated as it was typed, since it may hold a token.
  const name = first.host === null ? first.path : `${first.host}/${first.path}`;
  const elsewhere = hits[0] ? ` There is ${hits[0].located.repo.id}, on another host.` : "";
  const detail = `${name} was not found on ${asked.map((forge) => forge.name).join(" or ")}.${elsewhere}`;
  return { status: "failed", detail, fix: NAME_FIX };
}

async function search(
  forge: Forge,
  candidates: Candidate[],
): Promise<{ located: Located; isOnHost: boolean } | null> {
  for (const { host, path } of candidates) {
    for (const fullName of host === null ? [path] : fullNamesIn(path, forge.baseUrl)) {
      const found = await forge.findRepo(fullName);
      if (!found) continue;
      const hosts = [found.repo.id.split("/")[0]?.toLowerCase(), hostOf(found.url), hostOf(forge.baseUrl)];
      return { located: { ...found, forge }, isOnHost: host === null || hosts.includes(host) };
    }
  }
  return null;
}

function candidatesFor(typed: string): Candidate[] {
  // Git would take `host:3000/owner/name` for ssh, but people mean a port.
  const address = /^[^/@:]+:\d+\/.+\//.test(typed) ? `https://${typed}` : typed;
  if (isNetworkAddress(address)) {
    const text = address.includes("://") ? address : `ssh://${address.replace(/:(?!.*\])\/?/, "/")}`;
    if (!URL.canParse(text)) return [];
    const url = new URL(text);
    return [{ host: url.hostname.toLowerCase(), path: trimPath(decoded(url.pathname)) }];
  }
  const path = trimPath(typed);
  const [host = "", ...rest] = path.split("/");
  if (rest.length === 0) return [];
  // `a/b/c` is an id, or a repository in a subgroup.
  const asId =
    rest.length > 1 && !host.includes("@") ? [{ host: host.toLowerCase(), path: rest.join("/") }] : [];
  return [{ host: null, path }, ...asId];
}

/** The names that a URL's path may hold. A web URL may lead to any page of the repository. */
function fullNamesIn(urlPath: string, baseUrl: string): Set<string> {
  const prefix = `${new URL(baseUrl).pathname.replace(/\/$/, "")}/`.slice(1);
  const paths = urlPath.startsWith(prefix) ? [urlPath.slice(prefix.length), urlPath] : [urlPath];
  return new Set(
    paths.flatMap((path) => {
      const [, kind, owner, name] = /^(projects|users)\/([^/]+)\/repos\/([^/]+)/.exec(path) ?? [];
      if (name) return [`${kind === "users" ? "~" : ""}${owner}/${name}`];
      const [whole = ""] = path.split("/-/");
      return [whole, whole.replace(/^scm\//, ""), whole.split("/").slice(0, 2).join("/")];
    }),
  );
}

function trimPath(path: string): string {
  return path.replace(/^\/+|(\.git)?\/*$/g, "");
}

function decoded(path: string): string {
  try {
    return decodeURIComponent(path);
  } catch {
    return path;
  }
}

function hostOf(url: string): string {
  return new URL(url).hostname;
}

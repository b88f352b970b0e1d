import { posix } from "node:path";
import { resolveAddress, withoutLogin } from "../../core/git-address.ts";
import { UserError } from "../../core/user-error.ts";
import { GitFailed, type RunGit, readConfigBlob } from "./git.ts";
import { gitlinksIn } from "./listing.ts";
import type { Listing } from "./tree.ts";

export const GITMODULES = ".gitmodules";
/** Nested ones count. Submodules that repeat each other could otherwise stand for any number. */
export const MAX_SUBMODULES = 500;

/** The superproject or one of its submodules, at one commit. */
export interface Repository {
  /** Relative to the checkout's root, and empty for the superproject. */
  path: string;
  address: string;
  /** Relative to `path`, without what is in its submodules. */
  files: Listing;
}

export interface Submodule {
  /** Relative to the checkout's root. */
  path: string;
  commit: string;
  /** Never a relative one. Null if `.gitmodules` gives none. */
  address: string | null;
  /** It has `update = none`. */
  isSkipped: boolean;
}

/** A repository's own submodules. `git` runs where its objects are. */
export async function submodulesOf(parent: Repository, git: RunGit): Promise<Submodule[]> {
  const paths = gitlinksIn(parent.files);
  const file = parent.files.get(GITMODULES);
  const config = paths.length > 0 && file ? await readSettings(git, file.blob) : new Map<string, string>();
  const sections = new Map<string, string>();
  for (const [key, value] of config)
    if (/^submodule\..+\.path$/s.test(key)) sections.set(value, key.slice(0, -".path".length));
  return paths.map((path) => {
    const setting = (name: string): string | undefined =>
      sections.has(path) ? config.get(`${sections.get(path)}.${name}`) : undefined;
    const url = setting("url");
    return {
      path: posix.join(parent.path, path),
      commit: parent.files.get(path)?.blob ?? "",
      address: url ? resolveAddress(parent.address, url) : null,
      isSkipped: setting("update") === "none",
    };
  });
}

/** A file that git cannot parse gives no addresses, so a pull request that fixes it can still be compared with it. */
function readSettings(git: RunGit, blob: string): Promise<Map<string, string>> {
  return readConfigBlob(git, blob).catch((error: unknown) => {
    if (error instanceof GitFailed && error.exitCode !== undefined) return new Map();
    throw error;
  });
}

export function cannotFetch({ path, address }: Submodule, reason: string, cause?: unknown): UserError {
  const from = address === null ? "" : ` from ${withoutLogin(address)}`;
  return new UserError(`The submodule ${path} could not be fetched${from}. ${reason}`, { cause });
}

export function tooManySubmodules(): UserError {
  return new UserError(`The repository has more than ${MAX_SUBMODULES} submodules.`);
}

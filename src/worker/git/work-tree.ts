import { randomUUID } from "node:crypto";
import { cpSync } from "node:fs";
import { lstat } from "node:fs/promises";
import { join, posix } from "node:path";
import { isNetworkAddress } from "../../core/git-address.ts";
import { UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import { ifExists } from "../../system/files.ts";
import { ProgramFailed } from "../../system/programs.ts";
import type { WaitFor } from "../../system/slots.ts";
import type { Executor } from "../executor/executor.ts";
import { GitFailed, gitEnvironment, objectFormatOf, splitAtNul, withGitConfig } from "./git.ts";
import type { Mirror } from "./mirror.ts";
import type { Repository } from "./submodules.ts";
import type { Listing } from "./tree.ts";

/** Leaves room under any system's limit on the length of a command. */
const PATHS_AT_ONCE = 200;

/** Where a run checks out, and what starts git there. */
export interface CheckoutTarget {
  root: string;
  scratchDir: string;
  executor: Executor;
  /** The run's own variables, for what is fetched without the forge's token. */
  environment: Variables;
  waitFor?: WaitFor;
}

/** How the files differ from the commit, ignored ones included. A new directory is listed as a whole. */
export interface Differences {
  written: string[];
  deleted: string[];
}

/** The directory of the superproject or of one submodule. Only the run's executor starts git in it. */
export class WorkTree implements Repository {
  readonly path: string;
  readonly address: string;
  readonly commit: string;
  readonly dir: string;
  readonly mirror: Mirror;
  readonly target: CheckoutTarget;
  /** Known once it has been checked out. */
  files: Listing = new Map();
  hasLfsFiles = false;
  #leftOut: string[] = [];
  /** Git calls a file modified at once if it was committed without the LFS filter that it has now. With their ctimes. */
  readonly #modifiedAtOnce = new Map<string, bigint | undefined>();
  /** Points git to the index as the checkout left it. */
  #asCheckedOut: Variables = {};

  constructor(
    { path, address, commit }: Pick<WorkTree, "path" | "address" | "commit">,
    mirror: Mirror,
    target: CheckoutTarget,
  ) {
    this.path = path;
    this.address = address;
    this.commit = commit;
    this.dir = join(target.root, path);
    this.mirror = mirror;
    this.target = target;
  }

  /** Reads none of the host's configuration, so that every worker writes the same files. */
  readonly git = (args: string[], variables: Variables = {}, input?: string): Promise<string> =>
    this.#run(args, { ...gitEnvironment(this.dir, this.mirror.options), ...variables }, input);

  /** Runs a command that fetches from `address` as a step would: with the run's proxy, CA and logins. */
  async gitAsStep(address: string, args: string[]): Promise<string> {
    if (!isNetworkAddress(address))
      throw new UserError("Only http, https, ssh and git addresses are fetched.");
    // As git does for the addresses in .gitmodules, this turns off every protocol that is not known to be safe.
    const limits = { GIT_PROTOCOL_FROM_USER: "0", GIT_TERMINAL_PROMPT: "0" };
    const fetched = this.#run(args, { ...this.target.environment, ...limits });
    return this.target.waitFor?.(fetched) ?? fetched;
  }

  /** A repository without files, which borrows the mirror's objects. Scripts find its address as `origin`. */
  async cloneMirror(into: string, options: string[]): Promise<void> {
    // Before 2.41, git does not learn the object format from a repository that has no branches.
    const format = { GIT_DEFAULT_HASH: objectFormatOf(this.commit) };
    const fromMirror = withGitConfig(format, [[`url.${this.mirror.dir}.insteadOf`, this.address]]);
    await this.git(["clone", "--shared", "--no-checkout", ...options, "--", this.address, into], fromMirror);
  }

  /** Removes what has no real content, so that nothing takes it for that. Git does not count it as deleted. */
  async leaveOut(paths: string[]): Promise<void> {
    for (let start = 0; start < paths.length; start += PATHS_AT_ONCE)
      await this.git(["update-index", "--skip-worktree", "--", ...paths.slice(start, start + PATHS_AT_ONCE)]);
    for (const path of paths) await this.target.executor.files.remove(join(this.dir, path));
    this.#leftOut = [...this.#leftOut, ...paths];
  }

  /** A step may change the index. A copy keeps its time, by which git knows which files to read again. */
  async rememberIndex(): Promise<void> {
    const gitDir =
      this.path === "" ? join(this.dir, ".git") : await this.git(["rev-parse", "--absolute-git-dir"]);
    const copy = join(this.target.scratchDir, `index-${randomUUID()}`);
    cpSync(join(gitDir, "index"), copy, { preserveTimestamps: true });
    this.#asCheckedOut = { GIT_DIR: gitDir, GIT_WORK_TREE: this.dir, GIT_INDEX_FILE: copy };
    if (!this.hasLfsFiles) return;
    for (const path of splitAtNul(await this.git(["ls-files", "-z", "--modified"], this.#asCheckedOut)))
      this.#modifiedAtOnce.set(path, await this.#ctimeOf(path));
  }

  /** Relative to the checkout's root. What is in a submodule is left to that submodule's own work tree. */
  async differences(): Promise<Differences> {
    if (this.path !== "") {
      const stats = await ifExists(lstat(this.dir));
      if (!stats?.isDirectory()) return { written: stats ? [this.path] : [], deleted: [this.path] };
    }
    const args = ["ls-files", "-t", "-z", "--others", "--directory", "--modified", "--deleted"];
    const lines = splitAtNul(await this.git(args, this.#asCheckedOut));
    const tagged = (...tags: string[]): string[] =>
      lines
        .filter((line) => tags.includes(line.charAt(0)))
        .map((line) => line.slice(2))
        .filter((path) => !this.files.get(path)?.isSubmodule);
    const deleted = tagged("R");
    const untouched = new Set<string>();
    for (const [path, ctime] of this.#modifiedAtOnce)
      if (ctime === (await this.#ctimeOf(path))) untouched.add(path);
    const written = tagged("?", "C").filter((path) => !deleted.includes(path) && !untouched.has(path));
    for (const path of this.#leftOut) if (await ifExists(lstat(join(this.dir, path)))) written.push(path);
    return { written: this.#fromRoot(written), deleted: this.#fromRoot(deleted) };
  }

  /** The new files that .gitignore does not cover, relative to the checkout's root. */
  async untracked(): Promise<string[]> {
    if (this.path !== "" && !(await ifExists(lstat(this.dir)))?.isDirectory()) return [];
    const args = ["ls-files", "-z", "--others", "--exclude-standard"];
    return this.#fromRoot(splitAtNul(await this.git(args, this.#asCheckedOut)));
  }

  async #ctimeOf(path: string): Promise<bigint | undefined> {
    return (await ifExists(lstat(join(this.dir, path), { bigint: true })))?.ctimeNs;
  }

  #fromRoot(paths: string[]): string[] {
    return paths.map((path) => posix.join(this.path, path));
  }

  #run(args: string[], env: Variables, input?: string): Promise<string> {
    const { signal } = this.mirror.options;
    return this.target.executor
      .outputOf({
        argv: ["git", ...args],
        cwd: this.dir,
        env,
        input,
        signal,
        maxBytes: Number.POSITIVE_INFINITY,
      })
      .catch((error: unknown) => {
        throw error instanceof ProgramFailed
          ? new GitFailed(error.exitCode, "", error.stderr || error.message)
          : error;
      });
  }
}

/** Why a fetch without the token failed. `refusal` is why the token was withheld, if the address is the forge's. */
export function explainFetch(error: unknown, refusal: string | null): string {
  if (!(error instanceof GitFailed || error instanceof UserError)) throw error;
  const said = error.message.replace(/^Cloning into .*\n/, "").trim();
  return refusal === null
    ? said
    : `Landfall did not fetch it with the forge's token, since ${refusal}.\n${said}`;
}

import { dirname } from "node:path";
import { GitError, GitPluginError, type SimpleGit, simpleGit } from "simple-git";
import { UserError } from "../../core/user-error.ts";

/** `merge-tree --write-tree` came with it. */
const OLDEST_GIT = { major: 2, minor: 38 };

/**
 * Git reads none of the host's configuration, and commits as a fixed person at a fixed time. So every worker
 * builds the same merge commit. Stored plans name that commit, so these values must never change.
 */
const FIXED_ENVIRONMENT = {
  LC_ALL: "C",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_TERMINAL_PROMPT: "0",
  GIT_AUTHOR_NAME: "Landfall",
  GIT_AUTHOR_EMAIL: "landfall@localhost",
  GIT_AUTHOR_DATE: "946684800 +0000",
  GIT_COMMITTER_NAME: "Landfall",
  GIT_COMMITTER_EMAIL: "landfall@localhost",
  GIT_COMMITTER_DATE: "946684800 +0000",
};

export interface GitOptions {
  /** The PATH on which git is found. It gets no other variable of the worker's. */
  path: string | undefined;
  signal?: AbortSignal;
  /** What git reads on stdin. */
  input?: string;
  /** It travels in the environment, which other users of the machine cannot read. */
  config?: Record<string, string>;
  /** Sees stdout while git is still running. */
  onOutput?(chunk: Buffer): void;
}

/** Git ran, and exited with a code other than 0. */
export class GitFailed extends GitError {
  readonly exitCode: number | undefined;
  readonly stdout: string;

  constructor(exitCode: number | undefined, stdout: string, stderr: string) {
    super(undefined, stdout + stderr);
    this.exitCode = exitCode;
    this.stdout = stdout;
  }
}

/** Git in one of the worker's own mirrors. In a checkout it is started by the run's executor instead. */
export function gitIn(dir: string, options: GitOptions): SimpleGit {
  const env = gitEnvironment(dir, options);
  const text = (chunks: Buffer[]): string => Buffer.concat(chunks).toString();
  return simpleGit({
    baseDir: dir,
    abort: options.signal,
    input: () => options.input,
    strict: true,
    allowEnvironment: Object.keys(env),
    allowConfig: Object.keys(options.config ?? {}),
    completion: { onClose: true, onExit: false },
    // By default the exit code is lost, and a failure that prints nothing on stderr passes for success.
    errors: (error, { exitCode, stdOut, stdErr }) =>
      exitCode === 0 || error instanceof GitPluginError
        ? error
        : new GitFailed(exitCode, text(stdOut), text(stdErr)),
  })
    .env(env)
    .outputHandler((_command, stdout) => {
      if (options.onOutput) stdout.on("data", options.onOutput);
      // simple-git sleeps for 50 ms after a command that printed nothing, so it is handed an empty chunk.
      stdout.once("end", () => stdout.emit("data", Buffer.alloc(0)));
    });
}

export function gitEnvironment(dir: string, { path = "", config = {} }: GitOptions): Record<string, string> {
  // If `dir` is no repository, git must not settle for one that is above it.
  const env = { ...FIXED_ENVIRONMENT, PATH: path, GIT_CEILING_DIRECTORIES: dirname(dir) };
  return withGitConfig(env, Object.entries(config));
}

/** Adds to whatever settings the environment already passes to git. */
export function withGitConfig(
  env: Record<string, string>,
  settings: [key: string, value: string][],
): Record<string, string> {
  if (settings.length === 0) return env;
  const first = Number(env.GIT_CONFIG_COUNT) || 0;
  const added = settings.flatMap(([key, value], index) => [
    [`GIT_CONFIG_KEY_${first + index}`, key],
    [`GIT_CONFIG_VALUE_${first + index}`, value],
  ]);
  return { ...env, ...Object.fromEntries(added), GIT_CONFIG_COUNT: String(first + settings.length) };
}

export function objectFormatOf(id: string): "sha1" | "sha256" {
  return id.length === 64 ? "sha256" : "sha1";
}

/** Runs git in some repository, and returns what it printed. */
export type RunGit = (args: string[]) => Promise<string>;

/** The settings in a committed file, such as `.gitmodules`. Of a key that is repeated, the last value counts. */
export async function readConfigBlob(git: RunGit, blob: string): Promise<Map<string, string>> {
  const entries = splitAtNul(await git(["config", "--no-includes", "--null", "--list", "--blob", blob]));
  return new Map(
    entries.map((entry) => {
      const [key = "", ...value] = entry.split("\n");
      return [key, value.join("\n")];
    }),
  );
}

export function splitAtNul(output: string): string[] {
  return output.split("\0").filter(Boolean);
}

export function asLines(items: string[]): string {
  return items.map((item) => `${item}\n`).join("");
}

/** Stops git, and gives null, once it has printed too much. `run` starts it with the options that it is given. */
export async function unlessTooMuch<T>(
  options: GitOptions,
  isTooMuch: (chunk: Buffer) => boolean,
  run: (options: Partial<GitOptions>) => Promise<T>,
): Promise<T | null> {
  const tooMuch = new AbortController();
  const signal = AbortSignal.any([tooMuch.signal, ...(options.signal ? [options.signal] : [])]);
  try {
    const output = await run({ signal, onOutput: (chunk) => isTooMuch(chunk) && tooMuch.abort() });
    return tooMuch.signal.aborted ? null : output;
  } catch (error) {
    if (tooMuch.signal.aborted) return null;
    throw error;
  }
}

/** Returns the version. */
export async function checkGit(options: GitOptions): Promise<string> {
  const { installed, major, minor } = await gitIn(".", options)
    .version()
    .catch(() => ({ installed: false, major: 0, minor: 0 }));
  if (major > OLDEST_GIT.major || (major === OLDEST_GIT.major && minor >= OLDEST_GIT.minor))
    return `${major}.${minor}`;
  const found = installed ? `git is version ${major}.${minor}` : "git is not on PATH";
  throw new UserError(
    `${found}. Install git ${OLDEST_GIT.major}.${OLDEST_GIT.minor} or later (apt install git, dnf install git, or brew install git), or set --workers=0.`,
  );
}

import { type SimpleGit, simpleGit } from "simple-git";
import { UserError } from "../../core/user-error.ts";

/** `merge-tree --write-tree` came with it. */
const OLDEST_GIT = { major: 2, minor: 38 };

/** Git reads nothing of the host's configuration, so every worker merges alike. */
const FIXED_ENVIRONMENT = {
  LC_ALL: "C",
  GIT_CONFIG_GLOBAL: "/dev/null",
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_TERMINAL_PROMPT: "0",
};

export interface GitContext {
  /** The PATH on which git is found. It is given no other variable of ours. */
  path: string | undefined;
  signal?: AbortSignal;
  /** What git reads on stdin. */
  input?: string | Buffer;
}

/** `config` travels in the environment, which other users of the machine cannot read. */
export function gitIn(
  dir: string,
  { path = "", signal, input }: GitContext,
  config: Record<string, string> = {},
): SimpleGit {
  const entries = Object.entries(config);
  const env = {
    ...FIXED_ENVIRONMENT,
    PATH: path,
    GIT_CONFIG_COUNT: String(entries.length),
    ...Object.fromEntries(
      entries.flatMap(([key, value], index) => [
        [`GIT_CONFIG_KEY_${index}`, key],
        [`GIT_CONFIG_VALUE_${index}`, value],
      ]),
    ),
  };
  return (
    simpleGit({
      baseDir: dir,
      abort: signal,
      input: () => input,
      strict: true,
      allowEnvironment: Object.keys(env),
      allowConfig: Object.keys(config),
      completion: { onClose: true, onExit: false },
      // By default a failure that prints nothing on stderr passes for success.
      errors: (error, { exitCode, stdOut, stdErr }) =>
        error ?? (exitCode === 0 ? undefined : Buffer.concat([...stdOut, ...stdErr])),
    })
      .env(env)
      // simple-git sleeps for 50 ms after a command that printed nothing, so it is handed an empty chunk.
      .outputHandler((_command, stdout) => stdout.once("end", () => stdout.emit("data", Buffer.alloc(0))))
  );
}

export function objectFormatOf(id: string): "sha1" | "sha256" {
  return id.length === 64 ? "sha256" : "sha1";
}

export function splitAtNul(output: string): string[] {
  return output.split("\0").filter(Boolean);
}

/** Returns the version. */
export async function checkGit(context: GitContext): Promise<string> {
  const { installed, major, minor } = await gitIn(".", context)
    .version()
    .catch(() => ({ installed: false, major: 0, minor: 0 }));
  if (major > OLDEST_GIT.major || (major === OLDEST_GIT.major && minor >= OLDEST_GIT.minor))
    return `${major}.${minor}`;
  const found = installed ? `git is version ${major}.${minor}` : "git is not on PATH";
  throw new UserError(
    `${found}. Install git ${OLDEST_GIT.major}.${OLDEST_GIT.minor} or later (apt install git, dnf install git, or brew install git), or set --workers=0.`,
  );
}

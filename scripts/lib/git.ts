import { execFile } from "node:child_process";
import { devNull } from "node:os";
import { promisify } from "node:util";
import { toolsPath } from "./tools.ts";

/** Nothing of the user's applies: no config, hooks, signing keys, credential helpers or proxies. */
export const gitEnvironment = {
  PATH: toolsPath,
  GIT_CONFIG_GLOBAL: devNull,
  GIT_CONFIG_NOSYSTEM: "1",
  GIT_TERMINAL_PROMPT: "0",
  GIT_AUTHOR_NAME: "developer",
  GIT_AUTHOR_EMAIL: "developer@example.test",
  GIT_COMMITTER_NAME: "developer",
  GIT_COMMITTER_EMAIL: "developer@example.test",
};

/** Runs git in `dir`, and returns what it printed. */
export async function git(dir: string, ...args: string[]): Promise<string> {
  // Maintenance runs in the background, where it would outlive the folder.
  const { stdout } = await promisify(execFile)("git", ["-c", "maintenance.auto=false", ...args], {
    cwd: dir,
    env: gitEnvironment,
    timeout: 60_000,
  });
  return stdout.trim();
}

import { fork } from "node:child_process";
import { once } from "node:events";
import type { GitBackend } from "../test/support/forges/bitbucket/git-http.ts";

/**
 * Starts the stand-in forge's git from a small process. A fork costs as much as its parent is large, and would
 * add the size of the benchmark's own process to the time of every fetch.
 */
export async function startGitBackend(): Promise<{ gitBackend: GitBackend; stop(): Promise<void> }> {
  const child = fork(new URL("git-backend-child.js", import.meta.url), {
    execArgv: [],
    serialization: "advanced",
  });
  await once(child, "spawn");
  const waiting = new Map<number, (reply: Buffer) => void>();
  let lastId = 0;
  child.on("message", ({ id, reply }: { id: number; reply: Buffer }) => {
    waiting.get(id)?.(reply);
    waiting.delete(id);
  });
  return {
    gitBackend: (request) =>
      new Promise((resolve) => {
        waiting.set(++lastId, resolve);
        child.send({ id: lastId, ...request });
      }),
    stop: async () => void child.kill(),
  };
}

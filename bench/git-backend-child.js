// Plain JavaScript with no packages, so that the process stays small. See git-backend.ts.
import { execFile } from "node:child_process";

process.on("message", ({ id, env, input }) => {
  const options = { env, encoding: "buffer", maxBuffer: 1024 ** 3, timeout: 60_000 };
  // It also exits non-zero after writing a refusal that the client should see.
  const git = execFile("git", ["http-backend"], options, (_error, reply) => process.send({ id, reply }));
  git.stdin.on("error", () => undefined).end(input);
});

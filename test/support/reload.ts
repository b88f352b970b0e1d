import { writeFileSync } from "node:fs";
import type { RunningLandfall } from "../../scripts/lib/landfall.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";

/** Writes one of a running server's files, and waits until the server uses it. */
export async function reloadWith(server: RunningLandfall, path: string, content: object) {
  const reloads = () => server.output().split("Reloaded the config").length;
  await waitFor("the start", () => server.output().includes("is ready"));
  const before = reloads();
  writeFileSync(path, JSON.stringify(content));
  process.kill(server.pid, "SIGHUP");
  await waitFor("the reload", () => reloads() > before);
}

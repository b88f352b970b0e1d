import { mkdirSync } from "node:fs";
import { join } from "node:path";
import { freePort } from "./ports.ts";
import { hasOnlyLoopback } from "./private-network.ts";
import { type RunningProcess, startProcess, waitUntilServing } from "./process.ts";
import { toolsBin } from "./tools.ts";

export interface AtlantisOptions {
  /** Its home directory, so that it reads and writes nothing of the user's. */
  home: string;
  /** The whole environment. Its PATH needs git and terraform. */
  env: Record<string, string>;
  args?: string[];
  port?: number;
}

/** Runs the real Atlantis, and resolves once it is ready. */
export async function startAtlantis(
  options: AtlantisOptions,
): Promise<RunningProcess & { url: string; port: number }> {
  if (!hasOnlyLoopback())
    throw new Error("Atlantis listens on every interface, so it may only be started in a private network.");
  const { home, env, args = [], port = await freePort() } = options;
  const url = `http://127.0.0.1:${port}`;
  mkdirSync(home, { recursive: true });
  const atlantis = startProcess(
    join(toolsBin, "atlantis"),
    ["server", "--port", String(port), "--atlantis-url", url, ...args],
    { env: { ...env, HOME: home }, ownProcessGroup: true },
  );
  await waitUntilServing("atlantis", atlantis, `${url}/healthz`);
  return { ...atlantis, url, port };
}

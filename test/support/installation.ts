import { type RunningLandfall, startLandfall } from "../../scripts/lib/landfall.ts";
import { freePort } from "../../scripts/lib/ports.ts";
import { terraformEnvironment } from "../../scripts/lib/tools.ts";
import type { Files, TestForge, TestRepo } from "./forges/types.ts";
import type { Scratch } from "./scratch.ts";

const OPEN_RULES = { repos: [{ id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true }] };

interface Options {
  args?: string[];
  env?: Record<string, string>;
  dataDir?: string;
  wrapper?: string[];
}

/** Tests keep states, ledgers and gates in their scratch folder. */
export function writable(scratch: Scratch) {
  return { LANDFALL_SANDBOX_WRITABLE: scratch.dir };
}

export const NOTHING_WRITABLE = { LANDFALL_SANDBOX_WRITABLE: "" };

export function basicAuth(password: string, user = "atlantis") {
  return { authorization: `Basic ${Buffer.from(`${user}:${password}`).toString("base64")}` };
}

/** Reads a server's pages with its generated password. */
export function pagesOf(server: RunningLandfall) {
  let password: Promise<string> | undefined;
  return async (path: string) => {
    password ??= server.password();
    return (await fetch(new URL(path, server.url), { headers: basicAuth(await password) })).text();
  };
}

/** A Landfall server wired to a forge. Its settings come from the environment, so `args` and `env` override them. */
export async function install(scratch: Scratch, forge: TestForge, options: Options = {}) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const dataDir = options.dataDir ?? scratch.path("data");
  const env = {
    ...terraformEnvironment(scratch.path("terraform")),
    ...forge.env,
    ...writable(scratch),
    LANDFALL_DATA_DIR: dataDir,
    LANDFALL_ATLANTIS_URL: url,
    LANDFALL_REPO_ALLOWLIST: "127.0.0.1/*",
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify(OPEN_RULES),
    ...options.env,
  };
  const start = () =>
    scratch.own(
      startLandfall({ command: "server", args: options.args ?? [], env, port, wrapper: options.wrapper }),
    );
  let server = await start();
  const page = pagesOf(server);
  const createRepo = (files: Files = { "README.md": "Infrastructure\n" }) =>
    forge.createRepo({ files, webhookUrl: `${url}/events` });
  return {
    url,
    dataDir,
    server: () => server,
    async startAgain() {
      server = await start();
    },
    createRepo,
    openPull: async (files: Files) => (await createRepo()).openPull({ files }),
    page,
    /** The rows of the locks page for one repository. */
    async locksOf(repo: TestRepo) {
      return (await page("/"))
        .split("<tr>")
        .slice(1)
        .filter((row) => row.includes(repo.id));
    },
  };
}

export type Installation = Awaited<ReturnType<typeof install>>;

/** A worker with only what one is said to need. */
export async function startWorker(scratch: Scratch, redisEnv: Record<string, string>, options: Options = {}) {
  const dataDir = options.dataDir ?? scratch.path("worker");
  const env = {
    ...terraformEnvironment(scratch.path("terraform")),
    ...writable(scratch),
    ...redisEnv,
    ...options.env,
  };
  const args = ["--data-dir", dataDir, ...(options.args ?? [])];
  return { ...(await scratch.own(startLandfall({ command: "worker", args, env }))), dataDir };
}

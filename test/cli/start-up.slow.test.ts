import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { toolsBin } from "../../scripts/lib/tools.ts";
import { runLandfall, serverEnvironment } from "../support/cli.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const settings = () => serverEnvironment(scratch);

function pathWithOnly(...programs: string[]) {
  const bin = scratch.path("bin");
  mkdirSync(bin);
  for (const program of programs) symlinkSync(`${toolsBin}/${program}`, `${bin}/${program}`);
  return bin;
}

async function refusal(args: string[], env: Record<string, string | undefined>) {
  const { exitCode, stderr } = await runLandfall(args, { ...settings(), ...env });
  expect([exitCode, stderr.split("\n").length]).toEqual([1, 1]);
  return stderr;
}

test.each([
  ["server", { LANDFALL_REPO_ALLOWLIST: "" }, "--repo-allowlist is not set. List"],
  ["server", { LANDFALL_GITEA_WEBHOOK_SECRET: "" }, "--gitea-webhook-secret is not set. Give"],
  ["server", { LANDFALL_GITEA_TOKEN: "" }, "--gitea-token is not set."],
  [
    "server",
    { LANDFALL_GITEA_USER: "", LANDFALL_GITEA_TOKEN: "", LANDFALL_GITEA_WEBHOOK_SECRET: "" },
    "No forge is configured. Set",
  ],
  ["server", { ATLANTIS_WORKERS: "many" }, "--workers (from ATLANTIS_WORKERS) must be a whole number"],
  ["server --checkout-strategy=rebase", {}, "--checkout-strategy must be merge or branch."],
  ["server --repo-alowlist=x", {}, "unknown option '--repo-alowlist' (Did you mean --repo-allowlist?)"],
  [
    "server --redis-url=redis://127.0.0.1:1",
    {},
    "--encryption-key is required with --redis-url. Make one with",
  ],
  ["server --encryption-key=abc", {}, "--encryption-key must be 64 hex digits."],
  ["server --repo-config=missing.yaml", {}, "--repo-config names a file that cannot be read"],
  ['server --repo-config-json={"repos":[{"id":"x","workflow":"y"}]}', {}, 'repos[0].workflow names "y"'],
  ["server --data-dir=/dev/null/x", {}, "--data-dir /dev/null/x cannot be used"],
  ["server --locking-db-type=redis", {}, "--redis-host is not set."],
  ["server --ssl-cert-file=a.pem", {}, "--ssl-cert-file and --ssl-key-file go together."],
  ["server --ssl-cert-file=/dev/null --ssl-key-file=/dev/null", {}, "/dev/null is empty"],
  ["server", { ATLANTIS_LANGUAGE: "es" }, "--language (from ATLANTIS_LANGUAGE) cannot be honoured."],
  ["server --web-basic-auth", {}, "--web-password is not set"],
  ["server --web-basic-auth --web-password=atlantis", {}, "--web-password is Atlantis's default"],
  ["server --oidc-client-id=x", {}, "--oidc-issuer-url is not set"],
  ["server --oidc-issuer-url=http://login.example.com", {}, "--oidc-issuer-url must be an https:// URL"],
  ["server --stats-namespace=9lives", {}, "--stats-namespace must start with a letter"],
  ["worker", {}, "--redis-url is not set."],
])("%s with %j stops with one line", async (command, env, expected) => {
  expect(await refusal(command.split(" "), env)).toContain(expected);
});

test("a missing program is named", async () => {
  expect(await refusal(["server"], { PATH: pathWithOnly("git", "terraform") })).toContain(
    "neither valkey-server nor redis-server",
  );
  expect(await refusal(["server"], { PATH: pathWithOnly("git", "valkey-server") })).toContain(
    "terraform is not on PATH",
  );
  expect(await refusal(["server"], { PATH: pathWithOnly("terraform", "valkey-server") })).toContain(
    "git is not on PATH",
  );
});

test("a data directory or a port that is in use is refused", async () => {
  const config = scratch.path("config.yaml");
  writeFileSync(config, "allow-unsigned-webhooks: true\n");
  const env = { ...settings(), LANDFALL_GITEA_WEBHOOK_SECRET: "" };
  const running = await scratch.own(startLandfall({ command: "server", args: ["--config", config], env }));
  expect(await refusal(["server"], { LANDFALL_DATA_DIR: env.LANDFALL_DATA_DIR })).toContain(
    "is in use by another Landfall",
  );
  expect(await refusal(["server", `--port=${running.port}`], {})).toContain(
    `--port ${running.port} cannot be used`,
  );
  expect((await fetch(`${running.url}/readyz`)).status).toBe(200);
});

test("basic auth covers the pages and the metrics, whose names start with the namespace", async () => {
  const args = [
    "--web-basic-auth",
    "--web-username=ops",
    "--web-password=pä:ss",
    "--stats-namespace=tf.prod",
  ];
  const { url } = await scratch.own(startLandfall({ command: "server", args, env: settings() }));
  const get = (path: string, login = "") =>
    fetch(url + path, { headers: { authorization: `Basic ${Buffer.from(login).toString("base64")}` } });
  for (const path of ["/", "/metrics", "/jobs/x", "/api/locks"])
    expect((await get(path, "ops:wrong")).status).toBe(401);
  for (const path of ["/healthz", "/readyz", "/status"]) expect((await get(path)).status).toBe(200);
  expect(await (await get("/metrics", "ops:pä:ss")).text()).toContain("tf_prod_process_cpu_seconds_total");
});

test("a wrong password, a wrong key and data of a later format are each refused", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  await (await startLandfall({ command: "server", args: [], env: { ...settings(), ...redis.env } })).stop();

  const wrongPassword = await refusal(["worker"], {
    ...redis.env,
    LANDFALL_REDIS_URL: redis.url.replace(redis.password, "not-the-password"),
  });
  expect(wrongPassword).toContain("Cannot reach Redis (WRONGPASS");
  expect(wrongPassword).not.toContain("not-the-password");
  expect(await refusal(["worker"], { ...redis.env, LANDFALL_ENCRYPTION_KEY: "cd".repeat(32) })).toContain(
    "not the key of the pool default",
  );
  expect(await refusal(["server"], { ...redis.env, LANDFALL_ENCRYPTION_KEY: "cd".repeat(32) })).toContain(
    "--encryption-key is not the key",
  );
  await redis.use((client) => client.hset("{landfall}:meta", "format", "99"));
  expect(await refusal(["server"], redis.env)).toContain("format 99");
});

test("version prints the version", async () => {
  expect((await runLandfall(["version"], {})).stdout).toMatch(/^landfall \d+\.\d+\.\d+$/);
});

import { existsSync, mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { freePort } from "../../scripts/lib/ports.ts";
import { toolsPath } from "../../scripts/lib/tools.ts";
import { runLandfall } from "../support/cli.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startGiteaForge } from "../support/forges/gitea.ts";
import { createPki } from "../support/network/pki.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { startSentinel } from "../support/sentinel.ts";

const scratch = new Scratch();
const pki = createPki(scratch.path("pki"));
let forge: BitbucketForge;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge({ tls: pki.issue(["127.0.0.1"]) }));
});
afterAll(() => scratch.stop());

const healthy = () => ({
  ...forge.env,
  PATH: toolsPath,
  LANDFALL_DATA_DIR: scratch.path("data"),
  LANDFALL_CA_BUNDLE: pki.bundleFile,
  LANDFALL_REPO_ALLOWLIST: "*",
  LANDFALL_TF_DOWNLOAD: "false",
});

/** The checks that are not ok, by name. */
async function troubles(env: Record<string, string>) {
  const { stdout, exitCode } = await runLandfall(["doctor", "--json"], { ...healthy(), ...env });
  const { ok, checks } = JSON.parse(stdout);
  expect(exitCode).toBe(ok ? 0 : 1);
  expect(ok).toBe(!stdout.includes('"status": "failed"'));
  return Object.fromEntries(
    checks.filter(({ status }) => status !== "ok").map(({ name, ...rest }) => [name, rest]),
  );
}

test("a healthy installation passes, shows its route and certificates, and is left as it was", async () => {
  const env = healthy();
  const { stdout, exitCode } = await runLandfall(["doctor"], env);
  expect(stdout.split("\n").map((line) => line.split(":")[0]?.replace(/ +/, " "))).toEqual(
    [
      "Settings",
      "Certificates",
      "Proxy",
      "Redis",
      "Data directory",
      "Forge bitbucket-dc",
      "Permissions on bitbucket-dc",
      "Sandbox",
      "git",
      "Terraform",
      "Download mirror",
    ].map((name) => `ok ${name}`),
  );
  expect(stdout).toMatch(
    /Signed in as landfall-bot\. Route to \S+ direct\. Certificate: "127.0.0.1", issued by "Test Subordinate CA"/,
  );
  expect([exitCode, existsSync(env.LANDFALL_DATA_DIR)]).toEqual([0, false]);
});

test("without the CA it names the one that is missing", async () => {
  expect(await troubles({ LANDFALL_CA_BUNDLE: "" })).toEqual({
    "Forge bitbucket-dc": {
      status: "failed",
      cause: "unknown-ca",
      detail: expect.stringContaining('issued by "Test Root CA"'),
      fix: expect.stringContaining("--ca-bundle"),
    },
  });
});

test("several faults are all named at once", async () => {
  const bundle = scratch.path("bundle");
  writeFileSync(bundle, pki.rootPem + pki.expiredPem);
  const found = await troubles({
    PATH: scratch.path("empty"),
    LANDFALL_CA_BUNDLE: bundle,
    LANDFALL_DATA_DIR: "/dev/null/data",
    LANDFALL_REPO_ALLOWLIST: "",
    LANDFALL_BITBUCKET_BASE_URL: forge.baseUrl.replace("/bitbucket", ""),
    LANDFALL_TF_DOWNLOAD: "true",
    LANDFALL_TF_DOWNLOAD_URL: "http://127.0.0.1:1",
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ credentials: { prod: { A: { from_env: "UNSET" } } } }),
  });
  const saying = (text: string) => expect.stringContaining(text);
  expect(found).toMatchObject({
    Settings: { detail: saying("--repo-allowlist is not set") },
    Certificates: { status: "warning", detail: saying('"Expired Test CA"') },
    Redis: { detail: saying("neither valkey-server nor redis-server") },
    "Data directory": { detail: saying("cannot be written") },
    "Forge bitbucket-dc": { detail: saying("answered 404"), fix: saying("context path") },
    git: { detail: saying("git is not on PATH") },
    Terraform: { detail: saying("terraform is not on PATH") },
    "Download mirror": { cause: "unreachable", fix: saying("--tf-download=false") },
    "Credential set prod": { detail: saying("UNSET is not set") },
  });
});

test("the Azure CLI stands in for a missing secret only if Terraform may use it", async () => {
  const bin = scratch.path("bin");
  mkdirSync(bin);
  writeFileSync(`${bin}/az`, "", { mode: 0o755 });
  const env = { PATH: `${bin}:${toolsPath}`, ARM_CLIENT_ID: "client" };
  expect(await troubles(env)).toMatchObject({ Azure: { status: "warning" } });
  expect(await troubles({ ...env, ARM_USE_CLI: "false" })).toMatchObject({
    Azure: { cause: "no-azure-credential" },
  });
});

test("a setting that cannot be read is still reported as JSON", async () => {
  expect(await troubles({ LANDFALL_PORT: "x" })).toEqual({
    Settings: { status: "failed", detail: expect.stringContaining("--port") },
  });
});

test("Gitea's token is checked, and whose it is", async () => {
  const gitea = await scratch.own(startGiteaForge());
  expect(await troubles(gitea.env)).toEqual({});
  expect(await troubles({ ...gitea.env, LANDFALL_GITEA_TOKEN: "0".repeat(40) })).toMatchObject({
    "Forge gitea": { cause: "wrong-token" },
  });
  expect(await troubles({ LANDFALL_BITBUCKET_USER: "other" })).toMatchObject({
    "Forge bitbucket-dc": { status: "warning" },
  });
});

test("Redis over TLS is trusted through the same bundle", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis"), pki.issue(["127.0.0.1"])));
  expect(await troubles(redis.env)).toEqual({});
  // Several at once, so that some give up in the middle of a handshake.
  const untrusting = Array.from({ length: 6 }, () => troubles({ ...redis.env, LANDFALL_CA_BUNDLE: "" }));
  for (const found of await Promise.all(untrusting))
    expect(found).toMatchObject({ Redis: { cause: "unknown-ca" } });
  await scratch.own(
    startLandfall({ command: "server", args: ["--workers=0"], env: { ...healthy(), ...redis.env } }),
  );
  const wrongKey = await troubles({ ...redis.env, LANDFALL_ENCRYPTION_KEY: "cd".repeat(32) });
  expect(wrongKey.Redis.detail).toContain("--encryption-key is not the key");

  const asWorker = async (pool) => {
    const { stdout: poolKey } = await runLandfall(["pool-key", pool], redis.env);
    const env = { ...healthy(), LANDFALL_REDIS_URL: redis.url, LANDFALL_POOL_KEY: poolKey };
    const { checks } = JSON.parse((await runLandfall(["doctor", "--worker", "--json"], env)).stdout);
    return checks.find(({ name }) => name === "Redis");
  };
  expect(await asWorker("default")).toMatchObject({ status: "ok" });
  expect((await asWorker("other")).detail).toContain("not the key of the pool default");
});

test("a Redis that may evict keys or does not persist draws a warning, and a cluster is refused", async () => {
  const loose = ["--maxmemory-policy", "allkeys-lru", "--appendonly", "no"];
  const redis = await scratch.own(startRedis(scratch.path("redis"), undefined, loose));
  expect(await troubles(redis.env)).toMatchObject({
    Redis: { status: "warning", detail: expect.stringMatching(/may evict keys.*no append-only file/s) },
  });
  const server = await scratch.own(
    startLandfall({ command: "server", args: ["--workers=0"], env: { ...healthy(), ...redis.env } }),
  );
  expect(server.output()).toMatch(/may evict keys.*no append-only file/s);

  const clustered = ["--cluster-enabled", "yes", "--cluster-port", String(await freePort())];
  const cluster = await scratch.own(startRedis(scratch.path("redis"), undefined, clustered));
  expect((await troubles(cluster.env)).Redis.detail).toContain("in cluster mode");
});

test("Sentinel works over TLS with its own user, and a missing replica is named", async () => {
  const tls = { ...pki.issue(["127.0.0.1"]), ca: readFileSync(healthy().LANDFALL_CA_BUNDLE, "utf8") };
  const redis = await scratch.own(startSentinel(scratch.path("sentinel"), tls));
  expect(await troubles(redis.env)).toEqual({});
  await redis.cutReplica();
  expect((await troubles(redis.env)).Redis.detail).toContain("0 of the 1 replicas");
});

import { createLocalJWKSet, decodeProtectedHeader, jwtVerify } from "jose";
import { afterAll, beforeAll, beforeEach, expect, test } from "vitest";
import { KEYS_PATH } from "../../src/issuer/documents.ts";
import { Issuer } from "../../src/issuer/issuer.ts";
import { servePools } from "../../src/runs/reconcile.ts";
import { answerTokenRequest } from "../../src/runs/tokens.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { HttpClient } from "../../src/system/http-client.ts";
import { Proxies } from "../../src/system/proxies.ts";
import { Trust } from "../../src/system/trust.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { openHarness, quiet, type StoreHarness } from "../support/store-harness.ts";
import { startFileServer } from "../support/tools/file-server.ts";

const IDENTITY = { set: "cloud", target: { kind: "vault" }, audience: "vault", lifetimeSeconds: 600 };
const scratch = new Scratch();
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
let harness: StoreHarness;
let site: Awaited<ReturnType<typeof startFileServer>>;
let issuer: Issuer;
const issueTokens = (run) => issuer.issue(run);

beforeAll(async () => {
  harness = await scratch.own(openHarness((await scratch.own(startRedis(scratch.path("redis")))).url));
  site = await scratch.own(startFileServer());
  issuer = new Issuer({ issuer: site.url, delayMs: 0, rotationDays: 90 }, harness.store, http);
  await scratch.own(
    servePools(harness.store, ["dev", "prod"], quiet, { issueTokens }).then((stop) => ({ stop })),
  );
});
beforeEach(async () => {
  await harness.store.database.redis.del(keys.signingKeys);
  await publish();
});
afterAll(() => scratch.stop().then(() => http.close()));

async function publish() {
  for (const [path, document] of Object.entries(await issuer.documents()))
    site.files.set(path, JSON.stringify(document));
}

async function start(fields = {}, pool = "dev") {
  const run = await harness.createRun({ kind: "plan", user: "ann", pool, ...fields });
  const taken = await harness.take(run.id, pool);
  await harness.allow(run, { identities: [IDENTITY] });
  return { run, lease: await taken.readAnswer() };
}

const tokenOf = async ({ lease }) => (await lease.requestTokens())[0].token;
const kidOf = async (started) => decodeProtectedHeader(await tokenOf(started)).kid;
const verify = async (token) =>
  (await jwtVerify(token, createLocalJWKSet(JSON.parse(site.files.get(KEYS_PATH))), { issuer: site.url }))
    .payload;

/** Writes a request as a worker of `pool` could, has a server look at it, and says whether a token is anywhere. */
async function isAnswered(runId, pool = "dev") {
  const { keys, cipher, database } = await harness.pool(pool);
  const { tokenRequest } = keys.run(runId);
  await database.redis.set(tokenRequest, cipher.encrypt(tokenRequest, "request"));
  await answerTokenRequest(harness.store, runId, issueTokens, quiet);
  return (await database.redis.keys(`*${runId}:tokens`)).length > 0;
}

test("a token has the run's claims, and the published keys verify it", async () => {
  const started = await start();
  const claims = await verify(await tokenOf(started));
  expect(claims).toMatchObject({
    sub: "repo:host/a/b:set:cloud:phase:plan",
    aud: "vault",
    exp: claims.iat + 600,
    directory: "app",
    workspace: "default",
    pull_request: "1",
    commit: "1".repeat(40),
    run_id: started.run.id,
    user: "ann",
    pool: "dev",
  });
  expect((await verify(await tokenOf(started))).jti).not.toBe(claims.jti);
});

test("a run gets tokens only from its leave to start until its end", async () => {
  const run = await harness.createRun({ kind: "plan", pool: "dev" });
  expect(await isAnswered(run.id)).toBe(false);
  const taken = await harness.take(run.id, "dev");
  expect(await isAnswered(run.id)).toBe(false);
  await harness.allow(run, { identities: [IDENTITY] });
  expect(await isAnswered(run.id)).toBe(true);
  const lease = await taken.readAnswer();
  await lease.finish({ outcome: "failed", reason: "" });
  await expect(lease.requestTokens()).rejects.toThrow("The run has ended");
  await harness.resultOf(run);
  expect(await isAnswered(run.id)).toBe(false);
});

test("a run whose lease has lapsed gets none", async () => {
  const { run } = await start();
  await harness.store.database.redis.del((await harness.pool("dev")).keys.run(run.id).alive);
  expect(await isAnswered(run.id)).toBe(false);
});

test("another pool's worker gets none, and can read neither the run's nor the private keys", async () => {
  const started = await start({ kind: "apply" }, "prod");
  expect(await isAnswered(started.run.id, "dev")).toBe(false);

  await tokenOf(started);
  const [dev, prod] = [await harness.pool("dev"), await harness.pool("prod")];
  const { tokens, tokenRequest } = prod.keys.run(started.run.id);
  const { redis } = dev.database;
  for (const [{ cipher }, key] of [
    [dev, tokens],
    [dev, keys.signingKeys],
    [prod, keys.signingKeys],
  ]) {
    const value = await redis.getBuffer(key);
    expect(String(value)).not.toMatch(/eyJ|PRIVATE KEY/);
    expect(() => cipher.decrypt(key, value)).toThrow();
  }
  await redis.del(tokens);
  await redis.set(tokenRequest, dev.cipher.encrypt(tokenRequest, "request"));
  await answerTokenRequest(harness.store, started.run.id, issueTokens, quiet).catch(() => undefined);
  expect(await redis.exists(tokens)).toBe(0);
});

test("a plan's worker cannot get an apply's token by rewriting its job", async () => {
  const started = await start();
  const { keys, cipher, database } = await harness.pool("dev");
  const { job } = keys.run(started.run.id);
  const forged = {
    run: { ...started.run, kind: "apply" },
    access: { identities: [{ ...IDENTITY, set: "admin" }] },
  };
  await database.redis.set(job, cipher.encrypt(job, forged));
  expect((await verify(await tokenOf(started))).sub).toBe("repo:host/a/b:set:cloud:phase:plan");
});

test.for([
  ["nothing is there", () => site.files.clear(), "answered 404"],
  ["other keys are there", () => site.files.set(KEYS_PATH, '{"keys": []}'), "has none of Landfall's keys"],
  [
    "the key's id is on another key",
    () => site.files.set(KEYS_PATH, site.files.get(KEYS_PATH).replace(/"n":"/, '"n":"A')),
    "has none of Landfall's keys",
  ],
  [
    "the files are another issuer's",
    () => site.files.set("/.well-known/openid-configuration", '{"issuer": "https://other.example.com"}'),
    "not the file that Landfall exports",
  ],
])("no token is signed while %s", async ([, spoil, reason]) => {
  spoil();
  const started = await start();
  await expect(tokenOf(started)).rejects.toThrow(reason);
  await publish();
  await verify(await tokenOf(started));
});

test("a new key signs only once it is published, and the old one's tokens stay good", async () => {
  const started = await start();
  const old = await tokenOf(started);
  await issuer.rotate(false);
  await issuer.checkPublication();
  expect(await kidOf(started)).toBe(decodeProtectedHeader(old).kid);
  await publish();
  await issuer.checkPublication();
  expect(await kidOf(started)).not.toBe(decodeProtectedHeader(old).kid);
  await Promise.all([verify(old), verify(await tokenOf(started))]);
});

test("a revoked key signs nothing more, and is no longer exported", async () => {
  const started = await start();
  const old = await tokenOf(started);
  await issuer.rotate(true);
  await expect(tokenOf(started)).rejects.toThrow("No signing key has been published");
  await publish();
  await verify(await tokenOf(started));
  await expect(verify(old)).rejects.toThrow("no applicable key");
});

test("servers that start together agree on one first key", async () => {
  await harness.store.database.redis.del(keys.signingKeys);
  const made = await Promise.all([1, 2, 3].map(() => issuer.rotateIfDue()));
  expect(new Set(made.flat().map(({ kid }) => kid)).size).toBe(1);
});

test("an export drops no key and makes none, whatever settings it is given", async () => {
  const aged = await harness.store.signingKeys.update(([key]) =>
    ["old", "new"].map((kid) => ({ ...key, kid, createdAt: 0, publishedAt: { [site.url]: 0 } })),
  );
  expect((await issuer.documents())[KEYS_PATH].keys.map(({ kid }) => kid)).toEqual(["old", "new"]);
  expect(await harness.store.signingKeys.read()).toEqual(aged);
});

test("a key that cannot sign is a refusal, not a silence", async () => {
  await issuer.checkPublication();
  await harness.store.signingKeys.update(([key]) => [{ ...key, privateKey: "" }]);
  await expect(tokenOf(await start())).rejects.toThrow("The server could not sign it");
});

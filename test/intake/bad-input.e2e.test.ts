import { createHmac } from "node:crypto";
import { connect } from "node:net";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../support/installation.ts";
import { peakMegabytes } from "../support/processes.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const MB = 1024 * 1024;
/** Only its webhooks are used. */
const GITHUB = {
  LANDFALL_GH_HOSTNAME: "127.0.0.1:1",
  LANDFALL_GH_USER: "bot",
  LANDFALL_GH_TOKEN: "the-token",
  LANDFALL_GH_WEBHOOK_SECRET: "the-secret",
};
const scratch = new Scratch();
let forge: BitbucketForge;
let landfall: Installation;
let storedKeys: () => Promise<string[]>;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const args = ["--workers=0", "--repo-allowlist=127.0.0.1/Listed/*", "--api-secret=the-api-secret"];
  const env = { ...redis.env, ...GITHUB, NODE_OPTIONS: "--max-old-space-size=256" };
  landfall = await install(scratch, forge, { args, env });
  storedKeys = () =>
    redis.use(async (client) => (await client.keys("*")).filter((key) => /delivery|inbox|state/.test(key)));
});
afterAll(() => scratch.stop());

function payload(project: string, text = "plan") {
  const repository = { id: 999, slug: "infra", project: { key: "KEY", name: project } };
  const comment = { id: 1, version: 0, text, author: { name: "developer" }, createdDate: 0 };
  return JSON.stringify({
    actor: { name: "developer" },
    pullRequest: { id: 1, toRef: { repository } },
    comment,
  });
}

async function post(event: string | null, body: string, secret: string | null = forge.webhookSecret) {
  const signature = secret && `sha256=${createHmac("sha256", secret).update(body).digest("hex")}`;
  const headers = {
    ...(event && { "x-event-key": event }),
    ...(signature && { "x-hub-signature": signature }),
  };
  const response = await fetch(`${landfall.url}/events`, { method: "POST", headers, body });
  return `${response.status} ${await response.text()}`;
}

/** Sends the headers and the start of a body, and no more. */
function startSending(path: string, headers: string[], start: Buffer | string) {
  const socket = connect(Number(new URL(landfall.url).port), "127.0.0.1");
  const sender = { answer: "", stop: () => socket.destroy() };
  socket.on("data", (text) => (sender.answer += text)).on("error", () => undefined);
  socket.write([`POST ${path} HTTP/1.1`, "host: landfall", ...headers, "", ""].join("\r\n"));
  return Object.assign(sender, { sent: new Promise((resolve) => socket.write(start, resolve)) });
}

test.for([
  ["with their length", (bytes) => [`content-length: ${bytes.length}`, bytes]],
  [
    "in chunks",
    (bytes) => [
      "transfer-encoding: chunked",
      Buffer.concat([Buffer.from(`${bytes.length.toString(16)}\r\n`), bytes, Buffer.from("\r\n0\r\n\r\n")]),
    ],
  ],
])(
  "30 unsigned bodies of 24 MB at once, sent %s, raise memory by under 150 MB",
  async ([, frame], context) => {
    context.skip(process.platform !== "linux", "memory is read from /proc");
    const [length, body] = frame(Buffer.alloc(24 * MB, 0xff));
    const headers = [length, "x-github-event: push", "x-hub-signature-256: sha256=00"];
    const rise = peakMegabytes(landfall.server().pid);
    const senders = Array.from({ length: 30 }, () => startSending("/events", headers, body));
    await waitFor("the answers", () => senders.every(({ answer }) => answer !== ""));
    await Promise.all(senders.map(({ sent }) => sent));
    await context.annotate(`The peak was ${Math.round(rise())} MB higher`);
    expect(rise()).toBeLessThan(150);
    expect(new Set(senders.map(({ answer }) => answer.split(" ")[1]))).toEqual(new Set(["401", "503"]));
    for (const { stop } of senders) stop();
  },
);

test("senders that never finish give way to a genuine webhook", async () => {
  const start = Buffer.alloc(MB - 1);
  const senders = Array.from({ length: 40 }, () => startSending("/events", [`content-length: ${MB}`], start));
  const refused = () => senders.filter(({ answer }) => answer.startsWith("HTTP/1.1 503")).length;
  await waitFor("the room to be full", () => refused() >= 8);
  expect(await post("repo:refs_changed", payload("Listed").padEnd(2 * MB))).toMatch(/^200 Ignored/);
  for (const { stop } of senders) stop();
});

test("a signed body that is deep, wide or compressed is refused, as JSON or as a form", async () => {
  const many = (text) => text.repeat((24 * MB) / text.length);
  expect(await post("pr:opened", many("["))).toMatch(/^413 The body is nested more deeply .* 200 levels/);
  expect(await post("pr:opened", `[${many("{},")}{}]`)).toMatch(/^413 .* limit of 500000 values/);
  expect(await post("pr:comment:added", payload("Listed", many('[{\\",,  ').slice(0, 16 * MB)))).toMatch(
    /^200 Ignored: the comment is too long/,
  );
  const postForm = async (body, more = {}) => {
    const signature = createHmac("sha256", GITHUB.LANDFALL_GH_WEBHOOK_SECRET).update(body).digest("hex");
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      "x-github-event": "push",
      "x-hub-signature-256": `sha256=${signature}`,
      ...more,
    };
    return (await fetch(`${landfall.url}/events`, { method: "POST", headers, body })).status;
  };
  expect(await postForm(`payload=${many("%5B")}`)).toBe(413);
  expect(await postForm(`payload={${many("+")}}`)).toBe(200);
  expect(await postForm(`${many("a&")}payload={}`)).toBe(400);
  expect(await postForm(gzipSync("payload={}"), { "content-encoding": "gzip" })).toBe(415);
});

test("the API's bodies are bounded each and in total, and a stranger takes none of that room", async () => {
  const token = { "x-atlantis-token": "the-api-secret" };
  const call = async (body, more = {}) =>
    (await fetch(`${landfall.url}/api/plan`, { method: "POST", headers: { ...token, ...more }, body }))
      .status;
  expect(await call(`${"[".repeat(MB / 2)}${"]".repeat(MB / 2)}`)).toBe(400);
  expect(await call(gzipSync("{}".padEnd(24 * MB)), { "content-encoding": "gzip" })).toBe(413);
  const hog = (headers) =>
    Array.from({ length: 33 }, () => startSending("/api/plan", [`content-length: ${MB}`, ...headers], "{"));
  const strangers = hog([]);
  await waitFor("the refusals", () => strangers.every(({ answer }) => answer.startsWith("HTTP/1.1 401")));
  expect(await call("{}")).toBe(400);
  const callers = hog(["x-atlantis-token: the-api-secret"]);
  await waitFor("a refusal", () => callers.some(({ answer }) => answer.startsWith("HTTP/1.1 503")));
  for (const { stop } of [...strangers, ...callers]) stop();
  await expect.poll(() => call("{}")).toBe(400);
});

test("a webhook that is wrong or of no use gets the right answer, and stores nothing", async () => {
  const good = payload("Listed");
  expect(await post("pr:opened", good, "another secret")).toMatch(/^401 The signature/);
  expect(await post("pr:opened", good, null)).toMatch(/^401/);
  expect(await post("repo:refs_changed", good, "another secret")).toMatch(/^401/);
  expect(await post("pr:opened", good.slice(0, -1))).toMatch(/^400 The body is not valid JSON/);
  expect(await post("pr:opened", "")).toMatch(/^400/);
  expect(await post("pr:opened", '{"actor": {"name": "x"}}')).toMatch(
    /^400 Unexpected payload[\s\S]*pullRequest/,
  );
  expect(await post(null, good)).toMatch(/^400 This is not a webhook/);
  expect(await post("pr:opened", good.padEnd(25 * 1024 * 1024 + 1))).toMatch(/^413 .* limit of 25 MB/);
  expect(await post("repo:refs_changed", good.padEnd(25 * 1024 * 1024))).toMatch(/^200 Ignored/);
  expect(await post("diagnostics:ping", '{"test": true}', null)).toMatch(/^200 Ignored/);
  expect(await post("pr:comment:edited", good)).toMatch(/^200 Ignored/);
  expect(await post("pr:comment:added", payload("Listed", "apply this after lunch"))).toMatch(/^200 Ignored/);
  expect(await post("pr:opened", payload("Other"))).toMatch(
    /^200 Ignored: 127.0.0.1\/Other\/infra is not in/,
  );
  expect(await storedKeys()).toEqual([]);

  expect(await post("pr:opened", good)).toMatch(/^200 Queued/);
  expect(await storedKeys()).not.toEqual([]);
});

test("unsigned pings push no real webhook out of the list", async () => {
  await post("pr:opened", payload("Other"));
  const listed = async (result) => JSON.parse(await landfall.page(`/api/v1/webhooks?result=${result}`)).total;
  await waitFor("a full list", async () => {
    for (let sent = 0; sent < 120; sent++) await post("diagnostics:ping", "{}", null);
    return (await listed("unused-event")) >= 100;
  });
  expect([await listed("unused-event"), (await listed("not-allowlisted")) > 0]).toEqual([100, true]);
});

test("a command in a repository outside the allowlist is told so", async () => {
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({ files: { "main.tf": "" } });
  expect(await ask(pull, "plan")).toContain(`\`${repo.id}\` is not in this server's \`--repo-allowlist\``);
  expect(await pull.statuses()).toEqual({});
});

test("the health routes have Atlantis's shapes, and an unknown run is a 404", async () => {
  expect(JSON.parse(await landfall.page("/healthz"))).toEqual({ status: "ok" });
  expect(JSON.parse(await landfall.page("/readyz"))).toEqual({ status: "ok" });
  const version = expect.stringMatching(/^\d+\.\d+\.\d+$/);
  expect(JSON.parse(await landfall.page("/status"))).toEqual({
    shutting_down: false,
    in_progress_operations: 0,
    version,
  });
  expect(await landfall.page("/")).toContain("No project is locked");
  expect(await landfall.page("/jobs/unknown")).toContain("There is no run here");
});

import { createHash } from "node:crypto";
import { request } from "undici";
import { afterAll, beforeEach, expect, test, vi } from "vitest";
import { pause } from "../../../src/system/waiting.ts";
import { LfsStore } from "../../../src/worker/git/lfs-store.ts";
import { Scratch } from "../../support/scratch.ts";
import { setUp, TOKEN } from "./setup.ts";

// The waits are noted, and take no time.
vi.mock("../../../src/system/waiting.ts", async (original) => ({ ...(await original()), pause: vi.fn() }));
beforeEach(() => void vi.mocked(pause).mockReset());
const waits = () => vi.mocked(pause).mock.calls.map(([ms]) => ms);
const waitUntilStopped = () =>
  vi
    .mocked(pause)
    .mockImplementation((_ms, signal) => new Promise((end) => signal.addEventListener("abort", () => end())));

const scratch = new Scratch();
afterAll(() => scratch.stop());

async function withForge() {
  const world = await setUp(scratch);
  const head = world.forge.in("team/infra", "commit");
  const refuse = (path: RegExp, status: number, times = Infinity, headers = {}) => {
    let left = times;
    world.forge.traffic.intercept((seen) =>
      path.test(seen.path) && left-- > 0 ? { status, headers } : undefined,
    );
  };
  return { ...world, head, refuse };
}

test("the forge sees git's own user agent", async () => {
  const { forge, read } = await withForge();
  await read();
  expect(new Set(forge.requests.map(({ headers }) => headers["user-agent"].slice(0, 4)))).toEqual(
    new Set(["git/"]),
  );
});

test.each([429, 502, 503, 504])("each request of a fetch is sent again after a %i", async (status) => {
  const { read, head, refuse } = await withForge();
  refuse(/refs$/, status, 2);
  refuse(/upload-pack$/, status, 1);
  expect((await read()).head).toBe(head);
  expect(waits()).toEqual([500, 1_000, 500]);
});

test.each([
  [{ "retry-after": "7" }, 7_000],
  [{ "retry-after": "Tue, 01 Jan 2030 00:00:09 GMT", date: "Tue, 01 Jan 2030 00:00:00 GMT" }, 9_000],
  [{ "retry-after": "0" }, 500],
  [{ "retry-after": "soon" }, 500],
])("with %j the next try waits %i ms", async (headers, ms) => {
  const { read, refuse } = await withForge();
  refuse(/refs$/, 429, 1, headers);
  await read();
  expect(waits()).toEqual([ms]);
});

test.each([
  [503, {}, 6, "answered 503 to 6 tries"],
  [429, { "retry-after": "3600" }, 1, "answered 429, and asks for a wait of 3600 seconds"],
  [429, { "retry-after": "50" }, 3, "answered 429 to 3 tries, and asks for a wait of 50 seconds"],
  [403, {}, 1, "the forge answered 403"],
])("a lasting %i with %j fails after %i tries", async (status, headers, tries, message) => {
  const { forge, read, refuse } = await withForge();
  refuse(/refs$/, status, Infinity, headers);
  await expect(read()).rejects.toThrow(message);
  expect(forge.traffic.requests).toHaveLength(tries);
});

test("a run that waits for a busy forge has its slot paused, and can be stopped", async () => {
  const { mirrors, requestFor, read, refuse, head } = await withForge();
  refuse(/refs$/, 429, 1);
  waitUntilStopped();
  const stopping = new AbortController();
  let paused = 0;
  const waitFor = (work) => {
    paused++;
    return work.finally(() => paused--);
  };
  const fetching = mirrors.fetch({ ...requestFor(), signal: stopping.signal, waitFor });
  await expect.poll(waits).toHaveLength(1);
  expect(paused).toBe(1);
  stopping.abort(new Error("Stopped"));
  await expect(fetching).rejects.toThrow("Stopped");
  expect((await read()).head).toBe(head);
});

test("a run that is stopped while the forge hangs leaves the mirror to the next", async () => {
  const { forge, mirrors, requestFor, read, head } = await withForge();
  let count = 0;
  const hang = forge.traffic.hang(() => count++ === 0);
  const stopping = new AbortController();
  const fetching = mirrors.fetch({ ...requestFor(), signal: stopping.signal });
  await expect.poll(hang.count).toBe(1);
  stopping.abort(new Error("Stopped"));
  await expect(fetching).rejects.toThrow("Stopped");
  expect((await read()).head).toBe(head);
});

test("a submodule is tried again, and a forge that stays busy is not asked for all its branches", async () => {
  const { forge, read, refuse } = await withForge();
  const addLib = (name) =>
    forge.in(
      "team/infra",
      `link ${name} ../${name}.git ${forge.in(`team/${name}`, `touch ${name}.tf; commit`)}; commit`,
    );
  addLib("a");
  refuse(/a\.git.*upload-pack$/, 503, 2);
  expect((await (await read()).snapshot()).files.has("a/a.tf")).toBe(true);
  addLib("b");
  refuse(/b\.git/, 503);
  await expect((await read()).snapshot()).rejects.toThrow("answered 503");
  expect(forge.traffic.requests.filter(({ path }) => path.includes("b.git"))).toHaveLength(6);
});

test("LFS batches and downloads are tried again", async () => {
  const { forge, refuse } = await withForge();
  const oid = createHash("sha256").update("content").digest("hex");
  const dir = `.git/lfs/objects/${oid.slice(0, 2)}/${oid.slice(2, 4)}`;
  forge.in("team/infra", `mkdir -p ${dir}; printf content >${dir}/${oid}`);
  refuse(/batch$/, 429, 1, { "retry-after": "3" });
  refuse(new RegExp(oid), 502, 1);
  const login = { url: `${forge.url}/team/infra.git`, authorization: `Bearer ${TOKEN}` };
  const store = new LfsStore(scratch.path("mirror"), { request });
  expect(await store.fetch(login, [{ oid, size: 7 }])).toEqual(new Map());
  expect(waits()).toEqual([3_000, 500]);
});

test("an LFS server that asks for too long a wait is not asked for the other batches", async () => {
  const { forge, refuse } = await withForge();
  refuse(/batch$/, 429, Infinity, { "retry-after": "3600" });
  const objects = Array.from({ length: 250 }, (_, n) => ({ oid: String(n).padStart(64, "0"), size: 1 }));
  const login = { url: `${forge.url}/team/infra.git`, authorization: `Bearer ${TOKEN}` };
  const failures = await new LfsStore(scratch.path("mirror"), { request }).fetch(login, objects);
  expect([failures.size, forge.traffic.requests.length]).toEqual([250, 1]);
});

/** A fork's pull request, whose ref has been set back by `lag` after the webhook named its head. */
async function withLaggingRef(lag = "git update-ref refs/pull/1/head main") {
  const world = await withForge();
  const head = world.forge.in("team/infra", "git commit-tree -p main -m Fork main^{tree}");
  const catchUp = () => void world.forge.in("team/infra", `git update-ref refs/pull/1/head ${head}`);
  catchUp();
  const request = world.requestFor({ fork: true });
  world.forge.in("team/infra", lag);
  return { ...world, request, head, catchUp };
}

test.each([
  ["is behind", undefined],
  ["is not there yet", "git update-ref -d refs/pull/1/head"],
])("a pull request's ref that %s is fetched again", async (_case, lag) => {
  const { mirrors, request, head, catchUp } = await withLaggingRef(lag);
  vi.mocked(pause)
    .mockResolvedValueOnce()
    .mockImplementationOnce(async () => catchUp());
  expect((await mirrors.fetch(request)).tips.head).toBe(head);
  expect(waits()).toEqual([500, 1_000]);
});

test("a plan on another worker waits for the ref too", async () => {
  const { forge, mirrors, request, head, catchUp } = await withLaggingRef();
  vi.mocked(pause).mockImplementationOnce(async () => catchUp());
  const mirror = await mirrors.withCommits(request, forge.in("team/infra", "git rev-parse main"));
  expect(await mirror.has([head])).toBe(true);
});

test("waiting for a ref holds up no other pull request, and can be stopped", async () => {
  const { mirrors, request, read } = await withLaggingRef();
  waitUntilStopped();
  const stopping = new AbortController();
  const fetching = mirrors.fetch({ ...request, signal: stopping.signal });
  await expect.poll(waits, { timeout: 20_000 }).toHaveLength(1);
  await read();
  stopping.abort(new Error("Stopped"));
  await expect(fetching).rejects.toThrow("Stopped");
});

test.each([
  ["refs/pull/1/head", 6],
  ["refs/heads/change", 2],
])("a force-push to %s is told after %i waits", async (ref, count) => {
  const { forge, mirrors, request, head } = await withLaggingRef(`git update-ref ${ref} main`);
  request.job.git.head.ref = ref;
  const base = forge.in("team/infra", "git rev-parse main");
  await expect(mirrors.withCommits(request, base)).rejects.toThrow(
    new RegExp(`${head.slice(0, 7)}.*force-pushed`),
  );
  expect(waits()).toHaveLength(count);
});

test("nothing waits for a head that a later push has built on", async () => {
  const next = "git update-ref refs/pull/1/head $(git commit-tree -p refs/pull/1/head -m Next main^{tree})";
  const { mirrors, request, head } = await withLaggingRef(next);
  expect((await mirrors.fetch(request)).tips.head).not.toBe(head);
  expect(waits()).toEqual([]);
});

import { writeFileSync } from "node:fs";
import { connect, createServer } from "node:net";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test, vi } from "vitest";
import { openPoolStore } from "../../../src/store/pool-store.ts";
import { findRedisProgram } from "../../../src/store/redis/embedded.ts";
import { keys } from "../../../src/store/redis/keys.ts";
import { inspectStore, openStore } from "../../../src/store/store.ts";
import { hasNewerOption, watchCommands } from "../../support/newer-redis.ts";
import { encryptionKey, otherServer, startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { addressOf, openHarness, quiet } from "../../support/store-harness.ts";

const scratch = new Scratch();
const ring = [encryptionKey];
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
});
afterAll(() => scratch.stop());

/** The URL of a proxy through which INFO names another version. */
async function callingItself(version: string) {
  const url = new URL(redis.url);
  const port = Number(url.port);
  const rename = (info: string) => {
    const text = info.replace(/^valkey_version:.*\r\n/m, "").replace(/(?<=^redis_version:).*/m, version);
    return text.replace(/^([$=])(\d+)/, (_, type, size) => type + (Number(size) + text.length - info.length));
  };
  const proxy = createServer((client) => {
    const server = connect(port, "127.0.0.1");
    client.pipe(server);
    server.setEncoding("latin1").on("data", (chunk: string) => {
      client.write(chunk.includes("redis_version:") ? rename(chunk) : chunk, "latin1");
    });
    client.on("error", () => server.destroy());
    server.on("error", () => client.destroy());
  });
  await new Promise<void>((resolve) => proxy.listen(0, "127.0.0.1", resolve));
  await scratch.own(Promise.resolve({ stop: () => void proxy.close() }));
  return Object.assign(url, { port: proxy.address().port }).href;
}

test.each(["5.0.14", "4.0.14"])("a server, a worker and doctor refuse Redis %s", async (version) => {
  const address = addressOf(await callingItself(version));
  const message = `This Redis is version ${version}, and Landfall needs 6.0 or later`;
  await expect(inspectStore(address, ring, quiet)).rejects.toThrow(message);
  await expect(openStore(address, ring, quiet)).rejects.toThrow(message);
  await expect(openPoolStore(address, "default", ring, quiet)).rejects.toThrow(message);
});

test("a program that is too old is not embedded", async () => {
  const dir = dirname(scratch.path("bin"));
  const script = "#!/bin/sh\necho Redis server v=5.0.14 sha=00000000:0 malloc=libc bits=64\n";
  writeFileSync(join(dir, "redis-server"), script, { mode: 0o755 });
  await expect(findRedisProgram(dir)).rejects.toThrow(
    "redis-server is version 5.0.14, and Landfall needs 6.0",
  );
});

test.each(["6.0.0", "10.0.1"])("Redis %s is taken, and nothing is printed", async (version) => {
  const warn = vi.spyOn(console, "warn");
  onTestFinished(() => warn.mockRestore());
  const store = await openStore(addressOf(await callingItself(version)), ring, quiet);
  const handled = [];
  const stop = store.queues.consume("events", 1, async (id) => void handled.push(id));
  await store.queues.enqueue({ queue: "events", id: version });
  await expect.poll(() => handled).toEqual([version]);
  await stop();
  store.close();
  expect(warn).not.toHaveBeenCalled();
});

test("a user gets in although the default user may do nothing, not even HELLO on Redis 6.0", async () => {
  const own = await scratch.own(startRedis(scratch.path("redis")));
  await own.use(async (client) => {
    await client.acl("SETUSER", "landfall", "on", `>${own.password}`, "~*", "+@all");
    await client.acl("SETUSER", "default", "reset");
  });
  const url = Object.assign(new URL(own.url), { username: "landfall" }).href;
  expect(await inspectStore(addressOf(url), ring, quiet, (status) => status)).toMatchObject({ replicas: 0 });
});

test("pending work is brought forward, and never put off", async () => {
  const { store } = await scratch.own(openHarness(redis.url));
  const dueAfter = async (inMs: number) => {
    const write = store.queues.markPending({ queue: "reports", id: "subject" }, inMs);
    await store.database.write([write]);
    return Number(await store.database.redis.zscore(keys.pending, "reports subject"));
  };
  const first = await dueAfter(3_600_000);
  expect(first).toBeGreaterThan(Date.now());
  expect(await dueAfter(7_200_000)).toBe(first);
  expect(await dueAfter(0)).toBeLessThanOrEqual(Date.now());
});

test.skipIf(otherServer)("the tests' server has no command that came after Redis 6.0", async () => {
  const docs = await redis.use((client) => client.call("COMMAND", "DOCS"));
  const since = (fields: string[]) => Number.parseFloat(fields[fields.indexOf("since") + 1]);
  expect(docs).toContain("zadd");
  expect(docs.filter((_name, at) => at % 2 === 0 && since(docs[at + 1]) > 6)).toEqual([]);
});

test.skipIf(otherServer)("a newer option is noticed in a script", async () => {
  const watch = await scratch.own(watchCommands(redis.url));
  await redis.use((client) => client.eval("redis.call('ZADD', 'set', 'GT', 1, 'member')", 0));
  expect((await watch.seen()).newer).toContain("ZADD set GT");
});

test.each([
  ["ZADD k XX LT 1 m", "ZADD k XX 1 LT"],
  ["SET k v PX 1 GET", "SET k GET KEEPTTL"],
  ["EXPIRE k 1 NX", "EXPIRE k 1"],
  ["LPOP k 2", "LPOP k"],
  ["ZRANGE k 0 1 BYSCORE", "ZRANGE k 0 1 WITHSCORES"],
  ["XADD k MINID 1 * f v", "XADD k MAXLEN ~ 1 * f v"],
  ["XRANGE k (1 +", "XRANGE k 1 +"],
])("%s is newer than Redis 6.0, and %s is not", (newer, older) => {
  expect([newer, older].map((command) => hasNewerOption(command.split(" ")))).toEqual([true, false]);
});

import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { Masker } from "../../src/core/text/masker.ts";
import { createLogger } from "../../src/system/logger.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const SECRET = "ZQXJ-KVWY-ZZQQ-XXJJ";
const scratch = new Scratch();
afterAll(() => scratch.stop());

function lineOf(write, secrets = [SECRET]) {
  const lines: string[] = [];
  write(createLogger("info", new Masker(secrets), { write: (line) => lines.push(line) }));
  expect(lines).toHaveLength(1);
  expect(Buffer.byteLength(lines[0])).toBeLessThanOrEqual(16 * 1024);
  return JSON.parse(lines[0]);
}

test("a write of 20 MB that Redis refuses is logged with its reason, and without its arguments", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const [alone, inTransaction] = await redis.use(async (client) => {
    await client.config("SET", "maxmemory", "8mb");
    const plan = Buffer.alloc(20 * 1024 * 1024, "plan");
    const failure = (error) => error;
    return [
      await client.set("the-key", plan).catch(failure),
      await client.multi().set("the-key", plan).exec().catch(failure),
    ];
  });
  for (const error of [alone, inTransaction, new Error("wrapped", { cause: alone })]) {
    const text = JSON.stringify(lineOf((log) => log.error({ err: error, other: { error } }, "Failed")));
    expect(text).toContain("OOM command not allowed");
    expect(text).not.toMatch(/the-key|planplan|"args"/);
  }
  expect(lineOf((log) => log.error(alone)).err).toMatchObject({
    message: expect.stringContaining("OOM"),
    command: { name: "set" },
  });
});

test("any line is short, is JSON, and keeps its level and message", () => {
  const long = "\u0001é😀".repeat(10_000);
  const wide = Object.fromEntries(Array.from({ length: 200 }, (_, index) => [index + long, long]));
  const cycle = { long };
  cycle.self = cycle;
  for (const fields of [{ long }, wide, { wide }, { list: Array(10_000).fill(long) }, { cycle }]) {
    const line = lineOf((log) => log.child({ repo: long }).warn(fields, `Start ${long}`));
    expect(line).toMatchObject({ level: "warn", msg: expect.stringMatching(/^Start .*…$/) });
  }
  expect(lineOf((log) => log.info({ port: 4141, text: "on 4141" }, "Ready"), ["4141"])).toMatchObject({
    port: 4141,
    text: "on ***",
  });
});

test("no part of a secret is left where a text is cut", () => {
  fc.assert(
    fc.property(fc.integer({ min: 4_060, max: 4_100 }), fc.integer({ min: 1, max: 8 }), (before, copies) => {
      const text = `${"a".repeat(before)}${SECRET.repeat(3)}${"a".repeat(5_000)}`;
      const fields = { texts: Array(copies).fill(text), [SECRET]: 1, err: new Error("x") };
      fields.err.stack = text;
      const { time, ...line } = lineOf((log) => log.child({ text }).info(fields, text));
      expect(JSON.stringify(line)).not.toMatch(/[ZQXJ]/);
    }),
    { seed: 1, numRuns: 60 },
  );
  for (let length = 0; length < 45; length++)
    expect(new Masker([SECRET]).maskStart(`ab${SECRET}${SECRET}cd`, length)).toMatch(/^a?b?(\*\*\*)*c?d?…?$/);
});

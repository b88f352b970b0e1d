import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { lookUpRepository } from "../../src/coordinator/lookups.ts";
import { ForgeError } from "../../src/forges/api.ts";
import { answerLookup } from "../../src/runs/lookups.ts";
import { servePools } from "../../src/runs/reconcile.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { newSubject, openHarness, quiet, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
beforeAll(async () => {
  harness = await scratch.own(openHarness((await scratch.own(startRedis(scratch.path("redis")))).url));
});
afterAll(() => scratch.stop());

const ALLOWED = { outcome: "allowed", url: "https://internal/a/lib.git", authorization: "token" };

/** A forge that Landfall calls `internal`, and people `host`. */
async function serve(pool: string) {
  const forge = {
    name: "any",
    asked: [] as string[],
    error: null as ForgeError | null,
    gitLogin: async () => ({ url: "https://internal", authorization: "token" }),
    async findRepo(name: string) {
      forge.asked.push(name);
      if (forge.error) throw forge.error;
      return name === "a/absent"
        ? null
        : { repo: { id: `host/${name}` }, url: `https://internal/${name}.git` };
    },
  };
  const lookUp = lookUpRepository.bind(null, { forges: [forge], allowlist: ["host/a/*"] });
  onTestFinished(await servePools(harness.store, [pool], quiet, { lookUp }));
  return forge;
}

test("a repository's runs share one question to the forge, and each gets the token", async () => {
  const forge = await serve("shared");
  for (const number of [1, 2]) {
    const { lease } = await harness.startRun({ pool: "shared", subject: newSubject("one", number) });
    expect(await lease.lookUpRepository("git@host:a/lib.git")).toEqual(ALLOWED);
  }
  expect(forge.asked).toEqual(["a/lib"]);
});

test("what is not allowed, absent or unreadable gets one answer, and another host is not asked about", async () => {
  const forge = await serve("refused");
  const { lease } = await harness.startRun({ pool: "refused" });
  const [other, ...refusals] = await Promise.all(
    ["https://other/a/lib", "https://host/b/lib", "https://host/a/absent"].map((address) =>
      lease.lookUpRepository(address),
    ),
  );
  forge.error = new ForgeError("Denied", 403);
  refusals.push(await lease.lookUpRepository("https://host/a/private"));
  expect(other).toEqual({ outcome: "no-token", reason: null });
  expect(refusals[0]).toEqual({ outcome: "no-token", reason: expect.stringContaining("--repo-allowlist") });
  expect(refusals).toEqual([refusals[0], refusals[0], refusals[0]]);
  expect(forge.asked).toEqual(["b/lib", "a/absent", "a/private"]);
});

test("an outage is reported, and not remembered", async () => {
  const forge = await serve("outage");
  const { lease } = await harness.startRun({ pool: "outage" });
  forge.error = new ForgeError("Down", 503);
  expect(await lease.lookUpRepository("https://host/a/lib")).toEqual({ outcome: "unknown", reason: "Down" });
  forge.error = null;
  expect(await lease.lookUpRepository("https://host/a/lib")).toEqual(ALLOWED);
});

test("a run that has not been allowed to start gets no answer", async () => {
  const run = await harness.createRun();
  await harness.take(run.id);
  const { keys, cipher, database } = await harness.pool("default");
  const { lookup, lookupAnswer } = keys.run(run.id);
  await database.redis.set(lookup, cipher.encrypt(lookup, "https://host/a/lib"));
  let asked = 0;
  await answerLookup(harness.store, run.id, async () => ++asked && ALLOWED);
  expect([asked, await database.redis.exists(lookupAnswer)]).toEqual([0, 0]);
});

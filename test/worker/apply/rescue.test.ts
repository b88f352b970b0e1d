import { existsSync, mkdirSync, readdirSync, truncateSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { servePools } from "../../../src/runs/reconcile.ts";
import { MAX_STATE_BYTES } from "../../../src/runs/state-upload.ts";
import { StateRescue } from "../../../src/worker/apply/rescue.ts";
import { startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { openHarness, quiet, type StoreHarness } from "../../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
beforeAll(async () => {
  harness = await scratch.own(openHarness((await scratch.own(startRedis(scratch.path("redis")))).url));
  await scratch.own(servePools(harness.store, ["default"], quiet, {}).then((stop) => ({ stop })));
});
afterAll(() => scratch.stop());

/** A run that has claimed, and has written a state. */
async function claimed(run) {
  const dataDir = scratch.path("data");
  const checkout = `${dataDir}/checkouts/one`;
  mkdirSync(checkout, { recursive: true });
  const errors = [];
  const pool = await harness.pool("default");
  const startWorker = () => {
    const rescue = new StateRescue(pool, dataDir, { ...quiet, error: ({ reason }) => errors.push(reason) });
    onTestFinished(() => rescue.stop(AbortSignal.abort()));
    return rescue;
  };
  const rescue = startWorker();
  await rescue.beforeClaim(run, { checkout });
  writeFileSync(`${checkout}/errored.tfstate`, "first");
  const onDisk = () =>
    readdirSync(`${dataDir}/unsaved`, { recursive: true, encoding: "utf8" })
      .filter((path) => path.endsWith(".tfstate"))
      .map((path) => `${dataDir}/unsaved/${path}`);
  const stored = async () => String(await harness.store.rescuedStates.readFile(run.id, "errored.tfstate"));
  return { rescue, startWorker, checkout, errors, onDisk, stored };
}

const SOON = { timeout: 20_000 };

test("a state that the servers refuse stays on the disk", async () => {
  const run = await harness.startRun({ pool: "another" });
  const { rescue, errors, onDisk } = await claimed(run);
  await rescue.afterRun(run.id);
  await expect.poll(() => errors, SOON).toEqual([expect.stringContaining("take no state")]);
  expect([rescue.holds(run.id), onDisk().length]).toEqual([true, 1]);
});

test("a file that is too large stays on the disk, and the store names it and has the rest", async () => {
  const run = await harness.startRun();
  const { rescue, checkout, errors, onDisk, stored } = await claimed(run);
  writeFileSync(`${checkout}/terraform.tfstate`, "");
  truncateSync(`${checkout}/terraform.tfstate`, MAX_STATE_BYTES + 1);
  await rescue.afterRun(run.id);
  await expect.poll(() => errors, SOON).toEqual(["It is too large"]);
  const { files } = await harness.store.rescuedStates.find(run.id);
  expect(files).toContainEqual({ path: "terraform.tfstate", bytes: null, version: null });
  expect([await stored(), onDisk().length]).toEqual(["first", 2]);
});

test("a state is sent even if its directories cannot be moved aside", async () => {
  const run = await harness.startRun();
  const { rescue, checkout } = await claimed(run);
  // A directory cannot be moved into itself.
  await rescue.beforeClaim(run, { checkout: `${checkout}/../..` });
  writeFileSync(`${checkout}/errored.tfstate`, "second");
  expect(await rescue.afterRun(run.id)).toEqual(["checkouts/one/errored.tfstate"]);
  await expect.poll(() => rescue.holds(run.id), SOON).toBe(false);
  expect(String(await harness.store.rescuedStates.readFile(run.id, "checkouts/one/errored.tfstate"))).toBe(
    "second",
  );
});

test("what the Terraform of a killed worker writes after the next start is stored too", async () => {
  const run = await harness.startRun();
  const { startWorker, checkout, onDisk, stored } = await claimed(run);
  (await startWorker().recover())();
  expect(existsSync(checkout)).toBe(false);
  await expect.poll(stored, SOON).toBe("first");
  writeFileSync(onDisk()[0], "second");
  await expect.poll(stored, SOON).toBe("second");
});

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { plainText } from "../../src/core/text/message.ts";
import { collectUploads } from "../../src/runs/rescue.ts";
import { allowStart, awaitingStart } from "../../src/runs/start.ts";
import { STATE_INPUT } from "../../src/runs/state-push.ts";
import { prepareUpload } from "../../src/runs/state-upload.ts";
import { poolKeys } from "../../src/store/redis/keys.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { discovery, newSubject, openHarness, type StoreHarness } from "../support/store-harness.ts";

const scratch = new Scratch();
let harness: StoreHarness;
let redis: Awaited<ReturnType<typeof startRedis>>;
beforeAll(async () => {
  redis = await scratch.own(startRedis(scratch.path("redis")));
  harness = await scratch.own(openHarness(redis.url));
});
afterAll(() => scratch.stop());

async function end(run, result = { outcome: "failed", reason: "" }) {
  await run.lease.finish(result);
  return harness.resultOf(run);
}

async function lose(run) {
  await redis.use((client) => client.del(poolKeys("default").run(run.id).alive));
  return harness.resultOf(run);
}

/** Decides on a start as the coordinator does, and returns the function that commits it. */
async function prepareStart(fields) {
  const run = await harness.createRun(fields);
  const taken = await harness.take(run.id, fields.pool);
  const waiting = await awaitingStart(harness.store, run.id);
  const change = await allowStart(harness.store, waiting, {
    run: waiting.run,
    rules: waiting.rules,
    access: {},
  });
  return { run, taken, commit: () => harness.store.queues.commit(change) };
}

/** The run with its lease, or with why it was refused. */
async function start(fields) {
  const { run, taken, commit } = await prepareStart(fields);
  expect(await commit()).toBe(true);
  const lease = await taken.readAnswer();
  if (lease !== "ended") return { ...run, lease };
  return { ...run, refusal: (await harness.resultOf(run)).reasons.map(plainText).join() };
}

describe("state push", () => {
  async function upload({ id }, text: string) {
    await prepareUpload(await harness.pool("default"), id, [
      { path: "errored.tfstate", content: Buffer.from(text) },
    ])();
    await collectUploads(harness.store, "default");
  }

  async function rescued() {
    const failed = await start({ user: "ann" });
    await upload(failed, "precious");
    await end(failed, { outcome: "failed", reason: "", leftState: true });
    const { rescuedStates } = harness.store;
    return {
      failed,
      push: (more = {}) =>
        start({ kind: "state_push", subject: failed.subject, user: "bob", operands: [failed.id], ...more }),
      dismissedBy: async () => (await rescuedStates.find(failed.id)).dismissed?.user,
      kept: async () => (await rescuedStates.readFile(failed.id, "errored.tfstate"))?.toString(),
    };
  }
  const copies = ({ id }) => redis.use((client) => client.keys(`*:run:${id}:input:*`));

  test("its run has an encrypted copy while it lasts, and its success dismisses the state", async () => {
    const { failed, push, dismissedBy, kept } = await rescued();
    const run = await push();
    expect(String(await run.lease.readPlan(STATE_INPUT))).toBe("precious");
    const [copy] = await copies(run);
    expect(await redis.use((client) => client.get(copy))).not.toContain("precious");
    await end(run, { outcome: "done", leftState: false });
    expect([await dismissedBy(), await kept(), await copies(run)]).toEqual(["bob", undefined, []]);
    const { entries } = await harness.store.audit.search({ action: "dismiss_state", limit: 9 });
    expect(entries).toMatchObject([{ user: "bob", runId: failed.id, detail: `pushed by run ${run.id}` }]);
  });

  test.each([
    ["fails", end],
    ["loses its worker", lose],
  ])("one that %s keeps the state, and can be asked for again", async (_what, ending) => {
    const { push, dismissedBy, kept } = await rescued();
    const run = await push();
    await ending(run);
    expect([await dismissedBy(), await kept(), await copies(run)]).toEqual([undefined, "precious", []]);
    expect(String(await (await push()).lease.readPlan(STATE_INPUT))).toBe("precious");
  });

  test("a newer file that arrives meanwhile is kept", async () => {
    const { failed, push, dismissedBy, kept } = await rescued();
    const run = await push();
    await upload(failed, "newer");
    await end(run, { outcome: "done", leftState: false });
    expect([await dismissedBy(), await kept()]).toEqual([undefined, "newer"]);
  });

  test("no other pool and no other pull request gets a copy", async () => {
    const { failed, push } = await rescued();
    const runs = [await push({ pool: "other" }), await push({ subject: { ...failed.subject, number: 2 } })];
    expect(runs[0].refusal).toContain("is not known to have run in the pool other");
    expect(runs[1].refusal).toContain("belongs to #1");
    for (const run of runs) expect(await copies(run)).toEqual([]);
  });
});

describe("state unlock", () => {
  const unlocking = async ({ subject }, more = {}) => ({
    kind: "state_unlock",
    subject: { ...subject, number: 2 },
    askedAt: (await harness.store.now()) + 1,
    ...more,
  });
  const unlock = async (run, more = {}) => start(await unlocking(run, more));

  test.each([
    ["plan", {}],
    ["apply", {}],
    ["import", { pool: "other" }],
    ["state_unlock", {}],
    ["plan", { subject: { kind: "ref", repo: newSubject().repo, id: "call" } }],
  ])("is refused until another subject's %s has ended (%#)", async (kind, more) => {
    const run = await start({ kind, ...more });
    const asked = { subject: newSubject(run.subject.repo.uid) };
    const early = await unlock(asked);
    expect(early.refusal).toContain(`/jobs/${run.id} has not ended`);
    await end(run);
    expect((await unlock(asked, { askedAt: early.askedAt - 1 })).refusal).toContain(
      "when this comment arrived",
    );
    expect(await (await unlock(asked)).lease.claimPlan(null)).toBe("claimed");
  });

  test.each(["plan", "apply"])(
    "is refused while the Terraform of a lost %s may be stopping",
    async (kind) => {
      const run = await start({ kind });
      await lose(run);
      expect((await unlock(run)).refusal).toContain("may still be stopping. Comment again in 6 min");
    },
  );

  test("is not held up by another workspace, a drift check, or a run that has not started", async () => {
    const subject = newSubject();
    await start({ subject, project: discovery({ workspace: "other" }).choice.selected[0] });
    await start({ kind: "plan", subject: { kind: "drift", repo: subject.repo } });
    await harness.createRun({ subject });
    expect(await (await unlock({ subject })).lease.claimPlan(null)).toBe("claimed");
  });

  test("nothing that could take the lock starts until it has ended", async () => {
    const subject = newSubject();
    const run = await unlock({ subject });
    for (const kind of ["plan", "apply"])
      expect((await start({ kind, subject })).refusal).toContain("is freeing the backend's lock");
    await end(run, { outcome: "done" });
    expect(await start({ kind: "plan", subject })).toHaveProperty("lease");
  });

  test.each([0, 1])(
    "of a plan and an unlock that two servers allow at once, only one starts (%i)",
    async (first) => {
      const subject = newSubject();
      const both = [
        await prepareStart({ kind: "plan", subject }),
        await prepareStart(await unlocking({ subject })),
      ];
      expect([await both[first].commit(), await both[1 - first].commit()]).toEqual([true, false]);
    },
  );
});

import { reconcileRun } from "../../../src/runs/reconcile.ts";
import { collectUploads } from "../../../src/runs/rescue.ts";
import { prepareUpload } from "../../../src/runs/state-upload.ts";
import { discovery, newSubject } from "../../support/store-harness.ts";

export const [holder, waiter] = [newSubject("saved", 1), newSubject("saved", 2)];
export const fileOf = (format: string) => new URL(`format-${format}.jsonl`, import.meta.url);

/** Leaves a pending plan, a lock with a queue, undelivered reports, history, an audit trail and a rescued state. */
export async function fill(harness) {
  const { store } = harness;
  const changes = { add: 1, change: 0, destroy: 0, import: 0, forget: 0, any: true };
  for (const subject of [holder, waiter]) {
    await store.inboxes.deliver(subject, { type: "changed", user: "ann", closed: false }, "opened");
    for (let [run] = await harness.handleEvents(subject); run; [run] = await harness.handleEvents(subject)) {
      const lease = await harness.startDispatched(run);
      if (run.kind === "discover") await lease.finish(discovery());
      else {
        await lease.appendLog("the log\n");
        await lease.saveOutput({ text: "the output", destroyed: [], replaced: [], notes: [] });
        await lease.finish({ outcome: "planned", changes }, Buffer.from("the plan"));
      }
      await reconcileRun(store, run.id);
    }
  }
  const project = { dir: "other", workspace: "default", name: null };
  const failed = await harness.startRun({
    id: "failed",
    subject: newSubject("saved", 3),
    project,
    user: "bob",
  });
  await prepareUpload(await harness.pool("default"), failed.id, [
    { path: "errored.tfstate", content: Buffer.from("the state") },
  ])();
  await failed.lease.finish({ outcome: "failed", reason: "Not saved.", leftState: true });
  await reconcileRun(store, failed.id);
  await collectUploads(store, "default");
  await store.applyLock.take({ user: "olga", reason: "A freeze", since: await store.now() });
  await store.applyLock.release("olga");
}

const READS = {
  string: ["GET"],
  hash: ["HGETALL"],
  list: ["LRANGE", 0, -1],
  zset: ["ZRANGE", 0, -1, "WITHSCORES"],
};
const WRITES = { string: "SET", hash: "HSET", list: "RPUSH", zset: "ZADD" };
const QUEUES = /:(events|reports|notifications|queue):/;

/** The commands that make the data again in any Redis, without expiry. The queues' keys are only wake-ups. */
export async function dump(redis) {
  const commands = [];
  for (const key of (await redis.keys("*")).filter((name) => !QUEUES.test(name)).sort()) {
    const type = await redis.type(key);
    const [read, ...args] = READS[type];
    const values = [await redis.callBuffer(read.toLowerCase(), key, ...args)].flat(2);
    const flat = Buffer.isBuffer(values[0]) ? values : Object.entries(values[0]).flat();
    if (type === "zset") flat.reverse();
    commands.push([WRITES[type], key, ...flat.map((value) => Buffer.from(value).toString("base64"))]);
  }
  return commands;
}

export async function restore(redis, commands) {
  for (const [name, key, ...values] of commands)
    await redis.call(name, key, ...values.map((value) => Buffer.from(value, "base64")));
}

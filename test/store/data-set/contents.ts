import { discovery, newRef } from "../../support/desk.ts";

export const [holder, waiter] = [newRef("saved", 1), newRef("saved", 2)];
export const FILE = new URL("format-1.jsonl", import.meta.url);

/** Leaves a pending plan, a lock with a line, undelivered reports, history and an audit trail. */
export async function fill(desk) {
  const { store } = desk;
  const { runs } = await desk.pool("default");
  const changes = { add: 1, change: 0, destroy: 0, import: 0, forget: 0, any: true };
  for (const ref of [holder, waiter]) {
    await store.inboxes.deliver(ref, { type: "changed", user: "ann", closed: false }, "opened");
    for (let [run] = await desk.handleEvents(ref); run; [run] = await desk.handleEvents(ref)) {
      const lease = await runs.begin(run.id);
      if (run.kind === "discover") await lease.finish(discovery());
      else {
        await lease.appendLog("the log\n");
        await lease.saveOutput({ text: "the output", destroyed: [], replaced: [], notes: [] });
        await lease.finish({ outcome: "planned", changes }, Buffer.from("the plan"));
      }
      await store.runs.attend(run.id);
    }
  }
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
const BULLMQ = /:(events|reports|notifications|(discover|runs)-[\w-]+):/;

/** The commands that make the data again in any Redis, without expiry. BullMQ's keys are only doorbells. */
export async function dump(redis) {
  const commands = [];
  for (const key of (await redis.keys("*")).filter((name) => !BULLMQ.test(name)).sort()) {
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

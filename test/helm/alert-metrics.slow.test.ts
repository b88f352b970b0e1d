import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ask, commentWith, planned } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { basicAuth, type Installation, install, startWorker } from "../support/installation.ts";
import { renderAlerts } from "../support/kube/chart.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
const args = ["--stats-namespace=my.infra"];
const headers = basicAuth("open-sesame");
let forge: BitbucketForge;
let redis: Awaited<ReturnType<typeof startRedis>>;
let servers: Installation[];

beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  redis = await scratch.own(startRedis(scratch.path("redis")));
  const env = {
    ...redis.env,
    LANDFALL_WORKERS: "0",
    LANDFALL_WEB_BASIC_AUTH: "true",
    LANDFALL_WEB_PASSWORD: "open-sesame",
  };
  servers = await Promise.all([1, 2].map(() => install(scratch, forge, { args, env })));
});
afterAll(() => scratch.stop());

/** Each series by its name and labels, without the namespace. */
async function scrape({ url }: Installation) {
  const text = await (await fetch(`${url}/metrics`, { headers })).text();
  const samples = [...text.matchAll(/^my_infra_(\S+) (\S+)$/gm)];
  return Object.fromEntries(samples.map(([, series, value]) => [series, Number(value)]));
}

async function bothServersShow(values: object) {
  for (const server of servers) await expect.poll(() => scrape(server)).toMatchObject(values);
}

const above = (least: number) => expect.toSatisfy((value) => value > least);
const QUEUED = 'runs_unfinished{pool="default",state="queued"}';
const HAS_WORKER = 'pool_has_worker{pool="default"}';
const UNDELIVERED = 'oldest_undelivered_seconds{queue="reports"}';

test("an idle server has every metric and label that a rule names", async () => {
  const [{ rules }] = (await renderAlerts({}, { extraArgs: args })).groups;
  const series = Object.keys(await scrape(servers[0]));
  for (const { expr, annotations } of rules) {
    const labels = [...(expr + annotations.summary).matchAll(/by \((\w+)\)|\$labels\.(\w+)/g)].map(
      ([, grouped, shown]) => `${grouped ?? shown}=`,
    );
    const selectors = [...expr.matchAll(/my_infra_(\w+)\{(.*?)\}/g)];
    expect(selectors).not.toEqual([]);
    for (const [, name, matchers] of selectors) {
      // Prometheus adds these two.
      const wanted = [...labels, ...matchers.split(", ").filter((one) => !/^(job|namespace)=/.test(one))];
      const fits = (one: string) => one.split("{")[0] === name && wanted.every((part) => one.includes(part));
      expect(series.some(fits), `${name} with ${wanted}`).toBe(true);
    }
  }
  await bothServersShow({ [QUEUED]: 0, [UNDELIVERED]: 0, rescued_states: 0, redis_up: 1 });
});

test("a run waits for a worker, and its apply leaves a state that an operator dismisses", async () => {
  const pull = await servers[0].openPull({ "main.tf": 'resource "terraform_data" "it" {}\n' });
  await bothServersShow({ [QUEUED]: 1, [HAS_WORKER]: 0 });
  await startWorker(scratch, redis.env);
  await planned(pull);
  await bothServersShow({ [QUEUED]: 0, [HAS_WORKER]: 1 });

  const [run] = (await ask(pull, "apply")).match(/\/jobs\/[\w-]+/);
  await bothServersShow({ rescued_states: 1 });
  await fetch(`${servers[0].url}${run}/state/dismiss`, { method: "POST", headers });
  await bothServersShow({ rescued_states: 0 });
});

test("a comment that the forge does not take counts until it is delivered", async () => {
  const pull = await servers[0].openPull({ "README.md": "text" });
  const mend = forge.intercept(({ method, path }) =>
    method === "POST" && path.endsWith("/comments") ? { status: 503 } : undefined,
  );
  onTestFinished(mend);
  await pull.comment("atlantis help");
  await bothServersShow({ [UNDELIVERED]: above(2) });
  mend();
  await commentWith(pull, "Landfall runs");
  await bothServersShow({ [UNDELIVERED]: 0 });
});

test("Redis's memory is as Redis counts it", async () => {
  await bothServersShow({ redis_memory_max_bytes: 0, redis_memory_used_bytes: above(0) });
  await redis.use(async (client) => {
    await client.setrange("filler", 10e6, "x");
    await client.config("SET", "maxmemory", 50e6);
  });
  await bothServersShow({ redis_memory_max_bytes: 50e6, redis_memory_used_bytes: above(10e6) });
});

test("while Redis hangs or is down, a scrape says so, and has no value from the store", async () => {
  const expectNoStore = async () => {
    const values = await scrape(servers[0]);
    expect(values).toMatchObject({ redis_up: 0, process_start_time_seconds: above(0) });
    expect(
      Object.keys(values).filter((name) => /^(redis_mem|rescued|pool|oldest|runs_unf)/.test(name)),
    ).toEqual([]);
  };
  const pid = Number((await redis.use((client) => client.info("server"))).match(/process_id:(\d+)/)[1]);
  process.kill(pid, "SIGSTOP");
  await expectNoStore().finally(() => process.kill(pid, "SIGCONT"));
  await bothServersShow({ redis_up: 1, rescued_states: 0 });
  await redis.stop();
  await expectNoStore();
  await redis.start();
});

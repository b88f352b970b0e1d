import type { TestPull } from "../../test/support/forges/types.ts";
import { megabytesOf, processorSeconds } from "../../test/support/processes.ts";
import { startRedis } from "../../test/support/redis.ts";
import { type Figure, secondsOf } from "../figures.ts";
import { changeAll, type Prepare, TARGET } from "./scale.ts";
import { longestStall, projectFiles, type Stage, untilPlanned } from "./stage.ts";

const PULLS_PER_REPO = 10;
const PROJECTS_PER_PULL = 4;
const HEAP_MB = 512;
const REDIS_MB = 512;
/** A lease is renewed every second. */
const LONGEST_STALL = { most: 1 };
const PROBE_MS = 100;

const COSTS = [
  ["wait", "Wait", "s"],
  ["serverTime", "Server's processor time", "s"],
  ["redisTime", "Redis's processor time", "s"],
  ["serverMemory", "Server's peak memory", "MB"],
  ["redisMemory", "Redis's peak memory", "MB"],
  ["traffic", "Bytes to and from Redis", "MB"],
] as const;

type Cost = Record<(typeof COSTS)[number][0] | "stall", number>;

/** 50 repositories with 2,000 projects, which 500 pull requests change at once, and a tenth of that. */
export function estate(stage: Stage): Promise<Figure[]> {
  return tenfold(stage, "repositories", 5, async (server, repos) => {
    const changes = Array.from({ length: PULLS_PER_REPO }, (_, index) =>
      projectFiles(PROJECTS_PER_PULL, "changed", index * PROJECTS_PER_PULL),
    );
    const pulls: TestPull[] = [];
    const senders: (() => Promise<unknown>)[] = [];
    for (let made = 0; made < repos; made++) {
      const repo = await stage.createRepo(server, projectFiles(PULLS_PER_REPO * PROJECTS_PER_PULL, "first"));
      senders.push(await repo.holdWebhooks(async () => pulls.push(...(await repo.openPulls(changes)))));
    }
    return async () => {
      await Promise.all(senders.map((send) => send()));
      for (const pull of pulls) await untilPlanned(pull, PROJECTS_PER_PULL);
    };
  });
}

/** One pull request that changes 2,000 projects, and one that changes 200. */
export function wide(stage: Stage): Promise<Figure[]> {
  return tenfold(stage, "projects", 200, changeAll(stage));
}

async function tenfold(stage: Stage, what: string, size: number, prepare: Prepare): Promise<Figure[]> {
  const [few, many] = [await costOf(stage, size, prepare), await costOf(stage, size * 10, prepare)];
  return [
    ...COSTS.flatMap(([cost, title, unit]) => [
      { title: `${title}, ${size} ${what}`, value: few[cost], unit },
      { title: `${title}, ${size * 10} ${what}`, value: many[cost], unit },
      { title: `${title}, ratio`, value: many[cost] / few[cost], unit: "times", target: TARGET },
    ]),
    { title: "Slowest answer to /healthz", value: many.stall, unit: "s", target: LONGEST_STALL },
  ];
}

/** Each size has a server and a Redis of its own, since a peak cannot be taken twice. */
async function costOf(stage: Stage, size: number, prepare: Prepare): Promise<Cost> {
  const { scratch } = stage;
  const redis = await scratch.own(
    startRedis(scratch.path("redis"), undefined, ["--maxmemory", `${REDIS_MB}mb`]),
  );
  const server = await stage.start({
    args: ["--max-projects-per-command=2000"],
    env: { ...redis.env, NODE_OPTIONS: `--max-old-space-size=${HEAP_MB}` },
  });
  const info = async (field: string): Promise<number> =>
    Number((await redis.use((client) => client.info())).match(`\\n${field}:(\\d+)`)?.[1]);
  const redisPid = await info("process_id");
  const totals = async (): Promise<Pick<Cost, "serverTime" | "redisTime" | "traffic">> => ({
    serverTime: processorSeconds(server.pid),
    redisTime: processorSeconds(redisPid),
    traffic: ((await info("total_net_input_bytes")) + (await info("total_net_output_bytes"))) / 1e6,
  });
  // A cold server would make the small side look dear, and so the ratio look good.
  await (await changeAll(stage)(server, 20))();

  const work = await prepare(server, size);
  const before = await totals();
  const working = secondsOf(work);
  const [wait, stall] = await Promise.all([working, longestStall(server, working, PROBE_MS)]);
  const after = await totals();
  const cost = {
    wait,
    stall,
    serverTime: after.serverTime - before.serverTime,
    redisTime: after.redisTime - before.redisTime,
    traffic: after.traffic - before.traffic,
    serverMemory: megabytesOf(server.pid, "VmHWM"),
    redisMemory: megabytesOf(redisPid, "VmHWM"),
  };
  await server.stop();
  await redis.stop();
  return cost;
}

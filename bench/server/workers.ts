import { startRedis } from "../../test/support/redis.ts";
import { type Figure, secondsOf } from "../figures.ts";
import { prepareBacklog, type Stage } from "./stage.ts";

const BACKLOG = 20;
const PLAN_SECONDS = 5;

/** Each worker is a process with one slot. It has made one plan before, of another repository. */
export async function workers(stage: Stage): Promise<Figure[]> {
  const { env } = await stage.scratch.own(startRedis(stage.scratch.path("redis")));
  const server = await stage.start({ env, args: ["--workers=0"], plan: `sleep ${PLAN_SECONDS}` });
  const finish = async (count: number): Promise<number> => {
    const fleet = await Promise.all(
      Array.from({ length: count }, () => stage.start({ command: "worker", env, args: ["--workers=1"] })),
    );
    await (await prepareBacklog(await stage.createRepo(server), count))();
    const seconds = await secondsOf(await prepareBacklog(await stage.createRepo(server), BACKLOG));
    await Promise.all(fleet.map((worker) => worker.stop()));
    return seconds;
  };
  const [four, one] = [await finish(4), await finish(1)];
  return [
    { title: `${BACKLOG} plans of ${PLAN_SECONDS} s, one worker`, value: one, unit: "s" },
    { title: `${BACKLOG} plans of ${PLAN_SECONDS} s, four workers`, value: four, unit: "s" },
    { title: "Four are faster by", value: one / four, unit: "times", target: { least: 3.5 } },
  ];
}

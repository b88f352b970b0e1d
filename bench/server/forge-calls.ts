import { setTimeout as sleep } from "node:timers/promises";
import { countCalls } from "../../test/support/forge-calls.ts";
import type { Figure } from "../figures.ts";
import { projectFiles, type Stage, untilPlanned } from "./stage.ts";

/** For calls that come after the last status. */
const REST_MS = 500;

export async function forgeCalls(stage: Stage): Promise<Figure[]> {
  // The sweep of the locks asks the forge too, at times of its own.
  const server = await stage.start({ args: ["--lock-sweep-interval=0"] });
  const figures: Figure[] = [];
  let forOne: number | undefined;
  for (const projects of [1, 20, 200]) {
    const repo = await stage.createRepo(server);
    const before = stage.forge.requests.length;
    await untilPlanned(await repo.openPull({ files: projectFiles(projects, "changed") }), projects);
    await sleep(REST_MS);
    const { statuses, edits, others } = countCalls(stage.forge.requests.slice(before));
    forOne ??= others;
    figures.push(
      {
        title: `${projects} projects: statuses`,
        value: statuses,
        unit: "calls",
        target: { most: 2 * projects + 4 },
      },
      { title: `${projects} projects: progress in the comment`, value: edits, unit: "calls" },
      { title: `${projects} projects: all else`, value: others, unit: "calls", target: { most: forOne } },
    );
  }
  return figures;
}

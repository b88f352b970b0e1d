import { setTimeout as sleep } from "node:timers/promises";
import { megabytesOf } from "../../test/support/processes.ts";
import { type Figure, median } from "../figures.ts";
import { projectFiles, type Stage, untilPlanned } from "./stage.ts";

const STARTS = 5;
const REST_MS = 2_000;
/** By then V8 has given back what starting took. */
const IDLE_MS = 40_000;
/** With its discovery, a push is 20 runs. */
const PROJECTS = 19;
const PUSHES = 50;
/** V8 takes about this long to settle on the size of its heap. */
const WARM_UP_PUSHES = 25;

/** A server as it is by default: with a worker, and a Valkey of its own on a new data directory. */
export async function idle(stage: Stage): Promise<Figure[]> {
  const [seconds, megabytes]: [number[], number[]] = [[], []];
  for (let turn = 0; turn < STARTS; turn++) {
    const start = performance.now();
    const server = await stage.start();
    seconds.push((performance.now() - start) / 1000);
    await sleep(REST_MS);
    megabytes.push(megabytesOf(server.pid, "VmRSS"));
    await server.stop();
  }
  const { pid } = await stage.start();
  await sleep(IDLE_MS);
  return [
    { title: "From the start to a 200 from /readyz", value: median(seconds), unit: "s", target: { most: 2 } },
    { title: "Resident memory after the start", value: median(megabytes), unit: "MB" },
    {
      title: "Resident memory when idle",
      value: megabytesOf(pid, "VmRSS"),
      unit: "MB",
      target: { most: 150 },
    },
  ];
}

export async function memory(stage: Stage): Promise<Figure[]> {
  const server = await stage.start();
  const repo = await stage.createRepo(server);
  const pull = await repo.openPull({ files: projectFiles(PROJECTS, "opened") });
  await untilPlanned(pull, PROJECTS);
  const samples: number[] = [];
  for (let push = -WARM_UP_PUSHES; push < PUSHES; push++) {
    await pull.push(projectFiles(PROJECTS, `push ${push}`));
    await untilPlanned(pull, PROJECTS);
    if (push >= 0) samples.push(megabytesOf(server.pid, "VmRSS"));
  }
  const fifths = [0, 10, 20, 30, 40].map((from) => ({
    title: `Resident memory, runs ${from * 20 + 1} to ${from * 20 + 200}`,
    value: median(samples.slice(from, from + 10)),
    unit: "MB",
  }));
  const growth = median(samples.slice(-10)) / median(samples.slice(0, 10));
  return [...fifths, { title: "The last to the first", value: growth, unit: "times", target: { most: 1.1 } }];
}

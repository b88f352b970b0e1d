import { mkdirSync, mkdtempSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import { Confinement } from "../../src/worker/executor/confinement.ts";
import { type Executor, localExecutor } from "../../src/worker/executor/executor.ts";
import { Scratch } from "../../test/support/scratch.ts";
import { median, secondsOf } from "../figures.ts";

const ROUNDS = 31;
/** A default plan starts git four times, and Terraform three times. */
const PROCESSES = 7;
const TARGET_MS = 50;

/** The sandbox starts programs of its own, which exist only once they are built. */
function built<Module>(name: string): Promise<Module> {
  return import(new URL(`../../dist/${name}.js`, import.meta.url).href);
}

/** Times a run of programs that do nothing, confined and not. Returns whether the target is missed. */
export async function measureSandbox(): Promise<boolean> {
  const { ConfinedExecutor } = await built<typeof import("../../src/worker/executor/confined-executor.ts")>(
    "worker/executor/confined-executor",
  );
  const { Sandboxes } =
    await built<typeof import("../../src/system/sandbox/sandboxes.ts")>("system/sandbox/sandboxes");
  const scratch = new Scratch();
  const dataDir = scratch.path("data");
  const settings = { sandbox: "on" as const, sandboxWritable: [] };
  const confinement = new Confinement({ dataDir, secretFiles: [], environment: {}, settings });

  function confined(): Executor {
    const to = mkdtempSync(join(dataDir, "home-"));
    const permissions = confinement.permissionsOf({ writable: [to], readable: [], denied: [] });
    const launch = { permissions, home: { from: homedir(), to } };
    const request = { launch, root: to, ownDirs: [], mayReuse: false };
    return new ConfinedExecutor(
      new Sandboxes(join(dataDir, "idle"), 1),
      request,
      new AbortController().signal,
    );
  }
  async function timeRun(open: () => Executor, processes: number): Promise<number> {
    const seconds = await secondsOf(async () => {
      const executor = open();
      for (let count = 0; count < processes; count++) await executor.outputOf({ argv: ["true"], env: {} });
      await executor.end();
    });
    return seconds * 1000;
  }
  async function costOf(processes: number): Promise<number> {
    const costs: number[] = [];
    for (let round = 0; round < ROUNDS; round++)
      costs.push((await timeRun(confined, processes)) - (await timeRun(localExecutor, processes)));
    return median(costs);
  }

  try {
    mkdirSync(dataDir);
    const [first, all] = [await costOf(1), await costOf(PROCESSES)];
    const each = all / PROCESSES;
    console.log("\nWhat the sandbox adds");
    console.log(`  To a run of one process         ${first.toFixed(0).padStart(6)} ms`);
    console.log(`  To a run of ${PROCESSES}, as a plan is     ${all.toFixed(0).padStart(6)} ms`);
    console.log(
      `  To each of those                ${each.toFixed(0).padStart(6)} ms, target ${TARGET_MS}: ${each < TARGET_MS ? "met" : "MISSED"}`,
    );
    return each >= TARGET_MS;
  } finally {
    await scratch.stop();
  }
}

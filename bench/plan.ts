// `npm run bench`: times a push's webhook to its finished comment and status. docs/performance.md has the method.
import { spawnSync } from "node:child_process";
import { cpus, loadavg } from "node:os";
import { resolve } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { Command, Option } from "commander";
import { z } from "zod";
import { hasOnlyLoopback, inPrivateNetwork, NO_PRIVATE_NETWORK } from "../scripts/lib/private-network.ts";
import { Scratch } from "../test/support/scratch.ts";
import { median } from "./figures.ts";
import { createFixture, type Variant } from "./plan/fixture.ts";
import { measureSandbox } from "./plan/sandbox.ts";
import { SIDES, type TimedPush } from "./plan/sides.ts";
import { WORKLOADS, type Workload } from "./plan/workloads.ts";

const WARM_UP_ROUNDS = 2;
/** Lets a side finish its cleanup, which must not slow the next. */
const REST_MS = 500;
const TITLES = {
  bare: "Bare plan",
  terraform: "Terraform's init, plan and show",
  landfall: "Landfall",
  atlantis: "Atlantis 0.9.0 (an old release)",
};

type Side = keyof typeof SIDES;
type Options = { workload: (keyof typeof WORKLOADS | "sandbox")[]; side: Side[]; rounds?: number } & Variant;

/** One side's timed pushes. */
interface Measured {
  times: number[];
  downloads: number;
}

function readOptions(): Options {
  const some = (flag: string, all: object): Option =>
    new Option(`--${flag} <name...>`).choices(Object.keys(all)).default(Object.keys(all));
  return new Command("npm run bench --")
    .addOption(some("workload", { ...WORKLOADS, sandbox: null }))
    .addOption(some("side", SIDES))
    .option("--rounds <count>", "timed pushes for each side", (text) => z.int().min(1).parse(Number(text)))
    .option("--lock-files", "commit a .terraform.lock.hcl in each project", false)
    .option("--behind", "let the target branch move on after the pull request has left it", false)
    .option("--profile <dir>", "where Landfall leaves a CPU profile", (dir) => resolve(dir))
    .parse()
    .opts<Options>();
}

async function measure(
  workload: Workload,
  { side, rounds = workload.rounds, ...variant }: Options,
): Promise<Map<Side, Measured>> {
  const scratch = new Scratch();
  // Atlantis has a process group of its own, which no signal to ours reaches.
  const stop = (): void => void scratch.stop().finally(() => process.exit(1));
  process.on("SIGINT", stop).on("SIGTERM", stop);
  try {
    const fixture = await createFixture(scratch, workload, variant);
    const sides: [Side, Measured & { push: TimedPush }][] = [];
    for (const name of side)
      sides.push([name, { push: await SIDES[name](fixture, workload), times: [], downloads: 0 }]);
    for (let round = -WARM_UP_ROUNDS; round < rounds; round++) {
      for (const [, measured] of round % 2 === 0 ? sides : sides.toReversed()) {
        await sleep(REST_MS);
        const before = fixture.downloads();
        const ms = await measured.push(`push ${round}`);
        if (round < 0) continue;
        measured.times.push(ms);
        measured.downloads += fixture.downloads() - before;
      }
    }
    return new Map(sides);
  } finally {
    await scratch.stop();
    process.off("SIGINT", stop).off("SIGTERM", stop);
  }
}

/** Returns whether Landfall missed its target. */
function report({ title, target, provider }: Workload, sides: Map<Side, Measured>): boolean {
  console.log(`
${title} (load ${loadavg()[0]?.toFixed(1)})`);
  const bare = sides.get("bare")?.times;
  let missed = false;
  for (const [side, { times, downloads }] of sides) {
    let line = `  ${TITLES[side].padEnd(32)}${median(times).toFixed(0).padStart(6)} ms`;
    if (bare && side !== "bare") {
      const ratios = times.map((ms, round) => ms / (bare[round] ?? Number.NaN));
      const [least, middle, most] = [Math.min(...ratios), median(ratios), Math.max(...ratios)];
      line += `  ${middle.toFixed(2)} times bare plan (${least.toFixed(2)} to ${most.toFixed(2)})`;
      if (provider === "azurerm") line += `, ${downloads} downloads`;
      if (side === "landfall") {
        missed = middle > target || downloads > 0;
        line += `, target ${target.toFixed(1)}: ${missed ? "MISSED" : "met"}`;
      }
    }
    console.log(line);
  }
  return missed;
}

const options = readOptions();
if (options.side.includes("atlantis") && !hasOnlyLoopback()) {
  const again = inPrivateNetwork([process.execPath, ...process.execArgv, ...process.argv.slice(1)]);
  if (again) process.exit(spawnSync(...again, { stdio: "inherit" }).status ?? 1);
  console.log(NO_PRIVATE_NETWORK);
  options.side = options.side.filter((side) => side !== "atlantis");
}
console.log(
  `${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}, load ${loadavg()[0]?.toFixed(1)}`,
);
for (const name of options.workload) {
  const missed =
    name === "sandbox"
      ? await measureSandbox()
      : report(WORKLOADS[name], await measure(WORKLOADS[name], options));
  if (missed) process.exitCode = 1;
}

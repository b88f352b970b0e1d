// `npm run bench:server [name...]`: what the server itself costs. docs/performance.md has the method.
import { cpus, loadavg } from "node:os";
import { resolve } from "node:path";
import { Argument, Command } from "commander";
import { Scratch } from "../test/support/scratch.ts";
import { estate, wide } from "./server/estate.ts";
import { idle, memory } from "./server/footprint.ts";
import { forgeCalls } from "./server/forge-calls.ts";
import { graph } from "./server/graph.ts";
import { intake } from "./server/intake.ts";
import { largePlans } from "./server/large-plans.ts";
import { configured, projects, pulls, scripted } from "./server/scale.ts";
import { Stage } from "./server/stage.ts";
import { stalls } from "./server/stalls.ts";
import { workers } from "./server/workers.ts";

const PARTS = {
  intake,
  idle,
  memory,
  projects,
  scripted,
  pulls,
  configured,
  estate,
  wide,
  calls: forgeCalls,
  workers,
  large: largePlans,
  graph,
  stalls,
};

const command = new Command("npm run bench:server --")
  .addArgument(new Argument("[name...]", "the parts to run; all if left out").choices(Object.keys(PARTS)))
  .option("--profile <dir>", "where each Landfall process leaves a CPU profile", (dir) => resolve(dir))
  .parse();
const { profile } = command.opts<{ profile?: string }>();

console.log(`${cpus().length} × ${cpus()[0]?.model}, Node ${process.version}`);
for (const [name, measure] of Object.entries(PARTS)) {
  if (command.args.length > 0 && !command.args.includes(name)) continue;
  console.log(`\n${name} (load ${loadavg()[0]?.toFixed(1)} at the start)`);
  const scratch = new Scratch();
  try {
    for (const { title, value, unit, target } of await measure(await Stage.set(scratch, profile))) {
      const isMet = !target || ("most" in target ? value <= target.most : value >= target.least);
      const goal = target && ("most" in target ? `at most ${target.most}` : `at least ${target.least}`);
      const figure = `${Number(value.toFixed(value < 100 ? 2 : 0))} ${unit}`;
      const verdict = goal ? `${goal}: ${isMet ? "met" : "MISSED"}` : "";
      console.log(`  ${title.padEnd(52)}${figure.padEnd(18)}${verdict}`.trimEnd());
      if (!isMet) process.exitCode = 1;
    }
  } finally {
    await scratch.stop();
  }
}

import { existsSync, readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";
import { expect, onTestFinished, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { asOperator, OPERATOR_ARGS } from "../support/busy-slot.ts";
import { planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { isGit } from "../support/forges/common/traffic.ts";
import { install } from "../support/installation.ts";
import { megabytesOf } from "../support/processes.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate } from "../support/terraform-projects.ts";

/** Until then a repository's next plan goes before another's. */
const TURN_MS = 5_000;
const MAX_HEAP_MB = 200;
const MAX_PEAK_MB = 400;

/** A server under a cap on memory. Each plan and apply notes in a ledger that it has begun, and then runs its script. */
async function setUp(args: string[], rulesFor = (_scratch: Scratch): object => ({})) {
  const scratch = new Scratch();
  const forge = await scratch.own(startBitbucketForge());
  const rules = { id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true };
  const env = {
    NODE_OPTIONS: `--max-old-space-size=${MAX_HEAP_MB}`,
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos: [{ ...rules, ...rulesFor(scratch) }] }),
  };
  const landfall = await install(scratch, forge, { args: [...args, ...OPERATOR_ARGS], env });
  onTestFinished(async () => {
    const { pid } = landfall.server();
    const peak = existsSync(`/proc/${pid}`) ? megabytesOf(pid, "VmHWM") : 0;
    await scratch.stop();
    expect(peak).toBeLessThan(MAX_PEAK_MB);
  });
  const ledger = scratch.path("ledger");
  const filesOf = (name: string, { projects = 1, script = "true" } = {}) => {
    const dirs = Array.from({ length: projects }, (_, index) => `${name}${index}`);
    const stage = (kind: string) => ({
      steps: [{ run: `echo ${kind} ${name} >> ${ledger}; ${script}; touch $PLANFILE` }],
    });
    const config = {
      version: 3,
      parallel_plan: true,
      projects: dirs.map((dir) => ({ dir, workflow: "own" })),
      workflows: { own: { plan: stage("plan"), apply: stage("apply") } },
    };
    return {
      "atlantis.yaml": JSON.stringify(config),
      ...Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""])),
    };
  };
  const operator = asOperator(landfall.url);
  return {
    scratch,
    forge,
    landfall,
    filesOf,
    begun: () => readFileSync(ledger, "utf8").trim().split("\n"),
    runsBecome: (count: number, kind: string, state: string) =>
      waitFor(`${count} ${state} runs of kind ${kind}`, async () => {
        const { runs } = await operator.json(`/runs?kind=${kind}&state=${state}&limit=100`);
        return runs.length >= count;
      }),
  };
}

const isOf = ({ fullName }, path: string) => path.includes(`/${fullName.split("/")[1]}`);

async function openPulls(repo, count: number, filesOf) {
  const pulls = [];
  for (let index = 0; index < count; index++)
    pulls.push(await repo.openPull({ files: filesOf(`hung${index}-`) }));
  return pulls;
}

test("while git hangs for one repository's discoveries and its apply, another is planned", async () => {
  const { scratch, forge, landfall, filesOf, begun, runsBecome } = await setUp(["--workers=1"]);
  const hung = await landfall.createRepo();
  const applying = await hung.openPull({ files: filesOf("stalled") });
  await planned(applying);
  let pulls = [];
  const sendWebhooks = await hung.holdWebhooks(async () => {
    pulls = await openPulls(hung, 4, filesOf);
  });
  const hang = forge.hang((path) => isGit(path) && isOf(hung, path));
  await applying.comment("apply");
  await runsBecome(1, "apply", "running");
  await sendWebhooks();
  await runsBecome(4, "discover", "running");

  const gate = createGate(scratch);
  const other = await landfall.openPull(filesOf("other", { script: gate.command }));
  await gate.reached();

  // The apply's gates have been judged, so it does not wait for the one slot. The plans do.
  hang.resume();
  await statusBecomes(applying, "apply", "success");
  await runsBecome(4, "plan", "queued");
  expect(begun()).toEqual(["plan stalled", "plan other", "apply stalled"]);
  gate.open();
  await Promise.all([other, ...pulls].map(planned));
});

test("an apply takes the next free slot from a repository with 48 plans, and a new plan the one after", async () => {
  const args = ["--workers=1", "--parallel-pool-size=48"];
  const { scratch, landfall, filesOf, begun, runsBecome } = await setUp(args);
  const applying = await landfall.openPull(filesOf("urgent"));
  await planned(applying);
  const gate = createGate(scratch);
  await landfall.openPull(filesOf("busy", { projects: 49, script: gate.command }));
  await gate.reached();
  const turnIsOver = sleep(TURN_MS);
  const late = await landfall.openPull(filesOf("late"));
  await runsBecome(48, "plan", "queued");
  await applying.comment("apply");
  await runsBecome(1, "apply", "queued");
  await turnIsOver;
  gate.open();
  await planned(late);
  expect(begun().slice(1, 4)).toEqual(["plan busy", "apply urgent", "plan late"]);
});

test("while one repository's pre-workflow hooks hang, another is planned", async () => {
  let gate: ReturnType<typeof createGate>;
  const { landfall, filesOf } = await setUp([], (scratch) => {
    gate = createGate(scratch);
    return { pre_workflow_hooks: [{ run: `if ls -d hung*; then ${gate.command}; fi` }] };
  });
  const pulls = await openPulls(await landfall.createRepo(), 5, filesOf);
  await gate.reached(4);
  await planned(await landfall.openPull(filesOf("other")));
  expect(gate.arrivals()).toBe(4);
  gate.open();
  await Promise.all(pulls.map(planned));
});

test("while the forge's API hangs for one repository's events and the start of its apply, another is planned", async () => {
  const { scratch, forge, landfall, filesOf, begun, runsBecome } = await setUp(["--workers=1"]);
  const hung = await landfall.createRepo();
  const applying = await hung.openPull({ files: filesOf("stalled") });
  await planned(applying);
  const sendWebhooks = await hung.holdWebhooks(() => openPulls(hung, 16, (name) => ({ [name]: "" })));
  const gate = createGate(scratch);
  await landfall.openPull(filesOf("first", { script: gate.command }));
  await gate.reached();
  await applying.comment("apply");
  await runsBecome(1, "apply", "queued");
  const hang = forge.hang((path) => !isGit(path) && isOf(hung, path));
  await sendWebhooks();
  await expect.poll(hang.count).toBeGreaterThanOrEqual(16);
  gate.open();

  await planned(await landfall.openPull(filesOf("other")));
  hang.resume();
  await statusBecomes(applying, "apply", "success");
  expect(begun().slice(2)).toEqual(["plan other", "apply stalled"]);
});

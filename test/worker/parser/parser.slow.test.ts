import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { runLandfall } from "../../support/cli.ts";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { commandLineOf, megabytesOf, peakMegabytes, processTree } from "../../support/processes.ts";
import { Scratch } from "../../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../../support/terraform-projects.ts";

const MB = 1024 * 1024;
const LONG_LIST = `version: 3\nprojects:\n- dir: .\n  autoplan:\n    when_modified: [${"a,".repeat(2_400_000)}a]\n`;
const NO_MEMORY = "parsing took more than the 256 MB of --max-parse-memory.";
const onLinux = test.skipIf(process.platform !== "linux");

const scratch = new Scratch();
let forge: BitbucketForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  const env = { NODE_OPTIONS: "--max-old-space-size=256" };
  landfall = await install(scratch, forge, { args: ["--max-parse-memory=256"], env });
});
afterAll(() => scratch.stop());

const scripted = (step) => ({
  "main.tf": "",
  "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run: step }] } }),
});

function parsers() {
  return processTree(landfall.server().pid).filter((pid) => commandLineOf(pid) === "landfall parser");
}

/** The parser that is at a large file. It is paused, so that the test decides for how long that lasts. */
async function pauseBusyParser() {
  const pid = await waitFor("a parser to be busy", () => {
    try {
      return parsers().find((one) => megabytesOf(one, "VmRSS") > 150);
    } catch {
      // A process ended while they were listed.
      return undefined;
    }
  });
  process.kill(pid, "SIGSTOP");
  return pid;
}

function hasEnded(pid) {
  try {
    return /\) Z /.test(readFileSync(`/proc/${pid}/stat`, "utf8"));
  } catch {
    return true;
  }
}

async function validate(files, ...args) {
  const root = scratch.path("repository");
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  const { exitCode, stdout, stderr } = await runLandfall(
    ["validate", "--root", root, ...args, "--changed", "app/main.tf"],
    { NODE_OPTIONS: "--max-old-space-size=256" },
  );
  return `${exitCode} ${stdout}${stderr}`;
}

onLinux(
  "an apply, /healthz and other plans go on while a 4.8 MB atlantis.yaml is parsed, which then fails",
  async () => {
    const [project, gate] = [createProject(scratch), createGate(scratch)];
    const repo = await landfall.createRepo();
    const applying = await repo.openPull({ files: { "main.tf": project.sourceThen("one", gate.command) } });
    await planned(applying);
    await applying.comment("apply");
    await gate.reached();

    const rise = peakMegabytes(landfall.server().pid);
    const large = await repo.openPull({ files: { "atlantis.yaml": LONG_LIST } });
    const parser = await pauseBusyParser();
    try {
      gate.open();
      await statusBecomes(applying, "apply", "success");
      expect(project.applied()).toEqual(["one"]);
      expect(await landfall.page("/healthz")).toContain("ok");
      expect(await planned(await landfall.openPull(scripted("echo in the meantime")))).toContain(
        "in the meantime",
      );
      expect(hasEnded(parser)).toBe(false);
    } finally {
      process.kill(parser, "SIGCONT");
    }

    await commentWith(large, `Landfall stopped reading atlantis.yaml: ${NO_MEMORY}`);
    await statusBecomes(large, "plan", "failure");
    expect(rise()).toBeLessThan(100);
  },
);

test("a plan fails on a file that is past the limit, and names it", async () => {
  const list = `terraform { required_version = ">= 1" }\nlocals { list = [${"1,".repeat(2 * MB)}] }\n`;
  const pull = await landfall.openPull({ "large.tf": list });
  await commentWith(pull, `Landfall stopped reading large.tf: ${NO_MEMORY}`);
  await statusBecomes(pull, "plan", "failure");
});

test("a discovery whose result would be huge fails", async () => {
  const dirs = Array.from({ length: 40 }, (_, index) => `p${index}`);
  const config = {
    version: 3,
    projects: [{ dir: "p*", workflow: "own" }],
    workflows: { own: { plan: { steps: [{ run: "x".repeat(MB) }] } } },
  };
  const files = Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""]));
  const pull = await landfall.openPull({ ...files, "atlantis.yaml": JSON.stringify(config) });
  await commentWith(pull, "the result is past the limit");
  await statusBecomes(pull, "plan", "failure");
});

test("files that are together more than the worker holds at once are all read", async () => {
  const padding = Object.fromEntries([1, 2, 3].map((n) => [`other/${n}.tf`, "#".repeat(12 * MB)]));
  const repo = await landfall.createRepo({
    ...padding,
    "app/main.tf": 'module "m" { source = "../modules/m" }',
    "atlantis.yaml": withWorkflow({ dir: "app" }, { plan: { steps: [{ run: "echo by its module" }] } }),
  });
  expect(await planned(await repo.openPull({ files: { "modules/m/main.tf": "" } }))).toContain(
    "by its module",
  );
});

test("validate has the same limits, and names the file that takes too long", async () => {
  expect(await validate({ "atlantis.yaml": LONG_LIST }, "--max-parse-memory=256")).toMatch(
    new RegExp(`^1 .*stopped reading .*atlantis.yaml: ${NO_MEMORY}`),
  );
  const slow = (n) => [`app/slow${n}.tf`, `# ${n}\nmodule "m" { x = [${"1,".repeat(250_000)}] }\n`];
  const files = Object.fromEntries(Array.from({ length: 10 }, (_, n) => slow(n)));
  expect(await validate(files, "--parse-timeout=1")).toMatch(
    /^1 .*stopped reading (app\/slow\d+\.tf|the project in app): parsing took more than the 1 s of --parse-timeout/,
  );
});

onLinux(
  "a parser is ended by a cancel, fails its command if it is killed, and does not outlive its worker",
  async () => {
    // One that earlier tests have left large would pass for busy.
    const earlier = parsers();
    for (const pid of earlier) process.kill(pid, "SIGKILL");
    await waitFor("the earlier parsers to end", () => earlier.every(hasEnded));
    const pull = await landfall.openPull({ "atlantis.yaml": LONG_LIST });
    const cancelled = await pauseBusyParser();
    await ask(pull, "cancel");
    await waitFor("the parser to be ended", () => hasEnded(cancelled));

    await pull.comment("plan");
    process.kill(await pauseBusyParser(), "SIGKILL");
    await commentWith(pull, "ended (SIGKILL)");
    await statusBecomes(pull, "plan", "failure");

    await planned(await landfall.openPull(scripted("true")));
    const { stop } = landfall.server();
    const idle = parsers();
    expect(idle).not.toEqual([]);
    await stop("SIGKILL");
    await waitFor("the parsers to end", () => idle.every(hasEnded));
  },
);

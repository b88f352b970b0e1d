import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { terraformEnvironment, toolsBin } from "../../../scripts/lib/tools.ts";
import { localFiles } from "../../../src/system/run-files.ts";
import { usedModules } from "../../../src/worker/plan/inputs.ts";
import { leavesPartOut } from "../../../src/worker/plan/partial.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { parsePlan } from "../../../src/worker/terraform/plan-json.ts";
import { ask, commentWith } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { dataResource } from "../../support/real-plan.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const hcl = new HclParser();
const [a, b] = [dataResource("a"), dataResource("b")];
const call = (more = "") => `module "m" {\nsource = "./m"\n${more}\n}\n`;
const ACTION = 'action "local_command" "x" {\nconfig { command = "true" }\n}\n';
const TRIGGER =
  "lifecycle {\naction_trigger {\nevents = [after_create]\nactions = [action.local_command.x]\n}\n}";
const TARGET = "-target=terraform_data.a";

const inJson = (resources) => JSON.stringify({ resource: { terraform_data: resources } });

const BOTH = [
  ["a module that loses its last instance", call("count = 1"), call("count = 0"), "", false],
  [
    "an override in JSON that leaves no instance",
    "",
    { "main.tf": a + b, "override.tf.json": inJson({ b: { count: 0 } }) },
    "",
    false,
  ],
  [
    "a module's resource with no instance, named like one of the project",
    "",
    { "main.tf": a + call(), "m/more.tf.json": inJson({ a: { count: 0 } }) },
    "",
    false,
  ],
  [
    "-target that leaves out a module's resource, named like one with no instance",
    "",
    a + dataResource("inner", "count = 0") + call(),
    TARGET,
    true,
  ],
  [
    "-target that leaves out a resource in JSON",
    "",
    { "main.tf": a, "more.tf.json": inJson({ b: {} }) },
    TARGET,
    true,
  ],
  ["a full plan", a, a + b + call(), "", false],
  ["a plan that removes everything", a + call(), "", "", false],
  [
    "resources with no instance",
    a,
    a + dataResource("b", "count = 0") + call("for_each = toset([])"),
    "",
    false,
  ],
  ["instances with odd keys", "", call('for_each = toset(["a\\"].b"])'), "", false],
  ["-replace and -refresh=false", a + b, a + b, "-replace=terraform_data.a -refresh=false", false],
  ["-target that leaves out a new resource", "", a + b, TARGET, true],
  ["-target that leaves out a new module", "", a + call(), TARGET, true],
  ["-target that leaves out a removal", a + b, a, TARGET, true],
  ["-destroy", a + b, a + b, "-destroy", true],
  ["-refresh-only", a, a, "-refresh-only", true],
  ["-refresh-only with an empty state", "", a, "-refresh-only", true],
  ["the destroy of a deleted project", a, a + b, "-destroy", false, true],
  ["a targeted destroy of a deleted project", a + b, a + b, `-destroy ${TARGET}`, true, true],
];

describe.each([
  [
    "terraform",
    [
      ["-invoke", "", ACTION, "-invoke=action.local_command.x", true],
      ["an action that a resource triggers", "", ACTION + dataResource("a", TRIGGER), "", false],
    ],
  ],
  [
    "tofu",
    [
      ["-exclude", "", a + b, "-exclude=terraform_data.a", true],
      ["a disabled resource", "", a + dataResource("b", "lifecycle { enabled = false }"), "", false],
      ["a resource that becomes disabled", a, dataResource("a", "lifecycle { enabled = false }"), "", false],
    ],
  ],
])("from the JSON of %s alone", (program, own) => {
  test.each([...BOTH, ...own])("%s", async (_name, before, after, args, isPartial, isDeletion = false) => {
    const cwd = scratch.path("project");
    const env = terraformEnvironment(cwd);
    const run = (line) =>
      execa(join(toolsBin, program), line.trim().split(" "), { cwd, env, extendEnv: false });
    mkdirSync(join(cwd, "m"));
    writeFileSync(join(cwd, "m/main.tf"), dataResource("inner"));
    for (const [source, command] of [
      [before, "apply -auto-approve"],
      [after, `plan -out=plan ${args}`],
    ]) {
      const files = typeof source === "string" ? { "main.tf": source } : source;
      for (const [name, text] of Object.entries(files)) writeFileSync(join(cwd, name), text);
      await run("init");
      await run(command);
    }
    const { stdout: json } = await run("show -json plan");
    const madePlan = {
      plan: parsePlan(json),
      args: [],
      moduleDirs: (await usedModules(localFiles, cwd, `${cwd}/.terraform`)).dirByKey,
      isDeletion,
    };
    expect(await leavesPartOut(madePlan, localFiles, hcl)).toBe(isPartial);
  });
});

describe("on a pull request", () => {
  let landfall: Installation;
  beforeAll(async () => {
    landfall = await install(scratch, await scratch.own(startBitbucketForge()));
  });

  const setting = (name, value) => ({ env: { name, value } });
  test.each([
    ["a comment", ["init", "plan"], "plan -- -invoke=action.local_command.x"],
    [
      "a variable in extra_args",
      [setting("FLAG", "-refresh-only"), "init", { plan: { extra_args: ["$FLAG"] } }],
    ],
    ["TF_CLI_ARGS_plan", [setting("TF_CLI_ARGS_plan", "-destroy"), "init", "plan"]],
    ["a script", ["init", { run: `terraform plan ${TARGET} -out $PLANFILE` }]],
  ])("a plan that %s makes partial does not count the project as applied", async (_name, steps, comment?) => {
    const project = createProject(scratch);
    const pull = await landfall.openPull({
      "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps } }),
      "main.tf": project.source("one") + a + ACTION,
    });
    const first = await commentWith(pull, "Plan");
    expect(comment ? await ask(pull, `atlantis ${comment}`) : first).toMatch(/partial/i);
    await ask(pull, "atlantis apply");
    expect(project.applied()).toEqual([]);
    expect((await pull.statuses())["atlantis/apply"]?.state).not.toBe("success");
  });

  test("a flag in TF_CLI_ARGS that only show refuses leaves a whole plan, which applies", async () => {
    const project = createProject(scratch);
    const steps = [setting("TF_CLI_ARGS", "-input=false"), "init", "plan", "show"];
    const pull = await landfall.openPull({
      "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps } }),
      "main.tf": project.source("one"),
    });
    expect(await commentWith(pull, "Plan")).not.toMatch(/partial/i);
    await ask(pull, "atlantis apply");
    expect(project.applied()).toEqual(["one"]);
  });
});

import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
let landfall: Installation;
beforeAll(async () => {
  landfall = await install(scratch, await scratch.own(startBitbucketForge()), {
    env: {
      TF_VAR_of_worker: "../shared/real",
      LANDFALL_REPO_CONFIG_JSON: JSON.stringify({
        credentials: { paths: { TF_VAR_of_set: { value: "../shared/real" } } },
        repos: [
          {
            id: "/.*/",
            allowed_overrides: ["workflow"],
            allow_custom_workflows: true,
            credentials: ["paths"],
          },
        ],
      }),
    },
  });
});
afterAll(() => scratch.stop());

const output = (name, value) => `output "${name}" { value = ${value} }\n`;
const caller = (source) => `module "m" { source = "${source}" }\n${output("o", "module.m.o")}`;
const plannedProjects = async (pull) =>
  Object.keys(await pull.statuses())
    .flatMap((name) => /^atlantis\/plan: (.*)\/default$/.exec(name)?.[1] ?? [])
    .sort();

async function openPull(base, files) {
  const repo = await landfall.createRepo(base);
  return { repo, pull: await repo.openPull({ files }) };
}

test("an edit to a module plans the nine projects that call it, and says why", async () => {
  const dirs = Array.from({ length: 9 }, (_, index) => `envs/p${index}`);
  const { pull } = await openPull(
    {
      ...Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, caller("../../modules/app")])),
      "other/main.tf": output("o", 1),
      "modules/app/main.tf": output("o", '"old"'),
    },
    { "modules/app/main.tf": output("o", '"new"') },
  );
  const comment = await planned(pull);
  expect(await plannedProjects(pull)).toEqual(dirs);
  expect(comment).toMatch(/#### 9 projects.*o = "new"/s);
  expect(comment).toContain("All 9: `modules/app/main.tf` changed, an input of the module `modules/app`.");
});

test("an edit to a module's template plans its users, and a directory that is only called is no project", async () => {
  const { pull } = await openPull(
    {
      "a/main.tf": caller("../modules/app"),
      "b/main.tf": caller("../lib").replace('" }', '"\nname = "b"\n}').replace("{ source", "{\nsource"),
      "modules/app/main.tf": output("o", `templatefile("\${path.module}/templates/values.tpl", {})`),
      "modules/app/templates/values.tpl": "old",
      "lib/main.tf": `variable "name" {}\n${output("o", "var.name")}`,
    },
    {
      "modules/app/templates/values.tpl": "from the template",
      "lib/main.tf": `variable "name" {}\n${output("o", "upper(var.name)")}`,
    },
  );
  expect(await planned(pull)).toContain('o = "from the template"');
  expect(await plannedProjects(pull)).toEqual(["a", "b"]);
});

test("an edit to Terragrunt's root file, or to a local source, plans the units", async () => {
  const unit = (module) => `include "root" { path = find_in_parent_folders("root.hcl") }
terraform { source = "../../modules//${module}" }`;
  const module = (value) => `variable "size" {}\n${output("o", value)}`;
  const { repo, pull } = await openPull(
    {
      "root.hcl": 'inputs = { size = "small" }',
      "live/a/terragrunt.hcl": unit("a"),
      "live/b/terragrunt.hcl": unit("b"),
      "modules/a/main.tf": module("var.size"),
      "modules/b/main.tf": module("var.size"),
    },
    { "root.hcl": 'inputs = { size = "large" }' },
  );
  expect(await planned(pull)).toMatch(/#### 2 projects.*o = "large"/s);
  await pull.close();
  const second = await repo.openPull({ files: { "modules/b/main.tf": module("upper(var.size)") } });
  expect(await planned(second)).toContain('o = "SMALL"');
  expect(await plannedProjects(second)).toEqual(["live/b"]);
});

test("the comment names those that read a changed output, and they are applied after it", async () => {
  const [net, app, dns] = [createProject(scratch), createProject(scratch), createProject(scratch)];
  const reading = (
    project,
    name,
    more = "",
  ) => `${project.sourceOf(`"\${data.terraform_remote_state.net.outputs.${name}}${more}"`)}
data "terraform_remote_state" "net" {
  backend = "local"
  config  = { path = "${net.path}/default.tfstate" }
}`;
  const outputs = (id) => net.backend + output("id", `"${id}"`) + output("zone", '"z"');
  const { repo, pull: first } = await openPull(
    { "app/main.tf": reading(app, "id"), "dns/main.tf": reading(dns, "zone") },
    { "net/main.tf": outputs("one") },
  );
  await planned(first);
  await ask(first, "apply");
  await first.merge();

  const pull = await repo.openPull({ files: { "net/main.tf": outputs("two") } });
  const comment = await planned(pull);
  expect(comment).toContain("`id` of `net`: read by `app`, which this pull request does not plan.");
  expect(comment).not.toContain("dns");

  await pull.push({ "app/main.tf": reading(app, "id", "!") });
  expect(await planned(pull)).toContain('"one!"');
  expect(await ask(pull, "apply")).toContain("Plan changed, not applied");
  await ask(pull, "apply");
  expect(app.applied()).toEqual(["two!"]);
  await statusBecomes(pull, "apply", "success");
});

test("what when_modified leaves out is named, and a file that does not parse fails its project", async () => {
  const { repo, pull } = await openPull(
    {
      "atlantis.yaml": "{version: 3, projects: [{dir: a, autoplan: {when_modified: ['*.tf']}}, {dir: b}]}",
      "a/main.tf": caller("../modules/m"),
      "b/main.tf": output("o", 1),
      "modules/m/main.tf": output("o", 1),
    },
    { "modules/m/main.tf": output("o", 2) },
  );
  expect(await commentWith(pull, "Not planned")).toContain("`a`: affected, but left out by `when_modified`.");
  expect(await plannedProjects(pull)).toEqual([]);

  await repo.push("main", { "b/main.tf": 'module "m" {\n  version = "1"\n' });
  expect(await ask(pull, "plan")).toContain("`b/main.tf:3 does not parse`");
  await statusBecomes(pull, "plan", "failure");
});

test("a plan is stale once the target branch changes a file that it read, and only then", async () => {
  const project = createProject(scratch);
  const { repo, pull } = await openPull(
    { "shared/size": "small", "app/nested/main.tf": "" },
    { "app/main.tf": project.sourceOf('file("../shared/size")') },
  );
  await planned(pull);
  await repo.push("main", { "shared/size": "large" });
  expect(await ask(pull, "apply")).toContain("main has changed shared/size since the plan");
  await ask(pull, "plan");
  await repo.push("main", { "shared/other": "", "app/nested/main.tf": "# Another project" });
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["large"]);
});

test("a file is followed through a variable of the worker or of a credential set, and through run_cmd", async () => {
  const reading = (name) => `variable "${name}" { default = "unused" }\n${output("o", `file(var.${name})`)}`;
  const { repo, pull } = await openPull(
    {
      "shared/real": "small",
      "a/main.tf": reading("of_worker"),
      "b/main.tf": reading("of_set"),
      "c/terragrunt.hcl": 'inputs = { size = run_cmd("sh", "-c", "cd ..; cd shared; cat real") }',
      "c/main.tf": `variable "size" {}\n${output("o", "var.size")}`,
      "d/main.tf": output("o", 1),
    },
    { "shared/real": "large" },
  );
  expect(await planned(pull)).toMatch(/#### 2 projects.*o = "large".*#### `c`.*o = "large"/s);
  expect(await plannedProjects(pull)).toEqual(["a", "b", "c"]);
  await repo.push("main", { "README.md": "", "shared/other": "", "d/main.tf": output("o", 2) });
  expect(await ask(pull, "apply -d c")).toContain(
    "main has changed shared/other since the plan, which a script may read (c/terragrunt.hcl:1)",
  );
});

test("a change that a workflow's script may read gets a comment", async () => {
  const { pull } = await openPull(
    {
      "atlantis.yaml":
        "{version: 3, projects: [{dir: a, workflow: w}], workflows: {w: {plan: {steps: [run: sh ../bin/plan.sh]}}}}",
      "a/main.tf": "",
      "bin/plan.sh": "cd ..",
    },
    { "shared/size": "large" },
  );
  expect(await commentWith(pull, "Not planned")).toContain(
    "`a`: may be affected, since `shared/size` changed, and a script may read it (`bin/plan.sh`).",
  );
});

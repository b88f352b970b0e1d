import { setTimeout as sleep } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
let forge: BitbucketForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  landfall = await install(scratch, forge);
});
afterAll(() => scratch.stop());

test("an apply is refused for a plan that finished after the comment arrived", async () => {
  const project = createProject(scratch);
  const gate = createGate(scratch);
  const pull = await landfall.openPull({
    "main.tf": project.source("unseen"),
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: ["init", { run: gate.command }, "plan"] } }),
  });
  await gate.reached();
  await pull.comment("apply");
  gate.open();

  await commentWith(pull, "A plan had not finished when this comment was written");
  await planned(pull);
  expect(project.applied()).toEqual([]);
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["unseen"]);
});

test("an apply whose webhook was held up is refused for a plan made in the meantime", async () => {
  const project = createProject(scratch);
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({ files: { "main.tf": project.source("reviewed") } });
  await planned(pull);
  const deliver = await repo.holdWebhooks(() => pull.comment("apply"));
  // The forge's clock is read to a second, twice.
  await sleep(2_500);
  await pull.push({ "main.tf": project.source("unreviewed") });
  await planned(pull);

  await deliver();
  await commentWith(pull, "A plan had not finished when this comment was written");
  expect(project.applied()).toEqual([]);
});

const shared = {
  "modules/name/main.tf": 'output "name" { value = "old" }\n',
  "common/locals.tf": 'locals { suffix = "a" }\n',
  "vars/app.tfvars": 'size = "small"\n',
  "app/locals.tf": { symlink: "../common/locals.tf" },
};
const app = (project: ReturnType<typeof createProject>) => ({
  "app/main.tf": `variable "size" {}\nmodule "name" { source = "../modules/name" }\n${project.sourceOf('join("-", [module.name.name, local.suffix, var.size])')}`,
  "atlantis.yaml": withWorkflow(
    { dir: "app" },
    { plan: { steps: ["init", { plan: { extra_args: ["-var-file", "../vars/$REPO_REL_DIR.tfvars"] } }] } },
  ),
});

test.each([
  ["a file in its directory", "app/notes.txt", "text", "old-a-small"],
  ["a module that it uses", "modules/name/main.tf", 'output "name" { value = "new" }\n', "new-a-small"],
  ["a file that it links to", "common/locals.tf", 'locals { suffix = "b" }\n', "old-b-small"],
  ["its variable file", "vars/app.tfvars", 'size = "large"\n', "old-a-large"],
])(
  "an apply is refused once the base has changed %s, and a new plan includes the change",
  async (_what, file, content, value) => {
    const project = createProject(scratch);
    const repo = await landfall.createRepo(shared);
    const pull = await repo.openPull({ files: app(project) });
    await planned(pull);
    await repo.push("main", { [file]: content });

    expect(await ask(pull, "apply")).toContain(`main has changed ${file} since the plan.`);
    await statusBecomes(pull, "apply", "failure");
    expect(project.applied()).toEqual([]);
    expect(await ask(pull, "plan")).toContain(`"${value}"`);
  },
);

test("an apply is refused once the base has moved a link on the way to a module, and for no other change there", async () => {
  const project = createProject(scratch);
  const repo = await landfall.createRepo({
    "lib/outer/main.tf": 'module "inner" { source = "../current/name" }\n',
    "lib/current": { symlink: "stable" },
    "lib/stable": { symlink: "v1" },
    "lib/v1/name/main.tf": "",
    "lib/v2/name/main.tf": "",
  });
  const source = `module "outer" { source = "../lib/outer" }\n${project.source("x")}`;
  const pull = await repo.openPull({ files: { "app/main.tf": source } });
  await planned(pull);
  await repo.push("main", { "lib/stable": { symlink: "v2" }, "lib/v1/other/main.tf": "" });
  expect(await ask(pull, "apply")).toContain("main has changed lib/stable since the plan.");
  expect(project.applied()).toEqual([]);
});

test("a change to the base elsewhere does not hold an apply up", async () => {
  const project = createProject(scratch);
  const repo = await landfall.createRepo(shared);
  const pull = await repo.openPull({ files: app(project) });
  await planned(pull);
  await repo.push("main", { "application/main.tf": "", "modules/other/main.tf": "" });
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["old-a-small"]);
});

test("an apply is refused while git cannot be asked, and the plan stays good", async () => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  const undo = forge.intercept(({ path }) => (path.includes("/scm/") ? { status: 503 } : undefined));
  const answer = await ask(pull, "apply").finally(undo);
  expect(answer).toMatch(
    /Could not fetch http:\/\/127.0.0.1:\d+\/bitbucket\/scm\/plat\/\S+: \S+ answered 503 to 6 tries/,
  );
  expect(answer).not.toContain(forge.token);
  expect(project.applied()).toEqual([]);

  await ask(pull, "apply");
  expect(project.applied()).toEqual(["x"]);
  expect(await ask(pull, "apply")).toContain("it has already been applied");
});

test("a push during one project's apply stops the next from starting, though its webhook is lost", async () => {
  const [first, second, gate] = [createProject(scratch), createProject(scratch), createGate(scratch)];
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({
    files: { "a/main.tf": first.sourceThen("a", gate.command), "b/main.tf": second.source("b") },
  });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  await repo.dropWebhooks(() => pull.push({ "b/main.tf": second.source("changed") }));
  gate.open();

  expect(await commentWith(pull, "### Apply")).toContain("Stopped because the head moved");
  expect([first.applied(), second.applied()]).toEqual([["a"], []]);
});

test("a partial plan can be applied, but does not count the project as applied", async () => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.sourceThen("x", "true") });
  await planned(pull);
  expect(await ask(pull, "plan -- -target=null_resource.main")).toContain(
    "| 1 | 0 | 0 | [Planned (partial)]",
  );
  expect(await ask(pull, "apply")).toContain("Not yet applied in full");
  expect(project.applied()).toEqual(["x"]);
  expect((await statusBecomes(pull, "apply", "pending")).state).toBe("pending");
  expect(await ask(pull, "plan")).toContain("null_resource.second will be created");
});

// What a worker has cached from earlier plans must not change a later one.
import { execFileSync } from "node:child_process";
import { appendFileSync, cpSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { terraformEnvironment, toolsBin } from "../../../scripts/lib/tools.ts";
import { ask, planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";

const PUBLISHER = "registry.terraform.io/hashicorp";

const scratch = new Scratch();
const mirror = scratch.path("mirror");
let landfall: Installation;
beforeAll(async () => {
  for (const name of ["null", "local"])
    cpSync(join(toolsBin, "../plugins", PUBLISHER, name), join(mirror, PUBLISHER, name), { recursive: true });
  const env = { TF_CLI_CONFIG_FILE: scratch.path("terraform.rc") };
  writeFileSync(
    env.TF_CLI_CONFIG_FILE,
    `provider_installation {\nfilesystem_mirror {\npath = "${mirror}"\n}\n}\n`,
  );
  landfall = await install(scratch, await scratch.own(startBitbucketForge()), { env });
});
afterAll(() => scratch.stop());

/** Runs Terraform on the source outside Landfall, and returns the lock file. */
function byHand(source, ...more) {
  const cwd = scratch.path("by-hand");
  mkdirSync(cwd);
  writeFileSync(join(cwd, "main.tf"), source);
  for (const args of [["init"], ...more])
    execFileSync(join(toolsBin, "terraform"), args, { cwd, env: terraformEnvironment(cwd) });
  return readFileSync(join(cwd, ".terraform.lock.hcl"), "utf8");
}

async function push(pull, files) {
  await pull.push(files);
  return planned(pull);
}

async function openWith(files) {
  const pull = await landfall.openPull(files);
  await planned(pull);
  return pull;
}

test("each push is planned with its own modules, backend and lock file", async () => {
  const [project, moved] = [createProject(scratch), createProject(scratch)];
  const source = (at, value) => `${at.source(value)}module "m" { source = "./modules/m" }\n`;
  const pull = await openWith({
    "app/main.tf": source(project, "one"),
    "app/modules/m/main.tf": "",
    "app/.terraform.lock.hcl": byHand(project.source("")),
  });
  const second = await push(pull, { "app/main.tf": source(project, "two") });
  expect(second).toContain("1 to add");
  expect(await ask(pull, "atlantis apply")).toContain("Applied");
  expect(project.applied()).toEqual(["two"]);

  const inner = { "app/modules/m/main.tf": 'module "n" { source = "../n" }\n', "app/modules/n/main.tf": "" };
  expect(await push(pull, inner)).toContain("No changes");
  const elsewhere = await push(pull, { "app/main.tf": source(moved, "two") });
  expect(elsewhere).toContain("1 to add");

  await pull.push({ "app/.terraform.lock.hcl": byHand(project.source("")).replace(/h1:.../g, "h1:AAA") });
  await statusBecomes(pull, "plan", "failure");
  expect((await pull.botComments()).at(-1).text).toContain("A provider does not match the lock file");
});

test("a module is planned from where its link leads now", async () => {
  const project = createProject(scratch);
  const pull = await openWith({
    "app/main.tf": `${project.source("one")}module "m" { source = "./modules/current" }\n`,
    "app/modules/v1/main.tf": 'resource "terraform_data" "old" {}\n',
    "app/modules/v2/main.tf": 'resource "terraform_data" "new" {}\n',
    "app/modules/current": { symlink: "v1" },
    "app/.terraform.lock.hcl": byHand(project.source("")),
  });
  const comment = await push(pull, { "app/modules/current": { symlink: "v2" } });
  expect(comment).toContain("module.m.terraform_data.new");
  expect(comment).not.toContain("module.m.terraform_data.old");
});

test("a provider that only the state needs is installed", async () => {
  const project = createProject(scratch);
  const lock = byHand(project.source(""));
  const pull = await openWith({ "main.tf": project.source("one"), ".terraform.lock.hcl": lock });
  const file = `resource "local_file" "f" {\nfilename = "${scratch.path("file")}"\ncontent = ""\n}\n`;
  byHand(project.backend + file, ["apply", "-auto-approve"]);
  const comment = await push(pull, { "main.tf": project.source("two") });
  expect(comment).toContain("1 to destroy");
  expect(comment).not.toContain("Error");
});

test.each([
  ["on", "uses"],
  ["off", "does without"],
])("with the sandbox %s, a plan %s the checkout that a script ran in", async (sandbox, outcome) => {
  const env = { LANDFALL_SANDBOX: sandbox };
  const own = await install(scratch, await scratch.own(startBitbucketForge()), { env });
  const run =
    "echo file $(stat -c %i.%z 0-first) $(cat changed left 2>/dev/null); echo script | tee changed >left";
  const pull = await own.openPull({
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run }] } }),
    "main.tf": "\n",
    "0-first": "",
    changed: "committed",
    // Enough for the clock to move on between the first file and the index.
    ...Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`z/${index}`, ""])),
  });
  const comments = [await planned(pull), await ask(pull, "atlantis plan")];
  const [first, second] = comments.map((text) => text.match(/^file \d.* committed$/m)[0]);
  expect(first === second ? "uses" : "does without").toBe(outcome);
});

test("a provider that has changed since the last plan is refused", async () => {
  const project = createProject(scratch);
  const pull = await openWith({
    "main.tf": project.source("one"),
    ".terraform.lock.hcl": byHand(project.source("")),
  });
  for (const entry of readdirSync(mirror, { recursive: true, withFileTypes: true }))
    if (entry.name.startsWith("terraform-provider-null"))
      appendFileSync(join(entry.parentPath, entry.name), "more");
  await pull.push({ "main.tf": project.source("two") });
  await statusBecomes(pull, "plan", "failure");
  expect((await pull.botComments()).at(-1).text).toContain("A provider does not match the lock file");
});

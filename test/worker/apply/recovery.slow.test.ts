import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { startGiteaForge } from "../../support/forges/gitea.ts";
import { type Installation, install } from "../../support/installation.ts";
import { startCompanyNetwork } from "../../support/network/company-network.ts";
import { startBrokenBackend } from "../../support/network/http-backend.ts";
import { Scratch } from "../../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../../support/terraform-projects.ts";

const RULES = { id: "/.*/", allowed_overrides: ["workflow", "repo_locks"], allow_custom_workflows: true };

const scratch = new Scratch();
let landfall: Installation;
beforeAll(async () => {
  const forge = await scratch.own(startGiteaForge());
  landfall = await install(scratch, forge, {
    args: ["--allow-commands=all"],
    env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos: [RULES] }) },
  });
});
afterAll(() => scratch.stop());

async function startBackend() {
  const backend = await startBrokenBackend();
  onTestFinished(() => backend.stop());
  const settings = Object.entries(backend.locking).map(([name, value]) => `${name} = "${value}"\n`);
  return { ...backend, settings, block: `terraform {\nbackend "http" {\n${settings.join("")}}\n}\n` };
}

const PASSWORD = "only-in-the-state";
const RESOURCE = `resource "terraform_data" "a" {\n  triggers_replace = sensitive(join("-", ["only-in", "the-state"]))\n}\n`;
const running = (command: string) =>
  `resource "terraform_data" "b" {\n  provisioner "local-exec" { command = "${command}" }\n}\n`;
const EMPTY_BLOCK = 'terraform {\n  backend "http" {}\n}\n';
const env = (name: string, value: string) => ({ env: { name, value } });
const read = async (path: string) => JSON.parse(await landfall.page(`/api/v1${path}`));
const audited = async (repo, pattern: RegExp) =>
  (await read("/audit")).entries
    .filter(({ repository, action }) => repository === repo.id && pattern.test(action))
    .reverse();
const held = async (repo) =>
  (await read("/states")).states.filter(({ repository }) => repository === repo.id);

async function failedApply(files) {
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({ files });
  await planned(pull);
  const failure = await ask(pull, "apply");
  expect(failure).toContain("Landfall has kept it");
  return { repo, pull, failure };
}

test("a refused state and a stale lock are mended by comments alone", async () => {
  const backend = await startBackend();
  const { repo, pull, failure } = await failedApply({ "app/main.tf": backend.block + RESOURCE });
  expect(failure).toContain("comment `state push -d app`");
  const [{ runId }] = await held(repo);
  expect(await landfall.page(`/jobs/${runId}`)).toContain("state push -d app");
  expect(await ask(pull, "state push")).toContain("HTTP error: 403");

  backend.mend();
  backend.holdLock("1234");
  expect(await ask(pull, "state push")).toContain("ID=1234");
  expect(await held(repo)).toHaveLength(1);
  expect(await ask(pull, "state unlock 1234")).toContain("successfully unlocked");
  expect(await ask(pull, "state push -d app")).toContain("now has the rescued state");
  expect((await pull.botComments()).at(-1).text).toContain("Comment `plan -d app`");
  expect([await held(repo), backend.lockId()]).toEqual([[], undefined]);
  expect(JSON.stringify(backend.state())).toContain(PASSWORD);
  await statusBecomes(pull, "apply", "failure");
  expect(await ask(pull, "plan")).toContain("No changes");
  await statusBecomes(pull, "apply", "success");
  expect(await ask(pull, "state push")).toContain("Landfall holds none");

  const entries = await audited(repo, /^state_|dismiss/);
  expect(entries).toMatchObject([
    { action: "state_push", result: "failed", detail: runId },
    { action: "state_push", result: "failed", detail: runId },
    { action: "state_unlock", result: "done", detail: "1234" },
    { action: "dismiss_state", user: entries[0].user, runId },
    { action: "state_push", result: "done", detail: runId },
    { action: "state_push", result: "blocked" },
  ]);
  const pages = await Promise.all(entries.slice(0, 5).map((entry) => landfall.page(`/jobs/${entry.runId}`)));
  expect(pages[4]).toContain("state pull");
  expect(JSON.stringify([pages, await pull.botComments(), landfall.server().output()])).not.toContain(
    PASSWORD,
  );
});

test.each([
  [
    "Terraform, init's extra_args and env steps",
    ({ locking: { address, ...more } }) => {
      const init = { extra_args: Object.entries(more).map((pair) => `-backend-config=${pair.join("=")}`) };
      const steps = [
        env("TF_HTTP_ADDRESS", address),
        env("TF_CLI_ARGS_state_push", "-force"),
        { init },
        "plan",
      ];
      return {
        "a/main.tf": EMPTY_BLOCK + RESOURCE,
        "atlantis.yaml": withWorkflow(
          { dir: "a" },
          { plan: { steps }, apply: { steps: [steps[0], "apply"] } },
        ),
      };
    },
  ],
  [
    "OpenTofu",
    ({ block }) => ({
      "main.tf": block + RESOURCE,
      "atlantis.yaml": withWorkflow(
        { dir: ".", terraform_distribution: "opentofu" },
        { plan: { steps: [env("TF_CLI_ARGS_state_push", "-force -var"), "init", "plan"] } },
      ),
    }),
  ],
  [
    "Terragrunt",
    ({ settings }) => ({
      "unit/main.tf": EMPTY_BLOCK + RESOURCE,
      "unit/terragrunt.hcl": `remote_state {\nbackend = "http"\nconfig = {\n${settings.join("")}}\n}
terraform {\nsource = "."\nextra_arguments "force" {\ncommands = ["state"]\narguments = []\nenv_vars = { TF_CLI_ARGS_state_push = "-force" }\n}\n}\n`,
    }),
  ],
])("both commands work with %s, and nothing forces a push", async (_what, filesFor) => {
  const backend = await startBackend();
  const { repo, pull } = await failedApply(filesFor(backend));
  backend.mend();
  backend.holdLock("a $b 'c");
  expect(await ask(pull, `atlantis state unlock "a $b 'c"`)).toContain("successfully unlocked");
  const unrelated = { version: 4, lineage: "other", serial: 1, outputs: { a: { value: 1, type: "number" } } };
  backend.put(unrelated);
  expect(await ask(pull, "state push")).toContain("over unrelated state");
  expect([backend.state(), (await held(repo)).length]).toEqual([unrelated, 1]);

  backend.put({ ...unrelated, outputs: {} });
  expect(await ask(pull, "state push")).toContain("now has the rescued state");
  expect([backend.state().resources.length, await held(repo)]).toEqual([1, []]);
});

test("a project with no backend keeps its state until a push has really reached one", async () => {
  const project = createProject(scratch);
  const config = (...steps) =>
    withWorkflow({ dir: ".", workspace: "blue" }, { plan: { steps: [...steps, "init", "plan"] } });
  const { repo, pull } = await failedApply({ "main.tf": RESOURCE, "atlantis.yaml": config() });
  expect(await ask(pull, "state push")).toContain("no backend outside its checkout");
  const pushWith = async (files) => {
    await pull.push(files);
    await planned(pull);
    await commentWith(pull, new RegExp(`Plan at \`${pull.head().slice(0, 7)}`));
    return ask(pull, "state push");
  };
  // Terraform prints its help, and exits with 0.
  const idle = config(env("TF_CLI_ARGS_state_push", "-help"));
  expect(await pushWith({ "backend.tf": project.backend, "atlantis.yaml": idle })).toContain(
    "the backend does not have this state",
  );
  expect(await held(repo)).toHaveLength(1);
  expect(await pushWith({ "atlantis.yaml": config() })).toContain("now has the rescued state");
  expect([project.state("blue").includes(PASSWORD), project.state(), await held(repo)]).toEqual([
    true,
    "",
    [],
  ]);
  expect(await ask(pull, "plan")).toContain("No changes");
});

test("the lock of a running apply, or of another pull request's plan, is not freed", async () => {
  const backend = await startBackend();
  backend.mend();
  const [applying, planning] = [createGate(scratch), createGate(scratch)];
  const repo = await landfall.createRepo({ "main.tf": backend.block });
  const first = await repo.openPull({ files: { "b.tf": running(applying.command) } });
  await planned(first);
  await first.comment("apply");
  await applying.reached();
  const id = backend.lockId();
  await first.comment(`state unlock ${id}`);
  await commentWith(first, "apply` of `.` has not ended");
  expect(backend.lockId()).toBe(id);
  applying.open();
  await statusBecomes(first, "apply", "success");

  // Its plan does not wait for Landfall's own lock.
  const config = withWorkflow(
    { dir: ".", repo_locks: { mode: "on_apply" } },
    { plan: { steps: ["init", { run: planning.command }, "plan"] } },
  );
  const second = await repo.openPull({ files: { "atlantis.yaml": config, "c.tf": "" } });
  await planning.reached();
  backend.holdLock("1");
  expect(await ask(first, "state unlock 1")).toContain("has not ended, and may hold it");
  expect(backend.lockId()).toBe("1");
  planning.open();
  await statusBecomes(second, "plan", "failure");
  expect(await ask(first, "state unlock 1")).toContain("successfully unlocked");
});

test("a comment with a marker unlocks one project, and one with prose is answered once", async () => {
  const repo = await landfall.createRepo();
  const first = await repo.openPull({ files: { "a/main.tf": RESOURCE, "b/main.tf": RESOURCE } });
  await planned(first);
  const second = await repo.openPull({ files: { "a/other.tf": RESOURCE } });
  await commentWith(first, "are waiting for");
  expect(await ask(first, "atlantis unlock -d a\nif nobody minds")).toContain("must be the whole comment");
  expect(await ask(first, "atlantis unlock -d c")).toContain("No project of this pull request matches");
  expect(await ask(first, "atlantis unlock -d a\r\n\r\n<!-- marker -->")).toContain("unlocked `a`");
  await planned(second);
  await statusBecomes(first, "apply", "failure");
  expect(await ask(first, "<!-- marker -->\napply -d b")).toContain("Apply complete");
  expect(await audited(repo, /^unlock/)).toMatchObject([{ project: { dir: "a" } }]);
  const replies = (await first.botComments()).filter(({ text }) =>
    text.includes("must be the whole comment"),
  );
  expect(replies).toHaveLength(1);
});

test("Azure keeps the lock of a killed apply through a wrong ID, and frees it for the right one", async () => {
  const network = await startCompanyNetwork(scratch);
  const { storage, forge, pki } = network;
  const args = ["--allow-commands=all", "--ca-bundle", pki.bundleFile];
  const server = await install(scratch, forge, { args, env: network.env });
  const backend = `terraform {\nbackend "azurerm" {\nstorage_account_name = "${storage.account}"
container_name = "${storage.container}"\nkey = "a"\nuse_azuread_auth = true\n}\n}\n`;
  const pull = await server.openPull({ "main.tf": backend + running("kill -9 $PPID") });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("interrupted");
  const [, id] = (await ask(pull, "plan")).match(/ID: +(\S+)/);
  expect(await ask(pull, "state unlock 1234")).toContain("does not match existing lock");
  expect(await ask(pull, `state unlock ${id}`)).toContain("successfully unlocked");
  await ask(pull, "plan");
  await statusBecomes(pull, "plan", "success");
});

test("a merged pull request can still push the state that its apply left", async () => {
  const backend = await startBackend();
  const { repo, pull } = await failedApply({ "main.tf": backend.block + RESOURCE });
  await pull.merge();
  await commentWith(pull, "Merged but not applied");
  backend.mend();
  expect(await ask(pull, "state push")).toContain("now has the rescued state");
  expect([backend.state().resources.length, await held(repo)]).toEqual([1, []]);
});

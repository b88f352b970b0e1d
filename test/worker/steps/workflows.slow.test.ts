import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { install } from "../../support/installation.ts";
import { createPki } from "../../support/network/pki.ts";
import { startRemoteBackend } from "../../support/network/remote-backend.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";

const TFE_TOKEN = "team.atlasv1.abcdefgh";

const scratch = new Scratch();
afterAll(() => scratch.stop());
const pki = createPki(scratch.path("pki"));
const tfe = await scratch.own(startRemoteBackend(pki.issue(["127.0.0.1"]), TFE_TOKEN));
const sharedVars = scratch.path("vars");
const landfall = await install(scratch, await scratch.own(startBitbucketForge()), {
  env: {
    LANDFALL_ALLOW_COMMANDS: "all",
    LANDFALL_CA_BUNDLE: pki.bundleFile,
    LANDFALL_TFE_HOSTNAME: tfe.host,
    LANDFALL_TFE_TOKEN: TFE_TOKEN,
    LANDFALL_VAR_FILE_ALLOWLIST: sharedVars,
  },
});

const logOf = async (pull, status) => landfall.page((await pull.statuses())[`atlantis/${status}`].url);

test("each workspace has its own state and tfvars, and a comment may name an allowed var file", async () => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({
    "main.tf": `variable "size" {}\nvariable "tag" { default = "" }\n${project.sourceOf('format("%s %s%s", terraform.workspace, var.size, var.tag)')}`,
    "env/prod.tfvars": 'size = "large"\n',
    "env/test.tfvars": 'size = "small"\n',
    "atlantis.yaml": "version: 3\nprojects: [{dir: ., workspace: prod}, {dir: ., workspace: test}]\n",
  });
  await planned(pull);
  mkdirSync(sharedVars);
  for (const file of [`${sharedVars}/tag.tfvars`, `${sharedVars}-beside.tfvars`])
    writeFileSync(file, 'tag = "!"');
  expect(await ask(pull, `plan -w prod -- -var-file=${sharedVars}-beside.tfvars`)).toContain(
    "--var-file-allowlist",
  );
  await ask(pull, `plan -w prod -- -var-file=${sharedVars}/tag.tfvars`);
  await ask(pull, "apply");
  expect(project.applied().sort()).toEqual(["prod large!", "test small"]);
  expect([project.state("prod"), project.state("test"), project.state()]).toEqual([
    expect.stringContaining("prod large"),
    expect.stringContaining("test small"),
    "",
  ]);
});

test("a workflow with every form of step", async () => {
  const project = createProject(scratch);
  const seen = scratch.path("seen");
  const plan = [
    { env: { name: "TF_VAR_size", value: "large" } },
    { env: { name: "TF_VAR_api_token", command: "set -x; echo made-at-plan" } },
    { env: { name: "QUIET", command: "[[ $BASH_VERSION ]] && echo unlogged", shell: "bash" } },
    { multienv: { command: `echo 'WAIT=7s,DB_PASSWORD="two,parts"'`, output: "show" } },
    { multienv: "echo UNLISTED=1" },
    { run: "echo 'not a lock file' > .terraform.lock.hcl" },
    { init: { extra_args: ["-upgrade=false", "--input=false"] } },
    { plan: { extra_args: ["-lock-timeout=$WAIT"] } },
    "show",
    { run: `echo "$QUIET $DB_PASSWORD $UNLISTED $ATLANTIS_PR_APPROVED $ATLANTIS_PR_MERGEABLE" > ${seen}` },
    { run: 'echo "password $DB_PASSWORD, $(grep -o format_version "$SHOWFILE" | head -1)"' },
    { run: { command: "echo hush$((1 + 1))", output: "hide" } },
    { run: { command: "false; echo survived", shell: "bash", shellArgs: "+e -c" } },
    {
      run: {
        command: "echo 'a.b: Refreshing state... [id=1]'; echo pin=$((1200 + 34))!",
        output: ["strip_refreshing", { filter_regex: "(pin=)\\d+(!)" }],
      },
    },
  ];
  const apply = [
    { env: { name: "TF_VAR_api_token", command: "echo made-at-apply" } },
    "init",
    "apply",
    { run: `echo "[$QUIET] $ATLANTIS_PR_APPROVED" > ${seen}` },
  ];
  const pull = await landfall.openPull({
    "main.tf": `variable "size" {}\nvariable "api_token" {}\n${project.sourceOf('join(" ", [var.size, var.api_token])')}`,
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: plan }, apply: { steps: apply } }),
  });
  const comment = await planned(pull);
  expect(readFileSync(seen, "utf8")).toBe("unlogged two,parts 1 false true\n");
  for (const shown of ["set: WAIT, DB_PASSWORD", "large ***", "password ***, format_version", "survived"])
    expect(comment).toContain(shown);
  expect(comment).toContain("pin=<redacted>!");
  expect(comment).not.toMatch(/hush|UNLISTED|Refreshing|Initializing/);
  const log = await logOf(pull, "plan: ./default");
  for (const logged of [
    "hush2",
    "pin=1234!",
    "-lock-timeout=7s",
    "init -no-color -upgrade=false --input=false",
  ])
    expect(log).toContain(logged);

  const verbose = await ask(pull, "plan --verbose");
  expect(verbose).toMatch(/\$ terraform init.*Initializing.*hush2.*pin=<redacted>!/s);
  await pull.review("maintainer", "approve");
  const applied = await ask(pull, "apply");
  expect(applied).toContain("The plan's value was used for `TF_VAR_api_token`");
  expect(project.applied()).toEqual(["large made-at-plan"]);
  expect(readFileSync(seen, "utf8")).toBe("[] true\n");
  expect(comment + log + verbose + applied).not.toMatch(/made-at-|two,parts|unlogged/);
});

test.each([
  [
    { env: { name: "A", command: "echo the$((0))value; echo no vault >&2; exit 3" } },
    /no vault.*for A exited with code 3/s,
  ],
  [{ multienv: "echo A=1,the$((0))value" }, /what follows A is not one/],
  [{ env: { name: "A", command: "yes the$((0))value | head -c 200000" } }, /more than the limit of 120 KB/],
])("a failed %j says why, and not what it printed", async (step, reason) => {
  const pull = await landfall.openPull({
    "main.tf": "",
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [step, "plan"] } }),
  });
  const comment = await commentWith(pull, reason);
  await statusBecomes(pull, "plan: ./default", "failure");
  expect(comment + (await logOf(pull, "plan: ./default"))).not.toContain("the0value");
});

test.each(["terraform", "opentofu"])("%s: import, state rm and version", async (distribution) => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({
    "main.tf": `${project.backend}variable "keys" {}\nresource "terraform_data" "a" {\n  for_each = toset(var.keys)\n}\n`,
    "env/prod.tfvars": 'keys = ["x y", "z"]\n',
    "atlantis.yaml": withWorkflow(
      { dir: ".", workspace: "prod", terraform_distribution: distribution },
      {
        state_rm: {
          steps: ["init", { run: 'printf "told %s" "$COMMENT_ARGS" | tr -d "\\\\\\\\"' }, "state_rm"],
        },
      },
    ),
  });
  await planned(pull);
  expect(await ask(pull, "atlantis version")).toMatch(
    distribution === "terraform" ? /Terraform v1/ : /OpenTofu v1/,
  );

  expect(await ask(pull, `atlantis import 'terraform_data.a["x y"]' old-id`)).toContain("Import successful!");
  expect(project.state("prod")).toContain("old-id");
  await ask(pull, "apply");
  expect(project.state("prod")).not.toContain('"z"');
  expect(await ask(pull, "plan")).toContain("1 to add");

  expect(await ask(pull, "atlantis state rm terraform_data.absent")).toContain("No matching objects");
  const removed = await ask(pull, `atlantis state rm 'terraform_data.a["x y"]' -- -lock=true`);
  expect(removed).toContain('told -lock=true,terraform_data.a["x y"]');
  expect(removed).toContain("Successfully removed 1");
  expect(project.state("prod")).not.toContain("old-id");
  expect(project.state()).toBe("");
});

test("a state command that fails before its claim is refused, and one that is killed after it is not retried", async () => {
  const ledger = scratch.path("ledger");
  const pull = await landfall.openPull({
    "main.tf": "",
    "atlantis.yaml": withWorkflow(
      { dir: "." },
      {
        import: { steps: [{ init: { extra_args: ["-no-such-flag"] } }, { run: `echo import >> ${ledger}` }] },
        state_rm: { steps: [{ run: `echo rm >> ${ledger}; echo {} > errored.tfstate; kill -9 $$` }] },
      },
    ),
  });
  await planned(pull);
  expect(await ask(pull, "atlantis import a.b id")).toMatch(/refused.*no-such-flag/is);
  expect(await ask(pull, "atlantis state rm a.b")).toMatch(/interrupted.*Landfall has kept it/is);
  expect(readFileSync(ledger, "utf8")).toBe("rm\n");
});

test("-target on the apply step is refused, and nothing is applied", async () => {
  const project = createProject(scratch);
  const apply = { steps: [{ apply: { extra_args: ["-target=null_resource.other"] } }] };
  const pull = await landfall.openPull({
    "main.tf": project.source("x"),
    "atlantis.yaml": withWorkflow({ dir: "." }, { apply }),
  });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("-target has no effect on a saved plan");
  expect(project.applied()).toEqual([]);
});

test("a run logs in with --tfe-token, and a workspace that cannot save a plan is refused with the reason", async () => {
  const steps = [{ run: { command: "env | grep ^TF_TOKEN_", shell: "bash" } }, "init", "plan"];
  const pull = await landfall.openPull({
    "main.tf": `terraform {
  backend "remote" {
    hostname     = "${tfe.host}"
    organization = "ops"
    workspaces { name = "app" }
  }
}`,
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps } }),
  });
  const comment = await commentWith(pull, "cannot save a plan");
  expect(comment).toContain("execution mode to Local");
  expect(comment).toContain(`TF_TOKEN_127_0_0_1:${tfe.port}=***`);
  await statusBecomes(pull, "plan", "failure");
});

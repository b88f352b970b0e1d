import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { startStateBackend } from "../../../scripts/lib/state-backend.ts";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { withWorkflow } from "../../support/terraform-projects.ts";
import { resource, testWorkflows } from "../../support/workflow-table.ts";

const INCLUDE = 'include "root" { path = find_in_parent_folders("root.hcl") }\n';
const rootOf = (address: string, more = "") => `remote_state {
  backend  = "http"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { address = "${address}/\${basename(get_terragrunt_dir())}" }
}
${more}`;
const unitOf = (module: string, more = "") =>
  `${INCLUDE}terraform { source = "../modules//${module}" }\n${more}\n`;

describe("a unit without a workflow is applied on another worker", () =>
  testWorkflows([
    {
      name: "with its inputs, a variable file for its workspace, and one from the comment",
      files: ({ stateUrl }) => ({
        "root.hcl": rootOf(stateUrl),
        "modules/app/main.tf": `variable "a" {}\nvariable "b" {}\nvariable "c" {}\n${resource(`test \${var.a}\${var.b}\${var.c} = 123`)}`,
        "main/terragrunt.hcl": unitOf("app", 'inputs = { a = "1" }'),
        "main/env/default.tfvars": 'b = "2"\n',
        "shared.tfvars": 'c = "3"\n',
      }),
      comment: "plan -d main -- -var-file ../shared.tfvars -replace null_resource.main -lock=false",
      planned: ["1 to add", "Terraform will perform"],
    },
    {
      name: "with the distribution that an included file names, a plan that an input encrypts, an ephemeral value for the plan alone, and inputs that never stay the same",
      files: ({ stateUrl }) => ({
        "root.hcl": rootOf(stateUrl, 'terraform_binary = "tofu"'),
        "modules/app/main.tf": `${resource(`test \${var.token} = wanted`)}variable "passphrase" {}
variable "token" {
  ephemeral = true
  default   = "default"
}
variable "id" {}
variable "tags" { type = map(string) }
terraform {
  encryption {
    key_provider "pbkdf2" "main" { passphrase = var.passphrase }
    method "aes_gcm" "main" { keys = key_provider.pbkdf2.main }
    plan { method = method.aes_gcm.main }
  }
}`,
        "main/terragrunt.hcl": unitOf(
          "app",
          'inputs = { passphrase = "sixteen-characters-or-more", id = uuid(), tags = { id = uuid() } }',
        ).replace(
          /terraform \{ (.*) \}/,
          'terraform {\n$1\nextra_arguments "token" {\ncommands = ["plan"]\nenv_vars = { TF_VAR_token = "wanted" }\n}\n}',
        ),
      }),
      comment: "plan -d main",
      planned: ["1 to add", "OpenTofu will perform"],
    },
  ]));

describe("on one server", () => {
  const scratch = new Scratch();
  const policy = scratch.path("policy");
  let landfall: Installation;
  let state: Awaited<ReturnType<typeof startStateBackend>>;
  beforeAll(async () => {
    state = await scratch.own(startStateBackend());
    mkdirSync(policy, { recursive: true });
    writeFileSync(
      `${policy}/policy.rego`,
      `package main
deny contains "it is public" if input.resource_changes[_].change.after.input == "public"\n`,
    );
    const rules = {
      repos: [{ id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true }],
      policies: { owners: { users: ["nobody"] }, policy_sets: [{ name: "exposure", path: policy }] },
    };
    landfall = await install(scratch, await scratch.own(startBitbucketForge()), {
      args: ["--enable-policy-checks", "--allow-commands=all", "--enable-drift-detection"],
      env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules), LANDFALL_API_SECRET: "the-api-secret" },
    });
  });
  afterAll(() => scratch.stop());

  const VALUE = `variable "value" {}
resource "terraform_data" "main" { input = var.value }
output "id" { value = var.value }\n`;
  const base = (name: string) => ({
    "root.hcl": rootOf(`${state.url}/${name}`),
    "modules/value/main.tf": VALUE,
  });
  const giving = (value: string, more = "") => unitOf("value", `inputs = { value = "${value}" }\n${more}`);
  const dependency = (settings: string) => `dependency "net" {\n  config_path = "../vpc"\n  ${settings}\n}\n`;
  const reading = (settings: string, output = "id") =>
    unitOf("value", `${dependency(settings)}inputs = { value = dependency.net.outputs.${output} }`);
  const MOCK = 'mock_outputs = { id = "mock" }';
  const OWN = {
    plan: {
      steps: [
        {
          run: {
            command: "FROM_SCRIPT=1 TG_TF_PATH=tofu terragrunt plan --log-level error -out $PLANFILE",
            output: "hide",
          },
        },
      ],
    },
    apply: { steps: [{ run: "FROM_SCRIPT=1 TG_TF_PATH=tofu terragrunt apply $PLANFILE" }] },
  };
  const config = (projects: object[]) => JSON.stringify({ version: 3, projects, workflows: { own: OWN } });
  const outcomeOf = (comment: string, name: string) =>
    comment.split("\n").find((line) => line.startsWith("|") && line.includes(`\`${name}\``));

  test("a unit waits for its dependency, is never applied with mocks, and ends with each new value", async () => {
    const pull = await landfall.openPull({
      ...base("waits"),
      "vpc/terragrunt.hcl": giving("real"),
      "app/terragrunt.hcl": reading(MOCK),
      "bare/terragrunt.hcl": reading(""),
    });
    const first = await commentWith(pull, "Plan at");
    for (const name of ["app", "bare"]) expect(outcomeOf(first, name), first).toContain("Waiting");
    expect(first).not.toMatch(/Initializing|STDOUT|\d\d:\d\d:\d\d\.\d+ [A-Z]/);
    expect(await ask(pull, "apply")).toContain("It had no plan to review until now");
    expect(state.read("waits/app")).toBeFalsy();
    await ask(pull, "apply");
    await statusBecomes(pull, "apply", "success");
    for (const name of ["app", "bare"]) expect(state.read(`waits/${name}`)).toContain('"real"');

    await pull.push({
      "vpc/terragrunt.hcl": giving("newer"),
      "app/terragrunt.hcl": `${reading(MOCK)}# Edited\n`,
    });
    await planned(pull);
    const stopped = await ask(pull, "apply");
    expect(outcomeOf(stopped, "app"), stopped).toContain("Plan changed, not applied");
    // The push left `bare` applied, until its dependency changed.
    expect(outcomeOf(await ask(pull, "apply"), "bare")).toContain("Planned, not applied");
    await ask(pull, "apply");
    await statusBecomes(pull, "apply", "success");
    for (const name of ["vpc", "app", "bare"]) expect(state.read(`waits/${name}`)).toContain('"newer"');
  });

  test("every way in which mocks reach a plan fails it, and mocks that are only declared do not", async () => {
    const merged = (strategy: string, outputs: string) =>
      `mock_outputs = ${outputs}\n  mock_outputs_merge_strategy_with_state = "${strategy}"`;
    const units = {
      declared: reading(merged("shallow", '{ id = "mock" }')),
      unmerged: reading('mock_outputs = { id = "mock", extra = "mock" }'),
      shallow: reading(merged("shallow", '{ extra = "mock" }'), "extra"),
      deep: reading(merged("deep_map_only", '{ tags = { extra = "mock" } }'), "tags.extra"),
      skipped: reading(`${MOCK}\n  skip_outputs = true`),
      disabled: reading(`${MOCK}\n  enabled = false`),
      read: unitOf(
        "value",
        'inputs = { value = read_terragrunt_config("../read.hcl").dependency.empty.outputs.id }',
      ),
      copied: unitOf("value", 'inputs = read_terragrunt_config("../early").inputs'),
      early: reading(MOCK).replace("../vpc", "../empty"),
      included: unitOf(
        "value",
        'include "more" { path = "../included.hcl" }\ninputs = { value = dependency.empty.outputs.id }',
      ),
    };
    const onEmpty = (path: string) => `dependency "empty" {\n  config_path = "${path}"\n  ${MOCK}\n}\n`;
    const own = ["declared", "shallow", "included"];
    const projects = Object.keys(units).map((dir) => ({ name: dir, dir }));
    const repo = await landfall.createRepo({
      ...base("own"),
      "vpc/terragrunt.hcl": giving("first"),
      "atlantis.yaml": config([
        { name: "vpc", dir: "vpc" },
        ...projects,
        ...own.map((dir) => ({ name: `own-${dir}`, dir: `own-${dir}`, workflow: "own" })),
      ]),
      "read.hcl": onEmpty("empty"),
      "included.hcl": onEmpty("../empty"),
      "empty/terragrunt.hcl": giving("never applied"),
      "modules/value/tags.tf": 'output "tags" { value = { name = "main" } }\n',
    });
    const first = await repo.openPull({ files: { "vpc/terragrunt.hcl": giving("real") } });
    await commentWith(first, "Plan at");
    expect(await ask(first, "apply")).toContain("Apply complete!");

    const needsScript = 'locals { given = get_env("FROM_SCRIPT") }\n';
    const all = [...Object.entries(units), ...own.map((name) => [`own-${name}`, units[name] + needsScript])];
    const pull = await repo.openPull({
      files: Object.fromEntries(all.map(([dir, text]) => [`${dir}/terragrunt.hcl`, text])),
    });
    const comment = await commentWith(pull, "Plan at");
    const real = ["declared", "unmerged", "own-declared"];
    for (const [name] of all)
      expect(outcomeOf(comment, name), comment).toContain(real.includes(name) ? "Planned" : "Failed");
    const said = (await pull.botComments()).map(({ text }) => text).join("\n");
    for (const reason of [
      '"net" (vpc), which lacks extra',
      '"net" (vpc), which lacks tags',
      "which has skip_outputs",
      "which is not enabled",
      "in read.hcl (empty), which has no outputs",
      '"empty" (empty), which has no outputs',
    ])
      expect(said).toContain(reason);
    await ask(pull, "apply");
    for (const [name] of all)
      expect(state.read(`own/${name}`) ?? "", name).toMatch(real.includes(name) ? /"real"/ : /^$/);
  }, 240_000);

  test("mocks are found in read files, behind the command or a script's flags, and after a race", async () => {
    const onNet = (settings: string) =>
      dependency(settings).replace("../vpc", `\${get_original_terragrunt_dir()}/../vpc`);
    const merging = (name: string) =>
      `mock_outputs = { ${name} = "mock" }\n  mock_outputs_merge_strategy_with_state = "shallow"`;
    const shared = {
      declared: onNet(`${merging("id")}\n  skip_outputs = get_terraform_command() == "validate"`),
      skipped: onNet(`${MOCK}\n  skip_outputs = true`),
      disabled: onNet(`${MOCK}\n  enabled = false`),
      merged: dependency(merging("extra")).replace("../vpc", "vpc"),
    };
    const fromFile = (name: string) =>
      unitOf(
        "value",
        `locals { shared = read_terragrunt_config("../${name}.hcl") }
inputs = { value = local.shared.dependency.net.outputs.id, other = read_terragrunt_config("../vpc").inputs.value }`,
      );
    const units = {
      ...Object.fromEntries(Object.keys(shared).map((name) => [name, fromFile(name)])),
      command: reading(`${MOCK}\n  skip_outputs = get_terraform_command() == "plan"`),
      feature: `${reading(`${MOCK}\n  skip_outputs = feature.fast.value`)}feature "fast" { default = false }\n`,
      config: giving("unused"),
      // Only the plan itself has -out, so the dependency loses its outputs after the check.
      emptied: `${reading(MOCK).replace("../vpc", "../gone")}locals {
  emptied = run_cmd("sh", "-c", "case $0 in *-out=*) ${process.execPath} ../empty.cjs;; esac", join(",", get_terraform_cli_args()))
}\n`,
      race: unitOf(
        "value",
        `${dependency(MOCK)}inputs = { value = "in-\${dependency.net.outputs.id}" }`,
      ).replace("../vpc", "../late"),
    };
    const terragrunt = "TG_TF_PATH=terraform terragrunt run --log-level error";
    const scripts = {
      feature: `${terragrunt} --feature fast=true -- plan -out $PLANFILE`,
      config: `${terragrunt} --config=other.hcl -- plan -out $PLANFILE`,
      race: `${terragrunt} -- plan -out $PLANFILE && cd ../late && ${terragrunt} -- apply -auto-approve`,
    };
    const gone = `${state.url}/hidden-mocks/gone`;
    const saving = (outputs: object) => ({
      method: "POST",
      headers: { "Content-Type": "application/json" },
      body: JSON.stringify({ version: 4, serial: 1, lineage: "gone", outputs }),
    });
    await fetch(gone, saving({ id: { value: "real", type: "string" } }));
    const repo = await landfall.createRepo({
      ...base("hidden-mocks"),
      "gone/terragrunt.hcl": giving("real"),
      "empty.cjs": `fetch("${gone}", ${JSON.stringify(saving({}))});`,
      "atlantis.yaml": JSON.stringify({
        version: 3,
        projects: ["vpc", ...Object.keys(units)].map((dir) => ({
          name: dir,
          dir,
          workflow: dir in scripts ? dir : undefined,
        })),
        workflows: Object.fromEntries(
          Object.entries(scripts).map(([name, command]) => [
            name,
            { plan: { steps: [{ run: { command, output: "hide" } }] } },
          ]),
        ),
      }),
      ...Object.fromEntries(Object.entries(shared).map(([name, text]) => [`${name}.hcl`, text])),
      "vpc/terragrunt.hcl": giving("first"),
      "late/terragrunt.hcl": giving("real"),
    });
    const first = await repo.openPull({ files: { "vpc/terragrunt.hcl": giving("real") } });
    await commentWith(first, "Plan at");
    expect(await ask(first, "apply")).toContain("Apply complete!");

    const pull = await repo.openPull({
      files: {
        ...Object.fromEntries(Object.entries(units).map(([dir, text]) => [`${dir}/terragrunt.hcl`, text])),
        "config/other.hcl": reading(`${MOCK}\n  skip_outputs = true`),
      },
    });
    const comment = await commentWith(pull, "Plan at");
    for (const name of Object.keys(units))
      expect.soft(outcomeOf(comment, name), comment).toContain(name === "declared" ? "Planned" : "Failed");
    const said = (await pull.botComments()).map(({ text }) => text).join("\n");
    for (const reason of [
      '"net" in skipped.hcl (vpc), which has skip_outputs',
      '"net" in disabled.hcl (vpc), which is not enabled',
      '"net" in merged.hcl (vpc), which lacks extra',
      '"net" (gone), which has no outputs',
      '"net" (late), which had other outputs when the plan read them',
    ])
      expect.soft(said).toContain(reason);
    expect(said).not.toContain("had no outputs when");
    expect(said).not.toContain("could not evaluate");
  }, 240_000);

  test("the default policy stage reads a unit's plan, whichever workflow made it", async () => {
    const pull = await landfall.openPull({
      ...base("policies"),
      "atlantis.yaml": config([{ dir: "app" }, { dir: "own", workflow: "own" }]),
      "app/terragrunt.hcl": giving("public"),
      "own/terragrunt.hcl": giving("public"),
    });
    const comment = await commentWith(pull, "it is public");
    expect(comment).toMatch(/Policy failed:.* on `app`, `own`\./);
  });

  test("a plan is kept until a policy's files change", async () => {
    const pull = await landfall.openPull({ ...base("kept"), "app/terragrunt.hcl": giving("soon forbidden") });
    await planned(pull);
    await pull.push({ "NOTES.md": "1" });
    expect(await planned(pull)).toContain("Planned (kept)");
    writeFileSync(
      `${policy}/more.rego`,
      `package main
deny contains "it is forbidden now" if input.variables.value.value == "soon forbidden"\n`,
    );
    await pull.push({ "NOTES.md": "2" });
    expect(await planned(pull)).toContain("it is forbidden now");
  });

  test("import, state rm, version and a workspace go through Terragrunt", async () => {
    const states = scratch.path("states");
    mkdirSync(states, { recursive: true });
    const pull = await landfall.openPull({
      "atlantis.yaml": config([{ dir: "app", workspace: "staging", terraform_distribution: "opentofu" }]),
      "root.hcl": `remote_state {
  backend  = "local"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { path = "${states}/default.tfstate", workspace_dir = "${states}" }
}`,
      "modules/value/main.tf": VALUE,
      "app/terragrunt.hcl": giving("large"),
    });
    const saved = () => readFileSync(`${states}/staging/terraform.tfstate`, "utf8");
    await commentWith(pull, "1 to add");
    expect(await ask(pull, "apply")).toContain("Apply complete!");
    expect(saved()).toContain("terraform_data");
    expect(await ask(pull, "state -d app -w staging rm terraform_data.main")).toContain(
      "Removed terraform_data.main",
    );
    expect(saved()).not.toContain("terraform_data");
    expect(await ask(pull, "import -d app -w staging terraform_data.main an-id")).toContain(
      "Import successful",
    );
    expect(saved()).toContain("an-id");
    expect(await ask(pull, "version -d app -w staging")).toMatch(/terragrunt version.*OpenTofu v/s);
  });

  test("an apply that Terragrunt skips, ignores or would retry is a failure, and runs at most once", async () => {
    const tries = scratch.path("tries");
    mkdirSync(tries, { recursive: true });
    const failing = (name: string, errors: string) =>
      unitOf("failing", `inputs = { file = "${tries}/${name}" }\nerrors {\n${errors}\n}`);
    const pull = await landfall.openPull({
      ...base("hidden"),
      "atlantis.yaml": config(["excluded", "ignored", "retried"].map((dir) => ({ name: dir, dir }))),
      "modules/failing/main.tf": `variable "file" {}
resource "terraform_data" "main" {
  provisioner "local-exec" { command = "echo try >> \${var.file}; false" }
}`,
      "excluded/terragrunt.hcl": giving(
        "x",
        'exclude {\n  if = true\n  no_run = true\n  actions = ["apply"]\n}',
      ),
      "ignored/terragrunt.hcl": failing("ignored", 'ignore "all" { ignorable_errors = [".*"] }'),
      "retried/terragrunt.hcl": failing(
        "retried",
        'retry "all" {\n  retryable_errors = [".*"]\n  max_attempts = 2\n  sleep_interval_sec = 0\n}',
      ),
    });
    await commentWith(pull, "Plan at");
    const answer = await ask(pull, "apply");
    for (const name of ["excluded", "ignored", "retried"])
      expect(outcomeOf(answer, name), answer).toContain("Failed");
    expect(answer).toContain("Terragrunt did not run terraform apply");
    expect(answer).toContain("errors block ignores");
    expect(readFileSync(`${tries}/retried`, "utf8")).toBe("try\n");
  });

  test("a drift check takes no lock, and bootstraps no backend even if the workflow would", async () => {
    const seen = scratch.path("seen");
    mkdirSync(seen, { recursive: true });
    const bootstraps = {
      plan: { steps: [{ env: { name: "TG_BACKEND_BOOTSTRAP", value: "true" } }, "init", "plan"] },
    };
    const repo = await landfall.createRepo({
      ...base("drift"),
      "atlantis.yaml": withWorkflow({ dir: "app" }, bootstraps),
      "app/main.tf": VALUE,
      "app/terragrunt.hcl": `${INCLUDE}inputs = { value = "x" }
terraform {
  before_hook "note" {
    commands = ["plan"]
    execute  = ["sh", "-c", "echo $TG_BACKEND_BOOTSTRAP $TF_CLI_ARGS_plan > ${seen}/variables"]
  }
}`,
    });
    const response = await fetch(`${landfall.url}/api/drift/detect`, {
      method: "POST",
      body: JSON.stringify({ repository: repo.fullName, type: "BitbucketDC" }),
      headers: { "X-Atlantis-Token": "the-api-secret" },
    });
    expect(await response.text()).toContain('"to_add":1');
    expect(readFileSync(`${seen}/variables`, "utf8")).toBe("false -lock=false\n");
  });

  test("a unit's module chooses the version of the tool", async () => {
    const pull = await landfall.openPull({
      ...base("version"),
      "modules/value/version.tf": 'terraform { required_version = "0.14.0" }\n',
      "atlantis.yaml": config([{ dir: "app" }]),
      "app/terragrunt.hcl": giving("x"),
    });
    expect(await commentWith(pull, "Plan at")).toMatch(/0\.14\.0.*0\.15\.0|0\.15\.0.*0\.14\.0/s);
  });
});

import { OWN_PROVIDER, resource, testWorkflows } from "../../support/workflow-table.ts";

const TOFU = { terraform_distribution: "opentofu" };
const EPHEMERAL = 'variable "token" { ephemeral = true }\n';
const HAS_TOKEN = `test "\${var.token}" = wanted`;
/** OpenTofu gives an apply this default, whatever the plan had. */
const WITH_DEFAULT = 'variable "token" {\n  ephemeral = true\n  default   = "default"\n}\n';
/** Landfall keeps no copy of a file of this size. */
const WRITE_LARGE = `{ echo 'token = "lost"'; printf '#%1100000s\\n' ''; } > large.tfvars`;
const PASSPHRASE = "a passphrase that is long enough";

const env = (name: string, value: string) => ({ env: { name, value } });
const envOf = (name: string, command: string) => ({ env: { name, command } });
const write = (value: string) => `echo 'token = "${value}"' > a.auto.tfvars`;
const stages = (plan: unknown[], apply: unknown[] = ["apply"]) => ({
  plan: { steps: plan },
  apply: { steps: apply },
});
const encryption = (passphrase: string) => `
key_provider "pbkdf2" "key" { passphrase = ${passphrase} }
method "aes_gcm" "method" { keys = key_provider.pbkdf2.key }
plan { method = method.aes_gcm.method }
`;
const withOwnProvider = ({ main }) => ({ "main.tf": main() + OWN_PROVIDER.block });

testWorkflows([
  {
    name: "env steps give the backend its settings",
    files: () => ({ "main.tf": `terraform {\n  backend "http" {}\n}\n${resource()}` }),
    stages: ({ stateUrl }) => {
      const address = env("TF_HTTP_ADDRESS", `${stateUrl}/main`);
      return stages([address, "init", "plan"], [address, "apply"]);
    },
  },
  {
    name: "env steps give OpenTofu its encryption",
    files: ({ main }) => ({ "main.tf": main() }),
    project: TOFU,
    stages: stages(
      [env("TF_ENCRYPTION", encryption(`"${PASSPHRASE}"`)), "init", "plan"],
      [env("TF_ENCRYPTION", encryption(`"${PASSPHRASE}"`)), "apply"],
    ),
  },
  {
    name: "a variable file gives OpenTofu the passphrase of its plan",
    files: ({ main }) => ({
      "main.tf": `${main()}variable "key" {}\nterraform {\n  encryption {${encryption("var.key")}}\n}\n`,
      "key.tfvars": `key = "${PASSPHRASE}"\n`,
    }),
    project: TOFU,
    stages: stages([
      { init: { extra_args: ["-var-file=key.tfvars"] } },
      { plan: { extra_args: ["-var-file=key.tfvars"] } },
    ]),
  },
  {
    name: "scripts run tofu where no distribution is declared",
    files: ({ main }) => ({ "main.tf": main() }),
    stages: stages(
      [{ run: "tofu init -input=false" }, { run: "tofu plan -no-color -out $PLANFILE" }],
      [{ run: "tofu apply -no-color $PLANFILE" }],
    ),
    planned: ["OpenTofu will perform", "| 1 | 0 | 0 |"],
  },
  {
    name: "a module's source comes from a variable file",
    files: ({ backend }) => ({
      "main.tf": `${backend}variable "m" {}\nmodule "m" { source = "./\${var.m}" }\n`,
      "chosen/main.tf": resource(),
      "m.tfvars": 'm = "chosen"\n',
    }),
    project: TOFU,
    stages: stages([
      { init: { extra_args: ["-var-file=m.tfvars"] } },
      { plan: { extra_args: ["-var-file=m.tfvars"] } },
    ]),
  },
  ...[{}, TOFU].map((project) => ({
    name: `an ephemeral variable is in the workspace's file (${project.terraform_distribution ?? "terraform"})`,
    files: ({ main }) => ({
      "main.tf": `${main(HAS_TOKEN)}${EPHEMERAL}variable "tags" { type = map(string) }\n`,
      "env/default.tfvars": 'token = "wanted"\ntags = { a = "b" }\n',
    }),
    project,
    stages: stages(["init", "plan"]),
  })),
  {
    name: "an ephemeral variable is in the comment, and overrides a file",
    files: ({ main }) => ({
      "main.tf": `${main(`test "\${var.token}" = "it's wanted"`)}${EPHEMERAL}`,
      "terraform.tfvars": 'token = "other"\n',
    }),
    comment: `plan -- -var "token=it's wanted"`,
  },
  {
    name: "an ephemeral variable is set by a step of the plan alone",
    files: ({ main }) => ({ "main.tf": main(HAS_TOKEN) + EPHEMERAL }),
    stages: stages([envOf("TF_VAR_token", "echo wanted"), "init", "plan"]),
  },
  {
    name: "an ephemeral variable is in a temporary file that a script names",
    files: ({ main }) => ({ "main.tf": main(HAS_TOKEN) + EPHEMERAL }),
    stages: stages(
      [
        "init",
        {
          run: `f=$(mktemp); echo 'token = "wanted"' > $f; terraform plan -no-color -var-file $f -out $PLANFILE`,
        },
      ],
      [{ run: "terraform apply -input=false -no-color $PLANFILE" }],
    ),
  },
  {
    name: "the apply stage's own ephemeral value wins",
    files: ({ main }) => ({ "main.tf": main(HAS_TOKEN) + EPHEMERAL }),
    stages: stages(
      [env("TF_VAR_token", "read-only"), "init", "plan"],
      [env("TF_VAR_token", "wanted"), "apply"],
    ),
  },
  {
    name: "the apply stage's own ephemeral value also wins over the plan's file",
    files: ({ main }) => ({
      "main.tf": main(HAS_TOKEN) + EPHEMERAL,
      "env/default.tfvars": 'token = "read-only"\n',
    }),
    stages: stages(["init", "plan"], [env("TF_VAR_token", "wanted"), "apply"]),
  },
  {
    name: "a step removes the variable file that overrode another",
    files: ({ main }) => ({
      "main.tf": `${main(`test \${var.size} = large && ${HAS_TOKEN}`)}${EPHEMERAL}variable "size" {}\n`,
      "common.tfvars": 'size = "small"\n',
      "secret.tfvars": 'size = "large"\n',
    }),
    stages: stages([
      "init",
      { plan: { extra_args: ["-var-file=common.tfvars", "-var-file=secret.tfvars", "-var=token=wanted"] } },
      { run: "rm secret.tfvars" },
    ]),
  },
  ...Object.entries({
    "a file that a step removes": [
      { run: `echo 'token = "wanted"' > secret.tfvars` },
      { plan: { extra_args: ["-var-file=secret.tfvars"] } },
      { run: "rm secret.tfvars" },
    ],
    "an automatic file that a script removes": [
      {
        run: `echo 'token = "wanted"' > a.auto.tfvars; tofu plan -no-color -out $PLANFILE; rm a.auto.tfvars`,
      },
    ],
    "a pipe": [{ run: `tofu plan -no-color -var-file <(echo 'token = "wanted"') -out $PLANFILE` }],
    "a variable of one command": [{ run: "TF_VAR_token=wanted tofu plan -no-color -out $PLANFILE" }],
  }).map(([source, steps]) => ({
    name: `an ephemeral variable with a default is set by ${source}`,
    files: ({ main }) => ({ "main.tf": main(HAS_TOKEN) + WITH_DEFAULT }),
    project: TOFU,
    stages: stages(["init", ...steps]),
  })),
  ...Object.entries({
    "a file that a step overwrites": stages([
      "init",
      { run: write("wanted") },
      "plan",
      { run: write("other") },
    ]),
    "an emptied file that the apply stage writes again": stages(
      ["init", { run: write("read-only") }, "plan", { run: ": > a.auto.tfvars" }],
      [{ run: write("wanted") }, "apply"],
    ),
    "a removed file that the apply's script writes again": stages(
      ["init", { run: `${write("read-only")}; tofu plan -no-color -out $PLANFILE; rm a.auto.tfvars` }],
      [{ run: `${write("wanted")}; tofu apply -no-color $PLANFILE` }],
    ),
    "a flag that follows a lost file": stages([
      "init",
      { run: WRITE_LARGE },
      { plan: { extra_args: ["-var-file=large.tfvars", "-var=token=wanted"] } },
      { run: "rm large.tfvars" },
    ]),
  }).map(([source, stages]) => ({
    name: `an ephemeral variable with a default comes from ${source}`,
    files: ({ main }) => ({ "main.tf": main(HAS_TOKEN) + WITH_DEFAULT }),
    project: TOFU,
    stages,
  })),
  {
    name: "an apply is refused if an ephemeral variable's file is gone and was too large to copy",
    files: ({ main }) => ({ "main.tf": main() + WITH_DEFAULT }),
    project: TOFU,
    stages: stages([
      "init",
      { run: WRITE_LARGE },
      { plan: { extra_args: ["-var-file=large.tfvars"] } },
      { run: "rm large.tfvars" },
    ]),
    applied: ["large.tfvars, which this apply does not have"],
    states: [],
    applyStatus: "pending",
  },
  {
    name: "an ephemeral variable with a default differs between the plans of one script",
    files: ({ main, stateUrl }) => ({
      "main.tf": "",
      "a/main.tf": main(HAS_TOKEN) + WITH_DEFAULT,
      "b/main.tf":
        main(`test \${var.token} = other`).replace(`${stateUrl}/main`, `${stateUrl}/b`) + WITH_DEFAULT,
    }),
    project: TOFU,
    stages: stages(
      [
        { run: "cd a; tofu init; tofu plan -no-color -var token=wanted -out $PLANFILE" },
        { run: "cd b; tofu init; TF_VAR_token=other tofu plan -no-color -out p" },
      ],
      [{ run: "tofu -chdir=a apply -no-color $PLANFILE && cd b && tofu apply -no-color p" }],
    ),
    states: ["main", "b"],
  },
  {
    name: "the plan's flags reach no other apply, and stay out of the comment",
    files: ({ main }) => ({ "app/main.tf": main(HAS_TOKEN) + EPHEMERAL, "smoke/main.tf": "" }),
    project: { dir: "app" },
    stages: stages(
      ["init", { run: "terraform plan -no-color -var token=wanted -out ~/saved.plan" }],
      [
        {
          run: "TF_LOG=info terraform apply -no-color ~/saved.plan 2>&1 | grep -e TF_CLI_ARGS_apply -e complete",
        },
        { run: "terraform -chdir=../smoke apply -auto-approve -no-color" },
      ],
    ),
    applied: ['TF_CLI_ARGS_apply value: "***', "Resources: 1 added", "Resources: 0 added"],
  },
  {
    name: "plans of several directories are not taken for the last one, which has no changes",
    files: ({ main }) => ({ "main.tf": "", "a/main.tf": main(), "b/main.tf": "" }),
    stages: stages(
      [
        {
          run: "for d in a b; do (cd $d; terraform init; terraform plan -no-color -out p; cp p $PLANFILE); done",
        },
      ],
      [{ run: "terraform -chdir=a apply -no-color p" }],
    ),
    planned: ["1 to add", "[Planned]"],
  },
  {
    name: "a partial plan that a script saves elsewhere stays partial after a full preview",
    files: ({ main }) => ({ "main.tf": `${main()}resource "terraform_data" "other" {}\n` }),
    stages: stages(
      [
        "init",
        { run: "terraform plan -no-color -target null_resource.main -out p; terraform plan >/dev/null" },
      ],
      [{ run: "terraform apply -no-color p" }],
    ),
    applied: ["Apply complete!", "partial"],
    applyStatus: "pending",
  },
  {
    name: "a guard in bash's syntax stops the apply",
    files: ({ main }) => ({ "main.tf": main() }),
    stages: stages(["init", "plan"], [{ run: 'if [[ "$WORKSPACE" == default ]]; then exit 7; fi' }, "apply"]),
    applied: ["exited with code 7"],
    states: [],
    applyStatus: "failure",
  },
  {
    name: "the apply stage finds the backend initialised, and the checkout named after the workspace",
    files: ({ main }) => ({ "app/main.tf": `${main()}output "name" { value = "north" }\n` }),
    project: { dir: "app" },
    stages: stages(
      ["init", "plan"],
      [
        "apply",
        { run: 'echo "$(terraform output -raw name) in $(basename "$(git rev-parse --show-toplevel)")"' },
      ],
    ),
    applied: ["north in default"],
  },
  ...["data", "$DIR/../data", "$HOME/data", "$TMPDIR/data"].map((dir) => ({
    name: `TF_DATA_DIR is ${dir}`,
    files: ({ main }) => ({ "app/main.tf": main() }),
    project: { dir: "app" },
    stages: stages(
      [envOf("TF_DATA_DIR", `echo ${dir}`), "init", "plan"],
      [envOf("TF_DATA_DIR", `echo ${dir}`), "apply", { run: "terraform state list" }],
    ),
  })),
  {
    name: "a script plans another directory",
    files: ({ main }) => ({ "app/main.tf": "", "real/main.tf": main() }),
    project: { dir: "app" },
    stages: stages(
      [{ run: "terraform -chdir=../real init && terraform -chdir=../real plan -no-color -out $PLANFILE" }],
      [{ run: "terraform -chdir=../real apply -no-color $PLANFILE" }],
    ),
    planned: ["| 1 | 0 | 0 |"],
  },
  {
    name: "the provider comes from a mirror that a script names for its init",
    files: (surroundings) => ({ ...withOwnProvider(surroundings), "own.tfrc": surroundings.mirrorConfig }),
    stages: stages([{ run: "TF_CLI_CONFIG_FILE=own.tfrc terraform init" }, "plan"]),
  },
  {
    name: "the provider comes from a mirror that a step writes into the home directory",
    files: (surroundings) => ({ ...withOwnProvider(surroundings), "own.tfrc": surroundings.mirrorConfig }),
    stages: stages([{ run: "cp own.tfrc ~/.terraformrc" }, env("TF_CLI_CONFIG_FILE", ""), "init", "plan"]),
  },
  {
    name: "the provider comes from a -plugin-dir of the machine",
    files: withOwnProvider,
    stages: ({ lastingMirror }) =>
      stages([{ init: { extra_args: [`-plugin-dir=${lastingMirror}`] } }, "plan"]),
  },
  {
    name: "a step turns the plugin cache off, and fetches the provider",
    files: withOwnProvider,
    stages: ({ passingMirror }) =>
      stages([
        env("TF_PLUGIN_CACHE_DIR", ""),
        { run: `cp -R ${passingMirror}/unpacked $TMPDIR/own && terraform init -plugin-dir $TMPDIR/own` },
        "plan",
      ]),
  },
  ...["zipped", "unpacked"].flatMap((form) =>
    ["providers", "$TMPDIR/providers"].map((dir) => ({
      name: `a step fetches the provider, ${form}, into ${dir}`,
      files: withOwnProvider,
      stages: ({ passingMirror }) =>
        stages([
          { run: `cp -R ${passingMirror}/${form} ${dir} && terraform init -plugin-dir ${dir}` },
          "plan",
        ]),
    })),
  ),
]);

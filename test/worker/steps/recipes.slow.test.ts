import { describe } from "vitest";
import { resource, testWorkflows } from "../../support/workflow-table.ts";

const stages = (plan: unknown[], apply: unknown[] = ["apply"]) => ({
  plan: { steps: plan },
  apply: { steps: apply },
});
const SIZE = 'variable "size" {}\n';
const IS_LARGE = `test \${var.size} = large`;

const TERRAGRUNT_TOOL = {
  env: { name: "TG_TF_PATH", command: 'echo "$ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION"' },
};
/** The cache also asks the public registries, so a proxy that is not there keeps it on loopback. */
const TERRAGRUNT_PROVIDER_CACHE = [
  { env: { name: "TG_PROVIDER_CACHE", value: "1" } },
  { env: { name: "HTTPS_PROXY", value: "http://127.0.0.1:1" } },
];
const TERRAGRUNT_PLAN = { run: "terragrunt plan -input=false -no-color -out $PLANFILE" };
const TERRAGRUNT_APPLY = { run: "terragrunt apply -input=false -no-color $PLANFILE" };

function terragrunt(address: string, units: string[], check = IS_LARGE, inTerraform = "") {
  const unit = `include "root" { path = find_in_parent_folders("root.hcl") }
terraform {
  source = "../../modules//app"
  ${inTerraform}
}
inputs = { size = "large" }
`;
  return {
    "root.hcl": `remote_state {
  backend  = "http"
  generate = { path = "backend.tf", if_exists = "overwrite" }
  config   = { address = "${address}" }
}`,
    "modules/app/main.tf": SIZE + resource(check),
    ...Object.fromEntries(units.map((name) => [`live/${name}/terragrunt.hcl`, unit])),
  };
}

describe("workflows", () =>
  testWorkflows([
    {
      name: "a variable file and a backend file for each environment",
      files: ({ stateUrl }) => ({
        "main.tf": `terraform {\n  backend "http" {}\n}\n${SIZE}${resource(IS_LARGE)}`,
        "live.tfvars": 'size = "large"\n',
        "live.backend": `address = "${stateUrl}/main"\n`,
      }),
      project: { name: "live" },
      stages: stages([
        { run: "rm -rf .terraform" },
        { init: { extra_args: ["-backend-config=$PROJECT_NAME.backend"] } },
        { plan: { extra_args: ["-var-file", "live.tfvars"] } },
      ]),
    },
    {
      name: "extra arguments for every step",
      files: ({ main }) => ({ "main.tf": main() }),
      stages: stages(
        [{ init: { extra_args: ["-lock=false"] } }, { plan: { extra_args: ["-lock=false"] } }],
        [{ apply: { extra_args: ["-lock=false", "-parallelism=1"] } }],
      ),
    },
    {
      name: "scripts in place of every step, with the tool named by its version",
      files: ({ main }) => ({ "main.tf": main() }),
      stages: stages(
        [
          { run: { command: "terraform$ATLANTIS_TERRAFORM_VERSION init -input=false", output: "hide" } },
          { run: 'test "$(terraform workspace show)" = $WORKSPACE' },
          { run: "terraform plan -input=false -no-color -out $PLANFILE" },
        ],
        [{ run: "terraform$ATLANTIS_TERRAFORM_VERSION apply -no-color $PLANFILE" }],
      ),
    },
    {
      name: "a script hands the comment's arguments on",
      files: ({ main }) => ({ "main.tf": SIZE + main(IS_LARGE) }),
      stages: stages([
        "init",
        {
          run: `IFS=, read -a args <<< "$COMMENT_ARGS"; terraform plan -no-color "\${args[@]}" -out $PLANFILE`,
        },
      ]),
      comment: "plan -- -var size=large",
    },
    {
      name: "a step builds an artifact, a program and a link, which the apply uses",
      files: ({ main }) => ({
        "main.tf": main('test "$(./build/current)" = built'),
        ".gitignore": "build/\n",
      }),
      stages: stages([
        {
          run: "mkdir build; echo 'echo built' > build/one; chmod +x build/one; ln -s $DIR/build/one build/current",
        },
        "init",
        "plan",
      ]),
    },
    {
      name: "a step removes one file and edits another",
      files: ({ main }) => ({
        "main.tf": main("test ! -e local.tf && grep -q large size.txt"),
        "local.tf": "not Terraform",
        "size.txt": "small\n",
      }),
      stages: stages([{ run: "rm local.tf; sed -i s/small/large/ size.txt" }, "init", "plan"]),
    },
    {
      name: "a module that init fetched reads its own file at apply",
      files: ({ backend }) => ({
        "main.tf": `${backend}module "app" { source = "./link-to-be-replaced" }\n`,
      }),
      stages: stages([
        {
          run: `cd $TMPDIR; git init -q app; cd app; echo large > size.txt; cat > main.tf <<'END'
${resource(`grep -q large \${path.module}/size.txt`)}END
git add .; git -c user.name=a -c user.email=a@example.test commit -qm app
sed -i "s|./link-to-be-replaced|git::file://$PWD|" $DIR/main.tf`,
        },
        "init",
        "plan",
      ]),
    },
    {
      name: "env and multienv steps read git and a script",
      files: ({ main }) => ({
        "main.tf": `${SIZE}variable "commit-id" {}\n${main(`${IS_LARGE} && test \${var.commit-id} = $HEAD_COMMIT`)}`,
        "variables.sh": "echo TF_VAR_size=large\n",
      }),
      stages: stages([
        { env: { name: "TF_VAR_commit-id", command: "git show -s --format=%H $HEAD_COMMIT" } },
        { multienv: "sh variables.sh" },
        "init",
        { run: "terraform plan -input=false -no-color -out $PLANFILE" },
      ]),
    },
    {
      name: "a shell with its own arguments, and a plan as JSON that the apply checks",
      files: ({ main }) => ({ "main.tf": main() }),
      stages: stages(
        [
          "init",
          "plan",
          "show",
          { run: { command: "false | true || echo piped", shell: "bash", shellArgs: "-o pipefail -c" } },
        ],
        [{ run: { command: '[[ $(<"$SHOWFILE") == *null_resource.main* ]]', shell: "sh" } }, "apply"],
      ),
      planned: ["1 to add", "piped"],
    },
    {
      name: "an apply stage with an init of its own",
      files: ({ main }) => ({ "main.tf": main() }),
      stages: stages(["init", "plan"], ["init", { run: "terraform init -input=false" }, "apply"]),
    },
    {
      name: "a Terragrunt state key is built from the checkout's name",
      files: ({ stateUrl }) => terragrunt(`${stateUrl}/\${basename(get_repo_root())}`, ["app"]),
      project: { dir: "live/app" },
      stages: stages([TERRAGRUNT_TOOL, TERRAGRUNT_PLAN], [TERRAGRUNT_TOOL, TERRAGRUNT_APPLY]),
      states: ["default"],
    },
    {
      name: "Terragrunt chooses OpenTofu by itself, and its hook builds a file",
      files: ({ stateUrl }) =>
        terragrunt(
          `${stateUrl}/main`,
          ["app"],
          "grep -q built artifact",
          'after_hook "build" {\n commands = ["plan"]\n execute = ["sh", "-c", "echo built > artifact"]\n}',
        ),
      project: { dir: "live/app" },
      stages: stages([TERRAGRUNT_PLAN], [TERRAGRUNT_APPLY]),
      planned: ["OpenTofu will perform", "| 1 | 0 | 0 |"],
      needsSameDataDir: true,
    },
    ...["$DIR/../../.terragrunt-cache", "$TMPDIR/cache"].map((dir) => {
      const cache = { env: { name: "TG_DOWNLOAD_DIR", command: `echo ${dir}` } };
      return {
        name: `Terragrunt's cache is in ${dir}, and has the plan`,
        files: ({ stateUrl }) => terragrunt(`${stateUrl}/main`, ["app"]),
        project: { dir: "live/app" },
        stages: stages(
          [TERRAGRUNT_TOOL, cache, { run: "terragrunt plan -no-color -out saved.plan" }],
          [TERRAGRUNT_TOOL, cache, { run: "terragrunt apply -no-color saved.plan" }],
        ),
        needsSameDataDir: true,
      };
    }),
    {
      name: "Terragrunt's provider cache is on",
      files: ({ stateUrl }) => terragrunt(`${stateUrl}/main`, ["app"]),
      project: { dir: "live/app" },
      stages: stages(
        [TERRAGRUNT_TOOL, ...TERRAGRUNT_PROVIDER_CACHE, TERRAGRUNT_PLAN],
        [TERRAGRUNT_TOOL, ...TERRAGRUNT_PROVIDER_CACHE, TERRAGRUNT_APPLY],
      ),
      needsSameDataDir: true,
    },
    {
      name: "one step initialises six Terragrunt units at once",
      files: ({ stateUrl }) => terragrunt(`${stateUrl}/\${basename(get_terragrunt_dir())}`, [..."abcdef"]),
      project: { dir: "live" },
      stages: stages(
        [TERRAGRUNT_TOOL, { run: "terragrunt run --all --parallelism 6 -- plan -no-color -out saved.plan" }],
        [TERRAGRUNT_TOOL, { run: "terragrunt run --all --non-interactive -- apply -no-color saved.plan" }],
      ),
      states: [..."abcdef"],
      needsSameDataDir: true,
    },
  ]));

describe("hooks", () =>
  testWorkflows(
    [
      {
        name: "a hook writes atlantis.yaml",
        files: ({ main }) => ({
          "app/main.tf": main(),
          "hook.sh": "echo '{version: 3, projects: [{name: generated, dir: app}]}' > atlantis.yaml",
        }),
        planned: ["generated", "1 to add"],
      },
      {
        name: "a hook generates the Terraform files, and an asset",
        files: ({ main }) => ({
          "source.txt": main("grep -q asset assets/file"),
          "hook.sh": "mkdir -p out/assets; cp source.txt out/main.tf; echo asset > out/assets/file",
        }),
        project: { dir: "out", autoplan: { when_modified: ["../source.txt"] } },
        stages: stages(["init", "plan"]),
      },
      {
        name: "a hook decrypts a variable file",
        files: ({ main }) => ({
          "main.tf": SIZE + main(IS_LARGE),
          "size.enc": btoa('size = "large"\n'),
          "hook.sh": "base64 -d size.enc > size.auto.tfvars",
        }),
      },
      {
        name: "a hook runs init, and the plan stage does not",
        files: ({ main }) => ({ "main.tf": main(), "hook.sh": "TF_PLUGIN_CACHE_DIR=$TMPDIR terraform init" }),
        stages: stages(["plan"]),
      },
    ],
    { pre_workflow_hooks: [{ run: "[[ $COMMAND_NAME == plan ]] && source hook.sh; true" }] },
  ));

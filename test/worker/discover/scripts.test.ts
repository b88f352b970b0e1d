import { describe, expect, test } from "vitest";
import { parseReposFile } from "../../../src/config/repos-yaml/parse.ts";
import { grantedVariables, terraformVariables } from "../../../src/core/graph/environment.ts";
import { projectLabel } from "../../../src/core/projects/project.ts";
import { describeReason } from "../../../src/core/projects/reasons.ts";
import { plainText } from "../../../src/core/text/message.ts";
import { chooseIn } from "./memory-tree.ts";

const FILES = {
  "app/main.tf": "",
  "other/main.tf": "",
  "other/settings.json": "",
  "modules/m/main.tf": "",
  "modules/m/notes.txt": "",
  "data/a.json": "",
  "data/b.json": "",
  "src/server.go": "",
  "README.md": "",
};

const workflow = (steps, keys = "") => ({
  config: `projects: [{dir: app, workflow: w, ${keys}}], workflows: {w: {plan: {steps: ${JSON.stringify(steps)}}}}`,
  server: "allowed_overrides: [workflow], allow_custom_workflows: true",
});

async function choice(changed, { files, ...rest }) {
  return (await chooseIn({ files: { ...FILES, ...files }, changed: [changed], ...rest })).choice;
}

/** What a change to one file does to `app`. */
async function effectOf(changed, request) {
  const { selected, leftOut } = await choice(changed, request);
  if (selected.some((project) => projectLabel(project) === "app")) return "planned";
  return leftOut.some(({ dir }) => dir === "app") ? "named" : "nothing";
}

const external = (program) => `data "external" "x" {\n  program = ${JSON.stringify(program)}\n}\n`;

describe.each([
  ["an external data source", { "app/main.tf": external(["sh", "read.sh"]) }, "app/main.tf:1"],
  [
    "one in a module",
    { "app/main.tf": 'module "e" { source = "./e" }', "app/e/main.tf": external(["sh", "read.sh"]) },
    "app/e/main.tf:1",
  ],
  ["run_cmd", { "app/terragrunt.hcl": 'inputs = { a = run_cmd("sh", "read.sh") }' }, "app/terragrunt.hcl:1"],
])("the script of %s", (_case, own, origin) => {
  const files = { ...own, "app/read.sh": 'cat "$(find_it)" ../other/settings.json' };

  test.each([
    ["data/a.json", "planned"],
    ["data/deleted.json", "planned"],
    ["other/settings.json", "planned"],
    ["other/main.tf", "nothing"],
    ["modules/m/notes.txt", "nothing"],
    ["deleted/main.tf", "nothing"],
    ["README.md", "nothing"],
    [".github/workflows/ci.yml", "nothing"],
  ])("a change to %s: %s", async (changed, expected) => {
    expect(await effectOf(changed, { files })).toBe(expected);
  });

  test("is given as the reason", async () => {
    const [{ reason }] = (await choice("data/a.json", { files })).selected;
    expect(plainText(describeReason(reason))).toBe(
      `data/a.json changed, and a script may read it (${origin})`,
    );
  });

  test("does not override when_modified", async () => {
    const config = "projects: [{dir: app, autoplan: {when_modified: ['*.tf']}}]";
    expect(await choice("data/a.json", { files, config })).toMatchObject({
      selected: [],
      leftOut: [{ by: "when_modified", isCertain: false }],
    });
  });
});

describe("a command whose output goes into the plan", () => {
  const SCRIPTS = {
    "bin/token.sh": '#!/usr/bin/env bash\necho "Asking..." >&2\nvault read -format=json "$1"',
    "bin/root.sh": 'cat "$(git rev-parse --show-toplevel)/$1"',
    "py/main.py": "import helper",
    "py/helper.py": "print(Path(__file__).parents[1])",
  };

  test.each([
    ['"--terragrunt-quiet", "aws", "sts", "get-caller-identity"', "data/a.json", "nothing"],
    ['"git", "rev-parse", "--show-toplevel"', "data/a.json", "nothing"],
    [`"\${get_repo_root()}/bin/token.sh", "db"`, "data/a.json", "nothing"],
    [`"\${get_repo_root()}/bin/token.sh", "db"`, "bin/token.sh", "planned"],
    ['"../bin/token.sh", get_repo_root()', "data/a.json", "planned"],
    ['"../bin/root.sh"', "data/a.json", "planned"],
    ['"python3", "../py/main.py"', "data/a.json", "planned"],
    ['"cat", get_env("FILE")', "data/a.json", "planned"],
    ['"git", "describe"', "data/a.json", "planned"],
    ['"sh", "-c", "jq . <../other/settings.json"', "other/settings.json", "planned"],
  ])("run_cmd(%s), after a change to %s: %s", async (args, changed, expected) => {
    const files = { ...SCRIPTS, "app/terragrunt.hcl": `inputs = { a = run_cmd(${args}) }` };
    expect(await effectOf(changed, { files })).toBe(expected);
  });

  test.each([
    ['query = { name = "db" }', "nothing"],
    ['query = { from = ".." }', "planned"],
    ['working_dir = ".."', "planned"],
  ])("an external data source with %s: %s", async (argument, expected) => {
    const files = { "app/main.tf": `data "external" "x" {\nprogram = ["lookup"]\n${argument}\n}` };
    expect(await effectOf("data/a.json", { files })).toBe(expected);
  });
});

test("blocks that a command generates may call any module", async () => {
  const unit = `generate "g" {\npath = "g.tf"\ncontents = run_cmd("./blocks")\n}`;
  expect(await effectOf("modules/m/main.tf", { files: { "app/terragrunt.hcl": unit } })).toBe("planned");
});

describe("a workflow's script", () => {
  const SCRIPT = { "bin/plan.sh": "", "bin/lib/helper.py": "", "bin/README.md": "" };
  const running = (text, run = "../bin/plan.sh", keys = "") => ({
    files: { ...SCRIPT, "bin/plan.sh": text, "tools/next": "#!/bin/sh\ncat ../data/b.json" },
    ...workflow([{ run }, "plan"], keys),
  });

  test.each([
    ["cat ../data/a.json", "data/a.json", "planned"],
    ["cat ../data/deleted.json", "data/deleted.json", "planned"],
    ['cat "$(dirname "$0")/../data/a.json"', "data/a.json", "planned"],
    ['cd "$ROOT" && cat data/a.json', "data/a.json", "planned"],
    ['cat "../data/$NAME.json"', "data/b.json", "planned"],
    ["cat ../data/$WORKSPACE.json", "data/b.json", "named"],
    ["cp -r ../data .", "data/b.json", "planned"],
    ["../tools/next", "data/b.json", "planned"],
    ['cd "$(dirname "$0")"', "bin/lib/helper.py", "planned"],
    ['cd "$(dirname "$0")"', "bin/README.md", "nothing"],
    ['infracost breakdown --path "$SHOWFILE"', "bin/lib/helper.py", "nothing"],
    ['infracost breakdown --path "$SHOWFILE"', "data/a.json", "nothing"],
    ["# See README.md\ncd ..; ls $A/$B ./*", "README.md", "nothing"],
    ["", "other/main.tf", "nothing"],
    ["cd ..", "data/a.json", "named"],
    ["cd ..", "src/server.go", "nothing"],
    ["cp -r ../src .", "src/server.go", "planned"],
  ])("%j, after a change to %s: %s", async (text, changed, expected) => {
    expect(await effectOf(changed, running(text))).toBe(expected);
  });

  test("is found from the repository's root, through make, and in a Terragrunt hook", async () => {
    const text = "cat ../data/a.json";
    const hook = 'terraform {\nbefore_hook "h" { execute = ["sh", "../bin/plan.sh"] }\n}';
    for (const request of [
      running(text, "$(git rev-parse --show-toplevel)/bin/plan.sh"),
      { files: { "app/Makefile": `plan:\n\t${text}` }, ...workflow([{ run: "make plan" }]) },
      { files: { "app/terragrunt.hcl": hook, "bin/plan.sh": text } },
    ])
      expect(await effectOf("data/a.json", request)).toBe("planned");
  });

  test.each([
    ["versions.json", "planned"],
    ["README.md", "nothing"],
    ["atlantis.yaml", "nothing"],
    ["data/a.json", "named"],
  ])("in the root, after a change to %s: %s", async (changed, expected) => {
    const files = { "plan.sh": "cd ..", "versions.json": "" };
    expect(await effectOf(changed, { files, ...workflow([{ run: "sh ../plan.sh" }]) })).toBe(expected);
  });

  test("is not the root's Makefile if the project has its own", async () => {
    const files = { Makefile: "build:\n\tgo build src/server.go", "app/Makefile": "" };
    expect(await effectOf("src/server.go", { files, ...workflow([{ run: "make plan" }]) })).toBe("nothing");
  });

  test("gets no note if it is only a command line, or if when_modified decides", async () => {
    expect(await effectOf("data/a.json", workflow([{ run: "terraform plan" }]))).toBe("nothing");
    const explicit = running("cd ..", undefined, "autoplan: {when_modified: ['*.tf']}");
    expect(await effectOf("data/a.json", explicit)).toBe("nothing");
  });
});

describe("a path in a variable", () => {
  const files = {
    "app/main.tf": 'variable "p" { default = "../data/a.json" }\noutput "o" { value = file(var.p) }',
    "data/b.tfvars": 'p = "../data/b.json"',
  };

  test.each([
    [[{ env: { name: "TF_VAR_p", command: "x" } }, "plan"], "planned"],
    [[{ env: { name: "TF_CLI_ARGS_plan", command: "x" } }, "plan"], "planned"],
    [[{ multienv: "x" }, "plan"], "planned"],
    [[{ multienv: "./export.sh" }, "plan"], "planned"],
    [[{ multienv: "./print.sh" }, "plan"], "planned"],
    [[{ multienv: "./login.sh" }, "plan"], "nothing"],
    [[{ multienv: "./login.sh" }, { multienv: "x" }, "plan"], "planned"],
    [[{ run: "TF_VAR_p=$(x) terraform plan" }], "planned"],
    [[{ run: "./export.sh" }], "planned"],
    [[{ run: "./pass.sh" }], "planned"],
    [[{ run: "TF_VAR_q=$TF_VAR_p terraform plan" }], "nothing"],
    [[{ run: "env | grep TF_VAR_" }, "plan"], "nothing"],
  ])("with the steps %j: %s", async (steps, expected) => {
    const scripts = {
      "app/export.sh": 'export "TF_VAR_$name=$value"',
      "app/login.sh": 'echo "AWS_SESSION_TOKEN=$(token)"',
      "app/print.sh": "cat ./values.txt",
      "app/values.txt": "TF_VAR_p=other",
      "app/pass.sh": "terraform plan -var-file=../data/b.tfvars",
    };
    expect(await effectOf("data/b.json", { files: { ...files, ...scripts }, ...workflow(steps) })).toBe(
      expected,
    );
  });

  function outside(set, entry, environment = {}) {
    const text = `{credentials: {s: {${set}}}, repos: [{id: r, ${entry}}]}`;
    const { access } = parseReposFile("repos.yaml", Buffer.from(text))("r").server;
    return { inherited: terraformVariables(environment), granted: grantedVariables(access) };
  }

  const SET = "TF_VAR_p: {from_env: P}";

  test.each([
    [SET, "credentials: [s]", {}, "planned"],
    [SET, "projects: [{dir: app, credentials: [s]}]", {}, "planned"],
    [SET, "projects: [{dir: other, credentials: [s]}]", {}, "nothing"],
    [SET, "credentials: {apply: [s]}", {}, "nothing"],
    ["TF_CLI_ARGS: {from_env: P}", "credentials: [s]", {}, "planned"],
    ["TF_CLI_ARGS: {value: -no-color}", "credentials: [s]", {}, "nothing"],
    [SET, "", { TF_VAR_p: "../data/b.json" }, "planned"],
    [SET, "", { TF_CLI_ARGS_plan: "-var p=../data/b.json" }, "planned"],
    [SET, "", { TF_CLI_ARGS_plan: "-var-file ../data/b.tfvars" }, "planned"],
    [SET, "", { TF_VAR_q: "x", TF_CLI_ARGS_plan: "-parallelism=30" }, "nothing"],
  ])(
    "with the set {%s}, the rules {%s} and the worker's %j: %s",
    async (set, entry, environment, expected) => {
      const variables = outside(set, entry, environment);
      expect(await effectOf("data/b.json", { files, variables })).toBe(expected);
    },
  );

  test("stays known if a variable file overrides the environment", async () => {
    const variables = outside(SET, "credentials: [s]");
    const request = { files: { ...files, "app/terraform.tfvars": 'p = "../data/a.json"' }, variables };
    expect(await effectOf("data/b.json", request)).toBe("nothing");
  });

  test("the parser is given no value", async () => {
    const variables = outside("TF_VAR_p: {value: hunter2}, KEY: {value: hunter2}", "credentials: [s]", {
      TF_VAR_q: "hunter2",
      TF_CLI_ARGS: "-var q=hunter2 -backend-config=password=hunter2 -target hunter2",
    });
    expect(JSON.stringify(variables)).toContain("TF_VAR_q");
    expect(JSON.stringify(variables)).not.toContain("hunter2");
  });
});

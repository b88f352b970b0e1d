import { describe, expect, test } from "vitest";
import { stagesOf } from "../../../src/core/lifecycle/ordering.ts";
import { amongInputs, PathIndex } from "../../../src/core/projects/inputs.ts";
import { projectLabel } from "../../../src/core/projects/project.ts";
import { chooseIn, link, treeOf } from "./memory-tree.ts";

/** HCL's `${` is written `#{` here, since JavaScript has its own. */
const hcl = (files) =>
  Object.fromEntries(
    Object.entries(files).map(([path, text]) => [
      path,
      typeof text === "string" ? text.replaceAll("#{", "${") : text,
    ]),
  );
const choice = async ({ files, ...rest }) => (await chooseIn({ files: hcl(files), ...rest })).choice;
const labels = async (request) => (await choice(request)).selected.map(projectLabel).join(" ");
const calls = (source, more = "") => `module "m" {\n  source = "${source}"\n  ${more}\n}\n`;
const output = (expression) => `output "o" {\n  value = ${expression}\n}\n`;
const workflow = (steps) => ({
  config: `projects: [{dir: app, workflow: w}], workflows: {w: {plan: {steps: ${JSON.stringify(steps)}}}}`,
  server: "allowed_overrides: [workflow], allow_custom_workflows: true",
});

const SHARED = { "data/a.json": "{}", "data/b.json": "{}", "data/deep/c.yaml": "next: b", "other.txt": "" };

async function app(files, rest = {}) {
  const selection = { by: "dir", dir: "app", workspace: "default" };
  return (await choice({ files: { ...SHARED, ...files }, selection, ...rest })).selected[0];
}

/** Which of the shared files are inputs of `app`, or else where its unknown input is. */
async function readBy(files, rest) {
  const { inputs } = await app(files, rest);
  const unknown = inputs.find(({ kind }) => kind === "unknown");
  return unknown?.origin ?? amongInputs(new PathIndex(Object.keys(SHARED)), inputs, []).join(" ");
}

describe("a project's inputs", () => {
  test.each([
    ['file("../data/a.json")', "data/a.json"],
    ['filebase64sha256("#{path.module}/../data/a.json")', "data/a.json"],
    ['fileexists("#{path.root}/../data/a.json")', "data/a.json"],
    ['core::filemd5("#{path.cwd}/../data/a.json")', "data/a.json"],
    ['file(abspath(format("%s/../%s/a.json", path.module, "data")))', "data/a.json"],
    ['file(join("/", ["..", "data", "#{lower("A")}.json"]))', "data/a.json"],
    ['file("#{dirname(abspath(path.module))}/data/\\u0061.json")', "data/a.json"],
    ['fileset("../data", "*.json")', "data/a.json data/b.json"],
    ['fileset(path.module, "../data/**/*.{yaml,yml}")', "data/deep/c.yaml"],
    ['fileset("../data", timestamp())', "data/a.json data/b.json data/deep/c.yaml"],
    ['[for name in ["a"] : file("../data/#{name}.json")]', "data/a.json"],
    [
      '{ for name in fileset("../data/deep", "*") : name => file("../data/deep/#{name}") }',
      "data/deep/c.yaml",
    ],
    ['file("../data/#{yamldecode(file("../data/deep/c.yaml")).next}.json")', "data/b.json data/deep/c.yaml"],
    ['file(uuid() == "" ? "../data/a.json" : "../other.txt")', "data/a.json other.txt"],
    ['file(true ? "../data/a.json" : false ? "../data/b.json" : "../other.txt")', "data/a.json"],
    ['file(try({ a = "../data/a.json" }.b, "../data/b.json"))', "data/b.json"],
    ['file({ x = "../data/a.json", y = "../data/b.json" }[uuid()])', "data/a.json data/b.json"],
    ['<<-EOT\n    %{ for name in ["b"] }#{file("../data/#{name}.json")}%{ endfor }\n  EOT', "data/b.json"],
    ['"$#{file(\\"../data/a.json\\")}" # file("../other.txt")', ""],
    ['file("~/.ssh/id_rsa.pub")', ""],
    ['fileset("../d*", "a.{json}")', "data/a.json"],
    ['[for p in [{ n = "b" }][*].n : file("../data/#{p}.json")]', "data/b.json"],
    ['file(join("/", [".."], ["other.txt"]))', "other.txt"],
    ['file(yamldecode("b: yes").b == true ? "../data/b.json" : "../data/a.json")', "data/b.json"],
    ['file(try(yamldecode(file("absent.yaml")).p, "../other.txt"))', "other.txt"],
    ['file(yamldecode("# Old line ends\\rp: ../other.txt").p)', "other.txt"],
    ['[1e9, file("../other.txt")]', "other.txt"],
    ['[for i in range(100) : file("../data/#{i == 0 ? "a" : i}#{i == 0 ? "" : i}.json")]', "data/a.json"],
    [`file("${"a/".repeat(600)}b")`, "app has expressions that take too long to work out"],
    ['file("../data/#{uuid()}.json")', "file() at app/main.tf:2"],
    ["templatefile(null_resource.x.id, {})", "templatefile() at app/main.tf:2"],
    ['fileset(var.undeclared, "*")', "fileset() at app/main.tf:2"],
    ['file("../data/a.json"', "app/main.tf:3 does not parse"],
  ])("%s: %s", async (expression, expected) => {
    expect(await readBy({ "app/main.tf": output(expression) })).toBe(expected);
  });

  const READS_VARIABLE = `variable "name" { default = "a" }\n${output('file("../data/#{var.name}.json")')}`;
  const inModule = { "modules/m/main.tf": READS_VARIABLE };

  test.each([
    ["a default", { "app/main.tf": READS_VARIABLE }, "data/a.json"],
    [
      "terraform.tfvars",
      { "app/main.tf": READS_VARIABLE, "app/terraform.tfvars": 'name = "b"' },
      "data/b.json",
    ],
    [
      "a later file",
      {
        "app/main.tf": READS_VARIABLE,
        "app/terraform.tfvars": 'name = "b"',
        "app/x.auto.tfvars.json": '{"name": "a"}',
      },
      "data/a.json",
    ],
    [
      "the workspace's file",
      { "app/main.tf": READS_VARIABLE, "app/env/default.tfvars": 'name = "b"' },
      "data/b.json",
    ],
    ["no value", { "app/main.tf": `variable "p" {}\n${output("file(var.p)")}` }, "file() at app/main.tf:3"],
    ["a null", { "app/main.tf": `variable "p" { default = null }\n${output("try(file(var.p), 0)")}` }, ""],
    [
      "a module's argument",
      { ...inModule, "app/main.tf": calls("../modules/m", 'name = "b"') },
      "data/b.json",
    ],
    [
      "each instance",
      { ...inModule, "app/main.tf": calls("../modules/m", 'for_each = toset(["a", "b"])\nname = each.key') },
      "data/a.json data/b.json",
    ],
    [
      "a module's own directory",
      {
        "app/main.tf": calls("../modules/m"),
        "modules/m/main.tf": output('file("#{path.module}/../../other.txt")'),
      },
      "other.txt",
    ],
    [
      "a module's output",
      { "app/main.tf": calls("./m") + output("file(module.m.o)"), "app/m/main.tf": output('"../other.txt"') },
      "other.txt",
    ],
    [
      "an optional attribute",
      {
        "app/main.tf": `variable "v" {\ntype = map(object({ p = optional(string, "../other.txt") }))\ndefault = { x = {} }\n}\n${output("file(var.v.x.p)")}`,
      },
      "other.txt",
    ],
    [
      "an override file",
      {
        "app/main.tf": `locals { p = "../data/a.json" }\n${output("file(local.p)")}`,
        "app/override.tf": 'locals { p = "../other.txt" }',
      },
      "data/a.json other.txt",
    ],
    [
      "a dynamic block",
      {
        "app/main.tf":
          'resource "x" "y" {\ndynamic "d" {\nfor_each = ["b"]\ncontent { v = file("../data/#{d.value}.json") }\n}\n}',
      },
      "data/b.json",
    ],
    [
      "JSON syntax",
      {
        "app/main.tf.json":
          '{"locals": {"p": "../other.txt"}, "output": {"o": {"value": "#{file(local.p)}"}}}',
      },
      "other.txt",
    ],
    [
      "a file saved on Windows",
      { "app/main.tf": `\ufeff${READS_VARIABLE}`.replaceAll("\n", "\r\n") },
      "data/a.json",
    ],
    [
      "a template",
      {
        "app/main.tf": output('templatefile("t.tpl", { n = "b" })'),
        "app/t.tpl": 'x: #{file("../data/#{n}.json")}\n',
      },
      "data/b.json",
    ],
    ["a link", { "app/main.tf": output('file("../current/a.json")'), current: link("data") }, "data/a.json"],
    [
      "a link in a module",
      {
        "app/main.tf": calls("../modules/m"),
        "modules/m/main.tf": "",
        "modules/m/x": link("../../other.txt"),
      },
      "other.txt",
    ],
    ["a data source", { "app/main.tf": 'data "local_file" "f" { filename = "../other.txt" }' }, "other.txt"],
    [
      "an unknown one",
      { "app/main.tf": 'data "local_file" "f" { filename = uuid() }' },
      "filename in the block at app/main.tf:1",
    ],
    [
      "an archive",
      {
        "app/main.tf": `data "archive_file" "z" {\nsource_dir = local.p\noutput_path = "z.zip"\n}\nlocals { p = "../data/deep" }\n${output("filemd5(data.archive_file.z.output_path)")}`,
      },
      "data/deep/c.yaml",
    ],
    [
      "a chart",
      { "app/main.tf": 'resource "helm_release" "r" { chart = "#{path.module}/../data/deep" }' },
      "data/deep/c.yaml",
    ],
    [
      "a remote module's argument",
      { "app/main.tf": calls("a/b/c", 'code = ["#{path.module}/../other.txt"]') },
      "other.txt",
    ],
    [
      "an argument whose end is unknown",
      {
        "app/main.tf": `locals { src = "../data/deep" }\n${calls("a/b/c", 'source_path = "#{local.src}/#{uuid()}"')}`,
      },
      "data/deep/c.yaml",
    ],
    [
      "JSON with a text that is no template",
      { "app/main.tf.json": '{"variable": {"v": {"description": "#{ %{"}}, "module": {}}' },
      "",
    ],
    ["a path that is no file's", { "app/main.tf": 'resource "aws_iam_role" "r" { path = "/data/" }' }, ""],
    ["a computed source", { "app/main.tf": calls("#{var.where}/m") }, "the source at app/main.tf:1"],
    [
      "a module that does not parse",
      { "app/main.tf": calls("./m"), "app/m/main.tf": '\nmodule "x" {' },
      "app/m/main.tf:2 does not parse",
    ],
    ["JSON that does not parse", { "app/main.tf.json": '{"module": ' }, "app/main.tf.json:1 does not parse"],
  ])("%s", async (_case, files, expected) => expect(await readBy(files)).toBe(expected));

  test.each([
    [[{ plan: { extra_args: ["-var-file=../data/a.json"] } }], "data/a.json"],
    [[{ init: { extra_args: ["-backend-config", "../other.txt"] } }, "plan"], "other.txt"],
    [
      [{ env: { name: "N", value: "b" } }, { plan: { extra_args: ["-var-file=../data/$N.json"] } }],
      "data/b.json",
    ],
    [
      [{ env: { name: "N", command: "x" } }, { run: "terraform plan -var-file ../data/$N.json" }],
      "data/a.json data/b.json",
    ],
    [[{ env: { name: "TF_CLI_ARGS_plan", value: "-var-file=../data/a.json" } }, "plan"], "data/a.json"],
    [[{ run: "# don't lock\nterraform plan -var-file=../data/a.json" }], "data/a.json"],
    [[{ run: "F=../other.txt; sh -c 'terraform plan -var-file=../data/a.json'" }], "data/a.json other.txt"],
    [[{ run: "terraform -chdir=../data/deep plan" }], "data/deep/c.yaml"],
    [[{ run: "cp $DIR/../other.txt x.tf; true" }, "plan"], "other.txt"],
  ])("the workflow %j names %s", async (steps, expected) => {
    expect(await readBy({ "app/main.tf": "" }, workflow(steps))).toBe(expected);
  });

  test.each([
    [{ env: { name: "TF_WORKSPACE", value: "b" } }],
    [{ run: "terraform workspace select -or-create b" }],
  ])("the step %j chooses the workspace", async (step) => {
    const files = { "app/main.tf": output('file("../data/#{terraform.workspace}.json")') };
    expect(await readBy(files, workflow([step, "plan"]))).toBe("data/b.json");
  });

  test("thousands of files that are read one by one stay a few inputs", async () => {
    const site = Object.fromEntries(Array.from({ length: 3000 }, (_, at) => [`site/${at}.html`, ""]));
    const main =
      'resource "x" "y" {\nfor_each = fileset("../site", "**")\netag = filemd5("../site/#{each.key}")\n}';
    expect((await app({ ...site, "app/main.tf": main })).inputs.map(({ path }) => path)).toEqual([
      "app",
      "site",
    ]);
  });

  test("a workflow's -var decides a path", async () => {
    const steps = [{ plan: { extra_args: ["-var", "name=b"] } }];
    expect(await readBy({ "app/main.tf": READS_VARIABLE }, workflow(steps))).toBe("data/b.json");
  });

  test("values and calls that multiply end as unknown", async () => {
    const doubling = Array.from({ length: 60 }, (_, at) => `l${at + 1} = "#{local.l${at}}#{local.l${at}}"`);
    const main = `locals {\nl0 = "x"\n${doubling.join("\n")}\n}\n${output("file(local.l60)")}`;
    expect(await readBy({ "app/main.tf": main })).toContain("take too long");
    const twice = (at) => calls(`../m${at}`) + calls(`../m${at}`).replace('"m"', '"n"');
    const modules = Array.from({ length: 12 }, (_, at) => [`m${at}/main.tf`, twice(at + 1)]);
    const files = {
      ...Object.fromEntries(modules),
      "app/main.tf": twice(0),
      "m12/main.tf": output('file("../other.txt")'),
    };
    expect(await readBy(files)).toBe("other.txt");
  });
});

describe("a Terragrunt unit's inputs", () => {
  const INCLUDE = 'include "root" {\npath = find_in_parent_folders("root.hcl")\nexpose = true\n}\n';
  const source = (path) => `terraform {\nsource = "${path}"\n}\n`;

  const BY_NAME = {
    "app/main.tf": `variable "n" { default = "a" }\n${output('file("#{var.root}/data/#{var.n}.json")')}`,
  };
  const ROOT = "inputs = { root = get_repo_root() }\n";

  test.each([
    [
      "a generated call that is partly unknown",
      `generate "g" {\npath = "g.tf"\ncontents = <<EOT\n#{uuid()}\n${calls("#{get_repo_root()}/data/deep", "tags = #{jsonencode({})}")}EOT\n}`,
      {},
      "data/deep/c.yaml",
    ],
    [
      "a call from a template",
      'generate = { g = { path = "g.tf", contents = templatefile("g.tpl", { to = "deep" }) } }',
      { "app/g.tpl": calls("../data/#{to}") },
      "data/deep/c.yaml",
    ],
    [
      "a variable file whose name is partly unknown",
      'terraform {\nextra_arguments "v" { arguments = ["-var-file=../data/#{get_env("E")}.json"] }\n}',
      {},
      "data/a.json data/b.json",
    ],
    [
      "arguments that are unknown",
      'terraform {\nextra_arguments "v" { arguments = formatlist("%s", []) }\n}',
      {},
      "the arguments at app/terragrunt.hcl:2",
    ],
    [
      "a variable from env_vars",
      `${ROOT}terraform {\nextra_arguments "v" { env_vars = { TF_VAR_n = "b" } }\n}`,
      BY_NAME,
      "data/b.json",
    ],
    [
      "a generated variable file",
      `${ROOT}generate "g" {\npath = "g.auto.tfvars"\ncontents = "n = \\"b\\""\n}`,
      BY_NAME,
      "data/b.json",
    ],
    [
      "inputs from a variable file",
      'inputs = merge(jsondecode(read_tfvars_file("v.tfvars")), { root = ".." })',
      { ...BY_NAME, "app/v.tfvars": 'n = "b"' },
      "data/b.json",
    ],
    [
      "a module of its own beside its source",
      source("../modules/m"),
      {
        "modules/m/main.tf": "",
        "app/x.tf": calls("./x"),
        "app/x/main.tf": output('file("#{path.module}/../../other.txt")'),
      },
      "other.txt",
    ],
    [
      "a config in JSON",
      'locals { c = read_terragrunt_config("../c.hcl.json") }',
      { "c.hcl.json": "{}" },
      "c.hcl.json is in Terragrunt's JSON syntax",
    ],
    [
      "an included file's reads",
      INCLUDE,
      { "root.hcl": 'inputs = { a = file("data/a.json") }' },
      "data/a.json",
    ],
    [
      "a read in its inputs",
      'inputs = { a = sops_decrypt_file("#{get_repo_root()}/other.txt") }',
      {},
      "other.txt",
    ],
    [
      "another config's reads",
      'locals { c = read_terragrunt_config("../env.hcl") }',
      { "env.hcl": 'locals { a = file("data/b.json") }' },
      "data/b.json",
    ],
    [
      "variable files",
      'terraform {\nextra_arguments "v" {\nrequired_var_files = ["../data/a.json"]\narguments = ["-var-file=#{get_terragrunt_dir()}/../data/b.json"]\n}\n}',
      {},
      "data/a.json data/b.json",
    ],
    [
      "a source from an exposed local",
      INCLUDE + source("#{include.root.locals.base}//deep"),
      { "root.hcl": 'locals { base = "#{get_parent_terragrunt_dir()}/data" }' },
      "data/deep/c.yaml",
    ],
    [
      "an input that its module reads",
      `${source("../modules//m")}inputs = { p = "#{get_path_to_repo_root()}/../other.txt" }`,
      { "modules/m/main.tf": `variable "p" {}\n${output("file(var.p)")}` },
      "other.txt",
    ],
    [
      "an input to a remote module",
      `${source("tfr:///a/b/c?version=1.0.0")}inputs = { code = "#{get_terragrunt_dir()}/../other.txt" }`,
      {},
      "other.txt",
    ],
    [
      "a generated call",
      `generate "g" {\npath = "g.tf"\ncontents = <<EOT\n${calls("../data/deep")}EOT\n}`,
      {},
      "data/deep/c.yaml",
    ],
    [
      "a list for other tools",
      'locals { extra_atlantis_dependencies = ["../data/*.json"] }',
      {},
      "data/a.json data/b.json",
    ],
    [
      "a remote source's unknown version",
      source('git::https://example.test/m.git?ref=#{get_env("V")}'),
      {},
      "",
    ],
    ["a source from a command", source('#{run_cmd("echo", "x")}'), {}, "the source at app/terragrunt.hcl:1"],
    [
      "an include from the environment",
      'include "r" { path = get_env("P") }',
      {},
      "the include block at app/terragrunt.hcl:1",
    ],
    [
      "an included file that does not parse",
      INCLUDE,
      { "root.hcl": "locals {" },
      "root.hcl:1 does not parse",
    ],
  ])("%s", async (_case, unit, files, expected) => {
    expect(await readBy({ "app/terragrunt.hcl": unit, ...files })).toBe(expected);
  });

  test("a file that is added nearer takes over from the one that it includes", async () => {
    const files = {
      "root.hcl": "",
      "live/root.hcl": "",
      "live/a/terragrunt.hcl": INCLUDE,
      "b/terragrunt.hcl": INCLUDE,
    };
    expect(await labels({ files, changed: ["live/root.hcl"] })).toBe("live/a");
    expect(await labels({ files, changed: ["root.hcl"] })).toBe("b");
    const deleted = { ...files, "live/root.hcl": null };
    expect(await labels({ files: deleted, changed: ["live/root.hcl"] })).toBe("live/a");
  });

  test("a stack is named, and its templates are not planned", async () => {
    const files = {
      "live/terragrunt.stack.hcl": 'unit "a" { source = "../units/a" }',
      "units/a/terragrunt.hcl": source("#{values.where}"),
    };
    expect(await choice({ files, changed: ["units/a/terragrunt.hcl"] })).toMatchObject({
      selected: [],
      leftOut: [{ dir: "live", by: "terragrunt.stack.hcl" }],
    });
  });
});

const s3 = (key) => `terraform {\nbackend "s3" {\nbucket = "b"\nkey = "${key}"\n}\n}\n`;

test.each([
  ["is only called", { "a/main.tf": calls("../lib"), "lib/main.tf": "" }, "a"],
  ["is called and has a backend", { "a/main.tf": calls("../lib"), "lib/main.tf": s3("lib") }, "a lib"],
  [
    "is called and has its own values",
    { "a/main.tf": calls("../lib"), "lib/main.tf": "", "lib/terraform.tfvars": "" },
    "a lib",
  ],
  [
    "is called by a module that nothing calls",
    { "modules/m/main.tf": calls("../../lib"), "lib/main.tf": "" },
    "",
  ],
  [
    "is a unit's source",
    {
      "a/terragrunt.hcl": 'terraform { source = "../lib" }',
      "lib/main.tf": 'terraform {\nbackend "s3" {}\n}',
    },
    "a",
  ],
  [
    "is included",
    { "terragrunt.hcl": "", "a/terragrunt.hcl": "include { path = find_in_parent_folders() }" },
    "a",
  ],
  ["calls its own caller", { "a/main.tf": calls("../b"), "b/main.tf": calls("../a") }, "a b"],
])("with a directory that %s, the roots are: %s", async (_case, files, expected) => {
  expect(await labels({ files })).toBe(expected);
});

describe("the config", () => {
  const files = {
    "a/main.tf": calls("../modules/m"),
    "b/main.tf": calls("../modules/m"),
    "b/notes.md": "",
    "u/main.tf": output("file(uuid())"),
    "modules/m/main.tf": "",
  };
  const listed = (keys) => `projects: [{dir: a, autoplan: {${keys}}}, {dir: b}]`;

  test.each([
    [{}, "a b u", ""],
    [{ changed: ["README.md"] }, "u", ""],
    [{ changed: [] }, "", ""],
    [{ config: listed("when_modified: ['*.tf']") }, "b", "a by when_modified"],
    [{ config: listed("when_modified: ['../modules/**']") }, "a b", ""],
    [{ config: listed("when_modified: ['*.tf']"), flags: { autoplanModules: "true" } }, "a b", ""],
    [{ config: listed("enabled: false") }, "b", "a by autoplan.enabled: false"],
    [{ config: listed("enabled: false"), automatic: false }, "a b", ""],
    [{ config: "projects: [{dir: u, autoplan: {when_modified: ['*.tf']}}]" }, "", "u? by when_modified"],
    [
      { flags: { autoplanModules: "false" } },
      "u",
      "a by --autoplan-modules=false, b by --autoplan-modules=false",
    ],
    [{ flags: { autoplanModulesFromProjects: "a/*.tf" } }, "a u", "b by --autoplan-modules-from-projects"],
    [
      { flags: { autoplanFileList: "**/*.tf" }, changed: ["b/notes.md"] },
      "",
      "b by --autoplan-file-list, u? by --autoplan-file-list",
    ],
  ])("%j plans '%s' and leaves out '%s'", async (request, ...expected) => {
    const { selected, leftOut } = await choice({ files, changed: ["modules/m/main.tf"], ...request });
    const left = leftOut.map(({ dir, by, isCertain }) => `${dir}${isCertain ? "" : "?"} by ${by}`);
    expect([selected.map(projectLabel).join(" "), left.join(", ")]).toEqual(expected);
  });
});

describe("upstreams", () => {
  const reads = (config, more = "", backend = "s3") =>
    `data "terraform_remote_state" "up" {\nbackend = "${backend}"\nconfig = { ${config} }\n${more}\n}\n`;
  const NET = { "net/main.tf": s3("net.tfstate") };
  const cloud = 'terraform {\ncloud {\norganization = "o"\nworkspaces { name = "net" }\n}\n}';
  const blue = { config: "projects: [{dir: app}, {dir: net}, {dir: net, workspace: blue}]" };

  test.each([
    [reads('bucket = "b", key = "net.tfstate"'), NET, "net"],
    [reads('bucket = var.unknown, key = "#{"net"}.tfstate"'), NET, "net"],
    [reads('bucket = "other", key = "net.tfstate"'), NET, ""],
    [reads('bucket = "b", key = "net.tfstate"', "", "gcs"), NET, ""],
    [reads('key = "net.tfstate"', "count = 0"), NET, ""],
    [reads('bucket = "b", key = var.unknown'), NET, "?"],
    [
      reads('key = "#{each.key}.tfstate"', 'for_each = toset(["net", "db"])'),
      { ...NET, "db/main.tf": s3("db.tfstate") },
      "db net",
    ],
    [reads('key = "net.tfstate"', 'workspace = "blue"'), NET, "net (blue)", blue],
    [reads('key = "env:/blue/net.tfstate"'), NET, "net (blue)", blue],
    [reads('key = "net.tfstate"'), { "net/main.tf": 'terraform {\nbackend "s3" {}\n}' }, "?"],
    [reads('path = "../net/terraform.tfstate"', "", "local"), { "net/main.tf": "" }, "net"],
    [
      reads('organization = "o", workspaces = { name = "net" }', "", "remote"),
      { "net/main.tf": cloud },
      "net (net)",
    ],
    ['data "tfe_outputs" "up" { workspace = "net" }', { "net/main.tf": cloud }, "net (net)"],
    [
      reads('key = "live/net/state"'),
      {
        "live/net/terragrunt.hcl": 'include "r" { path = "../../root.hcl" }',
        "root.hcl":
          'remote_state {\nbackend = "s3"\nconfig = { key = "#{path_relative_to_include()}/state" }\n}',
      },
      "live/net",
    ],
  ])("case %# has: %s", async (main, files, expected, rest) => {
    const { upstreams = [], hasUnknownUpstream } = await app({ "app/main.tf": main, ...files }, rest);
    expect(
      hasUnknownUpstream ? "?" : upstreams.map((one) => projectLabel({ ...one, name: null })).join(" "),
    ).toBe(expected);
  });

  test("Terragrunt's dependencies count, those of an included file too, and say which outputs are read", async () => {
    const files = {
      "common.hcl": 'dependency "net" { config_path = "../net" }',
      "app/terragrunt.hcl": `include "c" { path = "../common.hcl" }
dependencies { paths = ["../db"] }
dependency "off" {
  config_path = "../off"
  enabled     = false
}
inputs = { id = dependency.net.outputs.id }`,
      ...Object.fromEntries(["db", "net", "off"].map((dir) => [`${dir}/terragrunt.hcl`, ""])),
    };
    const [first, db, net, off] = (await choice({ files })).selected;
    expect(first.upstreams).toEqual([
      { dir: "net", workspace: "default", blocks: ["net"] },
      { dir: "db", workspace: "default", blocks: [] },
    ]);
    expect([db.readers, net.readers, off.readers]).toEqual([
      undefined,
      [{ dir: "app", workspace: "default", name: null, outputs: ["id"] }],
      undefined,
    ]);
    const dirs = (projects) => projects.map(({ dir }) => dir).join(" ");
    expect([first, db, net, off].map(({ edges }) => [dirs(edges.upstreams), dirs(edges.dependents)])).toEqual(
      [
        ["net db", ""],
        ["", "app"],
        ["", "app"],
        ["", ""],
      ],
    );
  });

  test.each([
    ["a cycle", undefined, [1, 2]],
    ["depends_on", "projects: [{dir: a, name: a}, {dir: b, depends_on: [a]}]", [2, 1]],
    ["a later group", "projects: [{dir: a}, {dir: b, execution_order_group: 1}]", [2, 1]],
  ])("projects that read each other get an order despite %s", async (_case, config, stages) => {
    const files = { "a/main.tf": s3("a") + reads('key = "b"'), "b/main.tf": s3("b") + reads('key = "a"') };
    const [a, b] = (await choice({ files, config })).selected;
    const inOrder = stages[0] === 1 ? [b, a] : [a, b];
    expect(stagesOf(inOrder)).toEqual([1, 2]);
    expect(inOrder.map(({ upstreams }) => upstreams[0].unordered)).toEqual([true, undefined]);
  });
});

describe("a project's digest", () => {
  const files = {
    "app/main.tf": calls("../modules/m") + output('fileset("../data", "*.json")'),
    "modules/m/main.tf": "",
    "app/nested/main.tf": "",
  };
  const watching = { config: "projects: [{dir: app, autoplan: {when_modified: ['../other.*']}}]" };

  test.each([
    [{ "other.txt": "x", "app/nested/main.tf": "#", "data/deep/c.yaml": "" }, {}, true],
    [{ "app/README.md": "" }, {}, false],
    [{ "modules/m/files/x": "" }, {}, false],
    [{ "data/new.json": "" }, {}, false],
    [{ "data/a.json": null }, {}, false],
    [{ ".gitattributes": "* eol=crlf" }, {}, false],
    [{ "other.txt": "x" }, watching, false],
  ])("after %j with %j stays the same: %s", async (edit, rest, isSame) => {
    const [before, after] = [await app(files, rest), await app({ ...files, ...edit }, rest)];
    expect(before.digest).toBeDefined();
    expect(after.digest === before.digest).toBe(isSame);
  });

  test("follows its config, and is absent if the target branch has changed what the head lacks", async () => {
    const digests = await Promise.all(
      ["", "terraform_version: 1.9.0"].map(
        async (key) => (await app(files, { config: `projects: [{dir: app, ${key}}]` })).digest,
      ),
    );
    expect(new Set(digests).size).toBe(2);
    expect(await app(files, { missing: ["data/a.json"] })).not.toHaveProperty("digest");
  });

  test("follows its upstream on the target branch, and not in the pull request", async () => {
    const units = {
      "app/terragrunt.hcl": 'dependency "net" { config_path = "../net" }',
      "net/terragrunt.hcl": "",
    };
    const edited = { ...units, "net/terragrunt.hcl": "# Edited" };
    const [first, inPull, inBase] = await Promise.all(
      [
        [units, units],
        [edited, units],
        [edited, edited],
      ].map(([head, base]) => app(head, { baseTree: async () => treeOf(base) })),
    );
    expect([inPull.digest === first.digest, inBase.digest === first.digest]).toEqual([true, false]);
    expect(first.upstreamInputs).toMatchObject([{ path: "net" }]);
  });

  const commit = "0123456789abcdef0123456789abcdef01234567";

  test.each([
    [calls("a/b/c", 'version = "1.2.3"'), true],
    [calls(`git::https://example.test/m.git?ref=${commit}`), true],
    [calls("a/b/c", 'version = "~> 1.2"'), false],
    [calls("a/b/c"), false],
    [calls("git::https://example.test/m.git?ref=main"), false],
    [calls("../../elsewhere"), false],
    [calls("/opt/module"), false],
    [output('file("/etc/hostname")'), false],
    [output("file(uuid())"), false],
    ['data "external" "x" { program = ["true"] }', false],
    ['resource "x" "y" {\nprovisioner "local-exec" { command = "true" }\n}', false],
  ])("%s has one: %s", async (main, expected) => {
    expect((await app({ "app/main.tf": main })).digest !== undefined).toBe(expected);
  });

  test("is absent with a script, or with Terragrunt's hooks and commands", async () => {
    const projects = [
      await app({ "app/main.tf": "" }, workflow([{ run: "true" }, "plan"])),
      await app({ "app/terragrunt.hcl": 'terraform {\nbefore_hook "h" { execute = ["true"] }\n}' }),
      await app({ "app/terragrunt.hcl": 'inputs = { a = run_cmd("date") }' }),
    ];
    expect(projects.map(({ digest }) => digest)).toEqual([undefined, undefined, undefined]);
  });
});

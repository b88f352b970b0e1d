import { mkdirSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { monitorEventLoopDelay } from "node:perf_hooks";
import { git } from "../../scripts/lib/git.ts";
import { toolsPath } from "../../scripts/lib/tools.ts";
import { parseReposFile } from "../../src/config/repos-yaml/parse.ts";
import { JOB_SETTINGS, SETTINGS } from "../../src/config/settings/settings.ts";
import { SettingSources } from "../../src/config/settings/sources.ts";
import type * as Git from "../../src/worker/git/mirror.ts";
import type * as Parsing from "../../src/worker/parser/parser.ts";
import type * as RemoteTree from "../../src/worker/parser/remote-tree.ts";
import { type Figure, median, secondsOf } from "../figures.ts";
import type { Stage } from "./stage.ts";

/** The built code is measured, since tsx adds a cost to every closure. */
const built = (path: string): Promise<unknown> =>
  import(new URL(`../../dist/worker/${path}`, import.meta.url).href);
const { Mirror } = (await built("git/mirror.js")) as typeof Git;
const { Parser, Parsers } = (await built("parser/parser.js")) as typeof Parsing;
const { serveTrees } = (await built("parser/remote-tree.js")) as typeof RemoteTree;

const PROJECTS = 2_000;
const MODULES = 50;
/** Each project reads the state of the first of its group. */
const GROUP = 20;
const ROUNDS = 5;

type Files = Record<string, string>;

const LAYOUTS: Record<string, (index: number) => Files> = {
  Terraform: terraformProject,
  Terragrunt: terragruntUnit,
};

/** From a commit in git to the chosen projects, as a discovery does it. */
export async function graph({ scratch }: Stage): Promise<Figure[]> {
  const figures: Figure[] = [];
  for (const [name, project] of Object.entries(LAYOUTS)) {
    const root = scratch.path("repository");
    await git(scratch.dir, "init", "--quiet", root);
    await commit(
      root,
      Object.assign(sharedFiles(), ...Array.from({ length: PROJECTS }, (_, index) => project(index))),
    );
    await git(root, "gc", "--quiet");
    const { parseTimeout, maxParseMemory } = SETTINGS;
    const parsers = new Parsers(new SettingSources(SETTINGS, {}, {}).read({ parseTimeout, maxParseMemory }));
    const stalls = monitorEventLoopDelay({ resolution: 5 });
    const times: number[] = [];
    for (let round = 0; round <= ROUNDS; round++) {
      const [[path = "", text = ""] = []] = Object.entries(project(round));
      await commit(root, { [path]: `${text}# Edited\n` });
      stalls.enable();
      times.push(await secondsOf(() => chooseOne(root, new Parser(parsers))));
      stalls.disable();
    }
    await parsers.stop();
    const [first = Number.NaN, ...later] = times;
    figures.push(
      { title: `${name}, one file changed`, value: median(later), unit: "s", target: { most: 2 } },
      { title: `${name}, on a worker that has read nothing yet`, value: first, unit: "s" },
      {
        title: `${name}, longest stall of the process`,
        value: stalls.max / 1e6,
        unit: "ms",
        target: { most: 250 },
      },
    );
  }
  return figures;
}

async function chooseOne(root: string, parser: Parsing.Parser): Promise<void> {
  // The repository has no submodules, so nothing is fetched.
  const mirror = new Mirror(root, { path: toolsPath }, {} as Git.Remotes);
  const tree = await mirror.tree("HEAD");
  const { server: _server, ...rules } = parseReposFile("repos.yaml", Buffer.from("repos: []"))("repository");
  const query = {
    changedFiles: await mirror.changesBetween("HEAD~", "HEAD"),
    baseBranch: "main",
    settings: new SettingSources(JOB_SETTINGS, {}, {}).read(JOB_SETTINGS),
    rules,
    selection: { by: "changes" as const },
    automatic: true,
    applied: [],
    missing: [],
    isAsCommitted: true,
    hasHookFiles: false,
    findsDeletions: true,
  };
  const { choice } = await parser.run("the repository", "discover", query, {
    ...serveTrees((name) => (name === "base" ? mirror.tree("HEAD~") : tree)),
    planSettings: async () => new Map([[undefined, ""]]),
    moves: () => mirror.movesOf("HEAD", "HEAD~"),
  });
  const { selected } = choice;
  const [one] = selected;
  if (selected.length !== 1 || !one?.digest || !(one.upstreams ?? one.readers))
    throw new Error(`The graph chose ${JSON.stringify(selected.slice(0, 2))}`);
}

async function commit(root: string, files: Files): Promise<void> {
  for (const [path, text] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), text);
  }
  await git(root, "add", "--all");
  await git(root, "commit", "--quiet", "--message=Edit");
}

function sharedFiles(): Files {
  const modules = Array.from({ length: MODULES }, (_, index) => [
    [
      `modules/m${index}/main.tf`,
      `variable "name" {}
module "labels" { source = "../labels" }
resource "terraform_data" "m${index}" {
  input = templatefile("\${path.module}/values.tpl", { name = var.name })
}
`,
    ],
    [`modules/m${index}/values.tpl`, `name: \${name}\n`],
  ]);
  return {
    ...Object.fromEntries(modules.flat()),
    "modules/labels/main.tf": 'output "team" { value = "platform" }\n',
    "shared/settings.yaml": "region: north\n",
    "root.hcl": `locals { settings = yamldecode(file("shared/settings.yaml")) }
remote_state {
  backend = "s3"
  config  = { bucket = "states", key = "\${path_relative_to_include()}/state", region = local.settings.region }
}
`,
  };
}

function dirOf(index: number): string {
  return `live/g${Math.floor(index / GROUP)}/p${index % GROUP}`;
}

function terraformProject(index: number): Files {
  const dir = dirOf(index);
  return {
    [`${dir}/main.tf`]: `data "terraform_remote_state" "first" {
  backend = "s3"
  config  = { bucket = "states", key = "${dirOf(index - (index % GROUP))}" }
}
module "main" {
  source = "../../../modules/m${index % MODULES}"
  name   = "p${index}-\${data.terraform_remote_state.first.outputs.id}"
}
locals { settings = yamldecode(file("../../../shared/settings.yaml")) }
`,
    [`${dir}/backend.tf`]: `terraform {\n  backend "s3" {\n    bucket = "states"\n    key    = "${dir}"\n  }\n}\n`,
    [`${dir}/variables.tf`]: `variable "size" { default = ${index} }\n`,
    [`${dir}/outputs.tf`]: `output "id" { value = "p${index}" }\n`,
  };
}

function terragruntUnit(index: number): Files {
  return {
    [`${dirOf(index)}/terragrunt.hcl`]: `include "root" { path = find_in_parent_folders("root.hcl") }
terraform { source = "\${get_repo_root()}/modules//m${index % MODULES}" }
dependency "first" { config_path = "../p0" }
inputs = { name = "p${index}-\${dependency.first.outputs.id}" }
`,
  };
}

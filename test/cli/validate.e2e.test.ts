import { mkdirSync, readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { afterAll, expect, test, vi } from "vitest";
import { createProgram } from "../../dist/cli/program.js";
import { runLandfall } from "../support/cli.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const example = (name) => fileURLToPath(new URL(`../../${name}.example.yaml`, import.meta.url));
const validateAsProgram = (...args) => runLandfall(["validate", ...args], {});

async function validate(...args) {
  const log = vi.spyOn(console, "log").mockImplementation(() => {});
  try {
    await createProgram({}).parseAsync(["validate", ...args], { from: "user" });
    return log.mock.calls.join("\n");
  } finally {
    log.mockRestore();
  }
}

const SERVER = ["--repo-config", example("repos"), "--repo-id"];

function repository(files) {
  const root = scratch.path("repository");
  for (const [path, content] of Object.entries(files)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    writeFileSync(join(root, path), content);
  }
  return root;
}

const sources = ["apps/web/main.tf", "dns/main.tf", "examples/one/main.tf", "modules/vpc/main.tf"];
const root = repository({
  ...Object.fromEntries([...sources, "network/main.tf"].map((path) => [path, ""])),
  "atlantis.yaml": readFileSync(example("atlantis")),
});

test("the two examples together plan what their comments say", async () => {
  const { stdout, exitCode } = await validateAsProgram(
    "--root",
    root,
    ...SERVER,
    "git.example.com/platform/infra",
    "--changed",
    ...sources,
  );
  expect(exitCode).toBe(0);
  expect(stdout.split("\n").slice(2)).toEqual([
    "This change plans:",
    "  project: network-staging  dir: network  workspace: staging",
    "  project: network-prod  dir: network  workspace: prod",
    "  dir: dns  workspace: default",
    "  dir: apps/web  workspace: default",
  ]);
});

test("a misspelt depends_on is a warning that gives the nearest name", async () => {
  const projects = "[{name: network, dir: a}, {name: app, dir: b, depends_on: [netwrok]}]";
  const root = repository({ "atlantis.yaml": `{version: 3, projects: ${projects}}` });
  const { stderr, exitCode } = await validateAsProgram("--root", root);
  expect(stderr).toMatch(/app has netwrok in depends_on.*Did you mean network\?/);
  expect(exitCode).toBe(0);
});

test("a change that deletes a project says what the server does about it", async () => {
  const said = await validate("--root", root, "--changed", "old/main.tf");
  expect(said.split("\n").slice(1)).toEqual([
    "This change plans no project that stays.",
    "No Terraform files are left in old.",
    expect.stringContaining("plans to destroy a deleted project"),
    expect.stringContaining("Only `apply --destroy`"),
  ]);
  expect(await validate("--root", root, "--changed", "README.md")).toMatch(/This change plans no project\.$/);
});

test("links and submodules plan what they plan on the server", async () => {
  const root = repository({
    "ci/projects.yaml": "{version: 3, projects: [{dir: '{trial,live}/*'}, {dir: app}]}",
    "common/north/main.tf": "",
    "app/main.tf": 'module "m" { source = "../vendor/net" }',
    "vendor/.git": "gitdir: ../.git/modules/vendor",
  });
  const links = { trial: "common", live: "trial", "common/up": "..", "atlantis.yaml": "ci/projects.yaml" };
  for (const [path, target] of Object.entries(links)) symlinkSync(target, join(root, path));
  const dirs = async (changed) =>
    (await validate("--root", root, "--changed", changed)).match(/(?<=dir: )\S+/g);
  expect(await dirs("common/north/main.tf")).toEqual(["live/north", "trial/north"]);
  expect(await dirs("live")).toEqual(["live/north"]);
  expect(await dirs("vendor")).toEqual(["app"]);
});

test.each([
  ["repos.yaml alone", [example("repos")], "repos.example.yaml is valid."],
  ["atlantis.yaml alone", [join(root, "atlantis.yaml")], "is valid, if the server allows what it asks for."],
  [
    "a branch that is not served",
    [
      "--root",
      root,
      ...SERVER,
      "git.example.com/platform/infra",
      "--base-branch",
      "dev",
      "--changed",
      "dns/main.tf",
    ],
    "ignores pull requests to dev",
  ],
])("%s passes", async (_name, args, words) => {
  expect(await validate(...args)).toContain(words);
});

test.each([
  [
    "what the server does not allow",
    ["--root", root, ...SERVER, "other"],
    /atlantis.yaml:\d+: projects\[1].workflow is not allowed/,
  ],
  [
    "statsd",
    ["--repo-config-json", '{"metrics": {"statsd": {"host": "h"}}}'],
    /metrics.statsd is not supported/,
  ],
  [
    "a mistake in a file outside the root",
    [join(repository({ "draft.yaml": "version: 3\nprojcts: []" }), "draft.yaml"), "--root", root],
    /Did you mean projects/,
  ],
  ["a missing root", [join(root, "atlantis.yaml"), "--root", join(root, "none")], /none cannot be read/],
  ["a missing file", [join(root, "none.yaml")], /There is no file/],
  [
    "rules without an id",
    ["--root", root, "--repo-config", example("repos")],
    /give both --repo-config and --repo-id/,
  ],
])("%s fails", async (_name, args, message) => {
  await expect(validate(...args)).rejects.toThrow(message);
});

test("a mistake ends the program with the file, line and key", async () => {
  const file = join(repository({ "server.yaml": "repos:\n  - id: a\n    brnch: /a/" }), "server.yaml");
  expect(await validateAsProgram(file)).toMatchObject({
    exitCode: 1,
    stderr: expect.stringMatching(/server.yaml:3: repos\[0].brnch .* Did you mean branch\?/),
  });
});

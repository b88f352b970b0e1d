import { describe, expect, test } from "vitest";
import { amongInputs, PathIndex } from "../../../src/core/projects/inputs.ts";
import { projectLabel } from "../../../src/core/projects/project.ts";
import { chooseIn, link, SUBMODULE, treeOf } from "./memory-tree.ts";

const FILES = {
  "a/main.tf": "",
  "b/main.tf": "",
  "envs/x/main.tf": "",
  "envs/y/main.tofu": "",
  "envs/z/README.md": "",
};

const ask = (request) => chooseIn({ files: FILES, ...request });
const inputsAmong = (files, { inputs, whenModified }) =>
  amongInputs(new PathIndex(files), inputs, whenModified);

const projects = async (request) => (await ask(request)).choice.selected;
const labels = async (request) => (await projects(request)).map(projectLabel).join(" ");
const inDir = (dir, workspace = "default") => ({ by: "dir", dir, workspace });
const calls = (source) => `module "m" {\n  source = "${source}"\n}\n`;
const ONE = "projects: [{name: one, dir: a}]";

test.each([
  [{}, "a b envs/x envs/y"],
  [{ config: ONE }, "one"],
  [{ config: ONE, flags: { autodiscoverMode: "enabled" } }, "one b envs/x envs/y"],
  [{ flags: { autodiscoverMode: "disabled" } }, ""],
  [{ config: "autodiscover: {mode: auto}", flags: { autodiscoverMode: "disabled" } }, "a b envs/x envs/y"],
  [{ config: "autodiscover: {mode: enabled}", server: "autodiscover: {mode: disabled}" }, ""],
  [{ config: "autodiscover: {ignore_paths: [envs/**, ./a/]}" }, "b"],
  [{ config: `${ONE}, autodiscover: {mode: enabled, ignore_paths: ['**']}` }, "one"],
  [{ config: "autodiscover: {ignore_paths: [a]}", server: "autodiscover: {ignore_paths: [envs/*]}" }, "a b"],
  [{ config: "autodiscover: {ignore_paths: [a]}", selection: inDir("a") }, ""],
  [{ flags: { autoplanFileList: "**/*.tf,!b" } }, "a envs/x"],
  [{ config: "projects: [{dir: envs/*, workspace: w}]" }, "envs/x (w) envs/y (w)"],
  [{ config: "projects: [{dir: envs/*}]", changed: ["envs/y/main.tofu"] }, "envs/y"],
  [{ config: "projects: [{dir: none/*}]" }, ""],
  [
    {
      config: "projects: [{name: n, dir: a, branch: /dev/}, {name: n, dir: b, branch: /^ma/}]",
      changed: ["b/x.tf"],
    },
    "n",
  ],
  [{ config: "projects: [{dir: a, branch: /dev/}]" }, ""],
  [{ config: `projects: [{dir: ${"é".normalize("NFD")}}]`, files: { "é/main.tf": "" } }, "é"],
])("%j plans: %s", async (request, expected) => expect(await labels(request)).toBe(expected));

describe("a command", () => {
  const config =
    "projects: [{name: app-a, dir: a}, {name: app-b, dir: b}, {name: db, dir: envs/x}, {dir: envs/y}]";
  const pattern = (pattern) => ({ by: "pattern", pattern });
  const glob = (glob, workspace = "default") => ({ by: "glob", glob, workspace });
  const prefixed = { config: `${config}, allowed_regexp_prefixes: [app-]` };
  const restricted = { flags: { restrictFileList: "true" }, changed: ["a/main.tf"] };
  const silent = { flags: { silenceNoProjects: "true" } };

  test.each([
    [pattern("app-.*"), {}, "app-a app-b"],
    [pattern("app-a|db"), {}, "app-a db"],
    [pattern("app-.*"), prefixed, "app-a app-b"],
    [pattern("d."), prefixed, "db"],
    [glob("envs/*"), {}, "db envs/y"],
    [glob("envs/*"), { config: undefined }, "envs/x envs/y"],
    [{ by: "any", of: [{ by: "name", name: "db" }, inDir("envs/x"), inDir("a")] }, {}, "db app-a"],
    [{ by: "any", of: [inDir("b")] }, restricted, "app-b"],
    [inDir("a"), restricted, "app-a"],
    [pattern("app-.*"), restricted, "app-a"],
    [{ by: "name", name: "other" }, silent, ""],
    [inDir("envs/z"), silent, ""],
    [inDir("a", "other"), silent, ""],
    [inDir("a"), { ...silent, config: undefined }, "a"],
  ])("%j with %j selects: %s", async (selection, rest, expected) => {
    expect(await labels({ config, selection, ...rest })).toBe(expected);
  });

  test.each([
    [pattern("app"), {}, 'No project is named "app"'],
    [{ by: "name", name: "app_a" }, {}, "Did you mean app-a?"],
    [pattern("("), {}, "not valid: missing closing )"],
    [pattern(".{1000}".repeat(20)), {}, "repeats too much"],
    [pattern("(.?){1000}"), {}, "too long for one that has repeats"],
    [pattern(".*"), prefixed, "must start with one of allowed_regexp_prefixes: app-"],
    [glob("envs/*", "w"), {}, 'No project in the workspace "w"'],
    [glob("*a".repeat(40)), {}, "more than 32 wildcards"],
    [{ by: "any", of: [inDir("a"), { by: "name", name: "other" }] }, {}, 'No project is named "other"'],
    [inDir("b"), restricted, 'does not change "app-b"'],
  ])("%j with %j is refused", async (selection, rest, message) => {
    await expect(ask({ config, selection, ...rest })).rejects.toThrow(message);
  });
});

describe("overrides", () => {
  const allow = (keys) => `allowed_overrides: [${keys}]`;
  const withKeys = (keys, top = "") => `projects: [{dir: a, ${keys}}], ${top}`;

  test.each([
    ["repo_locks: {mode: on_apply}", "lockMode", "on_apply"],
    ["repo_locking: false", "lockMode", "disabled"],
    ["silence_pr_comments: [plan]", "silenced", ["plan"]],
    ["policy_check: false", "policyCheck", false],
    ["custom_policy_check: true", "customPolicyCheck", true],
  ])("%s reaches projects from the server, or from a project that may set it", async (line, field, value) => {
    const [key] = line.split(":");
    const first = async (request) => (await projects(request))[0][field];
    expect(await first({ config: ONE })).toBeUndefined();
    expect(await first({ server: line })).toEqual(value);
    expect(await first({ server: line, config: ONE })).toEqual(value);
    expect(await first({ server: allow(key), config: withKeys(line) })).toEqual(value);
    const unallowed = first({ config: withKeys(line) });
    if (key === "policy_check") expect(await unallowed).toBeUndefined();
    else await expect(unallowed).rejects.toThrow(`allowed_overrides: [${key}]`);
  });

  const top = "repo_locks: {mode: on_apply}, silence_pr_comments: [apply]";
  const open = allow("repo_locks, repo_locking, silence_pr_comments");

  test.each([
    [{ server: open, config: withKeys("", top) }, "on_apply", ["apply"]],
    [{ config: withKeys("", top) }, undefined, undefined],
    [{ server: open, config: top }, undefined, undefined],
    [
      { server: open, config: withKeys("repo_locks: {mode: on_plan}, silence_pr_comments: []", top) },
      "on_plan",
      [],
    ],
    [
      { server: `${open}, repo_locking: false`, config: withKeys("repo_locking: true") },
      "on_plan",
      undefined,
    ],
    [
      { server: "repo_locks: {mode: on_apply}", flags: { disableRepoLocking: "true" } },
      "disabled",
      undefined,
    ],
  ])("%j locks %s and silences %j", async (request, ...expected) => {
    const [{ lockMode, silenced }] = await projects(request);
    expect([lockMode, silenced]).toEqual(expected);
  });

  test.each([
    [{}, undefined],
    [{ config: "automerge: false", flags: { automerge: "true" } }, undefined],
    [{ config: "automerge: true, delete_source_branch_on_merge: true" }, false],
    [{ config: "automerge: true", server: "delete_source_branch_on_merge: true" }, true],
    [
      {
        config: "automerge: true, delete_source_branch_on_merge: true",
        server: allow("delete_source_branch_on_merge"),
      },
      true,
    ],
    [
      {
        config: withKeys("delete_source_branch_on_merge: true", "automerge: true"),
        server: allow("delete_source_branch_on_merge"),
      },
      true,
    ],
  ])("%j deletes the branch: %s", async (request, deletes) => {
    expect((await ask(request)).automerge?.deleteBranch).toBe(deletes);
  });
});

test("atlantis.yaml sets the parallelism, or else the flags do", async () => {
  const flags = { parallelPlan: "false", parallelApply: "true" };
  expect((await ask({ flags, config: "" })).parallelism).toEqual({
    parallelPlan: false,
    parallelApply: true,
  });
  const config = "parallel_plan: true, parallel_apply: false, abort_on_execution_order_fail: true";
  expect((await ask({ flags, config })).parallelism).toEqual({
    parallelPlan: true,
    parallelApply: false,
    abortOnFailure: true,
  });
});

describe("order", () => {
  const chain = (...keys) => `projects: [${keys.map((more, index) => `{name: p${index}, dir: a, ${more}}`)}]`;

  test("groups and dependencies reach the projects", async () => {
    const config = chain("execution_order_group: -1", "depends_on: [p0, elsewhere]", "depends_on: [p0, p1]");
    expect(await projects({ config })).toMatchObject([
      { orderGroup: -1 },
      { dependsOn: ["p0", "elsewhere"] },
      {},
    ]);
  });

  test("a name that no project has is kept, with the nearest one", async () => {
    const config = `projects: [{name: network, dir: a}, {name: old, dir: a, branch: /release/},
      {name: app, dir: a, depends_on: [netwrok, network, old, apps]}]`;
    expect((await projects({ config })).map((project) => project.unknownDependencies)).toEqual([
      undefined,
      [{ name: "netwrok", nearest: "network" }, { name: "apps" }],
    ]);
  });

  test.each([
    [chain("depends_on: [p0]"), "projects[0].depends_on makes a cycle: p0 → p0."],
    [
      chain("depends_on: [p1]", "depends_on: [p2]", "depends_on: [p1]"),
      "projects[1].depends_on makes a cycle: p1 → p2 → p1.",
    ],
    [
      chain("depends_on: [p1]", "execution_order_group: 2"),
      "p0 → p1 → p0, because execution_order_group puts p1 (2) after p0 (0).",
    ],
  ])("%s is refused", (config, message) => expect(ask({ config })).rejects.toThrow(message));
});

describe("a discovered project's workspace", () => {
  const cloud = (name) => `terraform {\n  cloud {\n    workspaces {\n      name = ${name}\n    }\n  }\n}\n`;
  const files = { "a/main.tf": cloud('"net"') };

  test.each([
    [{ files }, "a (net)"],
    [{ files, changed: [], selection: inDir("a") }, "a (net)"],
    [{ files, selection: inDir("a", "blue") }, "a (blue)"],
    [{ files, config: "projects: [{dir: a}]" }, "a"],
    [{ files: { ...files, "a/a_override.tf": cloud('"other"') } }, "a (other)"],
    [{ files: { "a/x.tf.json": '{"terraform": [{"cloud": {"workspaces": {"name": "net"}}}]}' } }, "a (net)"],
    [{ files: { "a/main.tf": cloud("var.name") } }, "a"],
    [{ files: { "a/main.tf": cloud('"../x"') } }, "a"],
  ])("case %# is the one that its cloud block names", async (request, expected) => {
    expect(await labels(request)).toBe(expected);
  });
});

describe("a changed local module", () => {
  const files = {
    "direct/main.tf": `\ufeff${calls("../modules/leaf/").replaceAll("\n", "\r\n")}`,
    "indirect/main.tofu": calls("../modules/middle"),
    "json/main.tf.json": '{"module": {"m": {"source": "../modules/leaf"}}}',
    "remote/main.tf": calls("modules/leaf") + calls("../../modules/leaf"),
    "commented/main.tf": `/*\n${calls("../modules/leaf")}*/\n`,
    "modules/middle/main.tf": calls("../leaf") + calls("./"),
    "modules/leaf/main.tf": "",
  };
  const request = { files, changed: ["modules/leaf/main.tf"], flags: { autoplanModules: "true" } };

  test.each([
    [{}, "direct indirect json"],
    [{ flags: {} }, "direct indirect json"],
    [{ flags: { autoplanModules: "false" } }, ""],
    [{ flags: { autoplanModulesFromProjects: "**/*.tf*,**/*.tofu,!direct" } }, "indirect json"],
    [{ changed: ["modules/middle/main.tf"] }, "indirect"],
    [{ changed: ["modules/leaf/README.md"] }, "direct indirect json"],
    [{ config: "projects: [{dir: indirect, autoplan: {when_modified: []}}, {dir: remote}]" }, "indirect"],
    [{ files: { "a/main.tf": calls("../shared"), "shared/main.tf": "" }, changed: ["shared/main.tf"] }, "a"],
    [{ files: { "a/main.tf": calls("../modules/gone") }, changed: ["modules/gone/main.tf"] }, "a"],
  ])("%j plans: %s", async (rest, expected) => expect(await labels({ ...request, ...rest })).toBe(expected));

  test("counts among the files of its users", async () => {
    const [direct] = await projects(request);
    expect(inputsAmong(Object.keys(files), direct)).toEqual(["direct/main.tf", "modules/leaf/main.tf"]);
  });
});

const watching = (dir, ...patterns) =>
  `projects: [{dir: ${dir}, autoplan: {when_modified: ${JSON.stringify(patterns)}}}]`;

describe("links", () => {
  const files = {
    "common/north/main.tf": "",
    "common/south/main.tf": "",
    "common/vars/a.tfvars": "",
    "common/vars/b.tfvars": "",
    trial: link("common"),
    live: link("./trial/"),
    "envs/one": link("../live/north"),
    "envs/all": link(".."),
    "prod/main.tf": link("../live/north/main.tf"),
    "prod/README.md": link("../README.md"),
    "prod/root": link(".."),
    "lib/main.tf": "",
    "lib/vars": link("../common/vars"),
    "README.md": "",
    out: link("../elsewhere"),
    absolute: link("/srv/live"),
    loop: link("loop/x"),
    nowhere: link("missing"),
  };
  const BOTH = "projects: [{dir: trial/north}, {dir: live/north}, {dir: live/south}]";
  const north = ["common/north/main.tf"];

  test.each([
    [BOTH, north, "trial/north live/north"],
    [BOTH, ["live"], "live/north live/south"],
    [BOTH, ["trial"], "trial/north live/north live/south"],
    [BOTH, ["README.md", "out", "loop"], ""],
    [watching("live/north"), ["trial"], "live/north"],
    ["projects: [{dir: '*/north'}]", north, "common/north live/north trial/north"],
    ["projects: [{dir: 'envs/*'}]", north, "envs/one"],
    ["projects: [{dir: 'envs/all/{live,x}/n*'}]", north, "envs/all/live/north"],
    ["projects: [{dir: '**/south'}]", ["common/south/main.tf"], "common/south live/south trial/south"],
    ["projects: [{dir: envs/all/envs/all/lib}]", ["lib/main.tf"], "envs/all/envs/all/lib"],
    ["projects: [{dir: prod}]", north, "prod"],
    ["projects: [{dir: prod}]", ["trial"], "prod"],
    ["projects: [{dir: prod}]", ["prod/root"], "prod"],
    ["projects: [{dir: prod}]", ["lib/main.tf"], ""],
    [watching("prod", "root/lib/*.tf"), ["lib/main.tf"], "prod"],
    ["projects: [{dir: lib}]", ["common/vars/a.tfvars"], "lib"],
    [watching("lib", "**.tfvars"), ["common/vars/a.tfvars"], "lib"],
    [watching("lib", "../live/vars/a.*"), ["common/vars/a.tfvars"], "lib"],
    [watching("lib", "../live/vars/a.*"), ["common/vars/b.tfvars"], ""],
    [watching("lib", "**", "!vars/a.tfvars"), ["common/vars/a.tfvars"], ""],
    [watching("lib", "**", "!vars"), ["lib/vars", "common/vars/a.tfvars"], ""],
    [watching("lib", "../live/vars", "vars", "!vars/a.*"), ["common/vars/a.tfvars"], "lib"],
    [watching("envs/one", "../vars/*"), ["common/vars/a.tfvars"], "envs/one"],
    [watching("envs/one", "../*.tfvars"), ["envs/a.tfvars"], "envs/one"],
    [undefined, north, "common/north prod"],
    [undefined, ["common/vars/a.tfvars"], "lib"],
    [undefined, ["live"], "prod"],
    [undefined, ["README.md"], "prod"],
  ])("%s and a change to %j plans: %s", async (config, changed, expected) => {
    expect(await labels({ files, config, changed })).toBe(expected);
  });

  test("a directory is discovered once, and can be named by any path", async () => {
    expect(await labels({ files, selection: { by: "all" } })).toBe("common/north common/south lib prod");
    const restricted = { files, flags: { restrictFileList: "true" }, changed: north };
    expect(await labels({ ...restricted, selection: inDir("live/north") })).toBe("live/north");
    await expect(ask({ ...restricted, selection: inDir("live/south") })).rejects.toThrow("does not change");
  });

  test.each(["out", "absolute", "loop", "nowhere"])(
    "a project behind the link %s is an error",
    async (name) => {
      const message = `"${name}/a" goes through the link ${name}, whose target`;
      const request = { files, changed: [name] };
      await expect(ask({ ...request, config: `projects: [{dir: ${name}/a}]` })).rejects.toThrow(message);
      await expect(ask({ ...request, selection: inDir(`${name}/a`) })).rejects.toThrow(message);
    },
  );

  test("a link that is deleted changes the projects that it served", async () => {
    const { "lib/vars": _vars, trial: _trial, ...left } = files;
    const request = { files: left, baseTree: async () => treeOf(files) };
    expect(await labels({ ...request, changed: ["lib/vars"] })).toBe("lib");
    expect(await labels({ ...request, changed: ["lib/vars"], config: "projects: [{dir: lib}]" })).toBe("lib");
    const { choice } = await ask({ ...request, changed: ["trial"], config: BOTH });
    expect(choice.removed).toEqual(["live/north", "live/south", "trial/north"]);
  });

  test("the config file is read through links, but not from outside", async () => {
    const linked = { ...files, ci: link("live/vars"), "common/vars/a.yaml": `{version: 3, ${BOTH}}` };
    const read = (path) => labels({ files: linked, changed: north, server: `repo_config_file: ${path}` });
    expect(await read("ci/a.yaml")).toBe("trial/north live/north");
    expect(await read("ci/absent.yaml")).toBe("common/north prod");
    await expect(read("out/a.yaml")).rejects.toThrow("A link leads to ../elsewhere");
  });

  test("the links and their targets count among a project's files", async () => {
    const [project] = await projects({ files, config: BOTH, changed: ["live"] });
    expect(inputsAmong(Object.keys(files), project)).toEqual([...north, "live", "trial"]);
  });

  test.each([
    [["modules/v2/main.tf"], { autoplanModules: "false" }, "app"],
    [["modules/current"], {}, "app"],
    [["shared/versions.tf"], {}, "app shared"],
    [["modules/v1/main.tf"], { autoplanModules: "false" }, ""],
    [["modules/v1/main.tf"], {}, "envs/one stacks/deep/one"],
  ])("a change to %j with %j plans the callers: %s", async (changed, flags, expected) => {
    const files = {
      "app/main.tf": calls("../modules/current"),
      "app/stray.tf": link("/etc/stray.tf"),
      "modules/current": link("v2"),
      "modules/v1/main.tf": "",
      "modules/v2/main.tf": calls("../leaf"),
      "modules/leaf/versions.tf": link("../../shared/versions.tf"),
      "shared/versions.tf": "",
      "stacks/deep/one/main.tf": calls("../../../modules/v1"),
      "envs/one": link("../stacks/deep/one"),
    };
    const config = "projects: [{dir: envs/one}], autodiscover: {mode: enabled}";
    expect(await labels({ files, config, changed, flags })).toBe(expected);
  });

  test("links that multiply are refused only where their paths must be listed", async () => {
    const levels = Array.from({ length: 30 }, (_, at) =>
      ["a", "b"].map((name) => [`d${at}/${name}`, link(`../d${at + 1}`)]),
    );
    const files = { ...Object.fromEntries(levels.flat()), "d0/main.tf": "", "d30/main.tf": "" };
    const request = { files, changed: ["d30/main.tf"] };
    expect(await labels(request)).toBe("d30");
    await expect(ask({ ...request, config: "projects: [{dir: 'd0/**'}]" })).rejects.toThrow(
      "more than 1000000 steps",
    );
  });

  test("5,000 projects that share their files by links are chosen", async () => {
    const links = Array.from({ length: 5000 }, (_, index) => [
      [`envs/p${index}/main.tf`, link("../../common/main.tf")],
      [`envs/p${index}/root`, link("../..")],
      [`envs/p${index}/modules`, link("../../modules")],
    ]);
    const files = { ...Object.fromEntries(links.flat()), "common/main.tf": "", "modules/a/main.tf": "" };
    expect(await projects({ files, changed: ["common/main.tf"] })).toHaveLength(5001);
  });
});

describe.each([
  ["are not known", {}],
  ["are known", { "vendor/lib/net/main.tf": "", "vendor/lib/examples/a/main.tf": "" }],
])("a submodule whose files %s", (_case, inside) => {
  const others = {
    "direct/main.tf": calls("../vendor/lib/net"),
    "indirect/main.tf": calls("../modules/middle"),
    "modules/middle/main.tf": calls("../../vendor/lib"),
    "linked/main.tf": calls("../current/net"),
    current: link("vendor/lib"),
    "unit/terragrunt.hcl": 'terraform {\n  source = "../vendor/lib//net"\n}\n',
    "remote/terragrunt.hcl": 'terraform {\n  source = "git::https://example.test/../../../vendor/lib"\n}\n',
    "apart/main.tf": calls("../vendor/library"),
  };
  const files = { ...others, ...inside, "vendor/lib": SUBMODULE };
  const changed = ["vendor/lib", ...Object.keys(inside)];
  const removal = { files: others, baseTree: async () => treeOf(files) };

  test.each([
    [undefined, "direct indirect linked unit"],
    [watching("direct"), "direct"],
    [watching("apart", "../vendor/lib/net/*.tf"), "apart"],
    [watching("apart", "../current/net/*.tf"), "apart"],
    [watching("apart", "../vendor/*.tf", "../vendor/library"), ""],
    [watching(".", "*.tf"), "."],
  ])("with %s plans, whether changed or removed: %s", async (config, expected) => {
    expect(await labels({ files, changed, config })).toBe(expected);
    expect(await labels({ ...removal, changed, config })).toBe(expected);
  });

  test("plans the Terragrunt units whose source is computed or included", async () => {
    const units = {
      "computed/terragrunt.hcl": `terraform {\n  source = "\${get_repo_root()}/vendor/lib//net"\n}\n`,
      "included/terragrunt.hcl": 'include "root" {\n  path = "../root.hcl"\n}\n',
      "root.hcl": others["unit/terragrunt.hcl"],
      "remote/terragrunt.hcl": others["remote/terragrunt.hcl"],
    };
    expect(await labels({ files: { ...units, ...inside, "vendor/lib": SUBMODULE }, changed })).toBe(
      "computed included",
    );
  });

  test("plans the listed projects in it, and the nearest that holds it", async () => {
    expect(await labels({ files, changed, config: watching("vendor/lib/net") })).toBe("vendor/lib/net");
    const held = { ...inside, "vendor/lib": SUBMODULE, "main.tf": "" };
    expect(await labels({ files: held, changed })).toBe(".");
    expect(await labels({ files: { ...held, "vendor/main.tf": "" }, changed })).toBe("vendor");
  });

  test("plans nothing while it stays as it is, and has no projects of its own", async () => {
    expect(await labels({ files, changed: ["apart/main.tf"] })).toBe("apart");
    expect(await labels({ files, changed: [], selection: { by: "all" } })).not.toContain("vendor");
    expect((await ask({ ...removal, changed })).choice.removed).toEqual([]);
  });

  test("counts among the files of its users", async () => {
    const [direct] = await projects({ files, changed });
    expect(inputsAmong(["vendor/lib"], direct)).toEqual(["vendor/lib"]);
  });
});

test.each([
  ["a submodule", { app: SUBMODULE, "app/main.tf": "" }, "app"],
  ["a submodule whose files are not known", { app: SUBMODULE }, "app"],
  ["a link to a module", { app: link("modules/x"), "modules/x/main.tf": "" }, "app"],
  ["a link to its moved copy", { app: link("new"), "new/main.tf": "" }, "new"],
])("a discovered directory that is replaced by %s is planned, once", async (_case, files, expected) => {
  const baseTree = async () => treeOf({ "app/main.tf": "" });
  expect(await labels({ files, baseTree, changed: ["app/main.tf", ...Object.keys(files)] })).toBe(expected);
});

test("5,000 projects that all change are chosen", async () => {
  const dirs = Array.from({ length: 5000 }, (_, index) => `envs/p${index}`);
  const listed = dirs.map((dir, index) => `{name: p${index}, dir: ${dir}, depends_on: [p${index + 1}]}`);
  const files = Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""]));
  expect(await projects({ config: `projects: [${listed}]`, files })).toHaveLength(5000);
});

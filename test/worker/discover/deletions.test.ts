import { expect, test } from "vitest";
import { parseReposFile } from "../../../src/config/repos-yaml/parse.ts";
import { JOB_SETTINGS } from "../../../src/config/settings/settings.ts";
import { SettingSources } from "../../../src/config/settings/sources.ts";
import { projectLabel } from "../../../src/core/projects/project.ts";
import { plainText } from "../../../src/core/text/message.ts";
import { findDeletions } from "../../../src/worker/discover/deletions.ts";
import { readRepository } from "../../../src/worker/discover/repository.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { link, SUBMODULE, treeOf } from "./memory-tree.ts";

const hcl = new HclParser();
const SERVER = "repos: [{id: r, allowed_overrides: [workflow], allow_custom_workflows: true}]";

const block = (text) => `terraform {\n${text}\n}\n`;
const s3 = (key, bucket = "b") => block(`backend "s3" {\nbucket = "${bucket}"\nkey = "${key}"\n}`);
const config = (text) => ({ "atlantis.yaml": `{version: 3, ${text}}` });
const workflow = (text) => config(`projects: [{dir: old, workflow: w}], workflows: {w: {${text}}}`);
const OLD = { "old/main.tf": s3("old.tfstate") };
const reads = (key) =>
  `data "terraform_remote_state" "s" {\nbackend = "s3"\nconfig = { bucket = "b", key = ${key} }\n}\n`;
const READER = { "a/main.tf": s3("a") + reads('"old.tfstate"') };
const CLOUD = block('cloud {\norganization = "o"\nworkspaces { name = "old-prod" }\n}');

/** The base has `OLD`, and the pull request deletes it, unless they say otherwise. */
async function find(base, edits, history = {}) {
  const before = { ...OLD, ...base };
  const changes = { "old/main.tf": null, ...edits };
  const { destroyable, notDestroyable, unreadSubmodules } = await findDeletions(
    await readRepository({
      tree: treeOf({ ...before, ...changes }),
      changedFiles: Object.keys(changes).filter((path) => changes[path] !== before[path]),
      baseBranch: "main",
      settings: new SettingSources(JOB_SETTINGS, {}, {}).read(JOB_SETTINGS),
      rules: parseReposFile("repos.yaml", Buffer.from(SERVER))("r"),
      hcl,
      selection: { by: "changes" },
      automatic: true,
      applied: [],
      baseTree: async () => treeOf(before),
    }),
    { baseTree: async () => treeOf(before), moves: async () => [], missing: [], ...history },
  );
  return {
    destroyable: destroyable.map(({ project }) =>
      [project, ...project.deletion.after].map(projectLabel).join(" after "),
    ),
    notDestroyable: notDestroyable.map(({ label, why }) => `${label}: ${plainText(why)}`).join("\n"),
    unreadSubmodules,
  };
}

const inJson = JSON.stringify({ terraform: { backend: { s3: { bucket: "b", key: "old.tfstate" } } } });

test.each([
  ["a discovered project", {}, {}, ["old"]],
  [
    "one beside others",
    { "a/main.tf": s3("old.tfstate", "other") },
    { "b/main.tf": s3("x/old.tfstate") },
    ["old"],
  ],
  ["one beside an untouched partial backend", { "a/main.tf": block('backend "s3" {}') }, {}, ["old"]],
  ["one in JSON", { "old/main.tf": null, "old/a.tf.json": inJson }, { "old/a.tf.json": null }, ["old"]],
  ["a cloud workspace", { "old/main.tf": CLOUD }, {}, ["old (old-prod)"]],
  [
    "each workspace",
    config("projects: [{dir: old}, {dir: old, workspace: w}]"),
    config("projects: []"),
    ["old", "old (w)"],
  ],
  [
    "a chain, downstream first",
    {
      ...config(
        "projects: [{name: old, dir: old}, {name: a, dir: a, depends_on: [old]}, {name: b, dir: b, execution_order_group: 1}]",
      ),
      "a/main.tf": s3("a"),
      "b/main.tf": s3("b"),
    },
    { ...config("projects: []"), "a/main.tf": null, "b/main.tf": null },
    ["a after b", "b", "old after a after b"],
  ],
  ["a reader of its state first", READER, { "a/main.tf": null }, ["a", "old after a"]],
  ["one that waits for a former reader's apply", READER, { "a/main.tf": s3("a") }, ["old after a"]],
  [
    "a reader of an unknown state first",
    { "a/main.tf": s3("a") + reads("uuid()") },
    { "a/main.tf": null },
    ["a", "old after a"],
  ],
  [
    "an order for two that read each other",
    { ...READER, "old/main.tf": s3("old.tfstate") + reads('"a"') },
    { "a/main.tf": null },
    ["a", "old after a"],
  ],
  ["one whose neighbour reads another state", { "a/main.tf": reads('"other"') }, {}, ["old"]],
  ["no project, if a file stays", { "old/more.tf": "" }, {}, []],
  [
    "no project, if it is renamed",
    config("projects: [{name: a, dir: old}]"),
    { ...OLD, ...config("projects: [{name: b, dir: old}]") },
    [],
  ],
])("finds %s", async (_case, base, edits, destroyable) => {
  expect(await find(base, edits)).toEqual({ destroyable, notDestroyable: "" });
});

const PAIR = {
  ...config("projects: [{name: old, dir: old}, {name: a, dir: a, depends_on: [old]}]"),
  "a/main.tf": "",
};

test.each(
  [
    ["git sees old/x.tf as moved", {}, {}, { moves: async () => [{ from: "old/x.tf", to: "new/x.tf" }] }],
    ["new has the same backend", {}, { "new/a.tf": s3("/old.tfstate") }],
    ["old/prod has the same backend", {}, { "old/prod/a.tf.json": inJson }],
    ["twin has the same backend", { "twin/a.tf": s3("old.tfstate") }, {}],
    [
      "new has the same backend",
      { "old/main.tf": CLOUD },
      { "new/a.tf": CLOUD.replace("cloud", 'backend "remote"') },
    ],
    ["a/prod.tfbackend names its state", {}, { "a/prod.tfbackend": 'key="old.tfstate"' }],
    ["new has changed too", {}, { "new/a.tf": block('backend "s3" {}') }],
    ["new has changed too", {}, { "new/terragrunt.hcl": "" }],
    ["new/a.tf imports", {}, { "new/a.tf": `${s3("new")}import {\nto = a.b\nid = "c"\n}` }],
    ["it has no backend", { "old/main.tf": "" }, {}],
    ["do not say in full", { "old/main.tf": block('backend "s3" {\nbucket = "b"\n}') }, {}],
    ["do not say in full", { "old/main.tf": s3(`a/$\{var.key}`) }, {}],
    ["more than one backend", { "old/override.tf": s3("x") }, { "old/override.tf": null }],
    ["relative path", { "old/main.tf": block('backend "local" {\npath = "../a.tfstate"\n}') }, {}],
    ["Terragrunt", { "old/terragrunt.hcl": "" }, { "old/terragrunt.hcl": null }],
    ["hooks write files", {}, {}, { hooksWroteFiles: true }],
    ["the target branch has changed it", {}, {}, { missing: ["old/new.tf"] }],
    ["suggests workspaces", { "old/env/prod.tfvars": "" }, {}],
    ["not a project of the target branch", config("projects: [{dir: a}]"), {}],
    ["its files stay", config("projects: [{dir: old}]"), { ...OLD, ...config("projects: [{dir: a}]") }],
    [
      "its name now belongs to new",
      config("projects: [{name: n, dir: old}]"),
      { ...config("projects: [{name: n, dir: new}]"), "new/a.tf": s3("new") },
    ],
    ["a still depends on it", PAIR, {}],
    ["a depends on it, and is not destroyed", PAIR, { ...config("projects: []"), "a/main.tf": null }],
    ["a still reads its state", READER, {}],
    ["a still reads its state", { "a/main.tf": "" }, { "a/main.tf": reads('join(".", ["old", "tfstate"])') }],
    ["a reads a state that may be its own", { "a/main.tf": reads("uuid()") }, {}],
    ["a depends on it, and is not destroyed", { "a/main.tf": reads('"old.tfstate"') }, { "a/main.tf": null }],
    [
      "a depends on it, and this pull request does not plan",
      { ...READER, ...config("projects: [{dir: old}, {dir: a, autoplan: {when_modified: [x]}}]") },
      { "a/main.tf": s3("a") },
    ],
    ["built-in", workflow("plan: {steps: [{run: make}]}"), {}],
    ["script or waits at apply", workflow("apply: {steps: [apply, {wait_for: {command: make}}]}"), {}],
    ["script or waits at apply", workflow("apply: {steps: [apply, {run: make}]}"), {}],
    ["-backend-config", workflow("plan: {steps: [{init: {extra_args: [-backend-config=x]}}, plan]}"), {}],
    ["cannot be read", config("nonsense: 1"), config("projects: []")],
  ].map(([why, base, edits, history]) => ({ why, base, edits, history })),
)("offers no destroy: $why", async ({ why, base, edits, history }) => {
  expect(await find(base, edits, history)).toEqual({
    destroyable: [],
    notDestroyable: expect.stringContaining(why),
  });
});

const LISTED = config("projects: [{dir: old}]");
const NOTHING = { destroyable: [], notDestroyable: "" };

test.each([
  ["a link to its moved copy", {}, { old: link("new"), "new/main.tf": s3("other") }],
  ["a link to its moved copy, if listed", LISTED, { old: link("new"), "new/main.tf": s3("other") }],
  ["a chain of links", LISTED, { old: link("next"), next: link("a/new"), "a/new/main.tf": s3("other") }],
  ["a submodule", {}, { old: SUBMODULE }],
  ["a submodule, if listed", LISTED, { old: SUBMODULE }],
])("a project that is replaced by %s is not deleted", async (_case, base, edits) => {
  expect(await find(base, edits)).toEqual(NOTHING);
});

const BY_LINK = { ...config("projects: [{dir: live}]"), live: link("old") };

test.each([
  ["live", "its target is deleted", BY_LINK, {}],
  ["live", "its link is deleted", BY_LINK, { ...OLD, live: null }],
  ["live", "its link and its entry are deleted", BY_LINK, { ...OLD, ...config("projects: []"), live: null }],
  ["old", "it becomes a link to nothing", {}, { old: link("generated") }],
  ["old", "it becomes a link out of the repository", {}, { old: link("../old") }],
])("%s is offered no destroy when %s", async (dir, _case, base, edits) => {
  expect(await find(base, edits)).toEqual({
    destroyable: [],
    notDestroyable: expect.stringContaining(`${dir}: its path goes through the link ${dir}`),
  });
});

test("a project that is dropped from a linked config file is named", async () => {
  const base = { "atlantis.yaml": link("ci/real.yaml"), "ci/real.yaml": LISTED["atlantis.yaml"] };
  const { notDestroyable } = await find(base, {
    ...OLD,
    "ci/real.yaml": "{version: 3, projects: [{dir: a}]}",
  });
  expect(notDestroyable).toContain("its files stay");
});

test("a state that is named behind a link has a successor", async () => {
  const base = { "a/prod.tfbackend": link("../settings"), settings: "" };
  const { notDestroyable } = await find(base, { settings: 'key="old.tfstate"' });
  expect(notDestroyable).toContain("a/prod.tfbackend names its state");
});

test.each([
  ["bumped", { ...SUBMODULE }],
  ["removed", null],
])(
  "of the directories that go when a submodule is %s, the listed are named, and none is destroyed",
  async (_case, sub) => {
    const base = { sub: SUBMODULE, "sub/README.md": "", "sub/x/main.tf": s3("x") };
    const edits = { ...OLD, sub, "sub/x/main.tf": null, "sub/README.md": sub && "" };
    expect(await find(base, edits)).toEqual(NOTHING);
    expect(await find({ ...base, ...config("projects: [{dir: sub/x}]") }, edits)).toEqual({
      destroyable: [],
      notDestroyable: "sub/x: it is in a submodule, where a move cannot be seen",
    });
  },
);

test("a listed project is named when its submodule, whose files are not known, is removed with it", async () => {
  const base = { sub: SUBMODULE, ...config("projects: [{dir: sub/x}]") };
  const { notDestroyable } = await find(base, { ...OLD, sub: null, ...config("projects: []") });
  expect(notDestroyable).toContain("sub/x: it is in a submodule");
});

test("a project that may have moved into a submodule is offered no destroy", async () => {
  expect(await find({}, { sub: SUBMODULE })).toEqual({
    destroyable: [],
    notDestroyable: "old: it may have moved into the submodule sub",
  });
});

test.each([
  ["sub/*", ["sub"]],
  ["**/prod", ["sub"]],
  ["envs/*", undefined],
])("with the dir %s, the changed submodules that may hide a deletion are %j", async (dir, expected) => {
  const base = { sub: SUBMODULE, ...config(`projects: [{dir: "${dir}"}]`) };
  const found = await find(base, { ...OLD, sub: { ...SUBMODULE }, "sub/kept/main.tf": "" });
  expect(found.unreadSubmodules).toEqual(expected);
});

import { expect, test } from "vitest";
import { parseReposFile } from "../../../src/config/repos-yaml/parse.ts";
import { EVERY_KEY } from "../every-key.ts";

const load = (text) => parseReposFile("repos.yaml", Buffer.from(text));
const withSet = (keys, entry = "") =>
  `repos: [{id: r, ${entry}}]\npolicies:\n  policy_sets: [{name: a, ${keys}}]`;

test.each([
  EVERY_KEY.repos,
  withSet("", "custom_policy_check: true"),
  withSet('path: "", source: ""', "allowed_overrides: [custom_policy_check]"),
])("file %# gets no warning", (text) => expect(load(text).warnings).toEqual([]));

test.each([
  ["repos: [{id: git.example.com:3000/a/b}]", "1: repos[0].id has a scheme or a port"],
  ["repos: [{id: https://git.example.com/a/b}]", "1: repos[0].id has a scheme or a port"],
  [withSet("path: policies"), "3: policies.policy_sets[0].path is relative"],
  [withSet("path: ~/policies"), "3: policies.policy_sets[0].path is relative"],
  [withSet(""), "3: policies.policy_sets[0].path is missing"],
  [
    "workflows:\n  w:\n    plan:\n      steps:\n        - init: {extra_args: ['-backend-config=key=\"a\"']}",
    "5: workflows.w.plan.steps[0].init.extra_args has an item that reaches Terraform without a shell, so the quotes",
  ],
])("%j gets a warning with its line", (text, warning) => {
  expect(load(text).warnings).toEqual([expect.stringContaining(`repos.yaml:${warning}`)]);
});

test("a hook's unknown keys are named, and it runs as if they were not there", () => {
  const rulesOf = load(
    "repos:\n- id: r\n  post_workflow_hooks:\n  - run: a\n    command: plan\n    output: hide",
  );
  expect(rulesOf.warnings).toEqual([
    "repos.yaml:5: repos[0].post_workflow_hooks[0].command is not a key of a hook, and has no effect. Did you mean commands?",
    "repos.yaml:6: repos[0].post_workflow_hooks[0].output is not a key of a hook, and has no effect.",
  ]);
  expect(rulesOf("r").hooks.post).toEqual([{ command: "a", description: "Post workflow hook #0" }]);
});

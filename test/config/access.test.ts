import { expect, test } from "vitest";
import { parseReposFile } from "../../src/config/repos-file.ts";
import { grantAccess } from "../../src/core/access.ts";

const load = (text: string) => parseReposFile("repos.yaml", Buffer.from(text));
const rulesFor = load(`
credentials:
  dev: {WHO: {value: dev}, REGION: {value: west}}
  read: {WHO: {from_file: /secrets/read}}
  write: {WHO: {from_env: PROD_SECRET}}
repos:
  - id: /.*/
    credentials: [dev]
  - id: ruled
    projects:
      - dir: dev/*
      - dir: prod/**
        credentials: {plan: [dev, read], apply: write}
      - dir: "**"
        workspace: live
        credentials: {plan: [read]}
`);
const grant = (repo: string, dir: string, workspace: string, stage: "plan" | "apply") =>
  grantAccess(rulesFor(repo).access, { dir, workspace }, stage);

test.each([
  ["other", "prod", "default", "apply", ["dev", "west"]],
  ["ruled", "dev/a", "default", "apply", ["dev", "west"]],
  ["ruled", "prod", "default", "plan", ["/secrets/read", "west"]],
  ["ruled", "prod/a/b", "default", "apply", ["PROD_SECRET"]],
  ["ruled", ".", "live", "plan", ["/secrets/read"]],
  ["ruled", "prod/a", "live", "apply", []],
] as const)("%s %s in %s is given only its own at %s", (repo, dir, workspace, stage, expected) => {
  const access = grant(repo, dir, workspace, stage);
  expect(Object.values(access.credentials).map(({ text }) => text)).toEqual(expected);
  expect(access).toMatchObject({ refusal: null, reservedVariables: ["PROD_SECRET"] });
});

test.each(["production", "dev/a/b", "."])(
  "%s matches no rule, so it can be planned but not applied",
  (dir) => {
    expect(grant("ruled", dir, "default", "plan").refusal).toBeNull();
    expect(grant("ruled", dir, "default", "apply").refusal).toContain(`matches the directory ${dir}`);
  },
);

test.each([
  [
    "repos: [{id: a, credentials: [b]}]",
    'repos[0].credentials names "b", which is not defined under credentials',
  ],
  [
    "repos: [{id: a, projects: [{dir: b, credentials: {apply: [toString]}}]}]",
    "repos[0].projects[0].credentials names",
  ],
  ["credentials: {a: {B: {value: x, from_env: Y}}}", "credentials.a.B must have exactly one of"],
  ["credentials: {a: {B: {from_fiel: /x}}}", "Did you mean from_file?"],
  ["credentials: {a: {B: {from_file: x}}}", "must be an absolute path"],
  ["credentials: {a: {B: {from_env: LANDFALL_GITEA_TOKEN}}}", "cannot be one of Landfall's own settings"],
  ["credentials: {a: {B=C: {value: x}}}", "is not the name of an environment variable"],
])("%s is refused", (text, expected) => {
  expect(() => load(text)).toThrow(expected);
});

import { expect, test } from "vitest";
import { parseReposFile } from "../../../src/config/repos-yaml/parse.ts";
import { grantAccess } from "../../../src/core/requirements/access.ts";
import { conditionsFor } from "../../../src/core/requirements/gates.ts";

const pull = { kind: "pull", repo: { id: "r" }, number: 1 };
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
  grantAccess(rulesFor(repo).server.access, { dir, workspace }, stage);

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
  expect(access).toMatchObject({ reservedVariables: ["PROD_SECRET"] });
});

test.each(["production", "dev/a/b", "."])(
  "%s matches no rule, so it can be planned but not applied",
  (dir) => {
    const at = (action) =>
      conditionsFor(rulesFor("ruled").server.gates, pull, {
        action,
        project: { dir, workspace: "default" },
        user: "",
      });
    expect([at("plan"), at("apply")]).toEqual([[], [{ type: "no-rule" }]]);
  },
);

const CLIENT = "client_id: 11111111-1111-1111-1111-111111111111";
const AZURE = `azure: {${CLIENT}, tenant_id: t}`;

test("a run may ask for the tokens of its own stage's sets alone", () => {
  const { access } = load(`
credentials:
  read: {oidc: {${AZURE}}, REGION: {value: west}}
  earlier: {oidc: {vault: {audience: old}}}
  write: {oidc: {lifetime: 60, vault: {audience: v}, token: {audience: t, variable: JWT}}}
repos: [{id: /.*/, credentials: {plan: [read], apply: [earlier, write]}}]
`)("r").server;
  const granted = (stage) =>
    grantAccess(access, { dir: ".", workspace: "default" }, stage).identities.map(
      ({ set, audience, lifetimeSeconds }) => `${set} ${audience} ${lifetimeSeconds}`,
    );
  expect(granted("plan")).toEqual(["read api://AzureADTokenExchange 3600"]);
  expect(granted("apply")).toEqual(["write v 60", "write t 60"]);
  expect(Object.keys(access.sets.read)).toEqual(["REGION"]);
});

test.each([
  [`{oidc: {${AZURE}}, ARM_CLIENT_SECRET: {from_env: X}}`, /ARM_CLIENT_SECRET.* in place of the token/],
  ["{oidc: {aws: {role_arn: plan}}}", /role_arn.* must be like arn:aws/],
  ["{oidc: {azure: {client_id: my-app, tenant_id: t}}}", /client_id.* must be an id/],
  [`{oidc: {azure: {${CLIENT}}}}`, /tenant_id/],
  [`{oidc: {azur: {${CLIENT}}}}`, /azur.*azure/],
  ["{oidc: {}}", /must have one of azure/],
  ["{oidc: }", /must have one of azure/],
  ["{oidc: {token: {audience: a}}}", /must have variable or file_variable/],
  ["{oidc: {token: {audience: a, variable: TF_VAR_jwt}}}", /plan file keeps/],
  [`{oidc: {lifetime: 90000, ${AZURE}}}`, /from 5 to 86400/],
  ["{'not a name': {value: x}}", /not the name of an environment variable/],
])("the set %s is refused", (set, message) => {
  expect(() => load(`credentials: {one: ${set}}`)).toThrow(message);
});

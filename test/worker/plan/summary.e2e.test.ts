import { expect, test } from "vitest";
import { leavesPartOut } from "../../../src/worker/plan/partial.ts";
import { fingerprintOf, summarisePlan } from "../../../src/worker/plan/summary.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { parsePlan } from "../../../src/worker/terraform/plan-json.ts";
import { dataResource, forgetting, realPlan } from "../../support/real-plan.ts";

const a = dataResource("a");
const b = dataResource("b");
const nothing = { add: 0, change: 0, destroy: 0, import: 0, forget: 0, move: 0, any: true };
const replaced = (lifecycle) => dataResource("a", `triggers_replace = 1\nlifecycle { ${lifecycle} }`);
const output = (value) => `output "o" { value = ${value} }\n`;

test.each([
  ["no change", a + output(1), { any: false }, {}, []],
  ["an output alone", a + output(2), {}, {}, []],
  ["an update", dataResource("a", "input = 1") + output(1), { change: 1 }, {}, ["update"]],
  [
    "a rename",
    b + output(1),
    { add: 1, destroy: 1 },
    { destroyed: ["terraform_data.a"] },
    ["destroy", "create"],
  ],
  ["a replacement", replaced(""), { add: 1, destroy: 1 }, { replaced: ["terraform_data.a"] }, ["replace"]],
  [
    "a replacement made first",
    replaced("create_before_destroy = true"),
    { add: 1, destroy: 1 },
    { replaced: ["terraform_data.a"] },
    ["replace"],
  ],
  [
    "a moved block",
    `${b + output(1)}moved {\nfrom = terraform_data.a\nto = terraform_data.b\n}`,
    { move: 1 },
    {},
    ["move"],
  ],
  [
    "a resource that is moved and updated",
    `${dataResource("b", "input = 1") + output(1)}moved {\nfrom = terraform_data.a\nto = terraform_data.b\n}`,
    { move: 1, change: 1 },
    {},
    ["update"],
  ],
  [
    "an import block",
    `${a + b + output(1)}import {\nto = terraform_data.b\nid = "x"\n}`,
    { import: 1 },
    {},
    ["import"],
  ],
  ["a removed block", forgetting("a") + output(1), { forget: 1 }, {}, ["forget"]],
])("%s", async (_name, after, counts, destroyWarnings, actions) => {
  const { json } = await realPlan(a + output(1), after);
  const plan = parsePlan(json);
  const expected = {
    changes: { ...nothing, ...counts },
    destroyed: [],
    replaced: [],
    ...destroyWarnings,
    resources: expect.any(Array),
  };
  expect(summarisePlan(plan).resources.map(({ action }) => action)).toEqual(actions);
  expect(summarisePlan(plan)).toEqual(expected);
  const madePlan = { plan, args: [], moduleDirs: [], isDeletion: false };
  expect(await leavesPartOut(madePlan, new HclParser())).toBe(false);
  const fromOlderVersion = JSON.stringify({ ...JSON.parse(json), applyable: undefined });
  expect(summarisePlan(parsePlan(fromOlderVersion))).toEqual(expected);
});

test("opening an ephemeral resource is no change, although OpenTofu lists it as one", async () => {
  const base = `terraform {\nrequired_providers {\nlocal = { source = "registry.terraform.io/hashicorp/local" }\n}\n}\n${a}`;
  const ephemeral = 'ephemeral "local_command" "a" {\ncommand = "true"\n}\n';
  const planOf = async (after) => (await realPlan(base, after, { program: "tofu" })).json;
  const json = await planOf(base + ephemeral);
  expect(json).toContain('"actions":["open"]');
  expect(summarisePlan(parsePlan(json))).toMatchObject({
    changes: { ...nothing, any: false },
    resources: [],
  });
  expect(fingerprintOf(json)).toBe(fingerprintOf(await planOf(base)));
  expect(await leavesPartOut({ plan: parsePlan(json), args: [], moduleDirs: [], isDeletion: false })).toBe(
    false,
  );
  expect(summarisePlan(parsePlan(await planOf(base + ephemeral + b))).changes).toEqual({
    ...nothing,
    add: 1,
  });
});

import { expect, test } from "vitest";
import { stateDigestOf } from "../../../src/worker/apply/state-digest.ts";

const resource = (name, attributes, more = {}) => ({
  mode: "managed",
  type: "thing",
  name,
  instances: [{ attributes, ...more }],
});
const digestOf = (resources, more = {}) => stateDigestOf(JSON.stringify({ serial: 1, resources, ...more }));
const [a, b] = [resource("a", { id: "1", list: [1, 2] }), resource("b", { id: "2" })];

test("what a push may change does not count", () => {
  const reordered = [b, resource("a", { list: [1, 2], id: "1" })];
  expect(digestOf(reordered, { serial: 2, lineage: "new", outputs: {} })).toBe(digestOf([a, b]));
});

test("instances, attributes and outputs count", () => {
  const digests = [
    digestOf([a, b]),
    digestOf([a]),
    digestOf([resource("a", { id: "1", list: [2, 1] }), b]),
    digestOf([a, resource("b", { id: "2" }, { deposed: "0001" })]),
    digestOf([a, resource("b", { id: "2" }, { index_key: 0 })]),
    digestOf([a, b], { outputs: { x: { value: 1 } } }),
  ];
  expect(new Set(digests).size).toBe(digests.length);
});

test("an encrypted state, or other text, has none", () => {
  expect(["", '{"encrypted_data":"x"}'].map(stateDigestOf)).toEqual([null, null]);
});

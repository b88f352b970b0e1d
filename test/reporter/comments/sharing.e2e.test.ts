import { expect, test } from "vitest";
import { sharingSections, summarise } from "../../../src/reporter/comments/sharing.ts";
import { diffDigestOf } from "../../../src/worker/plan/diff-digest.ts";
import { dataResource, realPlan } from "../../support/real-plan.ts";

const input = (value: string) => dataResource("a", `input = ${value}`);
const tagged = (own: string, tag: string) => input(`{ name = "${own}", tags = { owner = ${tag} } }`);
const moved = "moved {\nfrom = terraform_data.a\nto = terraform_data.b\n}\n";

/** Each case makes a project's configuration, before and after, from a value that is its own. */
async function sectionsOf(configure: (own: string) => string[], program = "terraform") {
  const rows = await Promise.all(
    ["1", "3"].map(async (own) => {
      const [before, after] = configure(own);
      const { text, json } = await realPlan(before, after, { program });
      const row = { project: { dir: own }, result: { outcome: "planned" } };
      return { ...row, output: summarise(row, { text, diffDigest: diffDigestOf(json) }) };
    }),
  );
  return sharingSections(rows).length;
}

test.each(["terraform", "tofu"])(
  "%s: the same tag change beside a project's own name is shared",
  async (program) => {
    expect(await sectionsOf((own) => [tagged(own, '"x"'), tagged(own, '"y"')], program)).toBe(1);
  },
);

test.each([
  ["a move", (own) => [input(own), dataResource("b", `input = ${own}`) + moved]],
  ["a new resource", (own) => [input(own), input(own) + dataResource("b")]],
  ["one new secret", (own) => [tagged(own, 'sensitive("x")'), tagged(own, 'sensitive("y")')]],
])("%s is shared", async (_name, configure) => {
  expect(await sectionsOf(configure)).toBe(1);
});

test.each([
  ["old values", (own) => [tagged("n", own), tagged("n", "2")]],
  ["new values", (own) => [tagged("n", "2"), tagged("n", own)]],
  ["new secrets", (own) => [tagged("n", "sensitive(2)"), tagged("n", `sensitive(${own})`)]],
  ["secrets of a new resource", (own) => ["", input(`sensitive(${own})`)]],
  ["secret outputs", (own) => ["", `output "o" {\nvalue = ${own}\nsensitive = true\n}`]],
  ["old values of what becomes unknown", (own) => [input(`{ a = ${own} }`), input("timestamp()")]],
  ["replaced ids", () => [1, 2].map((n) => dataResource("a", `triggers_replace = ${n}`))],
  ["destroyed ids", () => [dataResource("a"), "locals {}"]],
])("plans with different %s are not shared", async (_name, configure) => {
  expect(await sectionsOf(configure)).toBe(2);
});

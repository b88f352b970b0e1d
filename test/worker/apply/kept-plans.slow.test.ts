import { expect, test } from "vitest";
import { startStateBackend } from "../../../scripts/lib/state-backend.ts";
import { ask, planned, statusBecomes } from "../../support/conversation.ts";
import { startFleet } from "../../support/tools/fleet.ts";

async function start() {
  const { scratch, landfall, swapWorker } = await startFleet();
  const state = await scratch.own(startStateBackend());
  await swapWorker({});
  const project = (name, value) => `terraform {
  backend "http" { address = "${state.url}/${name}" }
}
resource "terraform_data" "main" { input = ${value} }
`;
  return { landfall, swapWorker, state, project };
}

const runOf = async (pull, dir) => (await pull.statuses())[`atlantis/plan: ${dir}/default`].url;

test("a push plans only what it touches, and the kept plans are applied on the new head", async () => {
  const { landfall, swapWorker, state, project } = await start();
  const repo = await landfall.createRepo({ "shared/name": "shared" });
  const pull = await repo.openPull({
    files: {
      "a/main.tf": project("a", '"first"'),
      "b/main.tf": project("b", 'file("../shared/name")'),
      "c/main.tf": project("c", '"third"'),
      "unit/main.tf": project("unit", "var.name").concat('variable "name" {}'),
      "unit/terragrunt.hcl": 'inputs = { name = "fourth" }',
    },
  });
  await planned(pull);
  const [oldHead, a, b] = [pull.head(), await runOf(pull, "a"), await runOf(pull, "b")];
  await ask(pull, "apply -d c");

  await repo.push("main", { "README.md": "It has moved on\n" });
  await pull.push({ "a/main.tf": project("a", '"second"') });
  const comment = await planned(pull);
  expect(comment).toContain(
    `**Kept from \`${oldHead.slice(0, 8)}\`**, since the push changed none of their inputs: \`b\`, \`c\`, \`unit\`.`,
  );
  expect(comment).toMatch(/`b` .*Planned \(kept\)/);
  expect(comment).toMatch(/`c` .*Applied \(kept\)/);
  expect(comment).toMatch(/input += "shared"/);
  expect(await runOf(pull, "a")).not.toBe(a);
  expect(await runOf(pull, "b")).toBe(b);
  await expect
    .poll(() => pull.statuses())
    .toMatchObject({
      "atlantis/plan: b/default": { state: "success", description: expect.stringContaining("1 to add") },
      "atlantis/apply: c/default": { state: "success" },
      "atlantis/apply": { state: "pending", description: "1/4 projects applied." },
    });

  await swapWorker({});
  expect((await ask(pull, "apply")).match(/\[Applied\]/g)).toHaveLength(3);
  const values = ["a", "b", "unit"].map(
    (name) => JSON.parse(state.read(name)).resources[0].instances[0].attributes.input.value,
  );
  expect(values).toEqual(["second", "shared", "fourth"]);
  await statusBecomes(pull, "apply", "success");

  await pull.push({ "NOTES.md": "" });
  await statusBecomes(pull, "apply", "success");
  expect(await ask(pull, "plan")).not.toContain("kept");
});

test("a plan is not kept if either branch changed its inputs, and a kept one still goes stale", async () => {
  const { landfall, state, project } = await start();
  const repo = await landfall.createRepo({ "shared/name": "old", "vars/x.tfvars": "" });
  const pull = await repo.openPull({ files: { "a/main.tf": project("a", 'file("../shared/name")') } });
  await planned(pull);
  const push = (round) => pull.push({ "NOTES.md": round }).then(() => planned(pull));

  await repo.push("main", { "shared/name": "newer" });
  expect(await push("1")).toMatch(/input += "newer"/);
  await ask(pull, "plan -- -var-file=../vars/x.tfvars");
  expect(await push("2")).not.toContain("kept");
  expect(await push("3")).toContain("Planned (kept)");

  await repo.push("main", { "shared/name": "newest" });
  expect(await ask(pull, "apply")).toContain("main has changed shared/name since the plan");
  expect(state.read("a")).toBeFalsy();
});

test("a plan is not kept once the worker's tool has changed", async () => {
  const { landfall, swapWorker, project } = await start();
  const pull = await landfall.openPull({ "a/main.tf": project("a", '"first"') });
  await planned(pull);
  await swapWorker({ LANDFALL_DEFAULT_TF_DISTRIBUTION: "opentofu" });
  await pull.push({ "NOTES.md": "" });
  expect(await planned(pull)).toContain("OpenTofu will perform");
});

import { existsSync, readFileSync } from "node:fs";
import { expect, test } from "vitest";
import { ask, planned } from "../../support/conversation.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";
import { startFleet } from "../../support/tools/fleet.ts";

const VARIABLES = `
variable "API_TOKEN" {}
variable "region" {}
variable "from_file" {}
variable "zones" { type = list(string) }
variable "size" { default = "small" }
variable "needed" { ephemeral = true }
variable "optional" {
  ephemeral = true
  default   = "unset"
}
`;

test.each(["terraform", "opentofu"])(
  "%s applies the plan's variables and the apply's ephemeral ones, and a rotated secret stays masked",
  async (distribution) => {
    const { scratch, landfall, swapWorker } = await startFleet();
    const seen = scratch.path("seen");
    const unchanged = { TF_VAR_region: "north", TF_VAR_from_file: "overridden", TF_VAR_zones: '["a"]' };
    await swapWorker({
      ...unchanged,
      LANDFALL_DEFAULT_TF_DISTRIBUTION: distribution,
      TF_VAR_API_TOKEN: "token-of-the-plan",
      TF_VAR_needed: "read",
      TF_VAR_optional: "read",
    });
    const values = ["API_TOKEN", "from_file", "size", "needed", "optional"].map((name) => `\${var.${name}}`);
    const pull = await landfall.openPull({
      "variables.tf": VARIABLES,
      "env/default.tfvars": 'from_file = "file"\n',
      "main.tf": `${createProject(scratch).backend}
resource "terraform_data" "main" {
  provisioner "local-exec" { command = "echo ${values.join(" ")} $TF_VAR_region $TF_VAR_zones > ${seen}" }
}
output "leak" { value = var.API_TOKEN }
`,
    });
    await planned(pull);

    await swapWorker({ ...unchanged, TF_VAR_needed: "write" });
    expect(await ask(pull, "apply")).toContain("The plan had TF_VAR_optional, and this apply does not");

    await swapWorker({
      ...unchanged,
      TF_VAR_API_TOKEN: "token-of-the-apply",
      TF_VAR_size: "large",
      TF_VAR_needed: "write",
      TF_VAR_optional: "write",
    });
    const comment = await ask(pull, "apply");
    expect(comment).toContain("Apply complete!");
    expect(readFileSync(seen, "utf8")).toBe('token-of-the-plan file small write write north ["a"]\n');
    expect(comment).toContain("The plan's value was used for `TF_VAR_API_TOKEN`**");
    expect(comment).toContain("leak = ");
    expect(comment).not.toMatch(/token-of-the|Warning/);
  },
);

test("a script's apply is refused if it lacks an ephemeral variable of the plan's worker", async () => {
  const repos = [{ id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true }];
  const { scratch, landfall, swapWorker } = await startFleet([
    `--repo-config-json=${JSON.stringify({ repos })}`,
  ]);
  const seen = scratch.path("seen");
  await swapWorker({ TF_VAR_optional: "read" });
  const pull = await landfall.openPull({
    "atlantis.yaml": withWorkflow(
      { dir: ".", terraform_distribution: "opentofu" },
      { apply: { steps: [{ run: "tofu apply -no-color $PLANFILE" }] } },
    ),
    "main.tf": `${createProject(scratch).backend}
variable "optional" {
  ephemeral = true
  default   = "unset"
}
resource "terraform_data" "main" {
  provisioner "local-exec" { command = "touch ${seen}" }
}
`,
  });
  await planned(pull);
  await swapWorker({});
  const comment = await ask(pull, "apply");
  expect(comment).toContain("The plan had TF_VAR_optional, and this apply does not");
  expect(comment).toContain("exited with code 1");
  expect(existsSync(seen)).toBe(false);
});

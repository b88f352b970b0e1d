import { readFileSync, writeFileSync } from "node:fs";
import { expect, test } from "vitest";
import { PLATFORM } from "../../../src/worker/terraform/tool.ts";
import { ask, commentWith, planned } from "../../support/conversation.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";
import { startFleet } from "../../support/tools/fleet.ts";
import { startReleaseMirror } from "../../support/tools/release-mirror.ts";

const workflowAsking = (program: string) => {
  const run = `${program} whoami; echo "as $ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION"`;
  return { plan: { steps: [{ run }, "init", "plan"] }, apply: { steps: [{ run }, "apply"] } };
};

test("an apply gets the version that its plan chose, although a newer one fits by then", async () => {
  const { scratch, landfall, swapWorker } = await startFleet();
  const project = createProject(scratch);
  await swapWorker((await scratch.own(startReleaseMirror({ terraform: ["1.90.0", "2.0.0"] }))).env);
  const pull = await landfall.openPull({
    "main.tf": `${project.source("x")}\nterraform {\n  required_version = "~> 1.5"\n}\n`,
    "atlantis.yaml": withWorkflow({ dir: "." }, workflowAsking("terraform")),
  });
  expect(await planned(pull)).toMatch(/I am terraform 1.90.0\s+as terraform1.90.0/);

  const later = await scratch.own(startReleaseMirror({ terraform: ["1.91.0"] }));
  await swapWorker(later.env);
  expect(await ask(pull, "apply")).toContain("Terraform 1.90.0 could not be downloaded");
  expect(project.applied()).toEqual([]);

  await swapWorker((await scratch.own(startReleaseMirror({ terraform: ["1.90.0", "1.91.0"] }))).env);
  expect(await ask(pull, "apply")).toContain("I am terraform 1.90.0");
  expect(project.applied()).toEqual(["x"]);
});

test("a project chooses OpenTofu, and a worker that cannot get its version refuses", async () => {
  const { scratch, landfall, swapWorker } = await startFleet();
  const project = createProject(scratch);
  const mirror = await scratch.own(startReleaseMirror({ tofu: ["1.90.0"] }));
  await swapWorker(mirror.env);
  const pull = await landfall.openPull({
    "main.tofu": project.source("x"),
    "atlantis.yaml": withWorkflow(
      { dir: ".", terraform_distribution: "opentofu", terraform_version: "v1.90.0" },
      workflowAsking("tofu"),
    ),
  });
  expect(await planned(pull)).toMatch(/I am tofu 1.90.0\s+as tofu1.90.0/);

  await swapWorker({ ...mirror.env, LANDFALL_TF_DOWNLOAD: "false" });
  expect(await ask(pull, "apply")).toContain("The plan was made with OpenTofu 1.90.0, and this worker has");
  expect(await ask(pull, "plan")).toContain("Install it as tofu1.90.0");
  expect(mirror.downloads()).toBe(1);
  expect(project.applied()).toEqual([]);
});

test("the built worker knows the vendor's key, and a bad key file stops it from starting", async () => {
  const { scratch, landfall, swapWorker } = await startFleet();
  const mirror = await scratch.own(startReleaseMirror({}));
  const sums = "terraform_1.15.8_SHA256SUMS";
  for (const name of [sums, `${sums}.sig`])
    mirror.files.set(
      `/terraform/1.15.8/${name}`,
      readFileSync(new URL(`signed-checksums/${name}`, import.meta.url)),
    );
  mirror.files.set(`/terraform/1.15.8/terraform_1.15.8_${PLATFORM}.zip`, "another program");
  await swapWorker({ LANDFALL_TF_DOWNLOAD_URL: mirror.url });
  const pull = await landfall.openPull({ "main.tf": 'terraform {\n  required_version = "1.15.8"\n}\n' });
  expect(await commentWith(pull, "could not be downloaded")).toContain("but SHA256SUMS has");

  const keyFile = scratch.path("key");
  writeFileSync(keyFile, "<html>Too many requests</html>");
  await expect(swapWorker({ LANDFALL_TOFU_SIGNING_KEYS: keyFile })).rejects.toThrow(
    `--tofu-signing-keys: ${keyFile} is not a usable OpenPGP public key`,
  );
});

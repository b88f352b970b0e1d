import { readdirSync, rmSync } from "node:fs";
import { expect, test } from "vitest";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { ask, isFinal } from "../../support/conversation.ts";
import { createProject } from "../../support/terraform-projects.ts";
import { startFleetWithMirror } from "../../support/tools/fleet.ts";

const SLOW_MS = 300_000;

async function firstComment(pull) {
  return (await waitFor("a comment", async () => (await pull.botComments()).find(isFinal), SLOW_MS)).text;
}

test(
  "twenty plans that start at once download their provider once, however they are locked and initialised",
  async () => {
    const { scratch, landfall, mirror, store } = await startFleetWithMirror([], { LANDFALL_WORKERS: "20" });
    const locks = [
      null,
      null,
      mirror.lockFile(mirror.h1),
      mirror.lockFile(`h1:${"A".repeat(43)}=`, mirror.zh),
    ];
    const dirs = Array.from({ length: 20 }, (_, index) => `p${index}`);
    const files = dirs.flatMap((dir, index) => [
      [`${dir}/main.tf`, createProject(scratch).source("x")],
      ...(locks[index % 4] ? [[`${dir}/.terraform.lock.hcl`, locks[index % 4]]] : []),
    ]);
    const steps = [{ run: "terraform init" }, { run: "terraform plan -out $PLANFILE" }];
    const pull = await landfall.openPull({
      ...Object.fromEntries(files),
      "atlantis.yaml": JSON.stringify({
        version: 3,
        projects: dirs.map((dir, index) => ({ dir, workflow: index < 10 ? "default" : "script" })),
        workflows: { script: { plan: { steps } } },
      }),
    });
    const comment = await firstComment(pull);
    expect(comment.match(/\| 1 \| 0 \| 0 \| \[Planned\]/g), comment).toHaveLength(20);
    expect(mirror.downloads()).toBe(1);
    expect(readdirSync(store)).toHaveLength(1);
    for (const dir of ["p0", "p19"]) expect(await ask(pull, `apply -d ${dir}`)).toContain("Apply complete!");
    expect(mirror.downloads()).toBe(1);

    // An apply on a cold worker fills the store for the plans after it.
    rmSync(store, { recursive: true });
    expect(await ask(pull, "apply -d p1")).toContain("Apply complete!");
    expect(await ask(pull, "plan -d p4")).toContain("1 to add");
    expect(mirror.downloads()).toBe(2);
  },
  2 * SLOW_MS,
);

test.each([
  ["terraform", "on"],
  ["tofu", "off"],
])(
  "Terragrunt's units share one download, even twenty of one step (%s, sandbox %s)",
  async (program, sandbox) => {
    const { landfall, mirror } = await startFleetWithMirror([], { LANDFALL_SANDBOX: sandbox });
    const main = `terraform {\n  required_providers {\n    null = { source = "${mirror.address}" }\n  }\n}\n`;
    const units = ["alone", ...Array.from({ length: 20 }, (_, index) => `all/u${index}`)];
    const run = `TG_TF_PATH=${program} terragrunt run --all --non-interactive --parallelism 20 -- init`;
    const terraform_distribution = program === "tofu" ? "opentofu" : "terraform";
    const files = units.flatMap((unit) => [
      [`${unit}/main.tf`, main],
      [`${unit}/terragrunt.hcl`, ""],
    ]);
    const pull = await landfall.openPull({
      ...Object.fromEntries(files),
      "atlantis.yaml": JSON.stringify({
        version: 3,
        projects: [
          { dir: "alone", terraform_distribution, autoplan: { enabled: false } },
          { dir: "all", terraform_distribution, workflow: "all" },
        ],
        workflows: {
          all: { plan: { steps: [{ run: `${run} >/dev/null && echo all $((19 + 1)) passed` }] } },
        },
      }),
    });
    expect(await firstComment(pull)).toContain("all 20 passed");
    expect(mirror.downloads()).toBe(1);
    expect(await ask(pull, "plan -d alone")).toContain("No changes");
    expect(mirror.downloads()).toBe(1);
  },
  2 * SLOW_MS,
);

import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startGiteaForge } from "../support/forges/gitea.ts";
import type { TestForge } from "../support/forges/types.ts";
import { type Installation, install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";

describe.each([
  ["Gitea", startGiteaForge],
  ["Bitbucket Data Center", startBitbucketForge],
])("on %s", (_name, startForge) => {
  const scratch = new Scratch();
  let forge: TestForge;
  let landfall: Installation;
  beforeAll(async () => {
    forge = await scratch.own(startForge());
    landfall = await install(scratch, forge, {
      env: { SAME_TOKEN: forge.token, TF_VAR_region: "westeurope" },
    });
  });
  afterAll(() => scratch.stop());

  test("a pull request is planned, applied by a comment, and merged", async () => {
    const project = createProject(scratch);
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({ files: { "app/main.tf": project.source("first") } });

    const plan = await planned(pull);
    expect(plan).toContain("| `app` | 1 | 0 | 0 | [Planned](");
    expect(plan).toMatch(/^\+ +resource "null_resource" "main"/m);
    await statusBecomes(pull, "apply", "pending");
    const own = await statusBecomes(pull, "plan: app/default", "success");
    expect(own.description).toBe("Plan: 1 to add, 0 to change, 0 to destroy.");
    expect(await landfall.page(own.url)).toContain("Terraform has been successfully initialized");
    expect(await landfall.locksOf(repo)).toEqual([expect.stringContaining(`<a href="${pull.url}">`)]);
    expect(project.applied()).toEqual([]);

    expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 1 added");
    expect((await statusBecomes(pull, "apply", "success")).description).toBe(
      "1/1 projects applied successfully.",
    );
    expect(project.applied()).toEqual(["first"]);
    expect(await pull.botComments()).toHaveLength(2);

    await pull.merge();
    await waitFor("the lock to be freed", async () => (await landfall.locksOf(repo)).length === 0);
  });

  test("a redelivered apply does nothing, even when there is a new plan", async () => {
    const project = createProject(scratch);
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({ files: { "main.tf": project.source("first") } });
    const outdated = await planned(pull);
    await ask(pull, "atlantis apply");
    await pull.push({ "main.tf": project.source("second") });
    expect(await planned(pull)).toContain("**Replaces** in `.`: `null_resource.main`");
    const before = await pull.botComments();
    expect(before[0]?.text).toMatch(/^\*\*Outdated/);
    expect(before[0]?.text).toContain(outdated.split("\n")[0]);

    expect(await repo.redeliverLastComment()).toBe(200);
    // Events are handled in order, so once this is answered the redelivery has had its chance.
    expect(await ask(pull, "cancel")).toContain("Nothing is running");
    expect(await pull.botComments()).toHaveLength(before.length + 1);
    expect(project.applied()).toEqual(["first"]);
  });

  test("an apply is refused after a push whose webhook never came", async () => {
    const project = createProject(scratch);
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({ files: { "main.tf": project.source("reviewed") } });
    await planned(pull);
    const oldHead = pull.head();
    await repo.dropWebhooks(() => pull.push({ "main.tf": project.source("unreviewed") }));

    const answer = await ask(pull, "apply");
    expect(answer).toContain("Nothing was applied");
    expect(answer).toContain(
      `the head moved from \`${oldHead.slice(0, 8)}\` to \`${pull.head().slice(0, 8)}\``,
    );
    await statusBecomes(pull, "apply", "failure", oldHead);
    expect(project.applied()).toEqual([]);
  });

  test("a retarget discards the plan and plans against the new branch", async () => {
    const project = createProject(scratch);
    const repo = await landfall.createRepo({ "value.txt": "from-main" });
    await repo.push("release", { "value.txt": "from-release" });
    const pull = await repo.openPull({ files: { "main.tf": project.sourceOf('file("value.txt")') } });
    expect(await planned(pull)).toContain("from-main");

    const deliver = await repo.holdWebhooks(() => pull.retarget("release"));
    expect(await ask(pull, "apply")).toContain("the target branch changed from `main` to `release`");
    await deliver();
    await commentWith(pull, "from-release");
    expect(project.applied()).toEqual([]);
  });

  test("no secret of Landfall's reaches Terraform's environment or the git config", async () => {
    const dump = scratch.path("dump");
    const command = `(env; cat .git/config ${landfall.dataDir}/mirrors/*/config) > ${dump}`;
    const pull = await landfall.openPull({ "main.tf": createProject(scratch).sourceThen("x", command) });
    await planned(pull);
    await ask(pull, "apply");

    const seen = readFileSync(dump, "utf8");
    expect(seen).toContain("TF_VAR_region=westeurope");
    expect(seen).toContain('[remote "origin"]');
    const key = readFileSync(`${landfall.dataDir}/encryption-key`, "utf8").trim();
    for (const secret of [forge.token, forge.webhookSecret, key, "LANDFALL_", "SAME_TOKEN"]) {
      expect(seen).not.toContain(secret);
    }
  });

  test("a fork is refused", async () => {
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({
      files: { "main.tf": createProject(scratch).source("x") },
      fork: true,
    });
    await commentWith(pull, "comes from a fork");
    expect(await ask(pull, "plan")).toContain("comes from a fork");
    expect(await landfall.locksOf(repo)).toEqual([]);
  });

  test("a fork is planned and applied where that is allowed", async () => {
    const trusting = await install(scratch, forge, { args: ["--allow-fork-prs"] });
    const project = createProject(scratch);
    const repo = await trusting.createRepo();
    const pull = await repo.openPull({ files: { "main.tf": project.source("forked") }, fork: true });
    await planned(pull);
    await ask(pull, "apply");
    expect(project.applied()).toEqual(["forked"]);
    expect(await trusting.server().stop()).toBe(0);
  });

  test("mistakes are named: a mistyped command, an unknown directory, and Terraform's own error", async () => {
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({ files: { "main.tf": 'output "x" { value = var.missing }\n' } });
    await statusBecomes(pull, "plan", "failure");
    expect(await commentWith(pull, "[Failed]")).toContain("Error: Reference to undeclared input variable");
    expect(await landfall.locksOf(repo)).toEqual([]);

    expect(await ask(pull, "atlantis aply")).toContain("There is no command `aply`. Did you mean `apply`?");
    expect(await ask(pull, "plan -d nowhere")).toContain('There is no directory "nowhere"');
    expect(await ask(pull, "apply")).toContain("its plan did not succeed");
    expect(await ask(pull, `@${forge.botUser} help`)).toContain("| `unlock` |");
  });
});

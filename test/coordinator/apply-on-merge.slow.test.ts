import { existsSync, readFileSync } from "node:fs";
import { setTimeout } from "node:timers/promises";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type GiteaForge, startGiteaForge } from "../support/forges/gitea.ts";
import { type Installation, install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";

const RULES = {
  repos: [
    {
      id: "/.*/",
      apply_on_merge: true,
      apply_requirements: ["approved", "mergeable"],
      allowed_overrides: ["repo_locks"],
    },
  ],
};
const LOCKING_AT_APPLY = "version: 3\nprojects: [{dir: app, repo_locks: {mode: on_apply}}]\n";

const scratch = new Scratch();
let forge: GiteaForge;
let site: Installation;
beforeAll(async () => {
  forge = await scratch.own(startGiteaForge());
  site = await install(scratch, forge, { env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify(RULES) } });
});
afterAll(() => scratch.stop());

/** A repository with one project, to which each pull request adds a resource that writes its name into a ledger. */
async function estate(files = {}) {
  const ledger = scratch.path("ledger");
  const repo = await site.createRepo({ "app/main.tf": createProject(scratch).backend, ...files });
  const adding = (name) => ({
    [`app/${name}.tf`]: `resource "terraform_data" "${name}" {\n provisioner "local-exec" { command = "echo ${name} >> ${ledger}" }\n}\n`,
  });
  async function reviewed(name) {
    const pull = await repo.openPull({ files: adding(name) });
    await planned(pull);
    await pull.review("maintainer", "approve");
    return pull;
  }
  const applied = () => (existsSync(ledger) ? readFileSync(ledger, "utf8").trim().split("\n") : []);
  return { repo, adding, reviewed, applied };
}

const isApplied = (pull) => commentWith(pull, /^(?=.*Apply on merge).*\[Applied\]/s);

test("the statuses let it merge, and the merge is applied once, however often its webhook comes", async () => {
  const { repo, reviewed, applied } = await estate();
  await repo.requireStatuses(["atlantis/plan", "atlantis/apply"]);
  const pull = await reviewed("one");
  expect((await statusBecomes(pull, "apply", "success")).description).toBe("1/1 projects to apply on merge.");
  expect(applied()).toEqual([]);
  const commit = await pull.merge("squash", { deleteBranch: true });
  await repo.redeliverLastClose();
  expect(await isApplied(pull)).toContain(commit.slice(0, 8));
  await repo.redeliverLastClose();
  expect(await ask(pull, "apply")).toContain("already been applied");
  expect(applied()).toEqual(["one"]);
  expect(await pull.botComments()).toHaveLength(3);
  expect(await site.locksOf(repo)).toEqual([]);
});

test("other changes than the reviewed ones are shown, and wait for an apply under the lock", async () => {
  const { repo, adding, reviewed, applied } = await estate();
  const pull = await reviewed("one");
  await repo.push("main", adding("unreviewed"));
  await pull.merge();
  expect(await commentWith(pull, "Apply on merge")).toContain("terraform_data.unreviewed");
  await statusBecomes(pull, "apply", "failure");
  expect(applied()).toEqual([]);
  expect(await site.locksOf(repo)).toHaveLength(1);

  await ask(pull, "apply");
  expect(applied().sort()).toEqual(["one", "unreviewed"]);
  await statusBecomes(pull, "apply", "success");
  expect(await site.locksOf(repo)).toEqual([]);
});

test("a merge without an approval is not applied, and holds no lock", async () => {
  const { repo, adding, applied } = await estate();
  const pull = await repo.openPull({ files: adding("one") });
  await planned(pull);
  await pull.merge();
  expect(await commentWith(pull, "Apply on merge")).toContain("it needs an approval");
  await statusBecomes(pull, "apply", "failure");
  expect(applied()).toEqual([]);
  expect(await site.locksOf(repo)).toEqual([]);
});

test("two that merge seconds apart are each applied once, in order", async () => {
  const { reviewed, applied } = await estate({ "atlantis.yaml": LOCKING_AT_APPLY });
  const pulls = [await reviewed("one"), await reviewed("two")];
  for (const pull of pulls) await pull.merge();
  for (const pull of pulls) await isApplied(pull);
  expect(applied()).toEqual(["one", "two"]);
});

test("a server that is killed after two merges applies each once, in order", async () => {
  const { repo, reviewed, applied } = await estate({ "atlantis.yaml": LOCKING_AT_APPLY });
  const pulls = [await reviewed("one"), await reviewed("two")];
  const deliver = await repo.holdWebhooks(async () => {
    for (const pull of pulls) await pull.merge();
  });
  await deliver();
  await site.server().stop("SIGKILL");
  await site.startAgain();
  for (const pull of pulls) await isApplied(pull);
  expect(applied()).toEqual(["one", "two"]);
});

test("a merge whose webhook was lost is not applied once it has been reverted", async () => {
  const { repo, reviewed, applied } = await estate({ "atlantis.yaml": LOCKING_AT_APPLY });
  const pull = await reviewed("one");
  await repo.dropWebhooks(() => pull.merge());
  const revert = await repo.openPull({ files: { "app/one.tf": "# reverted\n" } });
  await planned(revert);
  // Gitea gives the time of a merge in whole seconds.
  await setTimeout(1_000);
  await revert.merge();
  const description = async (one) => (await one.statuses())["atlantis/apply"].description;
  await expect.poll(() => description(revert)).toContain("nothing left");
  await pull.comment("plan");
  await expect.poll(() => description(pull)).toContain("nothing left");
  expect(applied()).toEqual([]);
});

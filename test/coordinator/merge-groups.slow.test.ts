import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startGithubForge } from "../support/forges/github/forge.ts";
import { type Installation, install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject } from "../support/terraform-projects.ts";

const scratch = new Scratch();
const gates = { dequeued: createGate(scratch), overtaken: createGate(scratch) };
const RULES = {
  repos: [
    { id: "/\\/on-merge\\//", apply_on_merge: true },
    ...Object.entries(gates).map(([owner, { command }]) => ({
      id: `/\\/${owner}\\//`,
      pre_workflow_hooks: [{ run: `if [ -e slow ] && [ "$PULL_NUM" = 0 ]; then ${command}; fi` }],
    })),
  ],
};

let forge: Awaited<ReturnType<typeof startGithubForge>>;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startGithubForge());
  landfall = await install(scratch, forge, { env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify(RULES) } });
});
afterAll(() => scratch.stop());

/** A repository with a merge queue and the projects `a` and `b`. */
async function estate({ owner = "acme", files = {}, required = ["plan", "apply"] } = {}) {
  const [a, b] = [createProject(scratch), createProject(scratch)];
  const repo = await forge.createRepo({
    files: { "a/main.tf": a.backend, "b/main.tf": b.backend, "size.txt": "small", ...files },
    webhookUrl: `${landfall.url}/events`,
    owner,
  });
  await repo.requireStatuses(required.map((name) => `atlantis/${name}`));
  await repo.enableMergeQueue();
  async function open(files) {
    const pull = await repo.openPull({ files });
    await planned(pull);
    return pull;
  }
  async function applied(files) {
    const pull = await open(files);
    await ask(pull, "apply");
    await statusBecomes(pull, "apply", "success");
    return pull;
  }
  return { repo, a, b, open, applied };
}

const merged = (pull) => waitFor("the merge", () => pull.mergedBy());

/** Returns the description that both statuses have. */
async function verdict(pull, group, state) {
  const [plan, apply] = [
    await statusBecomes(pull, "plan", state, group),
    await statusBecomes(pull, "apply", state, group),
  ];
  expect(apply.description).toBe(plan.description);
  return plan.description;
}

test("clean entries pass and are merged, and Terraform does not run again", async () => {
  const { repo, a, b, applied } = await estate();
  const first = await applied({ "a/main.tf": a.source("one") });
  const second = await applied({ "b/main.tf": b.source("two") });
  const release = await repo.holdMergeQueue();
  const groups = [await first.enqueue(), await second.enqueue()];
  expect(await verdict(first, groups[0], "success")).toBe("1/1 projects are as they were applied.");
  expect(await verdict(second, groups[1], "success")).toBe("2/2 projects are as they were applied.");
  await release();
  await Promise.all([merged(first), merged(second)]);
  expect([a.applied(), b.applied()]).toEqual([["one"], ["two"]]);
  const { runs } = JSON.parse(await landfall.page("/api/v1/runs?q=@merge-queue&kind=discover"));
  expect(runs).toHaveLength(2);
  expect(await landfall.page("/runs?kind=discover")).toContain("Merge group");
  await expect.poll(() => landfall.locksOf(repo)).toEqual([]);
});

test("an entry whose input the entry ahead changes fails, is told why, and passes once it is applied again", async () => {
  const { repo, b, open, applied } = await estate();
  const ahead = await open({ "size.txt": "large" });
  const behind = await applied({ "b/main.tf": b.sourceOf('file("../size.txt")') });
  await statusBecomes(ahead, "apply", "success");
  const release = await repo.holdMergeQueue();
  await verdict(ahead, await ahead.enqueue(), "success");
  expect(await verdict(behind, await behind.enqueue(), "failure")).toBe(
    "Not applied as this group has it: b.",
  );
  await commentWith(behind, /entry in the merge queue has failed.*`b`.*update this branch/);
  await release();
  await merged(ahead);
  expect([await behind.mergedBy(), await behind.mergeGroup()]).toEqual([null, null]);

  await behind.rebase();
  await planned(behind);
  await ask(behind, "apply");
  await statusBecomes(behind, "apply", "success");
  await behind.enqueue();
  await merged(behind);
  expect(b.applied()).toEqual(["small", "large"]);
});

test("an entry that is dequeued while it is checked keeps no pending status, and can be queued again", async () => {
  const { a, applied } = await estate({ owner: "dequeued" });
  const pull = await applied({ "a/main.tf": a.source("one"), slow: "" });
  const group = await pull.enqueue();
  await verdict(pull, group, "pending");
  await gates.dequeued.reached();
  await pull.dequeue();
  expect(await verdict(pull, group, "failure")).toBe("Not checked: the group has left the merge queue.");
  gates.dequeued.open();
  await pull.enqueue();
  await merged(pull);
  expect(JSON.stringify(await pull.botComments())).not.toContain("merge queue has failed");
});

test("an entry passes when the one ahead, which had no changes, is merged while it is checked", async () => {
  const { repo, a, b, open, applied } = await estate({ owner: "overtaken" });
  const ahead = await open({ "a/main.tf": `${a.backend}# A comment\n` });
  const behind = await applied({ "b/main.tf": b.source("two"), slow: "" });
  const release = await repo.holdMergeQueue();
  await verdict(ahead, await ahead.enqueue(), "success");
  const group = await behind.enqueue();
  await gates.overtaken.reached();
  await repo.dropWebhooks(release);
  await merged(ahead);
  gates.overtaken.open();
  expect(await verdict(behind, group, "success")).toBe("1/1 projects are as they were applied.");
});

test("an entry that is only planned fails, even where only the plan's status is required", async () => {
  const { a, open } = await estate({ required: ["plan"] });
  const pull = await open({ "a/main.tf": a.source("one") });
  expect(await verdict(pull, await pull.enqueue(), "failure")).toBe(
    "#1 has not passed apply: 0/1 projects applied.",
  );
  expect(a.applied()).toEqual([]);
});

test("an entry that Landfall never heard of fails, if it changes a project", async () => {
  const { repo, a } = await estate({ required: [] });
  const pull = await repo.dropWebhooks(() => repo.openPull({ files: { "a/main.tf": a.source("one") } }));
  await repo.holdMergeQueue();
  await repo.dropWebhooks(() => pull.enqueue());
  const behind = await repo.openPull({ files: { "notes.txt": "" } });
  await statusBecomes(behind, "apply", "success");
  expect(await verdict(behind, await behind.enqueue(), "failure")).toBe(
    "Not applied as this group has it: a.",
  );
});

test("an entry fails if another pull request has applied its project since its plan", async () => {
  const { a, open, applied } = await estate();
  const pull = await open({ "a/main.tf": `${a.backend}# A comment\n` });
  await applied({ "a/other.tf": 'resource "terraform_data" "other" {}' });
  expect(await verdict(pull, await pull.enqueue(), "failure")).toBe("Not applied as this group has it: a.");
});

test("under apply on merge a planned entry passes, and is applied once the queue has merged it", async () => {
  const { a, open } = await estate({ owner: "on-merge" });
  const pull = await open({ "a/main.tf": a.source("one") });
  await statusBecomes(pull, "apply", "success");
  expect(await verdict(pull, await pull.enqueue(), "success")).toBe("1/1 projects are as they were planned.");
  await commentWith(pull, /^(?=.*Apply on merge).*\[Applied\]/s);
  expect(a.applied()).toEqual(["one"]);
  const { webhooks } = JSON.parse(await landfall.page("/api/v1/webhooks?q=on-merge&result=run"));
  expect(new Set(webhooks.map(({ runId }) => runId)).size).toBe(2);
});

test("an entry fails if Landfall last saw it at another head, which it applied", async () => {
  const { repo, a, open } = await estate({ required: [] });
  const pull = await open({ "notes.txt": "" });
  await pull.push({ "a/main.tf": a.source("one") });
  await planned(pull);
  await ask(pull, "apply");
  await repo.dropWebhooks(() => pull.push({ "a/main.tf": a.backend }));
  await repo.holdMergeQueue();
  expect(await verdict(pull, await pull.enqueue(), "failure")).toBe("#1 has not been planned at its head.");
});

test("automerge joins the queue", async () => {
  const { a, applied } = await estate({ files: { "atlantis.yaml": "version: 3\nautomerge: true\n" } });
  const pull = await applied({ "a/main.tf": a.source("one") });
  await commentWith(pull, "queued to be merged");
  await merged(pull);
});

// A merge queue for main. Call these in the repository's turn. Each resolves once its webhooks have been dealt with.
import { git } from "../../../../scripts/lib/git.ts";
import { deleteBranch, readRef } from "../bitbucket/repositories.ts";
import { mergeCommits } from "../common/merge-commits.ts";
import { Refusal } from "./http.ts";
import { now } from "./json.ts";
import { mergeState, queueOf, requiredOutcomes } from "./merge-state.ts";
import type { Instance, Pull, QueueEntry, Repository } from "./model.ts";
import { change, send } from "./pulls.ts";
import { faultOfWebhook, wholeRepositoryJson, wholeUserJson } from "./webhook-schema.ts";

export const entryOf = (pull: Pull) => pull.repository.queue?.entries.find((entry) => entry.pull === pull);

/** Returns the entry with its first group, even if the queue has merged it at once. */
export async function enqueue(instance: Instance, pull: Pull, user: string, head = pull.head) {
  const queue = queueOf(pull.repository, pull.base);
  if (!queue) throw new Refusal(422, "Merge queues are not enabled for this branch");
  if (entryOf(pull)) throw new Refusal(422, "Pull request is already in the queue");
  if (head !== pull.head) throw new Refusal(422, "Pull request head does not match the expected head");
  const state = pull.draft ? "draft" : await mergeState(instance, pull);
  if (!["clean", "unstable"].includes(state)) throw new Refusal(422, `Pull request is ${state}`);
  const entry: QueueEntry = { id: instance.nextId(), pull, head, user };
  queue.entries.push(entry);
  await change(instance, pull, "enqueued", {}, user);
  await buildGroups(instance, pull.repository);
  const built = { ...entry };
  await advanceQueue(instance, pull.repository);
  return built;
}

export async function dequeue(instance: Instance, pull: Pull): Promise<void> {
  const entry = entryOf(pull);
  if (!entry) throw new Error(`Pull request ${pull.number} is not in the queue`);
  await remove(instance, entry, "MANUAL");
  await advanceQueue(instance, pull.repository);
}

/** Does all that is due after a status, a push or a change of a pull request. */
export async function advanceQueue(instance: Instance, repository: Repository): Promise<void> {
  const { queue } = repository;
  if (!queue) return;
  await buildGroups(instance, repository);
  if (queue.holds > 0) return;
  const outcomes = ({ group }: QueueEntry) =>
    group ? requiredOutcomes(repository, "main", group.head) : ["failed"];
  const [first] = queue.entries;
  const failed = queue.entries.find((entry) => outcomes(entry).includes("failed"));
  if (first && outcomes(first).every((outcome) => outcome === "passed")) await mergeEntry(instance, first);
  else if (failed) await remove(instance, failed, failed.group ? "CI_FAILURE" : "MERGE_CONFLICT");
  else return;
  await advanceQueue(instance, repository);
}

/** Gives each entry a group on top of the one ahead. An entry that conflicts is left without one. */
async function buildGroups(instance: Instance, repository: Repository): Promise<void> {
  let base = (await readRef(repository, "main")).commit;
  for (const entry of [...repository.queue.entries]) {
    const { pull } = entry;
    if (!pull.open || pull.head !== entry.head || pull.base !== "main") {
      await remove(instance, entry, "UNKNOWN_REMOVAL_REASON");
      continue;
    }
    if (entry.group?.base !== base) {
      await destroyGroup(instance, entry, "invalidated");
      await createGroup(instance, entry, base);
    }
    base = entry.group?.head ?? base;
  }
}

async function createGroup(instance: Instance, entry: QueueEntry, base: string): Promise<void> {
  const { repository, number } = entry.pull;
  const { gitDir, queue } = repository;
  // The number keeps apart two groups that are made of the same commits within a second.
  const message = `Merge pull request #${number}\n\nGroup ${instance.nextId()}`;
  const sides = { target: base, head: entry.head };
  const head = await mergeCommits(gitDir, sides, queue.method, message).catch(() => null);
  if (!head) return;
  const branch = `gh-readonly-queue/main/pr-${number}-${base}`;
  await git(gitDir, "update-ref", `refs/heads/${branch}`, head);
  const tree = await git(gitDir, "rev-parse", `${head}^{tree}`);
  entry.group = { base, head, branch, tree, message, at: now() };
  await announce(instance, entry, entry.group, { action: "checks_requested" });
}

async function destroyGroup(instance: Instance, entry: QueueEntry, reason: string): Promise<void> {
  const { group } = entry;
  if (!group) return;
  entry.group = undefined;
  await deleteBranch(entry.pull.repository, group.branch);
  await announce(instance, entry, group, { action: "destroyed", reason });
}

async function remove(instance: Instance, entry: QueueEntry, reason: string): Promise<void> {
  const { pull, user } = entry;
  const { queue } = pull.repository;
  queue.entries = queue.entries.filter((each) => each !== entry);
  await destroyGroup(instance, entry, reason === "MERGE" ? "merged" : "dequeued");
  await change(instance, pull, "dequeued", {}, user, { reason });
}

async function mergeEntry(instance: Instance, entry: QueueEntry): Promise<void> {
  const { pull, group, user } = entry;
  const { gitDir, queue } = pull.repository;
  await git(gitDir, "update-ref", "refs/heads/main", group.head, group.base);
  Object.assign(pull, {
    open: false,
    mergedBy: queue.method,
    merge: { commit: group.head, at: now(), user },
  });
  await remove(instance, entry, "MERGE");
  await change(instance, pull, "closed", {}, user);
}

function announce(instance: Instance, { pull, user }: QueueEntry, group: QueueEntry["group"], details) {
  const person = { name: user, email: "someone@example.test" };
  const payload = {
    ...details,
    merge_group: {
      head_sha: group.head,
      head_ref: `refs/heads/${group.branch}`,
      base_sha: group.base,
      base_ref: "refs/heads/main",
      head_commit: {
        ...{ id: group.head, tree_id: group.tree, message: group.message, timestamp: group.at },
        ...{ author: person, committer: person },
      },
    },
    repository: wholeRepositoryJson(instance, pull.repository),
    sender: wholeUserJson(instance, user),
  };
  const fault = faultOfWebhook("merge_group", payload);
  if (fault) instance.violations.push(`merge_group ${details.action}: ${fault}`);
  return send(instance, pull, "merge_group", user, payload);
}

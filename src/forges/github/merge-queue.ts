import { z } from "zod";
import type { MergeGroup, PullRef, QueuedPull } from "../../core/pull.ts";
import { ForgeError } from "../api.ts";
import { branchRef, cloneUrl, commitHash, type RepoName, webLink } from "../fields.ts";
import type { MergeQueue } from "../forge.ts";
import { type Client, connectionOf, nullIfUnsupported, pullVariables, retryNotFound } from "./client.ts";
import type { Identity } from "./identity.ts";
import type { SetStatus } from "./statuses.ts";

const ENTRIES = `query QueueEntries($owner: String!, $name: String!, $branch: String!, $after: String) {
  repository(owner: $owner, name: $name) {
    mergeQueue(branch: $branch) {
      entries(first: 100, after: $after) {
        nodes { position headCommit { oid } pullRequest { number url headRefOid author { __typename login } } }
        pageInfo { hasNextPage endCursor }
      }
    }
  }
}`;

const QUEUE_STATE = `query QueueState($owner: String!, $name: String!, $number: Int!) {
  repository(owner: $owner, name: $name) {
    pullRequest(number: $number) { id headRefOid merged isMergeQueueEnabled isInMergeQueue }
  }
}`;

const DEFAULT_QUEUE = `query DefaultQueue($owner: String!, $name: String!) {
  repository(owner: $owner, name: $name) { mergeQueue { id } }
}`;

const ENQUEUE = `mutation Enqueue($id: ID!, $head: GitObjectID!) {
  enqueuePullRequest(input: { pullRequestId: $id, expectedHeadOid: $head }) { mergeQueueEntry { id } }
}`;

/** As the REST API and webhooks name them. */
const authorSchema = z
  .object({ __typename: z.string(), login: z.string() })
  .nullable()
  .transform((author) =>
    author?.__typename === "Bot" ? `${author.login}[bot]` : (author?.login ?? "ghost"),
  );

const entrySchema = z.object({
  position: z.int(),
  // Null while the entry waits for its turn to be built, or conflicts with those ahead.
  headCommit: z.object({ oid: commitHash }).nullable(),
  pullRequest: z
    .object({ number: z.int(), url: webLink, headRefOid: commitHash, author: authorSchema })
    .transform(({ headRefOid, ...rest }): QueuedPull => ({ ...rest, head: headRefOid })),
});

const NO_ENTRIES = { nodes: [], pageInfo: { hasNextPage: false, endCursor: null } };

const entriesSchema = z
  .object({
    repository: z.object({ mergeQueue: z.object({ entries: connectionOf(entrySchema) }).nullable() }),
  })
  .transform(({ repository }) => repository.mergeQueue?.entries ?? NO_ENTRIES);

const pullRequest = z.object({
  id: z.string(),
  headRefOid: commitHash,
  merged: z.boolean(),
  isMergeQueueEnabled: z.boolean(),
  isInMergeQueue: z.boolean(),
});
const queueStateSchema = z
  .object({ repository: z.object({ pullRequest }) })
  .transform(({ repository }) => repository.pullRequest);

const defaultQueueSchema = z.object({ repository: z.object({ mergeQueue: z.object({}).nullable() }) });

const enqueuedSchema = z.object({
  enqueuePullRequest: z.object({ mergeQueueEntry: z.object({ id: z.string() }) }),
});

export type QueueState = z.output<typeof pullRequest>;

export function githubMergeQueue(identity: Identity, base: string, setStatus: SetStatus): MergeQueue {
  return {
    async pullsOf(group) {
      const client = await identity.clientFor(group.repo);
      return retryNotFound(() => readPulls(client, group));
    },

    gitRefs({ repo, baseBranch, headBranch }) {
      const url = cloneUrl(base, repo);
      return { base: { url, ref: branchRef(baseBranch) }, head: { url, ref: branchRef(headBranch) } };
    },

    setStatus,
  };
}

/** Null if the target branch has no merge queue, whether by a ruleset or by classic protection. */
export async function readQueueState(client: Client, ref: PullRef): Promise<QueueState | null> {
  const state = await client
    .query(QUEUE_STATE, pullVariables(ref), queueStateSchema)
    .catch(nullIfUnsupported);
  return state?.isMergeQueueEnabled ? state : null;
}

/** Of the default branch. */
export async function hasMergeQueue(client: Client, { owner, name }: RepoName): Promise<boolean> {
  const reply = await client
    .query(DEFAULT_QUEUE, { owner, name }, defaultQueueSchema)
    .catch(nullIfUnsupported);
  return Boolean(reply?.repository.mergeQueue);
}

export async function enqueue(client: Client, { id }: QueueState, head: string): Promise<void> {
  await client.query(ENQUEUE, { id, head }, enqueuedSchema);
}

async function readPulls(client: Client, { repo, baseBranch, head }: MergeGroup): Promise<QueuedPull[]> {
  const variables = { owner: repo.owner, name: repo.name, branch: baseBranch };
  const built = (await client.queryAll(ENTRIES, variables, entriesSchema))
    .filter(({ headCommit }) => headCommit)
    .toSorted((a, b) => a.position - b.position);
  const own = built.findLastIndex(({ headCommit }) => headCommit?.oid === head);
  if (own < 0) throw new ForgeError(`The merge queue of ${baseBranch} has no group at ${head}`, 404);
  return built.slice(0, own + 1).map(({ pullRequest }) => pullRequest);
}

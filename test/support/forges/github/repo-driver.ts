// People's actions go straight to the model, so the request log and interceptors see only Landfall.
import { createWorkingCopy } from "../../../../scripts/lib/working-copy.ts";
import { createRepository } from "../bitbucket/repositories.ts";
import { authorUser, newBranchName, newRepoName } from "../names.ts";
import type { Files, PullOptions, RepoOptions, TestPull, TestRepo } from "../types.ts";
import { WebhookSender } from "../webhook-sender.ts";
import { cloneUrl, now, pullUrl } from "./json.ts";
import { advanceQueue, dequeue, enqueue, entryOf } from "./merge-queue.ts";
import { latestStatuses } from "./merge-state.ts";
import type { Instance, Pull, Queue, Repository } from "./model.ts";
import {
  addComment,
  announcePush,
  change,
  deliveryIdHeader,
  followBranch,
  isBot,
  merge,
  removeBranch,
} from "./pulls.ts";
import { tipOf } from "./repo-routes.ts";

export const users = { author: authorUser, maintainer: "maintainer", reader: "reader" };

export interface GithubPull extends TestPull {
  /** Resolves with its group's commit, or null if it conflicts with those ahead. Its required checks must have passed. */
  enqueue(): Promise<string | null>;
  dequeue(): Promise<void>;
  /** Its present group's commit. */
  mergeGroup(): string | null;
}

export interface GithubRepo extends TestRepo {
  /** For what only GitHub has, such as rulesets and check runs. */
  model: Repository;
  openPull(options: PullOptions): Promise<GithubPull>;
  /** For main, by a ruleset unless `isClassic`. */
  enableMergeQueue(options?: Partial<Pick<Queue, "isClassic" | "method">>): void;
  /** Until the returned function is called, no check gets an entry merged or removed. */
  holdMergeQueue(): () => Promise<void>;
}

export async function createTestRepo(
  instance: Instance,
  options: RepoOptions & { owner?: string },
): Promise<GithubRepo> {
  const { owner = "acme" } = options;
  const slug = newRepoName();
  const webhooks = new WebhookSender(options.webhookUrl, [deliveryIdHeader]);
  const create = (fields: Partial<Repository>): Promise<Repository> =>
    createRepository(instance, {
      slug,
      statuses: [],
      checkRuns: [],
      hooks: [],
      rules: [],
      activity: [],
      methods: ["merge", "rebase", "squash"],
      ...fields,
    });

  if (!instance.installations.has(owner)) instance.installations.set(owner, instance.nextId());
  const origin = await create({ owner, webhooks });
  const workingCopy = await createWorkingCopy(instance.dir);
  await workingCopy.push({ remote: origin.gitDir, branch: "main" }, options.files);
  let fork: Promise<Repository> | undefined;

  async function push(source: Repository, branch: string, files: Files, from = "main"): Promise<string> {
    const start = { remote: origin.gitDir, branch: from };
    const sha = await workingCopy.push({ remote: source.gitDir, branch }, files, start);
    await afterPush(source, branch);
    return sha;
  }

  function afterPush(source: Repository, branch: string): Promise<void> {
    return origin.inTurn(() =>
      announcePush(instance, source, branch).then(() => advanceQueue(instance, origin)),
    );
  }

  async function openPull(options: PullOptions): Promise<GithubPull> {
    const { files, branch = newBranchName(), base = "main", draft = false } = options;
    if (options.fork) fork ??= create({ owner: users.author, origin });
    const source = options.fork ? await fork : origin;
    await push(source, branch, files, base);
    const pull: Pull = {
      ...{ repository: origin, source, number: origin.pulls.length + 1, author: users.author },
      ...{ branch, base, baseCommit: "", head: "", open: true, draft, mergedBy: null, unsettledReads: 0 },
      ...{ labels: [], comments: [], reviews: [], threads: [] },
    };
    origin.pulls.push(pull);
    await followBranch(pull);
    await change(instance, pull, "opened");
    return drivePull(instance, pull, {
      push: (files) => push(source, branch, files),
      async rebase() {
        const onto = { remote: origin.gitDir, branch: pull.base };
        const sha = await workingCopy.rebase({ remote: source.gitDir, branch }, onto);
        await afterPush(source, branch);
        return sha;
      },
    });
  }

  return {
    id: `127.0.0.1/${owner}/${slug}`,
    fullName: `${owner}/${slug}`,
    model: origin,
    cloneUrl: cloneUrl(instance, origin),
    push: (branch, files, options) => push(origin, branch, files, options?.from),
    hasBranch: async (branch) => (await tipOf(origin, branch)) !== undefined,
    async requireStatuses(names) {
      origin.protection = {
        ...origin.protection,
        checks: names.map((context) => ({ context, app_id: null })),
      };
    },
    openPull,
    enableMergeQueue(options) {
      origin.queue = { isClassic: false, method: "merge", entries: [], holds: 0, ...options };
    },
    holdMergeQueue() {
      origin.queue.holds++;
      return () => {
        origin.queue.holds--;
        return origin.inTurn(() => advanceQueue(instance, origin));
      };
    },
    dropWebhooks: (during) => webhooks.drop(during),
    holdWebhooks: (during) => webhooks.hold(during),
    redeliverLastComment: () => webhooks.redeliverLastComment(),
    redeliverLastClose: () => webhooks.redeliverLastClose(),
  };
}

function drivePull(instance: Instance, pull: Pull, branch: Pick<TestPull, "push" | "rebase">): GithubPull {
  const { repository } = pull;
  const when = <T>(isPossible: () => boolean, action: () => Promise<T>) =>
    repository.inTurn(async () => {
      if (!isPossible()) throw new Error(`The state of pull request ${pull.number} does not allow that`);
      const result = await action();
      await advanceQueue(instance, repository);
      return result;
    });
  const whenOpen = <T>(action: () => Promise<T>) => when(() => pull.open, action);

  return {
    number: pull.number,
    url: pullUrl(instance, pull),
    branch: pull.branch,
    head: () => pull.head,
    ...branch,
    enqueue: () => whenOpen(async () => (await enqueue(instance, pull, pull.author)).group?.head ?? null),
    dequeue: () => whenOpen(() => dequeue(instance, pull)),
    mergeGroup: () => entryOf(pull)?.group?.head ?? null,
    comment: (text, as = "author") => addComment(instance, pull, users[as], text).announced,
    async review(as, verdict) {
      const state = verdict === "approve" ? "APPROVED" : "CHANGES_REQUESTED";
      if (users[as] !== pull.author)
        pull.reviews.push({ user: users[as], state, commit: pull.head, at: now() });
    },
    setStatus: async (context, state) => void repository.statuses.push({ sha: pull.head, context, state }),
    addLabel: (label) => change(instance, pull, "labeled", { labels: [...pull.labels, label] }),
    markReady: () => whenOpen(() => change(instance, pull, "ready_for_review", { draft: false })),
    async reactions() {
      const reactions = pull.comments.findLast(({ user }) => !isBot(user))?.reactions ?? [];
      return reactions.filter(({ user }) => isBot(user)).map(({ content }) => content);
    },
    mergedBy: async () => pull.mergedBy,
    botComments: async () =>
      pull.comments.filter(({ user }) => isBot(user)).map(({ id, body }) => ({ id: String(id), text: body })),
    statuses: async (sha = pull.head) =>
      Object.fromEntries(
        latestStatuses(repository, sha).map(({ context, state, description = "", target_url = "" }) => [
          context,
          { state: state === "error" ? "failure" : state, description, url: target_url },
        ]),
      ),
    retarget: (base) =>
      whenOpen(async () =>
        change(instance, pull, "edited", { base, baseCommit: await tipOf(repository, base) }),
      ),
    close: () => whenOpen(() => change(instance, pull, "closed", { open: false })),
    reopen: () =>
      when(
        () => !pull.open && !pull.mergedBy,
        () => followBranch(pull).then(() => change(instance, pull, "reopened", { open: true })),
      ),
    merge: (method = "merge", { deleteBranch = false } = {}) =>
      whenOpen(async () => {
        const commit = await merge(pull, method, pull.author);
        if (deleteBranch) await removeBranch(pull.source, pull.branch);
        await change(instance, pull, "closed");
        return commit;
      }),
  };
}

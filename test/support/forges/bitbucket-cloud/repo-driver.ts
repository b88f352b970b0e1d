// People's actions go straight to the model, so the request log and interceptors see only Landfall.
import { createWorkingCopy } from "../../../../scripts/lib/working-copy.ts";
import { authorUser, newBranchName, newRepoName } from "../names.ts";
import type { Files, PullOptions, RepoOptions, Role, TestPull, TestRepo, TestStatus } from "../types.ts";
import { WebhookSender } from "../webhook-sender.ts";
import { pullUrl } from "./json.ts";
import { mergePull } from "./merging.ts";
import { type Build, type Instance, type Pull, type Repository, strategies, type User } from "./model.ts";
import { addComment, afterPush, announce, catchUp, deliveryIdHeader, readHead } from "./pulls.ts";
import { createRepository, findCommit, putBuild } from "./repositories.ts";

const buildStates = { pending: "INPROGRESS", success: "SUCCESSFUL", failure: "FAILED" } as const;
const testStates = {
  INPROGRESS: "pending",
  SUCCESSFUL: "success",
  FAILED: "failure",
  STOPPED: "failure",
} as const;

type People = Record<Role, User>;

export async function createTestRepo(
  instance: Instance,
  people: People,
  options: RepoOptions,
): Promise<TestRepo> {
  const { author, maintainer, reader } = people;
  const slug = newRepoName();
  const webhooks = new WebhookSender(options.webhookUrl, [deliveryIdHeader]);
  const permissions: Repository["permissions"] = new Map();
  permissions.set(author, "write").set(maintainer, "admin").set(reader, "read").set(instance.bot, "write");
  const origin = await createRepository(instance, { fullName: `platform/${slug}`, permissions, webhooks });
  const events = ["created", "updated", "fulfilled", "rejected", "comment_created", "approved"];
  origin.hooks = [
    {
      url: options.webhookUrl,
      active: true,
      events: events.map((one) => `pullrequest:${one}`),
      secret_set: true,
    },
  ];
  const workingCopy = await createWorkingCopy(instance.dir);
  await workingCopy.push({ remote: origin.gitDir, branch: "main" }, options.files);
  let fork: Promise<Repository> | undefined;

  function personalFork(): Promise<Repository> {
    const permissions: Repository["permissions"] = new Map();
    permissions.set(author, "admin").set(instance.bot, "read");
    fork ??= createRepository(instance, { fullName: `${authorUser}/${slug}`, permissions, webhooks }, origin);
    return fork;
  }

  async function push(source: Repository, branch: string, files: Files, from = "main"): Promise<string> {
    const sha = await workingCopy.push({ remote: source.gitDir, branch }, files, {
      remote: origin.gitDir,
      branch: from,
    });
    await afterPush(instance, origin, source, branch);
    return sha;
  }

  async function openPull(options: PullOptions): Promise<TestPull> {
    const { files, branch = newBranchName(), base = "main", draft = false } = options;
    const source = options.fork ? await personalFork() : origin;
    await push(source, branch, files, base);
    const head = await readHead(source, branch, origin);
    const pull: Pull = {
      id: origin.pulls.length + 1,
      author,
      state: "OPEN",
      draft,
      updatedOn: 0,
      source,
      branch,
      heads: [head],
      target: origin,
      base,
      comments: [],
      verdicts: new Map(),
      strategy: null,
      activity: [],
    };
    origin.pulls.push(pull);
    await announce(instance, "created", pull, author);
    return drivePull(instance, people, pull, {
      push: (files) => push(source, branch, files),
      async rebase() {
        const onto = { remote: origin.gitDir, branch: pull.base };
        const sha = await workingCopy.rebase({ remote: source.gitDir, branch }, onto);
        await afterPush(instance, origin, source, branch);
        return sha;
      },
    });
  }

  return {
    id: `127.0.0.1/${origin.fullName}`,
    fullName: origin.fullName,
    cloneUrl: `${instance.baseUrl}/${origin.fullName}.git`,
    push: (branch, files, options) => push(origin, branch, files, options?.from),
    hasBranch: async (branch) => (await findCommit(origin, `refs/heads/${branch}`)) !== null,
    // Bitbucket Cloud cannot name a build. It asks for a number of passed ones, and none failed or running.
    async requireStatuses(names) {
      origin.minimumBuilds = names.filter((name) => !name.startsWith("atlantis/")).length;
    },
    openPull,
    dropWebhooks: (during) => webhooks.drop(during),
    holdWebhooks: (during) => webhooks.hold(during),
    redeliverLastComment: () => webhooks.redeliverLastComment(),
    redeliverLastClose: () => webhooks.redeliverLastClose(),
  };
}

function drivePull(
  instance: Instance,
  people: People,
  pull: Pull,
  branch: Pick<TestPull, "push" | "rebase">,
): TestPull {
  async function change(event: string, from: Pull["state"], fields: Partial<Pull>): Promise<void> {
    if (pull.state !== from) throw new Error(`Pull request ${pull.id} is not ${from}`);
    await announce(instance, event, Object.assign(pull, fields), pull.author);
  }

  return {
    number: pull.id,
    url: pullUrl(instance, pull),
    branch: pull.branch,
    head: () => pull.heads[0],
    ...branch,
    comment: (text, as = "author") => addComment(instance, pull, people[as], text).announced,
    // Anyone who can read may review, the author too.
    review(as, verdict) {
      pull.verdicts.set(people[as], verdict === "approve" ? "approved" : "changes_requested");
      return announce(
        instance,
        verdict === "approve" ? "approved" : "changes_request_created",
        pull,
        people[as],
      );
    },
    setStatus: async (name, state) =>
      putBuild(pull.target, {
        commit: pull.heads[0],
        key: name,
        name,
        state: buildStates[state],
        url: instance.baseUrl,
      }),
    addLabel: () => Promise.reject(new Error("Bitbucket Cloud has no labels")),
    markReady: () => change("updated", "OPEN", { draft: false }),
    reactions: async () => [],
    mergedBy: async () => pull.strategy && strategies[pull.strategy],
    botComments: async () =>
      pull.comments
        .filter(({ user }) => user === instance.bot)
        .map(({ id, raw }) => ({ id: String(id), text: raw })),
    async statuses(sha = pull.heads[0]) {
      const builds = pull.target.builds.filter(({ commit }) => commit === sha);
      return Object.fromEntries(builds.map((build) => [build.name ?? build.key, toTestStatus(build)]));
    },
    retarget: (base) => change("updated", "OPEN", { base }),
    close: () => change("rejected", "OPEN", { state: "DECLINED" }),
    // The real one cannot reopen. This is here for the scenarios that all forges share.
    async reopen() {
      await catchUp(pull);
      await change("updated", "DECLINED", { state: "OPEN" });
    },
    async merge(method = "merge", { deleteBranch = false } = {}) {
      const strategy = Object.keys(strategies).find((name) => strategies[name] === method);
      await mergePull(instance, pull, pull.author, { strategy, closeBranch: deleteBranch });
      return pull.merge.commit;
    },
  };
}

function toTestStatus({ state, description = "", url }: Build): TestStatus {
  return { state: testStates[state], description, url };
}

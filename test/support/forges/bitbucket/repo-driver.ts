// The author's actions go straight to the model, so the request log and interceptors see only Landfall.
import { createWorkingCopy } from "../../../../scripts/lib/working-copy.ts";
import { newBranchName, newRepoName } from "../names.ts";
import type { Files, PullOptions, RepoOptions, Role, TestPull, TestRepo, TestStatus } from "../types.ts";
import { WebhookSender } from "../webhook-sender.ts";
import { addComment } from "./comments.ts";
import { cloneUrl, pullUrl } from "./json.ts";
import type { Build, Instance, Permission, Project, Pull, Repository, User } from "./model.ts";
import {
  declinePull,
  markPullReady,
  mergePull,
  openPull,
  reopenPull,
  rescopePulls,
  retargetPull,
  reviewPull,
} from "./pulls.ts";
import { createBranches, createRepository, deleteBranch, hasBranch, readRef } from "./repositories.ts";
import { deliveryIdHeader, pullEvents } from "./webhooks.ts";

const testStates: Record<Build["state"], TestStatus["state"]> = {
  INPROGRESS: "pending",
  SUCCESSFUL: "success",
  FAILED: "failure",
  CANCELLED: "failure",
  UNKNOWN: "failure",
};

const buildStates = { pending: "INPROGRESS", success: "SUCCESSFUL", failure: "FAILED" } as const;

interface Setting {
  instance: Instance;
  people: Record<Role, User>;
  bot: User;
  project: Project;
  personalProject: Project;
  webhookSecret: string;
}

export interface BitbucketRepo extends TestRepo {
  /** One pull request for each change, far faster than one by one. */
  openPulls(changes: Record<string, string>[]): Promise<TestPull[]>;
}

export async function createTestRepo(setting: Setting, options: RepoOptions): Promise<BitbucketRepo> {
  const { instance, people, bot, project, personalProject, webhookSecret } = setting;
  const { author, maintainer, reader } = people;
  const slug = newRepoName();
  const webhooks = new WebhookSender(options.webhookUrl, [deliveryIdHeader]);
  const withBot = (permission: Permission) =>
    new Map<User, Permission>()
      .set(author, "REPO_ADMIN")
      .set(maintainer, permission)
      .set(reader, "REPO_READ")
      .set(bot, permission);

  const webhook = { webhooks, secret: webhookSecret };
  const origin = await createRepository(instance, {
    slug,
    project,
    permissions: withBot("REPO_WRITE"),
    webhook,
  });
  origin.hooks = [
    { url: options.webhookUrl, active: true, events: pullEvents, configuration: { secret: webhookSecret } },
  ];
  const workingCopy = await createWorkingCopy(instance.dir);
  await workingCopy.push({ remote: origin.gitDir, branch: "main" }, options.files);
  let fork: Promise<Repository> | undefined;

  function personalFork(): Promise<Repository> {
    fork ??= createRepository(instance, {
      slug,
      project: personalProject,
      permissions: withBot("REPO_READ"),
      origin,
    });
    return fork;
  }

  async function push(source: Repository, branch: string, files: Files, from = "main"): Promise<string> {
    const start = { remote: origin.gitDir, branch: from };
    const sha = await workingCopy.push({ remote: source.gitDir, branch }, files, start);
    await rescopePulls(instance, source, author);
    return sha;
  }

  async function openTestPull(options: PullOptions): Promise<TestPull> {
    const { files, branch = newBranchName(), base = "main", draft = false } = options;
    const source = options.fork ? await personalFork() : origin;
    await push(source, branch, files, base);
    const [from, to] = [await readRef(source, branch), await readRef(origin, base)];
    return drivePull(await openPull(instance, { author, from, to, draft }));
  }

  async function openPulls(changes: Record<string, string>[]): Promise<TestPull[]> {
    const to = await readRef(origin, "main");
    const pulls: TestPull[] = [];
    for (const from of await createBranches(to, changes))
      pulls.push(drivePull(await openPull(instance, { author, from, to, draft: false })));
    return pulls;
  }

  function drivePull(pull: Pull): TestPull {
    const { repository: source, branch } = pull.from;
    return {
      number: pull.id,
      url: pullUrl(instance, pull),
      branch,
      head: () => pull.from.commit,
      push: (files) => push(source, branch, files),
      async rebase() {
        const onto = { remote: origin.gitDir, branch: pull.to.branch };
        const sha = await workingCopy.rebase({ remote: source.gitDir, branch }, onto);
        await rescopePulls(instance, source, author);
        return sha;
      },
      comment: (text, as = "author") => addComment(instance, pull, { author: people[as], text }).announced,
      async review(as, verdict) {
        if (people[as] === pull.author) return;
        reviewPull(instance, pull, people[as], verdict === "approve" ? "APPROVED" : "NEEDS_WORK");
      },
      async setStatus(key, state) {
        const build = { key, parent: key, state: buildStates[state], url: "https://ci.example.test/" };
        origin.builds.push({ ...build, commit: pull.from.commit, dateAdded: Date.now() });
      },
      addLabel: () => Promise.reject(new Error("Bitbucket has no labels on pull requests")),
      markReady: () => markPullReady(instance, pull, author),
      async reactions() {
        const reactions = pull.comments.findLast((comment) => comment.author !== bot)?.reactions ?? [];
        return reactions.filter(({ user }) => user === bot).map(({ emoticon }) => emoticon);
      },
      mergedBy: async () => pull.mergedBy ?? null,
      botComments: async () =>
        pull.comments
          .filter((comment) => comment.author === bot)
          .map(({ id, text }) => ({ id: String(id), text })),
      async statuses(sha = pull.from.commit) {
        const builds = origin.builds.filter(({ commit }) => commit === sha);
        return Object.fromEntries(builds.map((build) => [build.key, toTestStatus(build)]));
      },
      retarget: (base) => retargetPull(instance, pull, author, base),
      close: () => declinePull(instance, pull, author),
      reopen: () => reopenPull(instance, pull, author),
      async merge(method, options) {
        const commit = await mergePull(instance, pull, author, method);
        if (options?.deleteBranch) await deleteBranch(source, branch);
        return commit;
      },
    };
  }

  return {
    id: `127.0.0.1/${project.name}/${slug}`,
    fullName: `${project.key}/${slug}`,
    cloneUrl: cloneUrl(instance, origin),
    push: (branch, files, options) => push(origin, branch, files, options?.from),
    hasBranch: (branch) => hasBranch(origin, branch),
    async requireStatuses(keys) {
      origin.checks.requiredBuilds = [{ branch: "main", keys }];
    },
    openPull: openTestPull,
    openPulls,
    dropWebhooks: (during) => webhooks.drop(during),
    holdWebhooks: (during) => webhooks.hold(during),
    redeliverLastComment: () => webhooks.redeliverLastComment(),
    redeliverLastClose: () => webhooks.redeliverLastClose(),
  };
}

function toTestStatus({ state, description, url }: Build): TestStatus {
  return { state: testStates[state], description: description ?? "", url };
}

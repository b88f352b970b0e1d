import type { GiteaClient, GiteaStatus } from "../../../scripts/lib/gitea-client.ts";
import type { WorkingCopy } from "../../../scripts/lib/working-copy.ts";
import type { GiteaRelay } from "./gitea-relay.ts";
import { authorUser, botUser, newBranchName } from "./names.ts";
import type { Files, PullOptions, TestPull, TestRepo, TestStatus } from "./types.ts";

interface Parts {
  baseUrl: string;
  repo: string;
  client: GiteaClient;
  relay: GiteaRelay;
  workingCopy: WorkingCopy;
}

interface TrackedPull {
  number: number;
  url: string;
  /** The repository that holds the branch. */
  source: string;
  branch: string;
  head: string;
  open: boolean;
}

export function driveGiteaRepo({ baseUrl, repo, client, relay, workingCopy }: Parts): TestRepo {
  const pulls: TrackedPull[] = [];
  let fork: Promise<string> | undefined;

  const pullEvent = (number: number, action: string, head?: string) =>
    relay.passed(
      `pull request ${number} ${action}`,
      ({ action: seen, pull_request: pull }) =>
        seen === action && pull?.number === number && (!head || pull.head.sha === head),
    );

  async function push(source: string, branch: string, files: Files, from = "main"): Promise<string> {
    const start = { remote: client.remote(repo), branch: from };
    const sha = await workingCopy.push({ remote: client.remote(source), branch }, files, start);
    if (source === repo) await relay.passed(`the push to ${branch}`, (event) => event.after === sha);
    for (const pull of pulls.filter((pull) => pull.source === source && pull.branch === branch)) {
      pull.head = sha;
      if (pull.open) await pullEvent(pull.number, "synchronized", sha);
    }
    return sha;
  }

  async function openPull(options: PullOptions): Promise<TestPull> {
    const { files, branch = newBranchName(), base = "main" } = options;
    if (options.fork) fork ??= client.fork(repo);
    const source = options.fork && fork ? await fork : repo;
    const head = await push(source, branch, files, base);
    const { number, html_url: url } = await client.openPull(repo, {
      // Gitea knows a draft by its title.
      title: `${options.draft ? "WIP: " : ""}Merge ${branch}`,
      head: options.fork ? `${authorUser}:${branch}` : branch,
      base,
    });
    const pull = { number, url, source, branch, head, open: true };
    pulls.push(pull);
    await pullEvent(number, "opened");
    return drivePull(pull);
  }

  function drivePull(pull: TrackedPull): TestPull {
    const { number, url, source, branch } = pull;
    return {
      number,
      url,
      branch,
      head: () => pull.head,
      push: (files) => push(source, branch, files),
      async comment(text) {
        const { id } = await client.comment(repo, number, text);
        await relay.passed(`comment ${id}`, (event) => event.comment?.id === id);
      },
      async botComments() {
        const comments = await client.commentsBy(botUser, repo, number);
        return comments.map(({ id, body }) => ({ id: String(id), text: body }));
      },
      async statuses(sha = pull.head) {
        const statuses = await client.statuses(repo, sha);
        return Object.fromEntries(statuses.map((status) => [status.context, toTestStatus(status)]));
      },
      async retarget(base) {
        await client.editPull(repo, number, { base });
        await pullEvent(number, "edited");
      },
      async close() {
        await client.editPull(repo, number, { state: "closed" });
        pull.open = false;
        await pullEvent(number, "closed");
      },
      async reopen() {
        await client.editPull(repo, number, { state: "open" });
        pull.open = true;
        await pullEvent(number, "reopened");
      },
      async merge() {
        await client.merge(repo, number);
        pull.open = false;
        await pullEvent(number, "closed");
      },
    };
  }

  return {
    id: `127.0.0.1/${repo}`,
    cloneUrl: `${baseUrl}/${repo}.git`,
    push: (branch, files, options) => push(repo, branch, files, options?.from),
    openPull,
    dropWebhooks: (during) => relay.line.drop(during),
    holdWebhooks: (during) => relay.line.hold(during),
    redeliverLastComment: () => relay.line.redeliverLastComment(),
  };
}

function toTestStatus({ context, status, description, target_url: url }: GiteaStatus): TestStatus {
  if (status === "pending" || status === "success" || status === "failure") {
    return { state: status, description, url };
  }
  if (status === "error") return { state: "failure", description, url };
  // Gitea stores any word it is sent, so a wrong one has to be caught here.
  throw new Error(`The status ${context} has the unknown state "${status}"`);
}

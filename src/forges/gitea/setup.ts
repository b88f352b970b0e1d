import { z } from "zod";
import { sameUser } from "../../core/pull.ts";
import { isRefusal, nullOn } from "../api.ts";
import { path } from "../fields.ts";
import type { ConfiguredWebhook, MissingPermission, RepoSetup } from "../forge.ts";
import { repoPath } from "../github-compatible.ts";
import type { Client } from "./client.ts";

const accessSchema = z.object({
  archived: z.boolean(),
  empty: z.boolean(),
  has_pull_requests: z.boolean(),
  permissions: z.object({ push: z.boolean() }),
});

const branchSchema = z.object({ user_can_merge: z.boolean() });

const hookSchema = z.object({
  type: z.string(),
  active: z.boolean(),
  events: z.array(z.string()).nullable(),
  config: z.object({ url: z.string() }),
});

type Hook = z.output<typeof hookSchema>;

/** With their names on the settings page. `issue_comment` covers only plain issues. */
const EVENTS = {
  pull_request: "Pull Request",
  pull_request_sync: "Pull Request Synchronized",
  pull_request_label: "Pull Request Labeled",
  pull_request_comment: "Pull Request Comment",
};

/** The other types send a chat service's messages. */
const NATIVE_TYPES = ["gitea", "gogs", "forgejo"];

export function giteaSetup(api: Client, botUser: string): RepoSetup {
  const listHooks = (owner: string): Promise<Hook[] | null> =>
    api.list(`${owner}/hooks`, hookSchema.array()).catch(nullOn(403));

  async function ownersHooks(owner: string): Promise<Hook[] | null> {
    if (sameUser(owner, botUser)) return listHooks("/user");
    // Another person is no organization, and nobody else may list their webhooks.
    return listHooks(path`/orgs/${owner}`).catch(nullOn(404));
  }

  return {
    async permissions({ repo, defaultBranch }) {
      const root = repoPath(repo);
      const { archived, empty, has_pull_requests, permissions } = await api.get(root, accessSchema);
      // Gitea does not list a token's scopes. Any POST needs the write scope, and these two store nothing.
      const [pulls, branch, writesRepository, writesIssues, readsOrganization, readsUser] = await Promise.all(
        [
          api.get(`${root}/pulls?limit=1`, z.unknown()).catch(nullOn([403, 404])),
          api.get(root + path`/branches/${defaultBranch}`, branchSchema).catch(nullOn([403, 404])),
          hasScope(api.write("POST", `${root}/markdown`, { Text: "" })),
          hasScope(api.write("POST", `${root}/issues/0/comments`, {})),
          hasScope(api.get(path`/orgs/${repo.owner}`, z.unknown())),
          hasScope(api.get("/user", z.unknown())),
        ],
      );
      // An empty repository has no list of pull requests.
      const readsPulls = empty ? has_pull_requests : pulls !== null;
      const isKeptFromMerging = permissions.push && !archived && branch?.user_can_merge === false;
      const needs: [isMet: boolean, name: string, effect: string, isRequired: boolean][] = [
        [!archived, "Write to an archived repository", "Gitea takes no comment or status there.", true],
        [permissions.push, "Code: Write", "Landfall can set no status, and cannot merge.", true],
        [
          readsPulls,
          "Pull Requests: Read",
          "They are turned off or hidden from the account, so nothing is planned.",
          true,
        ],
        [writesRepository, "Scope write:repository", "Landfall can set no status, and cannot merge.", true],
        [writesIssues, "Scope write:issue", "Landfall cannot comment.", true],
        [!isKeptFromMerging, `Allowed to merge: ${defaultBranch}`, "Automerge is refused.", false],
        [readsOrganization, "Scope read:organization", "Landfall cannot tell who is in a team.", false],
        [readsUser, "Scope read:user", "Landfall cannot tell who owns the organization.", false],
      ];
      const missing = needs.flatMap(([isMet, name, effect, isRequired]): MissingPermission[] =>
        isMet ? [] : [{ name, effect, isRequired }],
      );
      return { missing, unknown: null };
    },

    async webhooks({ repo }) {
      const [own, owners, system] = await Promise.all([
        listHooks(repoPath(repo)),
        ownersHooks(repo.owner),
        // This list is not paged.
        api.get("/admin/hooks", hookSchema.array()).catch(nullOn(403)),
      ]);
      // System webhooks are rare and hidden from nearly every token, so they do not count as unknown.
      const hidden = [
        ...(own ? [] : ["the repository's webhooks, which only its administrators see"]),
        ...(owners ? [] : [`the webhooks of ${repo.owner}, which only an owner sees`]),
      ];
      return {
        webhooks: [own, owners, system].flatMap((hooks) => hooks ?? []).map(toWebhook),
        unknown: hidden.length > 0 ? `The token may not list ${hidden.join(", nor ")}.` : null,
      };
    },
  };
}

/** Gitea checks the scope first, so these other refusals mean that the token has it. */
async function hasScope(call: Promise<unknown>): Promise<boolean> {
  try {
    await call;
  } catch (error) {
    if (isRefusal(error, 403)) return false;
    if (!isRefusal(error, [404, 422, 423])) throw error;
  }
  return true;
}

function toWebhook({ type, active, events, config }: Hook): ConfiguredWebhook {
  const unsent = Object.entries(EVENTS).flatMap(([event, name]) => (events?.includes(event) ? [] : [name]));
  return {
    url: config.url,
    isActive: active,
    missingEvents: NATIVE_TYPES.includes(type)
      ? unsent
      : [`any event of the type Gitea (its type is ${type})`],
    hasSecret: null,
  };
}

import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { type Api, isRefusal, nullOn } from "../api.ts";
import { path } from "../fields.ts";
import type { ConfiguredWebhook, FoundRepo, MissingPermission, RepoSetup } from "../forge.ts";
import { list, projectPath } from "./client.ts";
import { accessLevel, DEVELOPER } from "./people.ts";
import { SIGNING_PREFIX } from "./webhooks.ts";

const accountSchema = z.object({ id: z.int(), is_admin: z.boolean().optional() });
const tokenSchema = z.object({ scopes: z.string().array() });
const branchSchema = z.object({ can_push: z.boolean(), developers_can_merge: z.boolean() });
const ownRightsSchema = z.object({ user: z.object({ can_merge: z.boolean() }) });
const featuresSchema = z.object({
  archived: z.boolean().optional(),
  merge_requests_enabled: z.boolean().optional(),
});
const namespaceSchema = z.object({ namespace: z.object({ kind: z.string() }) });

const hookSchema = z.object({
  url: z.string(),
  note_events: z.boolean().nullish(),
  merge_requests_events: z.boolean().nullish(),
  alert_status: z.string().default("executable"),
  // From GitLab 19.0.
  token_present: z.boolean().optional(),
  signing_token_present: z.boolean().optional(),
});

type Hook = z.output<typeof hookSchema>;

/** A permission that is missing, a sentence on one that cannot be told, or null. */
type Finding = MissingPermission | string | null;

export function gitlabSetup(api: Api, webhookSecret: string | undefined): RepoSetup {
  return {
    async permissions(found) {
      const findings = [
        await checkScopes(api),
        (await checkProject(api, found.repo)) ??
          (await checkRole(api, found.repo)) ??
          (await checkMerging(api, found)),
      ];
      return {
        missing: findings.filter((finding) => finding !== null && typeof finding !== "string"),
        unknown: findings.filter((finding) => typeof finding === "string").join(" ") || null,
      };
    },

    async webhooks({ repo }) {
      const own = await list(api, `${projectPath(repo.uid)}/hooks`, hookSchema).catch(nullOn(403));
      const hooks = own ?? [];
      const closedGroups: string[] = [];
      for (const group of await groupsAbove(api, repo)) {
        const found = await groupHooks(api, group);
        if (found) hooks.push(...found);
        else closedGroups.push(group);
      }
      const hidden = [
        !own && "the project (that takes a Maintainer)",
        closedGroups.length > 0 && `${closedGroups.join(", ")} (that takes a group's Owner)`,
      ].filter(Boolean);
      const unknown = [
        hidden.length > 0 && `The token may not list the webhooks of ${hidden.join(" or of ")}.`,
        hooks.some(({ url }) => url.includes("{")) &&
          "GitLab does not show the masked parts of a webhook's address.",
      ].filter(Boolean);
      return {
        webhooks: hooks.map((hook) => toWebhook(hook, webhookSecret)),
        unknown: unknown.join(" ") || null,
      };
    },
  };
}

async function checkScopes(api: Api): Promise<Finding> {
  // Refused to an OAuth token and a fine-grained one, and by older versions.
  const token = await api.get("/personal_access_tokens/self", tokenSchema).catch(nullOn([400, 403, 404]));
  if (!token || token.scopes.includes("granular"))
    return "GitLab does not show this token's scopes. It must be able to comment, set statuses and clone.";
  if (token.scopes.includes("api")) return null;
  return { name: "Scope: api", effect: "Landfall cannot comment, set statuses or merge.", isRequired: true };
}

async function checkProject(api: Api, repo: Repo): Promise<Finding> {
  const { archived, merge_requests_enabled } = await api.get(projectPath(repo.uid), featuresSchema);
  if (archived)
    return {
      name: "Write to an archived project",
      effect: "GitLab takes no comment or status there.",
      isRequired: true,
    };
  if (merge_requests_enabled !== false) return null;
  const effect = "They are turned off or hidden from the account, so nothing is planned.";
  return { name: "Merge requests", effect, isRequired: true };
}

/** Asks for the membership, since the project's own `permissions` leave out invited groups. */
async function checkRole(api: Api, repo: Repo): Promise<Finding> {
  const { id, is_admin } = await api.get("/user", accountSchema);
  try {
    const level = await accessLevel(api, projectPath(repo.uid) + path`/members/all/${id}`);
    if (is_admin || (level ?? 0) >= DEVELOPER) return null;
    return { name: "Role: Developer", effect: "Landfall cannot set statuses or merge.", isRequired: true };
  } catch (error) {
    if (!isRefusal(error, 403)) throw error;
    return { name: "Member: Read", effect: "Landfall cannot tell who may give commands.", isRequired: true };
  }
}

async function checkMerging(api: Api, { repo, defaultBranch }: FoundRepo): Promise<Finding> {
  if (!defaultBranch) return null;
  const mayMerge = await mayMergeInto(api, projectPath(repo.uid), defaultBranch).catch(nullOn([403, 404]));
  if (mayMerge === null) return `GitLab does not show whether the account may merge into ${defaultBranch}.`;
  return mayMerge
    ? null
    : { name: `Allowed to merge: ${defaultBranch}`, effect: "Automerge is refused.", isRequired: false };
}

/** A branch's rules may name single accounts and groups. Only a merge request shows what they add up to. */
async function mayMergeInto(api: Api, project: string, branch: string): Promise<boolean | null> {
  const rules = await api.get(project + path`/repository/branches/${branch}`, branchSchema);
  if (rules.can_push || rules.developers_can_merge) return true;
  const [request] = await api.get(
    project + path`/merge_requests?target_branch=${branch}&per_page=1`,
    z.object({ iid: z.int() }).array(),
  );
  if (!request) return null;
  return (await api.get(project + path`/merge_requests/${request.iid}`, ownRightsSchema)).user.can_merge;
}

/** Their paths, from the top. */
async function groupsAbove(api: Api, repo: Repo): Promise<string[]> {
  const { namespace } = await api.get(projectPath(repo.uid), namespaceSchema);
  const names = namespace.kind === "group" ? repo.owner.split("/") : [];
  return names.map((_, index) => names.slice(0, index + 1).join("/"));
}

/** Null if the token may not list them. */
async function groupHooks(api: Api, group: string): Promise<Hook[] | null> {
  try {
    return await list(api, path`/groups/${group}/hooks`, hookSchema);
  } catch (error) {
    if (isRefusal(error, 403)) return null;
    if (!isRefusal(error, 404)) throw error;
    // If the group can be seen, this is the Community Edition, whose groups have no webhooks.
    const seen = await api
      .get(path`/groups/${group}?with_projects=false`, z.object({}))
      .catch(nullOn([403, 404]));
    return seen && [];
  }
}

function toWebhook(hook: Hook, secret: string | undefined): ConfiguredWebhook {
  const events = { Comments: hook.note_events, "Merge request events": hook.merge_requests_events };
  return {
    url: hook.url,
    // GitLab disables a webhook that keeps failing.
    isActive: hook.alert_status === "executable",
    missingEvents: Object.entries(events).flatMap(([name, isSent]) => (isSent ? [] : [name])),
    hasSecret: (secret?.startsWith(SIGNING_PREFIX) ? hook.signing_token_present : hook.token_present) ?? null,
  };
}

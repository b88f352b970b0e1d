import { z } from "zod";
import { isRefusal, nullOn } from "../api.ts";
import { path } from "../fields.ts";
import type { ConfiguredWebhook, FoundRepo, MissingPermission, RepoSetup } from "../forge.ts";
import { repoPath } from "../github-compatible.ts";
import type { Client } from "./client.ts";
import { type Credential, hookConfigSchema, type Identity, type Installation } from "./identity.ts";
import { hasMergeQueue } from "./merge-queue.ts";

interface Need extends MissingPermission {
  /** As an installation names it. */
  permission: string;
  level: string;
}

const NO_TEAMS = "Rules that name a team refuse everyone.";
const NO_CHECK_RUNS =
  "mergeable can be refused where the target branch requires a check run, such as a job of GitHub Actions.";

const NEEDS = {
  contents: need("contents", "Contents: read", true, "Nothing can be fetched."),
  pulls: need("pull_requests", "Pull requests: write", true, "Landfall cannot comment."),
  statuses: need("statuses", "Commit statuses: write", true, "Landfall cannot set statuses."),
  merging: need("contents", "Contents: write", false, "Automerge fails."),
  checks: need("checks", "Checks: read", false, NO_CHECK_RUNS),
  issues: need("issues", "Issues: read", false, "The App's own webhook cannot send comments."),
  members: need("members", "Members: read", false, NO_TEAMS),
  queues: need(
    "merge_queues",
    "Merge queues: read",
    false,
    "Entries of the merge queue time out waiting for Landfall's statuses.",
  ),
};

/** By their names on the settings page of a repository or an organization, and on that of an App. */
const EVENTS = [
  { event: "pull_request", name: "Pull requests", appName: "Pull request" },
  { event: "issue_comment", name: "Issue comments", appName: "Issue comment" },
  { event: "merge_group", name: "Merge groups", appName: "Merge group" },
];

const detailsSchema = z.object({
  private: z.boolean(),
  owner: z.object({ type: z.string() }),
  permissions: z.object({ push: z.boolean() }).optional(),
});

const hookSchema = z.object({ active: z.boolean(), events: z.string().array(), config: hookConfigSchema });

interface Facts extends FoundRepo {
  client: Client;
  credential: Credential;
  isPrivate: boolean;
  isInOrganization: boolean;
  /** The account's role, which may allow more than its token does. */
  accountMayPush: boolean;
  /** That of the default branch. */
  queue: "none" | "readable" | "hidden";
}

export function githubSetup(identity: Identity): RepoSetup {
  return {
    async permissions(found) {
      const facts = await readFacts(identity, found);
      const { credential } = facts;
      if (credential.kind === "app") return { missing: missingGrants(facts, credential), unknown: null };
      if (credential.kind === "classic")
        return {
          missing: [...missingRole(facts), ...missingScopes(facts, credential.scopes)],
          unknown: null,
        };
      return {
        missing: [...missingRole(facts), ...(await missingReads(facts))],
        unknown:
          "GitHub does not say what this token may write. It needs to write Pull requests and Commit statuses, and Contents for automerge.",
      };
    },

    webhooks: async (found) => listWebhooks(await readFacts(identity, found)),
  };
}

function need(permission: string, name: string, isRequired: boolean, effect: string): Need {
  return { permission, level: name.endsWith("write") ? "write" : "read", name, isRequired, effect };
}

function toMissing({ name, effect, isRequired }: Need): MissingPermission {
  return { name, effect, isRequired };
}

async function readFacts(identity: Identity, found: FoundRepo): Promise<Facts> {
  const client = await identity.clientFor(found.repo);
  const [credential, details, hasQueue] = await Promise.all([
    identity.credentialFor(found.repo),
    client.get(repoPath(found.repo), detailsSchema),
    hasMergeQueue(client, found.repo).catch(nullOn(403)),
  ]);
  return {
    ...found,
    client,
    credential,
    isPrivate: details.private,
    isInOrganization: details.owner.type === "Organization",
    accountMayPush: details.permissions?.push ?? false,
    queue: hasQueue === null ? "hidden" : hasQueue ? "readable" : "none",
  };
}

function missingGrants(
  { isInOrganization, queue }: Facts,
  { permissions }: Installation,
): MissingPermission[] {
  const { members, queues, ...always } = NEEDS;
  return [
    ...Object.values(always),
    ...(isInOrganization ? [members] : []),
    ...(queue === "none" ? [] : [queues]),
  ]
    .filter(({ permission, level }) => ![level, "write"].includes(permissions[permission] ?? ""))
    .map(toMissing);
}

/** An App's token has no account, and so no role. */
function missingRole({ credential, accountMayPush }: Facts): MissingPermission[] {
  if (accountMayPush || credential.kind === "app-token") return [];
  const effect = "Landfall cannot set statuses, or ask who may write.";
  return [{ name: "The Write role in the repository", effect, isRequired: true }];
}

function missingScopes({ isPrivate, isInOrganization }: Facts, scopes: string[]): MissingPermission[] {
  const lacks = (...anyOf: string[]): boolean => !anyOf.some((scope) => scopes.includes(scope));
  const missing: MissingPermission[] = [];
  if (lacks("repo") && (isPrivate || lacks("public_repo")))
    missing.push({
      name: "The scope repo",
      effect: "Landfall cannot comment or set statuses.",
      isRequired: true,
    });
  if (isInOrganization && lacks("read:org", "write:org", "admin:org"))
    missing.push({ name: "The scope read:org", effect: NO_TEAMS, isRequired: false });
  return missing;
}

/** For a token that does not list its permissions. What it may not read, it may not write either. */
async function missingReads(facts: Facts): Promise<MissingPermission[]> {
  const { client, repo, defaultBranch, credential, isInOrganization, queue } = facts;
  const commit = repoPath(repo) + path`/commits/${defaultBranch}`;
  const checks =
    credential.kind === "fine-grained"
      ? {
          ...NEEDS.checks,
          effect: `${NO_CHECK_RUNS} No fine-grained token can have this: use a classic token or an App.`,
        }
      : NEEDS.checks;
  const probes: [Need, string][] = [
    [NEEDS.contents, repoPath(repo) + path`/branches/${defaultBranch}`],
    [NEEDS.pulls, `${repoPath(repo)}/pulls?per_page=1`],
    [NEEDS.statuses, `${commit}/status?per_page=1`],
    [checks, `${commit}/check-runs?per_page=1`],
  ];
  if (isInOrganization) probes.push([NEEDS.members, path`/orgs/${repo.owner}/teams?per_page=1`]);
  const missing: Need[] = [];
  for (const [needed, probe] of probes) if (await isForbidden(client, probe)) missing.push(needed);
  return [...missing, ...(queue === "hidden" ? [NEEDS.queues] : [])].map(toMissing);
}

async function isForbidden(client: Client, probe: string): Promise<boolean> {
  try {
    await client.get(probe, z.unknown());
    return false;
  } catch (error) {
    // The others mean that the repository has no commits yet.
    if (!isRefusal(error, [403, 404, 409, 422])) throw error;
    return error.status === 403;
  }
}

async function listWebhooks(facts: Facts): ReturnType<RepoSetup["webhooks"]> {
  const { client, repo, credential, isInOrganization, queue } = facts;
  const needed = EVENTS.filter(({ event }) => event !== "merge_group" || queue !== "none");
  const toWebhook = (
    { active, events, config }: z.output<typeof hookSchema>,
    page: "name" | "appName",
  ): ConfiguredWebhook => ({
    url: config.url,
    isActive: active,
    missingEvents: needed
      .filter(({ event }) => !events.includes(event) && !events.includes("*"))
      .map((each) => each[page]),
    hasSecret: Boolean(config.secret),
  });

  const webhooks: ConfiguredWebhook[] = [];
  // An App whose webhook is switched off has no settings for it.
  const config = credential.kind === "app" && (await credential.readHookConfig());
  if (config) webhooks.push(toWebhook({ active: true, events: credential.events, config }, "appName"));
  const hidden = credential.kind === "app-token" ? ["the App"] : [];
  const lists = {
    "the repository": repoPath(repo),
    ...(isInOrganization && { "the organization": path`/orgs/${repo.owner}` }),
  };
  for (const [owner, ownerPath] of Object.entries(lists)) {
    const hooks = await client.list(`${ownerPath}/hooks`, hookSchema.array()).catch(nullOn([403, 404]));
    if (hooks) webhooks.push(...hooks.map((hook) => toWebhook(hook, "name")));
    else hidden.push(owner);
  }
  return {
    webhooks,
    unknown: hidden.length > 0 ? `The token may not list the webhooks of ${hidden.join(" or ")}.` : null,
  };
}

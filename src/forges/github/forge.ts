import type { Pull, PullRef } from "../../core/pull.ts";
import { ForgeError, isRefusal, type Reply } from "../api.ts";
import { branchRef, parseFullName, path, type RepoName, shorten } from "../fields.ts";
import type { Forge, ForgeDefinition, StatusUpdate } from "../forge.ts";
import { pullPath, repoPath, repositorySchema, toRepo } from "../github-dialect.ts";
import { retried } from "../patience.ts";
import type { Client, Identity } from "./client.ts";
import { githubMerging } from "./merging.ts";
import { githubPeople } from "./people.ts";
import { commentSchema, type PullReply, pullSchema } from "./schemas.ts";
import { chooseIdentity, settings } from "./settings.ts";
import { siteAt } from "./site.ts";
import { githubWebhooks, NAME } from "./webhooks.ts";

const NOT_FOUND_RETRIES_MS = [250, 750, 2_000];
const MAX_CONTEXT = 255;
const MAX_DESCRIPTION = 140;
const FOUR_BYTE_CHARACTERS = /[\u{10000}-\u{10ffff}]/gu;
const REACTIONS = ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"];

export const github: ForgeDefinition = {
  settings,
  create(context) {
    const given = context.sources.read(settings);
    const identity = chooseIdentity(given, context);
    if (!identity) return null;
    const forge = createForge(siteAt(given.ghHostname).web, identity, given.ghWebhookSecret);
    return { ...forge, teamRules: given.ghTeamAllowlist };
  },
};

function createForge(base: string, identity: Identity, webhookSecret: string | undefined): Forge {
  const clientOf = ({ repo }: PullRef): Promise<Client> => identity.clientFor(repo);
  const cloneUrl = ({ owner, name }: RepoName): string => base + path`/${owner}/${name}.git`;
  const commentsPath = (ref: PullRef): string => repoPath(ref.repo) + path`/issues/${ref.number}/comments`;
  const commentPath = (ref: PullRef, id: string): string => repoPath(ref.repo) + path`/issues/comments/${id}`;

  return {
    name: NAME,
    botUser: identity.botUser,
    baseUrl: base,
    markup: { limit: 65_536, rendersHtml: true },
    webhooks: githubWebhooks(webhookSecret),
    people: githubPeople(identity),
    merging: githubMerging(identity),

    whoAmI: () => identity.whoAmI(),

    async findRepo(fullName) {
      const name = parseFullName(fullName);
      if (!name) return null;
      try {
        const found = await (await identity.clientFor(name)).get(repoPath(name), repositorySchema);
        const repo = toRepo(NAME, found);
        return { repo, defaultBranch: found.default_branch, url: cloneUrl(repo) };
      } catch (error) {
        // An App gets this already when it looks for its installation.
        if (isRefusal(error, 404)) return null;
        throw error;
      }
    },

    async getPull(ref) {
      const { data, time } = await readPull(await clientOf(ref), ref);
      return { pull: toPull(data), forgeTime: time };
    },

    gitRefs(ref, pull) {
      const url = cloneUrl(ref.repo);
      // The pull ref follows a push only after a moment, so the branch is the better witness where there is one.
      const head = pull.fork ? `refs/pull/${ref.number}/head` : branchRef(pull.headBranch);
      return { base: { url, ref: branchRef(pull.baseBranch) }, head: { url, ref: head } };
    },

    async gitLogin(repo) {
      return { url: base, authorization: `Basic ${btoa(`x-access-token:${await identity.gitToken(repo)}`)}` };
    },

    async createComment(ref, text) {
      const client = await clientOf(ref);
      return String((await client.call("POST", commentsPath(ref), commentSchema, { body: text })).data.id);
    },

    editComment: async (ref, id, text) =>
      (await clientOf(ref)).write("PATCH", commentPath(ref, id), { body: text }),

    async findComment(ref, marker) {
      const self = (await identity.commenter()).toLowerCase();
      const comments = await (await clientOf(ref)).list(commentsPath(ref), commentSchema.array());
      const ours = comments.filter(({ user }) => user?.login.toLowerCase() === self);
      return ours.find(({ body }) => body.trimEnd().endsWith(marker))?.id.toString() ?? null;
    },

    async react(ref, id, emoji) {
      if (!REACTIONS.includes(emoji)) {
        throw new ForgeError(`GitHub has no reaction ${emoji}. It has ${REACTIONS.join(", ")}`, 422);
      }
      await (await clientOf(ref)).write("POST", `${commentPath(ref, id)}/reactions`, { content: emoji });
    },

    async setStatus(ref, status) {
      const client = await clientOf(ref);
      await client.write("POST", repoPath(ref.repo) + path`/statuses/${status.commit}`, statusBody(status));
    },
  };
}

/** A new pull request can be unknown to the API for some seconds after its webhook. */
function readPull(client: Client, ref: PullRef): Promise<Reply<PullReply>> {
  return retried(
    NOT_FOUND_RETRIES_MS,
    () => client.call("GET", pullPath(ref), pullSchema),
    (error) => isRefusal(error, 404),
  );
}

function toPull({ html_url, user, state, draft, labels, head, base }: PullReply): Pull {
  return {
    url: html_url,
    author: user.login,
    open: state === "open",
    draft,
    fork: head.repo?.id !== base.repo.id,
    labels: labels.map(({ name }) => name),
    head: head.sha,
    headBranch: head.ref,
    baseBranch: base.ref,
    headRepo: { owner: head.repo?.owner.login ?? "", name: head.repo?.name ?? "" },
  };
}

/** GitHub refuses four-byte characters, such as emoji, in both texts. */
function statusBody({ name, state, description, url }: StatusUpdate): object {
  const plain = description.replace(FOUR_BYTE_CHARACTERS, "?");
  return {
    context: shorten(name.replace(FOUR_BYTE_CHARACTERS, encodeURIComponent), MAX_CONTEXT),
    state,
    description: plain.length > MAX_DESCRIPTION ? `${plain.slice(0, MAX_DESCRIPTION - 1)}…` : plain,
    target_url: url,
  };
}

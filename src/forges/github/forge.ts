import { ForgeError } from "../api.ts";
import { basicAuth } from "../fields.ts";
import type { ForgeDefinition } from "../forge.ts";
import {
  commentSchema,
  commentsPath,
  findMarked,
  pullPath,
  sharedCalls,
  toMerge,
  toPull,
} from "../github-compatible.ts";
import { commitOf, endpointsAt, pullSchema, retryNotFound } from "./client.ts";
import { githubMergeQueue } from "./merge-queue.ts";
import { githubMerging } from "./merging.ts";
import { githubPeople } from "./people.ts";
import { chooseIdentity, settings } from "./settings.ts";
import { githubSetup } from "./setup.ts";
import { statusSetter } from "./statuses.ts";
import { githubWebhooks, NAME } from "./webhooks.ts";

const REACTIONS = ["+1", "-1", "laugh", "confused", "heart", "hooray", "rocket", "eyes"];

export const github: ForgeDefinition = {
  settings,
  create(context) {
    const given = context.sources.read(settings);
    const identity = chooseIdentity(given, context);
    if (!identity) return null;
    const base = endpointsAt(given.ghHostname).web;
    const shared = sharedCalls(NAME, base, identity.clientFor);
    const setStatus = statusSetter(identity);

    return {
      ...shared,
      name: NAME,
      hostType: 0,
      botUser: identity.botUser,
      baseUrl: base,
      teamRules: given.ghTeamAllowlist,
      markup: { limit: 65_536, rendersHtml: true },
      webhooks: githubWebhooks(given.ghWebhookSecret),
      people: githubPeople(identity),
      merging: githubMerging(identity),
      mergeQueue: githubMergeQueue(identity, base, setStatus),
      setup: githubSetup(identity),

      whoAmI: identity.whoAmI,

      async getPull(ref) {
        const client = await identity.clientFor(ref.repo);
        const { data, time } = await retryNotFound(() => client.call("GET", pullPath(ref), pullSchema));
        const pull = toPull(data, data.head.repo?.id !== data.base.repo.id);
        // Neither `base.sha` nor `head.sha` moves once the pull request is merged.
        if (data.merged)
          pull.merged = await toMerge(data, data.base.sha, (name) => commitOf(client, ref.repo, name));
        return { pull, forgeTime: time };
      },

      async gitLogin(repo) {
        return { url: base, authorization: basicAuth("x-access-token", await identity.gitToken(repo)) };
      },

      async findComment(ref, marker) {
        const author = await identity.commenter();
        const client = await identity.clientFor(ref.repo);
        return findMarked(await client.list(commentsPath(ref), commentSchema.array()), author, marker);
      },

      async react(ref, id, emoji) {
        if (!REACTIONS.includes(emoji)) {
          throw new ForgeError(`GitHub has no reaction ${emoji}. It has ${REACTIONS.join(", ")}`, 422);
        }
        await shared.react(ref, id, emoji);
      },

      setStatus: ({ repo }, status) => setStatus(repo, status),
    };
  },
};

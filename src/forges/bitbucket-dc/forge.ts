import { z } from "zod";
import { type Pull, sameUser, shortRef } from "../../core/pull.ts";
import { Api, ForgeError } from "../api.ts";
import { BITBUCKET_SETTINGS, BUILD_STATES, bitbucketAccount } from "../bitbucket-common.ts";
import { branchRef, cloneUrl, header, parseFullName, path, type RepoName, shorten } from "../fields.ts";
import type { ForgeDefinition } from "../forge.ts";
import { readMerge } from "./activities.ts";
import {
  CORE,
  commentSchema,
  errorTypeOf,
  list,
  pullPath,
  pullSchema,
  refuseIfArchived,
  repoPath,
  repositorySchema,
  sourceRef,
} from "./client.ts";
import { bitbucketMerging } from "./merging.ts";
import { bitbucketPeople } from "./people.ts";
import { bitbucketSetup } from "./setup.ts";
import { bitbucketWebhooks, NAME, toRepo } from "./webhooks.ts";

const defaultBranchSchema = z.object({ id: z.string() });

/** A plugin's activity may have any shape. */
const activitySchema = z.object({ comment: commentSchema.optional().catch(undefined) });

export const bitbucketDataCenter: ForgeDefinition = {
  settings: BITBUCKET_SETTINGS,
  create(context) {
    const given = bitbucketAccount(context, "data-center");
    if (!given) return null;
    const { account, baseUrl: base } = given;
    // Personal tokens also work with Basic, but project and repository tokens only with Bearer.
    const authorization = `Bearer ${account.token}`;
    // Some vetoes are known only by their words.
    const headers = { authorization, "x-atlassian-token": "no-check", "accept-language": "en" };
    const api = new Api(context.http, `${base}/rest`, headers, errorTypeOf);
    const host = new URL(base).hostname;
    const urlOf = ({ owner, name }: RepoName): string =>
      cloneUrl(`${base}/scm`, { owner: owner.toLowerCase(), name });

    return {
      name: NAME,
      hostType: 3,
      botUser: account.user,
      baseUrl: base,
      markup: { limit: 32_768, rendersHtml: false },
      webhooks: bitbucketWebhooks(host, account.webhookSecret),
      people: bitbucketPeople(api, account.user),
      merging: bitbucketMerging(api),
      setup: bitbucketSetup(api),

      gitLogin: async () => ({ url: `${base}/scm`, authorization }),

      async whoAmI() {
        // Anyone may read this, so only the header shows that the token was accepted.
        const { headers } = await api.call(
          "GET",
          `${CORE}/application-properties`,
          z.object({ version: z.string() }),
        );
        const name = header(headers, "x-ausername");
        if (name === undefined) throw new ForgeError(`${base} treated the request as anonymous`, 401);
        return decodeURIComponent(name);
      },

      async findRepo(fullName) {
        const name = parseFullName(fullName);
        const found = name && (await api.find(repoPath(name), repositorySchema));
        if (!found) return null;
        const repo = toRepo(host, found);
        const branch = await api.find(`${repoPath(repo)}/default-branch`, defaultBranchSchema);
        return { repo, defaultBranch: branch ? shortRef(branch.id) : "", url: urlOf(repo) };
      },

      async getPull(ref) {
        const { data, time } = await api.call("GET", pullPath(ref), pullSchema);
        const { fromRef, toRef } = data;
        const pull: Pull = {
          url: data.links.self[0].href,
          author: data.author.user.name,
          // Any other state, such as waiting in a merge queue, keeps its locks.
          open: !["MERGED", "DECLINED"].includes(data.state),
          draft: data.draft,
          fork: fromRef.repository.id !== toRef.repository.id,
          labels: [],
          head: fromRef.latestCommit,
          headBranch: shortRef(fromRef.id),
          baseBranch: shortRef(toRef.id),
          headRepo: { owner: fromRef.repository.project.key, name: fromRef.repository.slug },
        };
        if (data.state === "MERGED") pull.merged = await readMerge(api, ref, data);
        return { pull, forgeTime: time };
      },

      // refs/pull-requests/ is refreshed lazily, so the head comes from its own repository.
      gitRefs: (ref, pull) => ({
        base: { url: urlOf(ref.repo), ref: branchRef(pull.baseBranch) },
        head: { url: urlOf(pull.headRepo), ref: sourceRef(pull.headBranch) },
      }),

      async createComment(ref, text) {
        const { data } = await api
          .call("POST", `${pullPath(ref)}/comments`, commentSchema, { text })
          .catch(refuseIfArchived(api, ref.repo));
        return String(data.id);
      },

      async editComment(ref, id, text) {
        const commentPath = pullPath(ref) + path`/comments/${id}`;
        const { version } = await api.get(commentPath, commentSchema);
        await api.write("PUT", commentPath, { text, version }).catch(refuseIfArchived(api, ref.repo));
      },

      async findComment(ref, marker) {
        const isOurs = (name: string | undefined): boolean =>
          name !== undefined && sameUser(name, account.user);
        const found = (await list(api, `${pullPath(ref)}/activities`, activitySchema))
          .flatMap(({ comment }) => comment ?? [])
          .find(
            ({ author, text }) =>
              (isOurs(author.name) || isOurs(author.slug)) && text.trimEnd().endsWith(marker),
          );
        return found ? String(found.id) : null;
      },

      react: (ref, id, emoji) =>
        api
          .write("PUT", pullPath(ref, "/comment-likes/latest") + path`/comments/${id}/reactions/${emoji}`)
          .catch(refuseIfArchived(api, ref.repo)),

      setStatus({ repo }, { commit, branch, name, state, description, url }) {
        const key = shorten(name, 255);
        return api
          .write("POST", repoPath(repo) + path`/commits/${commit}/builds`, {
            key,
            // Required builds are matched on `parent`, not on `key`.
            parent: key,
            name: key,
            state: BUILD_STATES[state],
            description,
            url,
            ref: sourceRef(branch),
          })
          .catch(refuseIfArchived(api, repo));
      },
    };
  },
};

import { z } from "zod";
import { baseUrl, type SettingsTable, secret, userName } from "../../config/setting.ts";
import type { Pull, PullRef, Repo } from "../../core/pull.ts";
import { UserError } from "../../core/user-error.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { type Account, checkAccount } from "../account.ts";
import { Api, ForgeError } from "../api.ts";
import { branchRef, path, shorten } from "../fields.ts";
import type { Forge, ForgeDefinition } from "../forge.ts";
import { header } from "../signature.ts";
import { activitiesSchema, commentSchema, pullSchema } from "./schemas.ts";
import { bitbucketWebhooks, NAME } from "./webhooks.ts";

const CLOUD_URL = "https://api.bitbucket.org";
const BUILD_STATES = { pending: "INPROGRESS", success: "SUCCESSFUL", failure: "FAILED" } as const;

const settings = {
  bitbucketBaseUrl: {
    help: "URL of Bitbucket Data Center, with its context path",
    schema: baseUrl,
    default: CLOUD_URL,
  },
  bitbucketUser: { help: "The Bitbucket account that Landfall acts as", schema: userName },
  bitbucketToken: secret("That account's HTTP access token"),
  bitbucketWebhookSecret: secret("The secret of Bitbucket's webhook"),
} satisfies SettingsTable;

export const bitbucketDataCenter: ForgeDefinition = {
  settings,
  create({ sources, http, allowUnsigned }) {
    const given = sources.read(settings);
    const credentials = {
      user: given.bitbucketUser,
      token: given.bitbucketToken,
      webhookSecret: given.bitbucketWebhookSecret,
    };
    const account = checkAccount("bitbucket", credentials, allowUnsigned);
    if (account && given.bitbucketBaseUrl === CLOUD_URL) {
      throw new UserError(
        "--bitbucket-base-url means Bitbucket Cloud, which is not supported. Give the URL of your Data Center.",
      );
    }
    return account && createForge(given.bitbucketBaseUrl, account, http);
  },
};

function createForge(base: string, account: Account, http: HttpClient): Forge {
  // Personal tokens also work with Basic, but project and repository tokens only with Bearer.
  const authorization = `Bearer ${account.token}`;
  const api = new Api(http, `${base}/rest/api/1.0`, { authorization, "x-atlassian-token": "no-check" });
  const repoPath = (repo: Repo): string => path`/projects/${repo.owner}/repos/${repo.name}`;
  const pullPath = (ref: PullRef): string => repoPath(ref.repo) + path`/pull-requests/${ref.number}`;
  const cloneUrl = ({ owner, name }: Pull["headRepo"]): string =>
    base + path`/scm/${owner.toLowerCase()}/${name}.git`;

  return {
    name: NAME,
    botUser: account.user,
    baseUrl: base,
    markup: { limit: 32_768, rendersHtml: false },
    webhooks: bitbucketWebhooks(new URL(base).hostname, account.webhookSecret),

    gitLogin: { url: `${base}/scm`, authorization },

    async whoAmI() {
      // Anyone may read this, so only the header shows that the token was taken.
      const { headers } = await api.call("GET", "/application-properties", z.object({ version: z.string() }));
      const name = header(headers, "x-ausername");
      if (name === undefined) throw new ForgeError(`${base} treated the request as anonymous`, 401);
      return decodeURIComponent(name);
    },

    async getPull(ref) {
      const { data, time } = await api.call("GET", pullPath(ref), pullSchema);
      const { fromRef, toRef } = data;
      const pull: Pull = {
        url: data.links.self[0].href,
        author: data.author.user.name,
        open: data.state === "OPEN",
        draft: data.draft,
        fork: fromRef.repository.id !== toRef.repository.id,
        head: fromRef.latestCommit,
        headBranch: fromRef.id.replace(/^refs\/heads\//, ""),
        baseBranch: toRef.id.replace(/^refs\/heads\//, ""),
        headRepo: { owner: fromRef.repository.project.key, name: fromRef.repository.slug },
      };
      return { pull, forgeTime: time };
    },

    // refs/pull-requests/ is refreshed lazily, so the head comes from its own repository.
    gitSource: (ref, pull) => ({
      base: { url: cloneUrl(ref.repo), ref: branchRef(pull.baseBranch) },
      head: { url: cloneUrl(pull.headRepo), ref: sourceRef(pull.headBranch) },
      authorization,
    }),

    async createComment(ref, text) {
      return String((await api.call("POST", `${pullPath(ref)}/comments`, commentSchema, { text })).data.id);
    },

    async editComment(ref, id, text) {
      const commentPath = pullPath(ref) + path`/comments/${id}`;
      const { version } = (await api.call("GET", commentPath, commentSchema)).data;
      await api.write("PUT", commentPath, { text, version });
    },

    async findComment(ref, marker) {
      const isOurs = (name: string | undefined): boolean =>
        name?.toLowerCase() === account.user.toLowerCase();
      for (let start = 0; ; ) {
        const { data } = await api.call(
          "GET",
          `${pullPath(ref)}/activities?limit=100&start=${start}`,
          activitiesSchema,
        );
        const found = data.values
          .flatMap(({ comment }) => comment ?? [])
          .find(
            ({ author, text }) =>
              (isOurs(author.name) || isOurs(author.slug)) && text.trimEnd().endsWith(marker),
          );
        if (found) return String(found.id);
        if (data.isLastPage || !data.nextPageStart || data.nextPageStart <= start) return null;
        start = data.nextPageStart;
      }
    },

    setStatus(repo, { commit, branch, name, state, description, url }) {
      const key = shorten(name, 255);
      // Required builds are matched on `parent`, not on `key`.
      const build = {
        key,
        parent: key,
        name: key,
        state: BUILD_STATES[state],
        description,
        url,
        ref: sourceRef(branch),
      };
      return api.write("POST", repoPath(repo) + path`/commits/${commit}/builds`, build);
    },
  };
}

/** A pull request may come from a tag, whose ref is kept whole. */
function sourceRef(headBranch: string): string {
  return headBranch.startsWith("refs/tags/") ? headBranch : branchRef(headBranch);
}

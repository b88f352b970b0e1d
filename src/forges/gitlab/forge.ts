import { z } from "zod";
import { commaList, hostOrUrl, type SettingsTable, secret, userName } from "../../config/settings/setting.ts";
import { type Pull, type PullRef, sameUser } from "../../core/pull.ts";
import { UserError } from "../../core/user-error.ts";
import { Api, isRefusal, nullOn } from "../api.ts";
import {
  basicAuth,
  cloneUrl,
  parseFullName,
  path,
  refsInTarget,
  repoFromLink,
  splitFullName,
  webLink,
} from "../fields.ts";
import { checkAccount, type ForgeDefinition } from "../forge.ts";
import {
  isDraft,
  isFork,
  list,
  type MergeRequest,
  mergeRequestPath,
  mergeRequestRef,
  mergeRequestSchema,
  noteSchema,
  projectPath,
  projectSchema,
  userSchema,
} from "./client.ts";
import { readMerge } from "./merged.ts";
import { gitlabMerging } from "./merging.ts";
import { gitlabPeople } from "./people.ts";
import { gitlabSetup } from "./setup.ts";
import { setStatus } from "./statuses.ts";
import { gitlabWebhooks, NAME, SIGNING_PREFIX } from "./webhooks.ts";

const MIN_SIGNING_KEY_BYTES = 16;
const ZERO_WIDTH_SPACE = "\u200b";

const settings = {
  gitlabHostname: {
    help: "Host of GitLab, with its path if it has one; https:// unless a scheme is given",
    schema: hostOrUrl,
    default: "gitlab.com",
  },
  gitlabUser: { help: "The GitLab account that Landfall acts as", schema: userName },
  gitlabToken: secret("That account's access token, with the api scope"),
  gitlabWebhookSecret: secret("The secret token of GitLab's webhook, or its signing token (whsec_...)"),
  gitlabGroupAllowlist: {
    help: "Which GitLab groups may give which commands, as group:command, separated by commas",
    schema: commaList,
    default: "",
  },
} satisfies SettingsTable;

const repositorySchema = z.object({
  id: z.int(),
  path_with_namespace: z.string(),
  http_url_to_repo: webLink,
  default_branch: z.string().nullish(),
  empty_repo: z.boolean().optional(),
});

const reactionSchema = z.object({ user: userSchema });

export const gitlab: ForgeDefinition = {
  settings,
  create({ sources, http, allowUnsigned }) {
    const given = sources.read(settings);
    const { gitlabUser: user, gitlabToken: token, gitlabWebhookSecret: webhookSecret } = given;
    const account = checkAccount("gitlab", { user, token, webhookSecret }, allowUnsigned);
    if (!account) return null;
    checkSigningToken(webhookSecret);
    const base = given.gitlabHostname;
    const api = new Api(http, `${base}/api/v4`, { authorization: `Bearer ${account.token}` });
    const notesPath = (ref: PullRef): string => `${mergeRequestPath(ref)}/notes`;

    return {
      name: NAME,
      hostType: 1,
      botUser: account.user,
      baseUrl: base,
      teamRules: given.gitlabGroupAllowlist,
      // GitLab takes a million characters. This leaves room to neutralise quick actions, and keeps its page quick.
      markup: { limit: 200_000, rendersHtml: true },
      webhooks: gitlabWebhooks(account.webhookSecret),
      people: gitlabPeople(api, account.user),
      merging: gitlabMerging(api, account.user),
      setup: gitlabSetup(api, account.webhookSecret),

      whoAmI: async () => (await api.get("/user", userSchema)).username,

      async findRepo(fullName) {
        const found =
          parseFullName(fullName, { nested: true }) &&
          (await api.find(projectPath(fullName), repositorySchema));
        if (!found) return null;
        const repo = repoFromLink(NAME, String(found.id), found.http_url_to_repo, found.path_with_namespace);
        // An empty repository names the branch that it would have.
        const defaultBranch = found.empty_repo ? "" : (found.default_branch ?? "");
        return { repo, defaultBranch, url: cloneUrl(base, repo) };
      },

      async getPull(ref) {
        const { data, time } = await api.call("GET", mergeRequestPath(ref), mergeRequestSchema);
        const pull: Pull = {
          url: data.web_url,
          author: data.author.username,
          // It is locked while GitLab tries to merge it, and is open again if that fails.
          open: data.state === "opened" || data.state === "locked",
          draft: isDraft(data),
          fork: isFork(data),
          labels: data.labels,
          head: data.sha ?? "",
          headBranch: data.source_branch,
          baseBranch: data.target_branch,
          headRepo: await headRepo(api, ref, data),
        };
        if (data.state === "merged") pull.merged = await readMerge(api, ref, data);
        return { pull, forgeTime: time };
      },

      gitRefs: (ref, pull) => refsInTarget(cloneUrl(base, ref.repo), pull, mergeRequestRef(ref)),

      gitLogin: async () => ({ url: base, authorization: basicAuth("oauth2", account.token) }),

      async createComment(ref, text) {
        const { data } = await api.call("POST", notesPath(ref), noteSchema, {
          body: withoutQuickActions(text),
        });
        return String(data.id);
      },

      editComment: (ref, id, text) =>
        api.write("PUT", notesPath(ref) + path`/${id}`, { body: withoutQuickActions(text) }),

      async findComment(ref, marker) {
        // Oldest first, so that a new note does not shift the pages.
        const notes = await list(api, notesPath(ref), noteSchema, { sort: "asc" });
        const ours = notes.filter(({ system, author }) => !system && sameUser(author.username, account.user));
        return ours.find(({ body }) => body.trimEnd().endsWith(marker))?.id.toString() ?? null;
      },

      async react(ref, id, emoji) {
        const reactionsPath = notesPath(ref) + path`/${id}/award_emoji`;
        await api.write("POST", reactionsPath, { name: emoji }).catch(async (error: unknown) => {
          if (!isRefusal(error, [400, 404])) throw error;
          // GitLab refuses a repeated reaction with the same status as an invalid one. Names are not compared,
          // since it stores an alias such as +1 under another name.
          const reactions = await list(api, reactionsPath, reactionSchema);
          if (!reactions.some(({ user }) => sameUser(user.username, account.user))) throw error;
        });
      },

      setStatus: (ref, status) => setStatus(api, ref, status, account.user),
    };
  },
};

/** Decoding skips what is not base64, so a mangled token could leave a key that anyone can guess. */
function checkSigningToken(token: string | undefined): void {
  if (!token?.startsWith(SIGNING_PREFIX)) return;
  if (Buffer.from(token.slice(SIGNING_PREFIX.length), "base64").length >= MIN_SIGNING_KEY_BYTES) return;
  throw new UserError("--gitlab-webhook-secret is not a whole signing token. Copy it again.");
}

/** Empty for a fork that is gone, or that the token cannot see. */
async function headRepo(api: Api, { repo }: PullRef, request: MergeRequest): Promise<Pull["headRepo"]> {
  if (!isFork(request)) return { owner: repo.owner, name: repo.name };
  const id = request.source_project_id;
  const fork = id === null ? null : await api.get(projectPath(id), projectSchema).catch(nullOn([403, 404]));
  return fork ? splitFullName(fork.path_with_namespace) : { owner: "", name: "" };
}

/**
 * GitLab runs a line such as `/merge` as whoever posts it. Whether a fence protects it differs between versions, so
 * a slash that begins a line gets an invisible character before it, unless it opens a comment in code.
 * The text grows by half at most.
 */
function withoutQuickActions(text: string): string {
  // GitLab deletes carriage returns before it parses a note, so one could hide a slash from the pattern below.
  return text.replace(/\r\n?/g, "\n").replace(/^[ \t\f\v\0]*(?=\/(?![/*]))/gm, `$&${ZERO_WIDTH_SPACE}`);
}

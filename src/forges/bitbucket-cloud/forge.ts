import { z } from "zod";
import { GATE_SETTINGS } from "../../config/settings/gates.ts";
import { SERVER_SETTINGS } from "../../config/settings/server.ts";
import { baseUrl, type SettingsTable, secret, toggle, userName } from "../../config/settings/setting.ts";
import { UserError } from "../../core/user-error.ts";
import { Api, nullOn } from "../api.ts";
import { BITBUCKET_SETTINGS, BUILD_STATES, bitbucketAccount } from "../bitbucket-common.ts";
import { basicAuth, branchRef, cloneUrl, parseFullName, path, shorten } from "../fields.ts";
import { checkAccount, type ForgeDefinition } from "../forge.ts";
import { API_VERSION, list, pullPath, repoPath, repositorySchema } from "./client.ts";
import { cloudMerging } from "./merging.ts";
import { cloudPeople } from "./people.ts";
import { pullReader } from "./pulls.ts";
import { cloudSetup } from "./setup.ts";
import { cloudWebhooks, NAME, toRepo } from "./webhooks.ts";

/** The names that git takes in place of a user's, for each kind of token. */
const ACCESS_TOKEN_USER = "x-token-auth";
const API_TOKEN_USER = "x-bitbucket-api-token-auth";

/** A host name with a dot in it, which an IPv4 address is too, or an IPv6 address. */
const LINK_HOST = /^([a-z\d-]+(\.[a-z\d-]+)+\.?|\[.+\])$/;

const settings = {
  bitbucketApiUser: {
    help: `The email address that goes with a Bitbucket Cloud API token; for an access token, set --bitbucket-user to ${ACCESS_TOKEN_USER} instead`,
    schema: z.string().optional(),
  },
  bitbucketCloudUser: {
    help: "--bitbucket-user for Bitbucket Cloud, on a server that also serves Data Center",
    schema: userName,
  },
  bitbucketCloudToken: secret("That account's token"),
  bitbucketCloudWebhookSecret: secret("The secret of Bitbucket Cloud's webhook, with --bitbucket-cloud-user"),
  bitbucketCloudApiUrl: {
    help: "Where to reach Bitbucket Cloud's API, if through a gateway",
    schema: baseUrl,
    default: "https://api.bitbucket.org",
  },
  bitbucketCloudGitUrl: {
    help: "Where to reach Bitbucket Cloud's repositories, if through a gateway",
    schema: baseUrl,
    default: "https://bitbucket.org",
  },
  bitbucketCloudCountOwnBuilds: toggle(
    false,
    "Count Landfall's own statuses towards Bitbucket Cloud's minimum number of successful builds",
  ),
} satisfies SettingsTable;

const SERVER_WIDE = {
  atlantisUrl: SERVER_SETTINGS.atlantisUrl,
  anyoneMayComment: GATE_SETTINGS.anyoneMayComment,
  trustedUsers: GATE_SETTINGS.trustedUsers,
};

const ownUserSchema = z.object({ account_id: z.string(), username: z.string().optional() });

const commentSchema = z.object({
  id: z.int(),
  content: z.object({ raw: z.string().nullish() }),
  deleted: z.boolean().default(false),
  user: z.object({ account_id: z.string().nullish(), type: z.string().optional() }).nullish(),
});

const foundRepoSchema = repositorySchema.extend({ mainbranch: z.object({ name: z.string() }).nullish() });

export const bitbucketCloud: ForgeDefinition = {
  settings: { ...BITBUCKET_SETTINGS, ...settings },
  create(context) {
    const given = context.sources.read(settings);
    const {
      bitbucketCloudUser: user,
      bitbucketCloudToken: token,
      bitbucketCloudWebhookSecret: webhookSecret,
    } = given;
    const own = checkAccount("bitbucket-cloud", { user, token, webhookSecret }, context.allowUnsigned);
    const shared = bitbucketAccount(context, "cloud")?.account;
    if (own && shared) {
      throw new UserError(
        "--bitbucket-user and --bitbucket-cloud-user both name an account on Bitbucket Cloud. If the first is for Data Center, set --bitbucket-base-url.",
      );
    }
    const account = own ?? shared;
    if (!account) return null;
    const { atlantisUrl, anyoneMayComment, trustedUsers } = context.sources.read(SERVER_WIDE);
    checkStatusUrl(atlantisUrl);

    const { bitbucketCloudApiUrl: apiUrl, bitbucketCloudGitUrl: gitUrl } = given;
    const isAccessToken = account.user === ACCESS_TOKEN_USER;
    const authorization = isAccessToken
      ? `Bearer ${account.token}`
      : basicAuth(given.bitbucketApiUser || account.user, account.token);
    // Git refuses the email address that the API demands.
    const gitUser = account.user.includes("@") ? API_TOKEN_USER : account.user;

    const api = new Api(context.http, apiUrl + API_VERSION, { authorization });
    // Undefined until asked, and null while Bitbucket has not said.
    let ownId: string | null | undefined = isAccessToken ? null : undefined;

    return {
      name: NAME,
      hostType: 2,
      botUser: account.user,
      baseUrl: apiUrl,
      // Bitbucket Cloud refuses very large comments but publishes no limit, so this is Data Center's.
      markup: { limit: 32_768, rendersHtml: false },
      webhooks: cloudWebhooks(account.webhookSecret),
      people: cloudPeople(api),
      merging: cloudMerging(api, given.bitbucketCloudCountOwnBuilds),
      setup: cloudSetup(api, !anyoneMayComment && trustedUsers.length === 0),

      async whoAmI() {
        const user = await readOwnUser(api);
        // Where the configured user is no username, there is nothing to compare one with.
        return isAccessToken || gitUser === API_TOKEN_USER ? null : (user?.username ?? null);
      },

      async findRepo(fullName) {
        const name = parseFullName(fullName);
        const found = name && (await api.find(repoPath(name), foundRepoSchema));
        if (!found) return null;
        const repo = toRepo(found);
        return { repo, defaultBranch: found.mainbranch?.name ?? "", url: cloneUrl(gitUrl, repo) };
      },

      getPull: pullReader(api),

      // There are no pull request refs, so a fork's branch comes from the fork.
      gitRefs: (ref, pull) => ({
        base: { url: cloneUrl(gitUrl, ref.repo), ref: branchRef(pull.baseBranch) },
        head: {
          url: cloneUrl(gitUrl, pull.fork ? pull.headRepo : ref.repo),
          ref: branchRef(pull.headBranch),
        },
      }),

      gitLogin: async () => ({ url: gitUrl, authorization: basicAuth(gitUser, account.token) }),

      async createComment(ref, raw) {
        const { data } = await api.call("POST", `${pullPath(ref)}/comments`, commentSchema, {
          content: { raw },
        });
        ownId = data.user?.account_id ?? ownId;
        return String(data.id);
      },

      editComment: (ref, id, raw) =>
        api.write("PUT", pullPath(ref) + path`/comments/${id}`, { content: { raw } }),

      async findComment(ref, marker) {
        const comments = await list(api, `${pullPath(ref)}/comments?pagelen=100`, commentSchema);
        const marked = comments.filter(
          ({ deleted, content }) => !deleted && content.raw?.trimEnd().endsWith(marker),
        );
        if (marked.length === 0) return null;
        if (ownId === undefined) ownId = (await readOwnUser(api))?.account_id ?? null;
        // An access token learns its account from its first comment. Until then, any app's comment matches.
        const ours = marked.find(({ user }) =>
          ownId ? user?.account_id === ownId : isAccessToken && user?.type === "app_user",
        );
        return ours ? String(ours.id) : null;
      },

      react: async () => undefined,

      setStatus: (ref, { commit, branch, name, state, description, url }) =>
        api.write("POST", repoPath(ref.repo) + path`/commit/${commit}/statuses/build`, {
          key: shorten(name, 40),
          name: shorten(name, 255),
          state: BUILD_STATES[state],
          description,
          url,
          refname: branch,
        }),
    };
  },
};

/** Every status links to this address, and Bitbucket refuses one whose link it does not take for a URL. */
function checkStatusUrl(url: string | undefined): void {
  const why = "Bitbucket Cloud refuses a status unless its link has a full domain name or an IP address";
  const fix = "Give the address at which people reach this server, such as https://landfall.example.com.";
  if (url === undefined) throw new UserError(`--atlantis-url is not set. ${why}. ${fix}`);
  const { hostname } = new URL(url);
  if (!LINK_HOST.test(hostname))
    throw new UserError(`--atlantis-url has the host ${hostname}. ${why}. ${fix}`);
}

/** Null for an access token, or an API token without read:user. A wrong token gets 401. */
function readOwnUser(api: Api): Promise<z.output<typeof ownUserSchema> | null> {
  return api.get("/user", ownUserSchema).catch(nullOn(403));
}

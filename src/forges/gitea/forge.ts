import { z } from "zod";
import { baseUrl, type SettingsTable, secret, userName, wholeNumber } from "../../config/settings/setting.ts";
import { nullOn } from "../api.ts";
import { basicAuth } from "../fields.ts";
import { checkAccount, type ForgeDefinition } from "../forge.ts";
import { commentSchema, commentsPath, findMarked, sharedCalls, userSchema } from "../github-compatible.ts";
import { Client } from "./client.ts";
import { giteaMerging } from "./merging.ts";
import { giteaPeople } from "./people.ts";
import { readPull } from "./pulls.ts";
import { giteaSetup } from "./setup.ts";
import { giteaWebhooks, NAME } from "./webhooks.ts";

const settings = {
  giteaBaseUrl: {
    help: "URL of Gitea, with its path if it has one",
    schema: baseUrl,
    default: "https://gitea.com",
  },
  giteaUser: { help: "The Gitea account that Landfall acts as", schema: userName },
  giteaToken: secret("That account's access token"),
  giteaWebhookSecret: secret("The secret of Gitea's webhook"),
  giteaPageSize: {
    help: "How many items to ask Gitea for at a time",
    schema: wholeNumber(0, 1000).transform((size) => size || 30),
    default: "30",
  },
} satisfies SettingsTable;

export const gitea: ForgeDefinition = {
  settings,
  create({ sources, http, allowUnsigned }) {
    const given = sources.read(settings);
    const { giteaUser: user, giteaToken: token, giteaWebhookSecret: webhookSecret } = given;
    const account = checkAccount("gitea", { user, token, webhookSecret }, allowUnsigned);
    if (!account) return null;
    const base = given.giteaBaseUrl;
    const api = new Client(http, base, `token ${account.token}`, given.giteaPageSize);

    return {
      ...sharedCalls(NAME, base, async () => api),
      name: NAME,
      hostType: 5,
      botUser: account.user,
      baseUrl: base,
      // Gitea sets no limit of its own, but a larger comment makes its page slow.
      markup: { limit: 200_000, rendersHtml: true },
      webhooks: giteaWebhooks(account.webhookSecret),
      people: giteaPeople(api),
      merging: giteaMerging(api),
      setup: giteaSetup(api, account.user),

      // Its LFS server refuses the `token` scheme.
      gitLogin: async () => ({ url: base, authorization: basicAuth(account.user, account.token) }),

      async whoAmI() {
        const user = await api.get("/user", userSchema).catch(nullOn(403));
        // The 403 may only mean that the token lacks read:user. This needs no scope, yet refuses a disabled account.
        if (!user) await api.get("/version", z.unknown());
        return user?.login ?? null;
      },

      getPull: (ref) => readPull(api, ref),

      // This list is not paged.
      findComment: async (ref, marker) =>
        findMarked(await api.get(commentsPath(ref), commentSchema.array()), account.user, marker),
    };
  },
};

import { z } from "zod";
import { type Api, nullOn } from "../api.ts";
import { missingEvents } from "../bitbucket-common.ts";
import { path } from "../fields.ts";
import type { MissingPermission, RepoSetup } from "../forge.ts";
import { list, repoPath } from "./client.ts";
import { EVENTS } from "./webhooks.ts";

const webhookSchema = z.object({
  url: z.string(),
  active: z.boolean(),
  events: z.array(z.string()),
  secret_set: z.boolean().nullish(),
});

/** `asksWhoMayWrite` is false if the settings say so themselves. */
export function cloudSetup(api: Api, asksWhoMayWrite: boolean): RepoSetup {
  return {
    // No call tells every kind of token what it may do, so each permission is tried with a read that needs it.
    async permissions({ repo }) {
      const needs: Record<string, MissingPermission> = {
        [`${repoPath(repo)}/pullrequests`]: {
          name: "Pull requests: read",
          effect: "Landfall cannot read a pull request or comment on it.",
          isRequired: true,
        },
        [path`/workspaces/${repo.owner}/permissions/repositories/${repo.name}`]: {
          name: "Repository: admin",
          effect: "Landfall cannot tell who may write, so only --trusted-users count as writers.",
          isRequired: asksWhoMayWrite,
        },
      };
      const missing: MissingPermission[] = [];
      for (const [listPath, lack] of Object.entries(needs)) {
        if (!(await api.get(`${listPath}?pagelen=10`, z.object({})).catch(nullOn(403)))) missing.push(lack);
      }
      return {
        missing,
        unknown: "Only a merge shows whether the token has Pull requests: write, which automerge needs.",
      };
    },

    async webhooks({ repo }) {
      const read = (owner: string): Promise<z.output<typeof webhookSchema>[] | null> =>
        list(api, `${owner}/hooks?pagelen=100`, webhookSchema).catch(nullOn(403));
      const [own, shared] = await Promise.all([read(repoPath(repo)), read(path`/workspaces/${repo.owner}`)]);
      const webhooks = [...(own ?? []), ...(shared ?? [])].map(({ url, active, events, secret_set }) => ({
        url,
        isActive: active,
        missingEvents: missingEvents(EVENTS, events),
        hasSecret: secret_set ?? null,
      }));
      const hidden = [...(own ? [] : ["the repository's"]), ...(shared ? [] : ["the workspace's"])].join(
        " or ",
      );
      const unknown = `The token may not list ${hidden} webhooks. That takes an administrator, and the scope to read webhooks.`;
      return { webhooks, unknown: hidden ? unknown : null };
    },
  };
}

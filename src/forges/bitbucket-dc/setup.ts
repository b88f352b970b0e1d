import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { type Api, nullOn } from "../api.ts";
import { missingEvents } from "../bitbucket-common.ts";
import type { MissingPermission, RepoSetup } from "../forge.ts";
import { CORE, list, repoPath, repositorySchema } from "./client.ts";
import { EVENTS } from "./webhooks.ts";

/** A public repository is found without even the first. */
const PERMISSIONS: Record<string, MissingPermission> = {
  REPO_READ: {
    name: "Repository: read",
    effect: "Landfall cannot comment or post statuses.",
    isRequired: true,
  },
  REPO_WRITE: { name: "Repository: write", effect: "Automerge cannot merge.", isRequired: false },
};

const webhookSchema = z.object({
  url: z.string(),
  active: z.boolean(),
  events: z.array(z.string()),
  configuration: z.object({ secret: z.string().nullish() }).nullish(),
});

export function bitbucketSetup(api: Api): RepoSetup {
  /** Unlike the repository's own list of permissions, this needs no administrator. */
  async function holds({ owner, uid }: Repo, permission: string): Promise<boolean> {
    const repos = await list(api, `${CORE}/repos`, repositorySchema, {
      projectkey: owner,
      permission,
      archived: "ALL",
    });
    return repos.some(({ id }) => String(id) === uid);
  }

  return {
    async permissions({ repo }) {
      const missing: MissingPermission[] = [];
      for (const [permission, lack] of Object.entries(PERMISSIONS)) {
        if (!(await holds(repo, permission))) missing.push(lack);
      }
      return {
        missing,
        unknown: "Only a pull request shows whether the branch permissions let automerge merge it.",
      };
    },

    async webhooks({ repo }) {
      const query = { scopeType: ["repository", "project"] };
      const found = await list(api, `${repoPath(repo)}/webhooks/search`, webhookSchema, query).catch(
        nullOn(403),
      );
      if (!found)
        return { webhooks: [], unknown: "Only a token with repository admin may list the webhooks." };
      const webhooks = found.map(({ url, active, events, configuration }) => ({
        url,
        isActive: active,
        missingEvents: missingEvents(EVENTS, events),
        hasSecret: configuration ? Boolean(configuration.secret) : null,
      }));
      return { webhooks, unknown: null };
    },
  };
}

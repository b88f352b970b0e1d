import { z } from "zod";
import { sameUser } from "../../core/pull.ts";
import { type Api, nullOn } from "../api.ts";
import type { People } from "../forge.ts";
import { CORE, list, userSchema } from "./client.ts";

const listedUserSchema = userSchema.extend({ active: z.boolean().default(true) });

const groupSchema = z.object({ name: z.string() });

export function bitbucketPeople(api: Api, botUser: string): People {
  /** `filter` matches any part of a name or an email address, so it only narrows the list. */
  async function isListed(user: string, query: Record<string, string>): Promise<boolean> {
    const found = await list(api, `${CORE}/users`, listedUserSchema, { filter: user, ...query });
    return found.some(({ name, active }) => active && sameUser(name, user));
  }

  return {
    tokenNeeds:
      "The token must be allowed to list users: use the HTTP access token of a licensed user, not of a project or repository.",

    // Unlike the repository's own list of permissions, this needs no administrator, and counts groups and projects.
    canWrite: (repo, user) =>
      isListed(user, {
        "permission.1": "REPO_WRITE",
        "permission.1.projectKey": repo.owner,
        "permission.1.repositorySlug": repo.name,
      }),

    // An empty group would be no filter at all.
    isMember: async (_repo, user, group) => group.trim() !== "" && isListed(user, { group }),

    async teamsOf(_repo, user) {
      const groups = await list(api, `${CORE}/admin/users/more-members`, groupSchema, {
        context: user,
      });
      return groups.map(({ name }) => name);
    },

    tokenSuffices: async () => (await isListed(botUser, {}).catch(nullOn(403))) !== null,
  };
}

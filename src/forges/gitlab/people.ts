import { z } from "zod";
import { sameUser } from "../../core/pull.ts";
import { type Api, nullOn } from "../api.ts";
import { path } from "../fields.ts";
import type { People } from "../forge.ts";
import { list, projectPath, userSchema } from "./client.ts";

const GUEST = 10;
export const DEVELOPER = 30;

const accountSchema = userSchema.extend({ id: z.int() });
const groupSchema = z.object({ id: z.int(), full_path: z.string() });

const memberSchema = z.object({
  access_level: z.int(),
  state: z.string(),
  membership_state: z.string().default("active"),
});

export function gitlabPeople(api: Api, botUser: string): People {
  async function idOf(user: string): Promise<number | null> {
    const accounts = await list(api, "/users", accountSchema, { username: user });
    return accounts.find(({ username }) => sameUser(username, user))?.id ?? null;
  }

  /** Direct members only: otherwise every guest of a top-level group would be in each group below it. */
  async function isIn(group: number, user: number): Promise<boolean> {
    return ((await accessLevel(api, path`/groups/${group}/members/${user}`)) ?? 0) >= GUEST;
  }

  return {
    tokenNeeds:
      "The token needs the api scope, and its account must be able to see the project and each group that a rule names.",

    async canWrite(repo, user) {
      const id = await idOf(user);
      if (id === null) return false;
      const level = await accessLevel(api, projectPath(repo.uid) + path`/members/all/${id}`);
      // The 404 means that the user is no member only if the project can be read.
      if (level === null) await api.get(projectPath(repo.uid), z.unknown());
      return level !== null && level >= DEVELOPER;
    },

    async isMember(_repo, user, team) {
      const id = await idOf(user);
      const group = await api.find(path`/groups/${team}?with_projects=false`, groupSchema);
      if (id === null || !group) return false;
      if (await isIn(group.id, id)) return true;
      // By default the list has only the groups that the account is in.
      const query = { all_available: "true" };
      for (const below of await list(api, path`/groups/${group.id}/descendant_groups`, groupSchema, query)) {
        if (await isIn(below.id, id)) return true;
      }
      return false;
    },

    async teamsOf(_repo, user) {
      const id = await idOf(user);
      if (id === null) return [];
      // Only an administrator may list a user's memberships, so each of the bot's groups is asked.
      const teams: string[] = [];
      for (const group of await list(api, "/groups", groupSchema)) {
        if (await isIn(group.id, id)) teams.push(group.full_path);
      }
      return teams;
    },

    async tokenSuffices() {
      const groups = idOf(botUser).then(() => api.get("/groups?per_page=1", z.unknown()));
      return (await groups.catch(nullOn(403))) !== null;
    },
  };
}

/** Null for a 404. */
export async function accessLevel(api: Api, memberPath: string): Promise<number | null> {
  const member = await api.find(memberPath, memberSchema);
  if (!member) return null;
  return member.state === "active" && member.membership_state === "active" ? member.access_level : 0;
}

import { z } from "zod";
import { sameUser } from "../../core/pull.ts";
import { type Api, isRefusal } from "../api.ts";
import { path } from "../fields.ts";
import type { People } from "../forge.ts";
import { list, projectPath } from "./rest.ts";
import { accountSchema, groupSchema, memberSchema } from "./schemas.ts";

const GUEST = 10;
const DEVELOPER = 30;

export function gitlabPeople(api: Api, botUser: string): People {
  async function idOf(user: string): Promise<number | null> {
    const accounts = await list(api, "/users", accountSchema, { username: user });
    return accounts.find(({ username }) => sameUser(username, user))?.id ?? null;
  }

  async function accessLevel(memberPath: string): Promise<number> {
    try {
      const member = await api.get(memberPath, memberSchema);
      return member.state === "active" && member.membership_state === "active" ? member.access_level : 0;
    } catch (error) {
      // A project that the token cannot see says nothing about the user.
      if (isRefusal(error, 404) && !/Project Not Found/i.test(error.message)) return 0;
      throw error;
    }
  }

  /** Direct members only: otherwise every guest of a top-level group would be in each group below it. */
  async function isIn(group: number, user: number): Promise<boolean> {
    return (await accessLevel(path`/groups/${group}/members/${user}`)) >= GUEST;
  }

  return {
    tokenNeeds:
      "The token needs the api scope, and its account must be able to see the project and each group that a rule names.",

    async canWrite(repo, user) {
      const id = await idOf(user);
      return (
        id !== null && (await accessLevel(projectPath(repo.uid) + path`/members/all/${id}`)) >= DEVELOPER
      );
    },

    async isMember(_repo, user, team) {
      const id = await idOf(user);
      const group = await api.find(path`/groups/${team}?with_projects=false`, groupSchema);
      if (id === null || !group) return false;
      if (await isIn(group.id, id)) return true;
      for (const below of await list(api, path`/groups/${group.id}/descendant_groups`, groupSchema)) {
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
      try {
        await idOf(botUser);
        await api.get("/groups?per_page=1", z.unknown());
        return true;
      } catch (error) {
        if (isRefusal(error, 403)) return false;
        throw error;
      }
    },
  };
}

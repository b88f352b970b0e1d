import { z } from "zod";
import type { Repo } from "../../core/pull.ts";
import { isRefusal } from "../api.ts";
import { path } from "../fields.ts";
import type { People } from "../forge.ts";
import { permissionSchema, repoPath } from "../github-compatible.ts";
import { type Client, connectionOf } from "./client.ts";
import type { Identity } from "./identity.ts";

const slugSchema = z.object({ slug: z.string() });
const teamSchema = slugSchema.extend({ name: z.string(), parent: slugSchema.nullish() });

type Team = z.output<typeof teamSchema>;

const OWN_TEAMS = `query OwnTeams($org: String!, $user: String!, $after: String) {
  organization(login: $org) {
    teams(first: 100, after: $after, userLogins: [$user]) { nodes { slug } pageInfo { hasNextPage endCursor } }
  }
}`;

const ownTeamsSchema = z
  .object({ organization: z.object({ teams: connectionOf(slugSchema) }) })
  .transform(({ organization }) => organization.teams);

export function githubPeople(identity: Identity): People {
  return {
    tokenNeeds:
      "A classic token needs the scopes repo and read:org, and its account needs write access and a place in the organization; a fine-grained token or an App needs to read Metadata and the organization's Members. A fine-grained token cannot read check runs, so use a classic token or an App where mergeable depends on one, such as a job of GitHub Actions.",

    canWrite: async (repo, user) => canWrite(await identity.clientFor(repo), repo, user),

    async isMember(repo, user, wanted) {
      const client = await identity.clientFor(repo);
      // A membership is 404 also for a token that may not see teams, whereas the list is then refused.
      const team = (await allTeams(client, repo)).find(({ slug, name }) =>
        [slug, name].some((each) => each.toLowerCase() === wanted.toLowerCase()),
      );
      return team !== undefined && isActiveIn(client, repo, user, team.slug);
    },

    async teamsOf(repo, user) {
      const client = await identity.clientFor(repo);
      const teams = new Map((await allTeams(client, repo)).map((team) => [team.slug, team]));
      if (teams.size === 0) return [];
      const found = new Set<Team>();
      for (const { slug } of await client.queryAll(OWN_TEAMS, { org: repo.owner, user }, ownTeamsSchema)) {
        if (!(await isActiveIn(client, repo, user, slug))) continue;
        for (let team = teams.get(slug); team && !found.has(team); team = teams.get(team.parent?.slug ?? ""))
          found.add(team);
      }
      // Rules written for Atlantis may use either.
      return [...new Set([...found].flatMap(({ name, slug }) => [name, slug]))];
    },

    tokenSuffices: identity.canReadPeople,
  };
}

export async function canWrite(client: Client, repo: Repo, user: string): Promise<boolean> {
  const granted = await client.find(
    repoPath(repo) + path`/collaborators/${user}/permission`,
    permissionSchema,
  );
  // The 404 means that there is no such user only if the repository can be read.
  if (!granted) await client.get(repoPath(repo), z.unknown());
  return granted?.permission === "admin" || granted?.permission === "write";
}

async function allTeams(client: Client, { owner }: Repo): Promise<Team[]> {
  try {
    return await client.list(path`/orgs/${owner}/teams`, teamSchema.array());
  } catch (error) {
    if (!isRefusal(error, 404)) throw error;
    const { type } = await client.get(path`/users/${owner}`, z.object({ type: z.string() }));
    if (type === "User") return [];
    throw error;
  }
}

/** GitHub counts the members of child teams, and lists those who are only invited as pending. */
async function isActiveIn(client: Client, { owner }: Repo, user: string, slug: string): Promise<boolean> {
  const membershipPath = path`/orgs/${owner}/teams/${slug}/memberships/${user}`;
  return (await client.find(membershipPath, z.object({ state: z.string() })))?.state === "active";
}

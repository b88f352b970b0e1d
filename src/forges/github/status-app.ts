// Which App set a commit status. GitHub names only the App's bot, whereas a rule names the App's id.

import { z } from "zod";
import { nullOn } from "../api.ts";
import { path, type RepoName } from "../fields.ts";
import type { Identity } from "./identity.ts";

const CREATOR = `query Creator($owner: String!, $name: String!, $commit: GitObjectID!, $context: String!) {
  repository(owner: $owner, name: $name) {
    object(oid: $commit) {
      ... on Commit { status { context(name: $context) { state creator { __typename login avatarUrl } } } }
    }
  }
}`;

/** An App's own logo is served under its id. */
const APP_LOGO = /\/in\/(\d+)(\?|$)/;

const creator = z.object({ __typename: z.string(), login: z.string(), avatarUrl: z.string() }).nullable();
const status = z.object({ context: z.object({ state: z.string(), creator }).nullable() }).nullable();
const creatorSchema = z
  .object({ repository: z.object({ object: z.object({ status }).nullable() }) })
  .transform(({ repository }) => repository.object?.status?.context);

/** Null if the status has not passed, if a person set it, or if its App cannot be told. */
export async function appThatPassed(
  identity: Identity,
  repo: RepoName,
  commit: string,
  context: string,
): Promise<number | null> {
  const client = await identity.clientFor(repo);
  const variables = { owner: repo.owner, name: repo.name, commit, context };
  const latest = await client.query(CREATOR, variables, creatorSchema).catch(nullOn(403));
  if (latest?.state !== "SUCCESS" || latest.creator?.__typename !== "Bot") return null;
  const { login, avatarUrl } = latest.creator;
  if (identity.appId !== null && `${login}[bot]` === (await identity.commenter())) return identity.appId;
  const logoId = APP_LOGO.exec(avatarUrl)?.[1];
  if (logoId) return Number(logoId);
  // A private App is not found.
  const app = await client.get(path`/apps/${login}`, z.object({ id: z.int() })).catch(nullOn([403, 404]));
  return app?.id ?? null;
}

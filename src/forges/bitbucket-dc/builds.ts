// The builds of a pull request's head. No one documented call gives them all, with their parents and branches.

import { z } from "zod";
import type { Pull, PullRef } from "../../core/pull.ts";
import { type Api, ForgeError } from "../api.ts";
import { path, timestamp } from "../fields.ts";
import type { IsIgnored } from "../forge.ts";
import { pollWhile } from "../retry.ts";
import { list, listPages, pageOf, pullPath, repoPath, sourceRef } from "./client.ts";

/** A commit's list has only this many builds, and does not say that there were more. */
export const MAX_LISTED = 100;

const BUILD_STATUS = "/build-status/1.0/commits";

const buildSchema = z.object({ key: z.string(), state: z.string(), parent: z.string().nullish() });

export type Build = z.output<typeof buildSchema>;

/** That list has the builds of every repository, so a parent in it shows nothing about this one. */
const listedSchema = buildSchema.omit({ parent: true }).extend({ dateAdded: timestamp });
const detailsSchema = buildSchema.extend({ ref: z.string().nullish() });
const pullPageSchema = z.object({ page: pageOf(buildSchema) }).transform(({ page }) => page);

const count = z.int().default(0);
const statsSchema = z.object({ failed: z.int(), inProgress: z.int(), cancelled: count, unknown: count });

interface Listing {
  /** Newest first, for any branch. A key may be repeated. */
  listed: Build[];
  /** The pull request's builds that the list has lost, as far as they are known. */
  older: Build[];
  /** Whether a build that is in neither may not have passed. */
  hidesUnpassed: boolean;
}

export interface Builds extends Pick<Listing, "hidesUnpassed"> {
  /** Those for the source branch, or for none. An ignored one may be for any. One may be repeated, or lack its parent. */
  builds: Build[];
}

export function hasPassed({ state }: Build): boolean {
  return state === "SUCCESSFUL";
}

export async function readBuilds(api: Api, ref: PullRef, pull: Pull, isIgnored: IsIgnored): Promise<Builds> {
  const { listed, older, hidesUnpassed } = await readListing(api, ref, pull.head);
  const builds = [...older];
  const newest = latestOfEach(listed);
  for (const latest of newest) {
    const { key } = latest;
    const detailsPath = repoPath(ref.repo) + path`/commits/${pull.head}/builds?key=${key}`;
    const details = isIgnored(key) ? null : await api.find(detailsPath, detailsSchema);
    if (!details?.ref || details.ref === sourceRef(pull.headBranch)) builds.push(details ?? latest);
  }
  const earlier = listed.filter((one) => !newest.includes(one) && !hasPassed(one) && !isIgnored(one.key));
  if (earlier.length > 0) {
    // Only the page knows the branch of a key's earlier build. Without it, any that has not passed counts.
    const shown = await buildsOnPage(api, ref, pull.head);
    builds.push(...(shown.length > 0 ? shown.filter((one) => !hasPassed(one)) : earlier));
  }
  return { builds, hidesUnpassed };
}

/** A full list is checked against Bitbucket's own count, which is read twice because builds change meanwhile. */
async function readListing(api: Api, ref: PullRef, commit: string): Promise<Listing> {
  const first = await listBuilds(api, commit);
  if (first.length < MAX_LISTED) return { listed: first, older: [], hidesUnpassed: false };

  const { before, listed, shown, after } = await pollWhile(
    async () => ({
      before: await countUnpassed(api, commit),
      listed: await listBuilds(api, commit),
      shown: await buildsOnPage(api, ref, commit),
      after: await countUnpassed(api, commit),
    }),
    ({ before, after }) => before !== after,
  );
  const keys = new Set(listed.map(({ key }) => key));
  const older = shown.filter(({ key }) => !keys.has(key));
  const unpassed = latestOfEach([...listed, ...older]).filter((build) => !hasPassed(build));
  return { listed, older, hidesUnpassed: Math.max(before, after) > unpassed.length };
}

async function listBuilds(api: Api, commit: string): Promise<Build[]> {
  const builds = await list(api, BUILD_STATUS + path`/${commit}`, listedSchema);
  return builds.sort((a, b) => b.dateAdded - a.dateAdded);
}

async function countUnpassed(api: Api, commit: string): Promise<number> {
  const stats = await api.get(BUILD_STATUS + path`/stats/${commit}`, statsSchema);
  return stats.failed + stats.inProgress + stats.cancelled + stats.unknown;
}

/** What the pull request's own page reads. It has no limit, but is undocumented, so it may fail. */
function buildsOnPage(api: Api, ref: PullRef, commitId: string): Promise<Build[]> {
  const buildsPath = `${pullPath(ref, "/ui/latest")}/builds`;
  return listPages(api, buildsPath, pullPageSchema, { commitId }).catch((error: unknown) => {
    if (error instanceof ForgeError) return [];
    throw error;
  });
}

function latestOfEach(newestFirst: Build[]): Build[] {
  return [...new Map(newestFirst.toReversed().map((build) => [build.key, build])).values()];
}

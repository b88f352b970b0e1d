// Bitbucket's vetoes, without those that only ignored builds or Landfall's own account cause. A veto is only text.

import { RE2JS } from "re2js";
import { z } from "zod";
import type { Pull, PullRef } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import type { IsIgnored } from "../forge.ts";
import { type Build, type Builds, hasPassed, MAX_LISTED, readBuilds } from "./builds.ts";
import { list, pullPath, repoPath } from "./client.ts";

const OWN_PERMISSION = /^Insufficient (branch )?permissions\.?$/i;
const ABOUT_BUILDS = /\b(required|successful|failed|in-progress) builds?\b/i;

const vetoSchema = z.object({ summaryMessage: z.string(), detailedMessage: z.string().nullish() });

type Veto = z.output<typeof vetoSchema>;

const mergeCheckSchema = z.object({
  canMerge: z.boolean(),
  conflicted: z.boolean(),
  outcome: z.string().nullish(),
  vetoes: z.array(vetoSchema).default([]),
});

const conditionSchema = z.object({ buildParentKeys: z.array(z.string()) });

const toggledCount = z.object({ enabled: z.boolean(), count: z.coerce.number() });

const pullSettingsSchema = z.object({
  requiredSuccessfulBuilds: z.int().or(toggledCount.transform(({ enabled, count }) => (enabled ? count : 0))),
});

export async function findBlockers(
  api: Api,
  ref: PullRef,
  pull: Pull,
  isIgnored: IsIgnored,
): Promise<string[]> {
  if (!pull.open) return ["it is not open"];
  if (pull.draft) return ["it is a draft"];
  const check = await api.get(`${pullPath(ref)}/merge`, mergeCheckSchema);
  // A person may be the one to merge.
  const vetoes = check.vetoes.filter(({ summaryMessage }) => !OWN_PERMISSION.test(summaryMessage));
  const found = vetoes.length > 0 ? await vetoBlockers(api, ref, pull, vetoes, isIgnored) : [];
  if (check.conflicted) found.push("it has conflicts");
  else if (check.outcome === "UNKNOWN") found.push("Bitbucket could not check it for conflicts");
  else if (!check.canMerge && check.vetoes.length === 0) found.push("Bitbucket refuses, and gives no reason");
  return [...new Set(found)];
}

/** Two checks are about builds. That of required builds names the unmet keys, and that of a minimum number none. */
async function vetoBlockers(
  api: Api,
  ref: PullRef,
  pull: Pull,
  vetoes: Veto[],
  isIgnored: IsIgnored,
): Promise<string[]> {
  const conditions = await list(
    api,
    `${repoPath(ref.repo, "/required-builds/latest")}/conditions`,
    conditionSchema,
  );
  const keys = conditions.flatMap(({ buildParentKeys }) => buildParentKeys);
  if (!vetoes.some((veto) => isAboutBuilds(veto) || keysIn(veto, keys).length > 0))
    return vetoes.map(vetoSummary);

  const known = await readBuilds(api, ref, pull, isIgnored);
  const unmetIn = (veto: Veto): string[] =>
    keysIn(veto, keys).filter((key) => !isJustAWord(key, pull, known));
  const required = vetoes.flatMap(unmetIn).filter((key) => !isIgnored(key));
  const settings = await api.get(`${repoPath(ref.repo)}/settings/pull-requests`, pullSettingsSchema);
  const minimum = settings.requiredSuccessfulBuilds;
  // One check has one summary, so a second is that of a plugin which names a key, and nothing tells which.
  const naming = new Set(vetoes.filter((veto) => unmetIn(veto).length > 0).map(vetoSummary));
  const found = [
    ...(naming.size > 1 ? naming : []),
    ...required.map((key) => describeRequired(key, known)),
    ...(minimum > 0 ? minimumBlockers(minimum, known, isIgnored) : []),
  ];

  const others = vetoes.filter((veto) => unmetIn(veto).length === 0);
  const [ofMinimum, ...alike] = others.filter(isAboutBuilds);
  // If several speak of builds, one is a plugin's, and nothing tells which.
  if (!ofMinimum || alike.length > 0) return [...others.map(vetoSummary), ...found];
  const isExplained = found.length > 0 || (minimum > 0 && !known.builds.every(hasPassed));
  if (!isExplained) found.push("not all required builds are successful");
  return [...others.filter((veto) => veto !== ofMinimum).map(vetoSummary), ...found];
}

function vetoSummary({ summaryMessage }: Veto): string {
  return summaryMessage;
}

function isAboutBuilds({ summaryMessage, detailedMessage }: Veto): boolean {
  return ABOUT_BUILDS.test(summaryMessage) || ABOUT_BUILDS.test(detailedMessage ?? "");
}

/** The longest match wins, so that a key is not found inside another, nor `build` in "a required build". */
function keysIn({ detailedMessage }: Veto, keys: string[]): string[] {
  const literals = keys.toSorted((a, b) => b.length - a.length).map(RE2JS.quote);
  const pattern = new RegExp(`(?<!\\w)(?:${[...literals, ABOUT_BUILDS.source].join("|")})(?!\\w)`, "g");
  return (detailedMessage?.match(pattern) ?? []).filter((match) => keys.includes(match));
}

/** A key such as `merge` may be a word of any veto. It is only that if it is met, which is not known for a fork. */
function isJustAWord(key: string, pull: Pull, { builds }: Builds): boolean {
  return (
    /^[a-z]+$/i.test(key) && !pull.fork && builds.some((build) => build.parent === key && hasPassed(build))
  );
}

function describeRequired(key: string, { builds, hidesUnpassed }: Builds): string {
  const own = builds.filter(({ parent }) => parent === key);
  if (own.length === 0 && !hidesUnpassed) return `the required build ${key} has not reported`;
  return describe(key, own);
}

/** That check also objects to any build that has not passed. */
function minimumBlockers(minimum: number, { builds, hidesUnpassed }: Builds, isIgnored: IsIgnored): string[] {
  const unpassed = builds.filter((build) => !hasPassed(build) && !isIgnored(build.key));
  const counted = builds.filter((build) => hasPassed(build) || !isIgnored(build.key));
  return [
    ...unpassed.map((build) => describe(build.key, [build])),
    ...(hidesUnpassed
      ? [`a build has not passed, and is not among the latest ${MAX_LISTED} that Bitbucket lists`]
      : []),
    ...(counted.length < minimum ? [`it needs ${minimum} successful builds`] : []),
  ];
}

function describe(key: string, builds: Build[]): string {
  return `the build ${key} ${builds.some(({ state }) => state === "INPROGRESS") ? "has not finished" : "has not passed"}`;
}

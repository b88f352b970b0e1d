// Bitbucket's answer to whether a pull request can be merged.
import type { Request } from "express";
import { buildsOf } from "./builds.ts";
import { Refusal } from "./errors.ts";
import type { Pull, User } from "./model.ts";
import { conflicts } from "./repositories.ts";

export async function checkMerge(pull: Pull, user: User, request: Request) {
  if (pull.state !== "OPEN") {
    throw new Refusal(409, "This pull request is not open.", "pull.IllegalPullRequestStateException");
  }
  const conflicted = await conflicts(pull.to, pull.from);
  const { buildsSummary, mayNotMerge, otherVetoes } = pull.to.repository.checks;
  // This instance's own language is not English.
  const denial = request.get("accept-language")?.startsWith("en")
    ? "Insufficient branch permissions"
    : "Unzureichende Branch-Berechtigungen";
  const vetoes = [
    ...(pull.draft ? [["This pull request is a draft", "Mark it as ready first."]] : []),
    ...(mayNotMerge.includes(user.name) ? [[denial, `You may not update ${pull.to.branch}.`]] : []),
    ...[requiredBuildsVeto(pull), minimumBuildsVeto(pull)].flatMap((detail) =>
      detail ? [[buildsSummary, detail]] : [],
    ),
    ...otherVetoes.map((veto) => [veto, "It needs a review before it can be merged."].flat()),
  ].map(([summaryMessage, detailedMessage]) => ({ summaryMessage, detailedMessage }));
  return {
    canMerge: !conflicted && vetoes.length === 0,
    conflicted,
    outcome: conflicted ? "CONFLICTED" : "CLEAN",
    vetoes,
  };
}

/** One passed build meets its parent's requirement. That the veto names the unmet keys is known; its words are not. */
function requiredBuildsVeto(pull: Pull): string | null {
  const passed = buildsOf(pull).filter(({ state }) => state === "SUCCESSFUL");
  const unmet = pull.to.repository.checks.requiredBuilds
    .filter(({ forMergeQueueOnly }) => !forMergeQueueOnly)
    .filter(({ branch }) => new RegExp(`^${branch.replaceAll("*", "[^/]*")}$`).test(pull.to.branch))
    .flatMap(({ keys }) => keys)
    .filter((key) => !passed.some(({ parent }) => parent === key));
  return unmet.length > 0
    ? `A build must pass for each of these: ${[...new Set(unmet)].sort().join(", ")}.`
    : null;
}

/** This one names no build, and gives only its first objection. */
function minimumBuildsVeto(pull: Pull): string | null {
  const { minimumBuilds } = pull.to.repository.checks;
  if (minimumBuilds === 0) return null;
  const unpassed = buildsOf(pull).filter(({ state }) => state !== "SUCCESSFUL");
  if (unpassed.some(({ state }) => state !== "INPROGRESS")) return "It has failed builds.";
  if (unpassed.length > 0) return "It has in-progress builds.";
  return buildsOf(pull).length < minimumBuilds ? `It needs ${minimumBuilds} successful builds.` : null;
}

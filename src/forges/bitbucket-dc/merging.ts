import { z } from "zod";
import type { Pull, PullRef } from "../../core/pull.ts";
import { type Api, ForgeError, MergedOtherHead } from "../api.ts";
import { branchRef, commitHash, path, timestamp } from "../fields.ts";
import type { IsIgnored, Merging } from "../forge.ts";
import { readReviews } from "./activities.ts";
import { list, pullPath, pullSchema, repoPath, rethrowDenial, sourceRef, tipOf } from "./client.ts";

const STRATEGIES = { merge: "no-ff", rebase: "rebase-ff-only", squash: "squash" } as const;
const BUILDS_VETO = /^Not all required builds are successful yet/i;

const versionSchema = z.object({ version: z.int() });

const mergeCheckSchema = z.object({
  canMerge: z.boolean(),
  conflicted: z.boolean(),
  outcome: z.string().nullish(),
  vetoes: z.array(z.object({ summaryMessage: z.string() })).default([]),
});

const mergedSchema = z.object({ fromRef: z.object({ latestCommit: commitHash }).optional() });

const buildSchema = z.object({
  key: z.string(),
  parent: z.string().nullish(),
  state: z.string(),
  dateAdded: timestamp,
});

type Build = z.output<typeof buildSchema>;

const refMatcher = z.object({ id: z.string(), type: z.object({ id: z.string() }) });

type RefMatcher = z.output<typeof refMatcher>;

const conditionSchema = z.object({
  buildParentKeys: z.array(z.string()),
  refMatcher,
  exemptRefMatcher: refMatcher.nullish(),
});

const toggledCount = z.object({ enabled: z.boolean(), count: z.coerce.number() });

const pullSettingsSchema = z.object({
  requiredSuccessfulBuilds: z.int().or(toggledCount.transform(({ enabled, count }) => (enabled ? count : 0))),
});

export function bitbucketMerging(api: Api): Merging {
  /** Bitbucket's merge takes no commit, and a push may leave `version` as it is, so this is the last thing read. */
  async function versionAt(ref: PullRef, pull: Pull, head: string): Promise<number> {
    // A pull request learns of a push some time after it, so only the branch shows the latest commit.
    const tip = await tipOf(api, pull.headRepo, sourceRef(pull.headBranch));
    const { fromRef, toRef, version } = await api.get(pullPath(ref), pullSchema.and(versionSchema));
    if (tip !== head || fromRef.latestCommit !== head)
      throw new ForgeError(`The head is no longer ${head}`, 409);
    if (toRef.id !== branchRef(pull.baseBranch)) throw new ForgeError("The target branch has changed", 409);
    return version;
  }

  return {
    reviews: (ref) => readReviews(api, ref),

    async blockers(ref, pull, isIgnored) {
      if (!pull.open) return ["it is not open"];
      if (pull.draft) return ["it is a draft"];
      const check = await api.get(`${pullPath(ref)}/merge`, mergeCheckSchema).catch(rethrowDenial);
      const vetoes = check.vetoes.map(({ summaryMessage }) => summaryMessage);
      const found = vetoes.filter((veto) => !BUILDS_VETO.test(veto));
      if (found.length < vetoes.length) found.push(...(await buildBlockers(api, ref, pull, isIgnored)));
      if (check.conflicted) found.push("it has conflicts");
      else if (check.outcome === "UNKNOWN") found.push("Bitbucket could not check it for conflicts");
      else if (!check.canMerge && vetoes.length === 0) found.push("Bitbucket refuses, and gives no reason");
      return found;
    },

    async merge(ref, pull, { head, method, deleteBranch }) {
      const version = await versionAt(ref, pull, head).catch(rethrowDenial);
      const body = { version, strategyId: method ? STRATEGIES[method] : undefined };
      const { data } = await api
        .call("POST", `${pullPath(ref)}/merge?version=${version}`, mergedSchema, body)
        .catch(rethrowDenial);
      const merged = data.fromRef?.latestCommit ?? head;
      if (merged !== head) throw new MergedOtherHead(merged, head);
      const name = sourceRef(pull.headBranch);
      if (!deleteBranch || pull.fork || name.startsWith("refs/tags/")) return "merged";
      // `endPoint` keeps a branch that has new commits. A failure to delete it does not fail the merge.
      await api
        .write("DELETE", `${repoPath(ref.repo, "/branch-utils/1.0")}/branches`, { name, endPoint: head })
        .catch(() => undefined);
      return "merged";
    },
  };
}

/**
 * The builds behind Bitbucket's veto, without the ignored ones. The veto names no build, and
 * has two sources: required builds, and a minimum number, which also objects to any build that has not passed.
 */
async function buildBlockers(api: Api, ref: PullRef, pull: Pull, isIgnored: IsIgnored): Promise<string[]> {
  const [builds, required, { requiredSuccessfulBuilds: minimum }] = await Promise.all([
    latestBuilds(api, pull.head),
    requiredKeys(api, ref, pull),
    api.get(`${repoPath(ref.repo)}/settings/pull-requests`, pullSettingsSchema),
  ]).catch(rethrowDenial);

  const unmet = new Map<string, string>();
  const withParent = required.length > 0 ? await withParents(api, ref, pull.head, builds) : [];
  for (const key of required) {
    const own = withParent.filter(({ parent }) => parent === key);
    const bad = own.find(({ state }) => state !== "SUCCESSFUL");
    if (bad || own.length === 0) unmet.set(key, describe(key, bad));
  }
  for (const build of minimum > 0 ? builds : []) {
    if (build.state !== "SUCCESSFUL") unmet.set(build.key, describe(build.key, build));
  }

  const found = [...unmet].filter(([key]) => !isIgnored(key)).map(([, phrase]) => phrase);
  const counted = builds.filter(({ key, state }) => state === "SUCCESSFUL" || !isIgnored(key));
  if (counted.length < minimum) found.push(`it needs ${minimum} successful builds`);
  // The veto still blocks if no ignored build explains it.
  return found.length === 0 && unmet.size === 0 ? ["not all required builds are successful"] : found;
}

function describe(key: string, build: Build | undefined): string {
  if (!build) return `the required build ${key} has not reported`;
  return `the build ${key} ${build.state === "INPROGRESS" ? "has not finished" : "has not passed"}`;
}

async function latestBuilds(api: Api, commit: string): Promise<Build[]> {
  // Only the older API lists a commit's builds, and it may give several of one key.
  const all = await list(api, path`/build-status/1.0/commits/${commit}`, buildSchema);
  const oldestFirst = all.toReversed().sort((a, b) => a.dateAdded - b.dateAdded);
  return [...new Map(oldestFirst.map((build) => [build.key, build])).values()];
}

/** A requirement is met by `parent`, never by `key`, and the older API may leave it out. */
async function withParents(api: Api, ref: PullRef, commit: string, builds: Build[]): Promise<Build[]> {
  const complete: Build[] = [];
  for (const build of builds) {
    const detailsPath = repoPath(ref.repo) + path`/commits/${commit}/builds?key=${build.key}`;
    const details = build.parent ? build : await api.find(detailsPath, buildSchema.pick({ parent: true }));
    complete.push({ ...build, parent: details?.parent });
  }
  return complete;
}

async function requiredKeys(api: Api, ref: PullRef, pull: Pull): Promise<string[]> {
  const conditionsPath = `${repoPath(ref.repo, "/required-builds/latest")}/conditions`;
  return (await list(api, conditionsPath, conditionSchema))
    .filter(({ refMatcher }) => matches(refMatcher, branchRef(pull.baseBranch)) !== false)
    .filter(({ exemptRefMatcher: exempt }) => !exempt || matches(exempt, sourceRef(pull.headBranch)) !== true)
    .flatMap(({ buildParentKeys }) => buildParentKeys);
}

/** Null for a pattern or a branching model. The caller then assumes that the build is required. */
function matches({ id, type }: RefMatcher, ref: string): boolean | null {
  if (type.id === "ANY_REF") return true;
  return type.id === "BRANCH" ? id === ref || branchRef(id) === ref : null;
}

import type { Pull, PullRef } from "../../core/pull.ts";
import type { Api } from "../api.ts";
import { branchRef, path } from "../fields.ts";
import { list, repoPath, rethrowDenial, sourceRef } from "./rest.ts";
import { type Build, buildSchema, conditionSchema, pullSettingsSchema, type RefMatcher } from "./schemas.ts";

/**
 * What is left of Bitbucket's veto over builds once the ignored ones are set aside. The veto names no build, and
 * has two sources: required builds, and a minimum number, which also objects to any build that has not passed.
 */
export async function judgeBuilds(
  api: Api,
  ref: PullRef,
  pull: Pull,
  isIgnored: (name: string) => boolean,
): Promise<string[]> {
  const [builds, required, { requiredSuccessfulBuilds: minimum }] = await Promise.all([
    latestBuilds(api, pull.head),
    requiredKeys(api, ref, pull),
    api.get(`${repoPath(ref.repo)}/settings/pull-requests`, pullSettingsSchema),
  ]).catch(rethrowDenial);

  const unmet = new Map<string, string>();
  const parented = required.length > 0 ? await withParents(api, ref, pull.head, builds) : [];
  for (const key of required) {
    const own = parented.filter(({ parent }) => parent === key);
    const bad = own.find(({ state }) => state !== "SUCCESSFUL");
    if (bad || own.length === 0) unmet.set(key, describe(key, bad));
  }
  for (const build of minimum > 0 ? builds : []) {
    if (build.state !== "SUCCESSFUL") unmet.set(build.key, describe(build.key, build));
  }

  const found = [...unmet].filter(([key]) => !isIgnored(key)).map(([, phrase]) => phrase);
  const counted = builds.filter(({ key, state }) => state === "SUCCESSFUL" || !isIgnored(key));
  if (counted.length < minimum) found.push(`it needs ${minimum} successful builds`);
  // A veto that no ignored build explains stands.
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

/** Null for a pattern or a branching model, which is then taken in the way that requires more. */
function matches({ id, type }: RefMatcher, ref: string): boolean | null {
  if (type.id === "ANY_REF") return true;
  return type.id === "BRANCH" ? id === ref || branchRef(id) === ref : null;
}

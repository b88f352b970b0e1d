import type { RulesLookup } from "../config/repos-yaml/parse.ts";
import { stageOf } from "../core/commands/action.ts";
import { grantedVariables } from "../core/graph/environment.ts";
import type { GitSource, Job, RepoRules } from "../core/jobs.ts";
import type { Hook, Hooks } from "../core/projects/workflow.ts";
import { COMMIT_HASH } from "../core/pull.ts";
import { accessWith, choosePool, grantAccess } from "../core/requirements/access.ts";
import type { Run } from "../core/runs.ts";
import { rulesOf } from "../core/subject.ts";
import { type Forge, mergeQueueOf } from "../forges/forge.ts";
import type { CoordinatorContext } from "./context.ts";
import { type ForgeQueries, onForgeError } from "./forge-queries.ts";

/** What repos.yaml says of a run, with the pool that it belongs to. */
export function rulesOfRun(rulesFor: RulesLookup, run: Run): RepoRules {
  const { server, ...rules } = rulesFor(run.subject.repo.id);
  const hooksOf = (phase: keyof Hooks): Hook[] =>
    rulesOf(run.subject).hooks.includes(phase) ? rules.hooks[phase] : [];
  const pool = "project" in run ? choosePool(server.access, run.project, stageOf(run.kind)) : rules.pool;
  return { ...rules, pool, hooks: { pre: hooksOf("pre"), post: hooksOf("post") } };
}

/** A run's job, with its credentials by the present rules and a fresh git token. */
export async function makeJob(
  { rulesFor, settings, jobSettings, store }: CoordinatorContext,
  queries: ForgeQueries,
  run: Run,
): Promise<Job> {
  // If the forge will give no token, the run goes without one, and reports that its fetch failed.
  const login = await queries
    .ask("git login", (forge) => forge.gitLogin(run.subject.repo))
    .catch(onForgeError(() => null));
  const { access, gates } = rulesFor(run.subject.repo.id).server;
  return {
    ...jobSettings,
    ...((run.isOnTarget || !rulesOf(run.subject).mergesTarget) && { checkoutStrategy: "branch" }),
    run,
    rules: rulesOfRun(rulesFor, run),
    access:
      "project" in run ? grantAccess(access, run.project, stageOf(run.kind)) : accessWith(access.sets, []),
    ...(["discover", "plan"].includes(run.kind) && {
      accessHash: store.keyedHash(JSON.stringify([access, gates])),
    }),
    ...(run.kind === "discover" && { grantedVariables: grantedVariables(access) }),
    git: { ...gitRefs(queries.forge, run), authorization: login?.authorization ?? "" },
    gitLogins: settings.writeGitCreds && login ? [login] : [],
  };
}

function gitRefs(forge: Forge, { subject, revision, isOnTarget }: Run): Pick<GitSource, "base" | "head"> {
  if (subject.kind === "pull") {
    const { base, head } = forge.gitRefs(subject, revision);
    return { base, head: isOnTarget ? base : head };
  }
  if (subject.kind === "merge-group") return mergeQueueOf(forge).gitRefs(subject);
  const [url, name] = [subject.cloneUrl, revision.headBranch];
  // A branch beats a tag of its name, unlike in git, because branches can be protected.
  const named =
    name.startsWith("refs/") || COMMIT_HASH.test(name)
      ? { url, ref: name }
      : { url, ref: `refs/heads/${name}`, otherwise: `refs/tags/${name}` };
  return { base: named, head: named };
}

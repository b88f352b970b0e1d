import { toRules } from "../projects/file-patterns.ts";
import { amongInputs, type Input, PathIndex, splitGlob } from "../projects/inputs.ts";
import type { Project, ProjectName, ProjectVersion } from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import { readableByScripts } from "../projects/script-inputs.ts";
import { type Review, type Revision, sameUser } from "../pull.ts";
import type { Discovery } from "../runs.ts";
import { listOf, type Message, say } from "../text/message.ts";

const REMEMBERED_HEADS = 50;
/** Of all patterns times that of all paths, which is what matching may cost. */
const MAX_MATCHED_LENGTH = 10_000_000;
/** A forge may round its times down to a second. */
const ROUNDING_MS = 1_000;

/** A head of a pull request, with the first and last time that the forge named it, on the forge's clock. */
export interface SeenHead extends Pick<Revision, "head" | "baseBranch"> {
  firstSeenAt: number | null;
  lastSeenAt: number | null;
}

export interface Approval extends Pick<Review, "user" | "commit" | "isInferred" | "at"> {
  /** The target branch when it was given. Null if that is unknown. */
  baseBranch: string | null;
}

/** What a reviewer was shown at one head. */
export interface HeadInputs {
  /** As in `Discovery`. */
  diff: Record<string, string>;
  projects: (ProjectName & { version: ProjectVersion })[];
}

/** Adds what the forge has just said to the heads that it named before, oldest first. */
export function withHead(heads: SeenHead[], { head, baseBranch }: Revision, at: number | null): SeenHead[] {
  const last = heads.at(-1);
  if (last?.head === head && last.baseBranch === baseBranch)
    return [...heads.slice(0, -1), { ...last, lastSeenAt: at }];
  return [...heads, { head, baseBranch, firstSeenAt: at, lastSeenAt: at }].slice(-REMEMBERED_HEADS);
}

/** The approvals of people other than the author, each with what it was given for. `heads` ends with the present one. */
export function approvalsAmong(reviews: Review[], author: string, heads: SeenHead[]): Approval[] {
  return reviews
    .filter(({ user, approves }) => approves && !sameUser(user, author))
    .map(({ user, commit, isInferred, at, maxLagMs = 0 }) => {
      const given = commit === null ? headAt(at, maxLagMs, heads) : headNamed(commit, at, heads);
      const reviewed = given?.head ?? commit;
      return {
        user,
        commit: reviewed,
        ...(reviewed !== null && (isInferred || commit === null) && { isInferred: true }),
        at,
        baseBranch: given?.baseBranch ?? null,
      };
    });
}

function wasSeenBefore({ firstSeenAt }: SeenHead, at: number | null): boolean {
  return at !== null && firstSeenAt !== null && firstSeenAt + ROUNDING_MS <= at;
}

/** Only a head that the forge named both before and after that time is certain. */
function headAt(at: number | null, maxLagMs: number, heads: SeenHead[]): SeenHead | undefined {
  if (at === null) return undefined;
  const seen = heads.findLast((one) => wasSeenBefore(one, at - maxLagMs));
  const isCertain = seen === heads.at(-1) || at + ROUNDING_MS <= (seen?.lastSeenAt ?? 0);
  return isCertain ? seen : undefined;
}

/** One commit may have been proposed for several target branches. In doubt it is the earlier. */
function headNamed(commit: string, at: number | null, heads: SeenHead[]): SeenHead | undefined {
  const named = heads.filter(({ head }) => head.startsWith(commit));
  const mayBeForgotten = heads.length >= REMEMBERED_HEADS && !heads.some((one) => wasSeenBefore(one, at));
  return mayBeForgotten ? undefined : (named.findLast((one) => wasSeenBefore(one, at)) ?? named[0]);
}

/** Null for a pull request with too many changed files. */
export function headInputsOf({ diff, choice }: Discovery): HeadInputs | null {
  const projects = [...choice.selected, ...(choice.leftOut ?? [])].flatMap(
    ({ dir, workspace, name, version }) => (version ? { dir, workspace, name, version } : []),
  );
  return diff ? { diff, projects } : null;
}

/** What an approval at one head does not cover of a project at another, or null if it covers all. It completes a sentence. */
export type ChangesSinceReview = (project: Project) => Message | null;

/** Compares the two heads once, for any number of projects. */
export function changesSinceReview(
  reviewed: HeadInputs | null,
  present: HeadInputs | null,
): ChangesSinceReview {
  if (!reviewed || !present) return () => say`Landfall cannot compare that commit with the present head`;
  const heads = [reviewed, present].map(({ projects }) => ProjectIndex.of(projects));
  const paths = Object.keys({ ...reviewed.diff, ...present.diff }).filter(
    (path) => reviewed.diff[path] !== present.diff[path],
  );
  const index = new PathIndex(paths);
  const pathsLength = lengthOf(paths);
  const readableFrom = readableByScripts(
    paths,
    present.projects.map(({ dir }) => dir),
  );
  return (project) => {
    const [then, now] = heads.map((head) => head.find(project)?.version);
    const own = amongInputsOrNear(index, pathsLength, project.inputs ?? [], now?.watched ?? []);
    const files = [...new Set([...own, ...(project.version?.mayReadMore ? readableFrom(project.dir) : [])])];
    if (files.length > 0) return say`${listOf(files.sort())} changed after that`;
    if (!then || !now) return say`Landfall has no plan of this project at that commit to compare with`;
    if (then.config !== now.config) return say`the project's configuration changed after that`;
    return then.inputs === now.inputs ? null : say`the target branch has changed the project's inputs since`;
  };
}

/** A server does this itself. So where matching could stall it, a pattern stands for all below its fixed directory. */
function amongInputsOrNear(
  index: PathIndex,
  pathsLength: number,
  inputs: Input[],
  watched: string[],
): string[] {
  const patterns = [...watched, ...inputs.flatMap(({ glob }) => glob ?? [])];
  if (lengthOf(patterns) * pathsLength <= MAX_MATCHED_LENGTH) return amongInputs(index, inputs, watched);
  const dirs = new Set([
    ...inputs.flatMap(({ path, glob }) => (glob === undefined ? [] : path)),
    ...toRules(watched).flatMap(({ excludes, glob }) => (excludes ? [] : splitGlob(glob).path)),
  ]);
  const plain = inputs.filter(({ glob }) => glob === undefined);
  return amongInputs(index, [...plain, ...[...dirs].map((path) => ({ path }))], []);
}

function lengthOf(texts: string[]): number {
  return texts.reduce((sum, { length }) => sum + length, 0);
}

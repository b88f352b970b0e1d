import { toRules } from "../projects/file-patterns.ts";
import { amongInputs, type Input, PathIndex, splitGlob } from "../projects/inputs.ts";
import { upFrom } from "../projects/links.ts";
import type { ProjectName } from "../projects/project.ts";
import { isInside, type Project, type ProjectVersion, sameProject } from "../projects/project.ts";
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
export function changesSinceReview(
  project: Project,
  reviewed: HeadInputs | null,
  present: HeadInputs | null,
): Message | null {
  const [then, now] = [reviewed, present].map(
    (head) => head?.projects.find((one) => sameProject(one, project))?.version,
  );
  if (!reviewed || !present) return say`Landfall cannot compare that commit with the present head`;
  const paths = Object.keys({ ...reviewed.diff, ...present.diff }).filter(
    (path) => reviewed.diff[path] !== present.diff[path],
  );
  const own = new Set(amongInputsOrNear(paths, project.inputs ?? [], now?.watched ?? []));
  // A script may read any file. Only one in another project's directory is taken to be that project's alone.
  const others = new Set(present.projects.map(({ dir }) => dir).filter((dir) => !isInside(dir, project.dir)));
  const isOthers = (path: string): boolean => upFrom(path).some((dir) => others.has(dir));
  const files = paths.filter((path) => own.has(path) || (project.version?.mayReadMore && !isOthers(path)));
  if (files.length > 0) return say`${listOf(files.sort())} changed after that`;
  if (!then || !now) return say`Landfall has no plan of this project at that commit to compare with`;
  if (then.config !== now.config) return say`the project's configuration changed after that`;
  return then.inputs === now.inputs ? null : say`the target branch has changed the project's inputs since`;
}

/** A server does this itself. So where matching could stall it, a pattern stands for all below its fixed directory. */
function amongInputsOrNear(paths: string[], inputs: Input[], watched: string[]): string[] {
  const lengthOf = (texts: string[]): number => texts.reduce((sum, { length }) => sum + length, 0);
  const patterns = [...watched, ...inputs.flatMap(({ glob }) => glob ?? [])];
  const index = new PathIndex(paths);
  if (lengthOf(patterns) * lengthOf(paths) <= MAX_MATCHED_LENGTH) return amongInputs(index, inputs, watched);
  const dirs = new Set([
    ...inputs.flatMap(({ path, glob }) => (glob === undefined ? [] : path)),
    ...toRules(watched).flatMap(({ excludes, glob }) => (excludes ? [] : splitGlob(glob).path)),
  ]);
  const plain = inputs.filter(({ glob }) => glob === undefined);
  return amongInputs(index, [...plain, ...[...dirs].map((path) => ({ path }))], []);
}

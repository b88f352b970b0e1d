import { type LockTarget, sameTarget } from "../../core/projects/project.ts";
import { ProjectIndex } from "../../core/projects/project-index.ts";
import type { CommandAnswer, CommentContent, LockWait, Row } from "../../core/reports.ts";
import type { RescueSummary } from "../../core/rescued-states.ts";
import { type PullSubject, sameSubject } from "../../core/subject.ts";
import { isRefusal, nullOn } from "../../forges/api.ts";
import type { Forge } from "../../forges/forge.ts";
import type { OutboxReport, PostedComment } from "../../store/mailbox/outboxes.ts";
import type { Store } from "../../store/store.ts";
import type { Style } from "./markdown.ts";
import { readOutputs } from "./outputs.ts";
import { marker, renderAnswer, renderOutdated } from "./render.ts";

/** A quick command gets one finished comment, so that the notification holds the plan. */
const FIRST_PROGRESS_MS = 5_000;
const NEXT_PROGRESS_MS = 3_000;
/** For a forge, or a proxy before it, that takes less than it is documented to. */
const FALLBACK_LIMIT = 6_000;

type PostedPlan = NonNullable<PostedComment["plan"]>;

/** Landfall's comments on one pull request. */
export interface Thread {
  store: Store;
  forge: Forge;
  pull: PullSubject;
  style: Style;
  beforePosting: OutboxReport["beforePosting"];
}

/** How long it is until a command's progress may be shown again. Zero or less if it may be now. */
export async function untilProgress({ store, pull }: Thread, id: string, startedAt: number): Promise<number> {
  const [known, now] = await Promise.all([store.outboxes.comment(pull, id), store.now()]);
  if (!known) return startedAt + FIRST_PROGRESS_MS - now;
  return known.writtenAt + pauseAfter(known.writtenAt - startedAt) - Date.now();
}

/** Posts or edits the comment. */
export async function writeComment(thread: Thread, id: string, answer: CommentContent): Promise<void> {
  const { store, pull } = thread;
  const rows = "rows" in answer ? answer.rows : [];
  const [known, render] = await Promise.all([
    store.outboxes.comment(pull, id),
    "rows" in answer
      ? readOutputs(answer, (runId) => store.logs.readOutput(runId))
      : (style: Style) => renderAnswer(answer, [], style),
  ]);
  const attempt = async (style: Style): Promise<{ forgeId: string; body: string }> => {
    const body = await render(style);
    // A plan stays in the outbox for as long as a status after it keeps failing.
    if (known?.forgeId && known.plan?.body === body) return { body, forgeId: known.forgeId };
    return { body, forgeId: await upsert(thread, id, known, body) };
  };
  const { forgeId, body } = await attempt(thread.style).catch((error: unknown) => {
    if (!isRefusal(error, [400, 403, 413, 422])) throw error;
    return attempt({ ...thread.style, limit: FALLBACK_LIMIT });
  });

  const plan = answer.type === "plan" && answer.done ? toPostedPlan(answer, body) : undefined;
  const wasCutShort =
    !plan && "rows" in answer && rows.some(({ result }) => result?.outcome === "interrupted");
  const interrupted = wasCutShort ? answer : undefined;
  await store.outboxes.remember(pull, id, { forgeId, writtenAt: Date.now(), plan, interrupted });
}

async function upsert(
  thread: Thread,
  id: string,
  known: PostedComment | undefined,
  body: string,
): Promise<string> {
  const { forge, pull } = thread;
  const text = `${body}\n\n${marker(id)}`;
  // An earlier try may have reached the forge although its answer never reached us.
  const existing = known && (known.forgeId ?? (await forge.findComment(pull, marker(id))));
  if (existing && (await edit(thread, existing, text))) return existing;
  await thread.beforePosting(id);
  return forge.createComment(pull, text);
}

/** False if someone has deleted the comment. */
async function edit({ forge, pull }: Thread, forgeId: string, text: string): Promise<boolean> {
  return (await forge.editComment(pull, forgeId, text).catch(nullOn(404))) !== null;
}

/** Writes the comments that offer these plans again, saying who discarded them. */
export function markDiscarded(thread: Thread, planIds: string[], user: string): Promise<void> {
  const discarded = new Set(planIds);
  const isOffered = ({ appliable, runId }: Row): boolean => appliable && discarded.has(runId ?? "");
  return rewriteRows(thread, (row) => isOffered(row) && { appliable: false, discardedBy: user });
}

/** Writes the comments on a directory and workspace again, saying that a rescued state holds it up. */
export function markRescued(thread: Thread, target: LockTarget, rescued: RescueSummary): Promise<void> {
  return rewriteRows(thread, ({ project }) => sameTarget(project, target) && { appliable: false, rescued });
}

/** Writes the comments that wait for these locks again, if they name another holder or position. */
export function markPositions(thread: Thread, waits: (LockTarget & LockWait)[]): Promise<void> {
  const awaited = ProjectIndex.of(waits);
  return rewriteRows(thread, ({ project, result }) => {
    const [wait] = awaited.at(project);
    if (!wait || result?.outcome !== "waiting") return false;
    const { holder, position } = wait;
    const isCurrent = sameSubject(result.holder.subject, holder.subject) && result.position === position;
    return !isCurrent && { result: { ...result, holder, position } };
  });
}

async function rewriteRows(thread: Thread, changeOf: (row: Row) => Partial<Row> | false): Promise<void> {
  for (const [id, { plan, interrupted }] of await thread.store.outboxes.comments(thread.pull)) {
    const answer = plan?.answer ?? interrupted;
    if (!answer?.rows.some(changeOf)) continue;
    const rows = answer.rows.map((row) => ({ ...row, ...changeOf(row) }));
    await writeComment(thread, id, { ...answer, rows });
  }
}

/** Looks both ways, because an old plan that was slow to stop can end after the one that replaced it. */
export async function markOutdated(thread: Thread): Promise<void> {
  const { store, pull } = thread;
  const posted = await store.outboxes.comments(pull);
  const plans = [...posted.values()].flatMap(({ plan }) => plan ?? []);
  for (const [id, { forgeId, writtenAt, plan }] of posted) {
    if (!forgeId || !plan || !plans.some((other) => replaces(other, plan))) continue;
    await edit(thread, forgeId, `${renderOutdated(plan.body, thread.style)}\n\n${marker(id)}`);
    await store.outboxes.remember(pull, id, { forgeId, writtenAt });
  }
}

/** Edits grow rarer as a command goes on, so that a long one does not use up the forge's rate limit. */
function pauseAfter(ageMs: number): number {
  return Math.max(NEXT_PROGRESS_MS, ageMs / 5);
}

function toPostedPlan(answer: CommandAnswer, body: string): PostedPlan {
  const { startedAt, head, whole, rows } = answer;
  return { startedAt, head, whole, projects: rows.map(({ project }) => project), body, answer };
}

function replaces(newer: PostedPlan, older: PostedPlan): boolean {
  if (newer.startedAt <= older.startedAt) return false;
  const planned = ProjectIndex.of(newer.projects);
  const covered = older.projects.every((project) => planned.find(project));
  return newer.whole || newer.head !== older.head || (covered && older.projects.length > 0);
}

import type { Settings } from "../config/settings/settings.ts";
import type { Pull, PullRef } from "../core/pull.ts";
import type { Report } from "../core/reports.ts";
import { type Message, say } from "../core/text/message.ts";
import { ForgeError, MergedOtherHead } from "../forges/api.ts";
import type { Forge } from "../forges/forge.ts";

/** A forge takes a moment to see that the apply status has passed. */
const RETRY_REFUSAL_MS = 10_000;
/** After this, the pull request may no longer be as people left it. */
const MAX_AGE_MS = 5 * 60_000;

type MergeSettings = Pick<Settings, "automergeMethod" | "disableAutomergeLabel">;
type MergeReport = Report & { kind: "merge" };

/** Merges or joins the merge queue, and returns what to tell the pull request, if anything. It rejects if it should be tried again. */
export async function automerge(
  forge: Forge,
  ref: PullRef,
  report: MergeReport,
  ageMs: number,
  settings: MergeSettings,
): Promise<Message | null> {
  const notMerged = (why: Message): Message =>
    say`**Everything is applied, but Landfall did not merge:** ${why}.`;
  try {
    const { pull } = await forge.getPull(ref);
    // An earlier try may have merged it without our hearing so.
    if (!pull.open) return null;
    if (ageMs >= MAX_AGE_MS) return notMerged(say`the forge could not be reached in time`);
    const reason = reasonNotToMerge(pull, report, settings);
    if (reason) return notMerged(reason);
    const method = report.order.method ?? settings.automergeMethod ?? null;
    const outcome = await forge.merging.merge(ref, pull, { ...report.order, method });
    return outcome === "queued" ? say`Everything is applied, so it is now queued to be merged.` : null;
  } catch (error) {
    if (!(error instanceof ForgeError) || error.isOutage) throw error;
    // Another try would find it closed, and say nothing.
    if (error instanceof MergedOtherHead)
      return say`**A commit that was not applied has been merged.** ${[error.message]}.`;
    if (ageMs < RETRY_REFUSAL_MS) throw error;
    // The failure may have come after the merge, as when the branch cannot be deleted.
    const now = await forge.getPull(ref).catch(() => null);
    return now?.pull.merged ? null : notMerged(say`${error.message}`);
  }
}

function reasonNotToMerge(
  pull: Pull,
  { order, baseBranch }: MergeReport,
  { disableAutomergeLabel: label }: MergeSettings,
): Message | null {
  if (pull.head !== order.head) return say`the head has moved since`;
  if (pull.baseBranch !== baseBranch) return say`the target branch has changed since`;
  return label !== undefined && pull.labels.includes(label) ? say`it has the label ${label}` : null;
}

import type { Receiver } from "../config/settings/notifications.ts";
import { countsOf, type DriftRecord, hasChanged, tally, updated } from "../core/drift.ts";
import { projectLabel } from "../core/projects/project.ts";
import type { Subject } from "../core/subject.ts";
import { shortList } from "../core/text/message.ts";
import type { Check } from "../store/records/drift.ts";
import type { Write } from "../store/redis/database.ts";
import type { Store } from "../store/store.ts";
import { type Announcement, notificationsFor } from "./notifications/announcement.ts";

/** The writes that keep a check's result, notify of it if it has changed, and answer its caller. */
export async function recordCheck(
  { store, receivers, serverUrl }: { store: Store; receivers: readonly Receiver[]; serverUrl: string },
  { repo, isScheduled, isDefaultBranch }: Subject & { kind: "drift" },
  check: Check,
): Promise<Write[]> {
  const { id, answer } = check;
  const isCalled = !isScheduled;
  const reply = isCalled ? store.replies.put(id, { answers: [answer], refusal: null }) : [];
  const before = await store.drift.read(repo, check.ref);
  // The caller may only have misspelt a ref or a project, so nobody else is told.
  if (isCalled && answer.error !== null && !(before && answer.whole)) return reply;
  const after = updated(before, await store.drift.findingsOf(repo, check), answer.whole);
  const notifications = hasChanged(before, after)
    ? notificationsFor(receivers, announce(id, after, serverUrl))
    : [];
  return [
    ...store.drift.put({ ...after, isDefaultBranch }),
    ...notifications.flatMap((notification) => store.notifications.put(notification)),
    ...reply,
  ];
}

/** The JSON has the shape of Atlantis's. */
function announce(id: string, { repo, ref, error, projects }: DriftRecord, serverUrl: string): Announcement {
  const repository = `${repo.owner}/${repo.name}`;
  const counts = tally(projects);
  const hasFailed = error !== null || counts.error > 0;
  const fact = (title: string, wanted: keyof typeof counts): Record<string, string> => {
    const labels = projects
      .filter(({ verdict }) => verdict === wanted)
      .map(({ project }) => projectLabel(project));
    return labels.length > 0 ? { [title]: shortList(labels) } : {};
  };
  const hasDrift = error === null && counts.drifted > 0;
  return {
    event: "drift",
    id,
    json: {
      repository,
      ref,
      detection_id: id,
      projects_with_drift: counts.drifted,
      total_projects: projects.length,
      error: error ?? undefined,
      projects: projects.map((one) => ({
        project_name: one.project.name ?? "",
        path: one.project.dir,
        workspace: one.project.workspace,
        has_drift: one.verdict === "drifted",
        ...countsOf(one),
        error: one.verdict === "error" ? one.error : undefined,
      })),
    },
    summary: {
      isGood: !hasDrift && !hasFailed,
      words: hasDrift ? "Drift found in" : hasFailed ? "Could not check for drift in" : "No more drift in",
      subject: repository,
      url: `${serverUrl}/drift`,
      facts: {
        Branch: ref,
        ...fact("Drifted", "drifted"),
        ...fact("Failed", "error"),
        ...(error && { Error: error }),
      },
    },
  };
}

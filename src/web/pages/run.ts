import { z } from "zod";
import { changesState } from "../../core/commands/action.ts";
import { isCancel } from "../../core/lifecycle/events.ts";
import { commandOfRun, hasHadRun, type Task } from "../../core/lifecycle/state.ts";
import { projectLabel } from "../../core/projects/project.ts";
import { RESOURCE_ACTIONS, type ResourceChange, type RunOutput } from "../../core/runs.ts";
import { subjectKey } from "../../core/subject.ts";
import { errorsIn } from "../../core/text/errors.ts";
import { listOf, plainText } from "../../core/text/message.ts";
import { unlessUnreadable } from "../../store/pool.ts";
import type { RunRecord } from "../../store/records/history.ts";
import type { LogPart } from "../../store/records/logs.ts";
import type { Store } from "../../store/store.ts";
import { HttpError } from "../http.ts";
import { highlight } from "../logs/highlight.ts";
import { chunkNumber, hasEnded, NO_RUN, readPart } from "../logs/routes.ts";
import { definePage, type View } from "../page.ts";
import { capitalised, duration, KINDS, timestamp } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  action,
  badge,
  commitText,
  confirmButton,
  count,
  facts,
  href,
  live,
  pullAndUser,
  runHref,
  type Tone,
} from "../view/parts.ts";
import { approvalsText } from "./audit.ts";
import { rescueInfo, rescuePanel } from "./rescued-states.ts";
import { appliedShare, type RunInfo, runChanges, runInfo, stateBadge } from "./runs.ts";

/** A longer group starts collapsed, unless it destroys or replaces resources. */
const MAX_EXPANDED = 20;

const TONES: Partial<Record<ResourceChange["action"], Tone>> = {
  destroy: "bad",
  replace: "bad",
  forget: "warn",
  update: "warn",
  create: "good",
};

/** What the list of an apply's resources means, unless the apply succeeded. */
const PLAN_NOTES = {
  pending: "These changes are planned. The apply has not finished.",
  none: "These changes were only planned. Nothing was changed by this run.",
  unknown: "These changes were only planned. Some may have been made before the apply stopped: see the log.",
};

export const runPage = definePage({
  path: "/jobs/:id",
  api: "/runs/:id",
  tab: "Runs",
  // The run's id cannot be guessed, and only its pull request links to it.
  isPublic: true,
  query: z.object({ id: z.string(), before: chunkNumber.optional() }),
  async load(store, { id, before }) {
    const run = await store.history.read(id);
    const ended = hasEnded(run);
    const log = await readPart(store, id, 0, before);
    // A rescued state outlasts its run's history.
    const rescued = await store.rescuedStates.find(id);
    if (!run && !rescued && ended && log.end === 0) throw new HttpError(404, NO_RUN);
    const output = await store.logs.readOutput(id);
    const plan = run?.planId ? await store.logs.readOutput(run.planId) : output;
    const hasFailed = run && ["failed", "refused", "deferred"].includes(run.state);
    // The command is read first: once it has ended, any retry is in the history.
    const command = run && (await commandInfo(store, run));
    return {
      run: run && runInfo(run),
      ended,
      errors: (hasFailed && output && errorsIn(output.text)) || null,
      command,
      retryId: await store.history.findRetry(id),
      resources: plan?.resources ?? null,
      rescuedState: rescued && rescueInfo(rescued),
      log,
    };
  },
  render({ run, ended, errors, command, retryId, resources, rescuedState, log }, view, { id, before }) {
    const title = run ? `${KINDS[run.kind]} ${run.project ? projectLabel(run.project) : ""}`.trim() : "Run";
    const refresh = ended && !command && !rescuedState ? "" : runHref(view, id, "", { before: 0 });
    const others = command?.otherProjects ?? [];
    const banners = run ? [endBanner(run, errors, retryId, view), cancelBanners(run, others, view)] : "";
    return {
      title,
      content: html`<div data-refresh="${refresh}">
<div class="title">${live("heading", html`<h1>${title}</h1>${run ? stateBadge(run) : ""}`)}${live("cancel", run ? cancelButton(run, others, view) : "")}</div>
${live("summary", run ? [banners, runFacts(run, view)] : "")}
${live("rescued-state", rescuedState ? rescuePanel(rescuedState, view) : "")}
${live("resources", resources ? resourceList(resources, run) : "")}
</div>
${logPanel(id, log, view, { ended, isLatest: before === undefined })}`,
    };
  },
});

/**
 * Null once its command has ended, or can no longer change this page by a cancel or a retry.
 * `otherProjects` have not ended, and are not cancelled.
 */
async function commandInfo(store: Store, run: RunRecord): Promise<{ otherProjects: string[] } | null> {
  if (run.endedAt !== null && !run.cancelledBy && run.state !== "interrupted" && run.state !== "failed")
    return null;
  const state = await unlessUnreadable(store.states.loadState(run.subject), null);
  const command = state && commandOfRun(state, run.id);
  if (!command) return null;
  // A cancel has its effect on the state only when its turn comes, and the inbox may be waiting for the forge.
  const waiting = await store.inboxes.readAll(subjectKey(run.subject));
  const isCancelled = ({ stop, runId }: Task): boolean =>
    stop?.cancelledBy !== undefined ||
    waiting.some(({ event }) =>
      event.type === "cancel-run"
        ? event.commandId === command.id || event.runId === runId
        : isCancel(event) && event.isAllowed,
    );
  const others = command.tasks.filter(
    (task) => task.status !== "done" && !isCancelled(task) && !hasHadRun(task, run.id),
  );
  // A run without a project is cancelled with all its command.
  return { otherProjects: run.project ? others.map(({ project }) => projectLabel(project)) : [] };
}

/** Why it did not succeed. Its reason is often only an exit code, so its errors come first. */
function endBanner(run: RunInfo, errors: string | null, retryId: string | null, view: View): Insertion {
  const { state, reason } = run;
  if (!reason) return "";
  const tone = state === "failed" || state === "interrupted" ? "bad" : "warn";
  const lead = state === "refused" ? html`<strong>Refused.</strong> ` : "";
  const retry = retryId
    ? html` It was tried again. <a href="${runHref(view, retryId)}">See the retry</a>`
    : "";
  const shown = errors ? html`<code>${errors}</code>\n\n` : "";
  return html`<p class="banner ${tone} reason">${shown}${lead}${reason}${retry}</p>`;
}

function cancelBanners(run: RunInfo, others: string[], view: View): Insertion {
  if (!run.cancelledBy) return "";
  const own = html`<p class="banner warn"><strong>${run.cancelledBy} cancelled it.</strong> ${cancelOutcome(run)}</p>`;
  if (others.length === 0) return own;
  const rest = `${count(others.length, "other project")} of this command ${others.length > 1 ? "are" : "is"} not cancelled`;
  const button = view.user.role === "operator" ? cancelCommandForm(run, view) : "";
  return html`${own}<div class="banner warn"><p><strong>${rest}:</strong> ${plainText(listOf(others))}</p>${button}</div>`;
}

function cancelOutcome({ kind, state, endedAt }: RunInfo): string {
  if (endedAt === null) return "A running Terraform is interrupted, and gets time to save its state.";
  if (state === "cancelled") return changesState(kind) ? "Nothing was changed." : "";
  if (state !== "interrupted") return "It ended by itself before it could be stopped.";
  return changesState(kind)
    ? "What it had changed stays changed. Check that the state is not left locked."
    : "";
}

function cancelButton(run: RunInfo, others: string[], view: View): Insertion {
  if (run.endedAt !== null || run.cancelledBy || view.user.role !== "operator") return "";
  const risk = changesState(run.kind) ? " What it has changed so far stays changed." : "";
  // It may start while the question is open.
  const condition = run.state === "queued" ? "If it has started by then, " : "";
  const own = action(
    view,
    runHref(view, run.id, "/cancel"),
    html`<button class="danger">Cancel this run</button>`,
  );
  const rest = `Its command has ${count(others.length, "other project")} to finish: ${plainText(listOf(others))}.`;
  return confirmButton(
    "Cancel…",
    html`<p>${condition}Terraform is interrupted, and gets time to save its state.${risk}</p>${
      others.length > 0 ? html`<p>${rest}</p>${own}${cancelCommandForm(run, view)}` : own
    }`,
  );
}

function cancelCommandForm({ id }: RunInfo, view: View): Html {
  const url = runHref(view, id, "/cancel", { scope: "command" });
  return action(view, url, html`<button class="danger">Cancel the whole command</button>`);
}

function runFacts(run: RunInfo, view: View): Html {
  const { at, start, endedAt, project, repository, pull, approvals } = run;
  const until = endedAt ?? view.now;
  const trail = href(view, "/audit", { q: `${repository} #${pull?.number}` });
  return facts({
    Repository: repository,
    "Pull request": pullAndUser(run),
    Approvals: approvals === undefined ? null : approvalsText(approvals),
    Branch: html`${run.branch} ${commitText(run.commit)}`,
    Directory: project?.dir ?? null,
    Workspace: project?.workspace ?? null,
    Changes: run.changes && runChanges(run),
    Plan: run.planId ? html`<a href="${runHref(view, run.planId)}">The reviewed plan</a>` : null,
    "Retry of": run.retryOf ? html`<a href="${runHref(view, run.retryOf)}">The earlier try</a>` : null,
    Queued: timestamp(at),
    Waited: duration((start?.at ?? until) - at),
    Ran: start && duration(until - start.at),
    Pool: run.pool,
    Worker: start?.worker ?? null,
    "Audit trail":
      pull && view.user.role !== "guest" ? html`<a href="${trail}">All of #${pull.number}</a>` : null,
  });
}

function resourceList(
  { listed, total }: NonNullable<RunOutput["resources"]>,
  run: RunInfo | null,
): Insertion {
  if (total === 0) return "";
  const share = run && appliedShare(run);
  const note = share && share !== "all" ? html`<p>${PLAN_NOTES[share]}</p>` : "";
  const groups = RESOURCE_ACTIONS.map((name) => {
    const group = listed.filter((resource) => resource.action === name);
    if (group.length === 0) return "";
    const tone = TONES[name] ?? "plain";
    const label = badge(tone, note ? `To ${name}` : capitalised(name));
    return html`<details${tone === "bad" || group.length <= MAX_EXPANDED ? " open" : ""}><summary>${label} <span class="muted">${count(group.length, "resource")}</span></summary>
<ul>${group.map(({ address }) => html`<li><code>${address}</code></li>`)}</ul></details>`;
  });
  const rest =
    total > listed.length ? html`<p class="muted">The plan’s log has ${total - listed.length} more.</p>` : "";
  return html`<h2>${note ? "Planned resources" : "Resources"}</h2>${note}<div class="card resources">${groups}${rest}</div>`;
}

function logPanel(
  id: string,
  log: LogPart,
  view: View,
  { ended, isLatest }: Record<"ended" | "isLatest", boolean>,
): Html {
  const follows = isLatest && !ended;
  const earlier = runHref(view, id, "", { before: log.start });
  return html`<div class="title log-title"><h2>Log</h2><div class="tools">
<a id="earlier" class="button small" href="${earlier}"${log.start > 0 ? "" : " hidden"}>Earlier output</a>
${isLatest ? "" : html`<a class="button small" href="${runHref(view, id)}">Latest output</a>`}
<a class="button small" href="${runHref(view, id, "/raw")}">Download</a></div></div>
<pre id="log" tabindex="0" role="region" aria-label="Log" data-url="${follows ? runHref(view, id) : ""}" data-end="${log.end}" data-empty="${follows ? "Nothing has been printed yet." : "There is no output here."}">${
    log.text && html`<span data-start="${log.start}">${highlight(log)}</span>`
  }</pre>`;
}

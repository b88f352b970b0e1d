import { z } from "zod";
import { commandFor } from "../../core/projects/project.ts";
import { isLocal, type RescuedFile, type RescuedState } from "../../core/rescued-states.ts";
import { type EntryContext, whereOf } from "../../store/records/journal.ts";
import { definePage, type View } from "../page.ts";
import { ago } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  action,
  aside,
  confirmButton,
  count,
  empty,
  live,
  projectText,
  pullAndUser,
  pullLink,
  runHref,
  table,
} from "../view/parts.ts";

type RescueInfo = Omit<RescuedState, "subject" | "url" | "hasLocalState"> &
  Pick<EntryContext, "repository" | "pull"> & { isLocal: boolean };

/** A rescued state as the pages and their JSON show it. Its files' contents are for operators alone. */
export function rescueInfo(state: RescuedState): RescueInfo {
  const { subject: _subject, url: _url, hasLocalState: _hasLocalState, ...rest } = state;
  return { ...rest, ...whereOf(state), isLocal: isLocal(state) };
}

export const statesPage = definePage({
  path: "/states",
  api: "/states",
  tab: "States",
  query: z.object({}),
  async load({ rescuedStates }) {
    const held = (await rescuedStates.list()).filter(({ dismissed }) => !dismissed);
    return { states: held.sort((a, b) => b.at - a.at).map(rescueInfo) };
  },
  render({ states }, view) {
    const list = table(states, {
      Project: ({ runId, project, repository }) =>
        html`<a class="name" href="${runHref(view, runId)}">${projectText(project)}</a>${aside(repository ?? "")}`,
      Cause: ({ isLocal }) => (isLocal ? "No backend" : "The backend did not take it"),
      Files: ({ files }) => (files.length > 0 ? count(files.length, "file") : "Not sent yet"),
      "Pull request": pullAndUser,
      Since: ({ at }) => ago(at, view.now),
    });
    const nothing = empty(
      "No state is waiting",
      "A state that an apply cannot save is kept here, and holds up its project until it is pushed or dismissed.",
    );
    return {
      title: "Rescued states",
      content: html`<div class="title"><h1>Rescued states</h1></div>
${live("states", states.length > 0 ? list : nothing)}`,
    };
  },
});

/** The part of a run's page that is about its rescued state. */
export function rescuePanel(state: RescueInfo, view: View): Html {
  const { repository, project, dismissed } = state;
  const where = html`${projectText({ ...project, name: null })} in ${repository ?? ""}`;
  const body = dismissed
    ? html`<p>${dismissed.user} dismissed it, ${ago(dismissed.at, view.now)}.</p>${state.isLocal ? forgetPart(state, where, view) : ""}`
    : heldPart(state, where, view);
  return html`<h2>Rescued state</h2>${body}`;
}

function heldPart(
  { runId, files, digest, isLocal, project, pull }: RescueInfo,
  where: Html,
  view: View,
): Html {
  const byHand = html`download it, send it with <code>terraform state push</code>, and dismiss it`;
  const push =
    pull && files.length === 1 && files[0]?.bytes !== null
      ? html`comment <code>${commandFor("state push", project)}</code> on ${pullLink(pull)}, which also dismisses it. That needs <code>state</code> in <code class="whole">--allow-commands</code>. Otherwise ${byHand}`
      : byHand;
  const isOperator = view.user.role === "operator";
  const download = ({ path, bytes }: RescuedFile): Insertion => {
    if (bytes === null) return "Too large for the store. It is on its worker's disk.";
    if (!isOperator) return "For operators only";
    return html`<a class="button small" href="${runHref(view, runId, "/state", { file: path })}">Download</a>`;
  };
  const list = table(files, {
    File: ({ path }) => html`<code>${path}</code>`,
    Size: ({ bytes }) => (bytes === null ? "" : count(bytes, "byte")),
    Serial: ({ version }) => String(version?.serial ?? ""),
    Download: download,
  });
  const dismiss = action(
    view,
    runHref(view, runId, "/state/dismiss", { digest }),
    html`<p>Landfall deletes its copy, and new plans can be applied. Do this only when the state is pushed or committed, or nobody needs it.</p><button class="danger">Dismiss this state</button>`,
  );
  return html`<p class="banner warn">Nothing may change the state of ${where} until this one is pushed or dismissed.</p>
<p>${isLocal ? "It was written to the checkout. Give the project a backend, then" : "The backend did not take it. When it takes writes again,"} ${push}.</p>
${files.length > 0 ? list : html`<p>Its worker has not sent it. It does when it is back with its data directory.</p>`}
${isOperator ? html`<div class="title section-title">${confirmButton("Dismiss…", dismiss)}</div>` : ""}`;
}

function forgetPart({ runId }: RescueInfo, where: Html, view: View): Html {
  const forget = action(
    view,
    runHref(view, runId, "/state/forget"),
    html`<p>The next apply may create everything again. Do this only if what this run made is gone, or is in another state.</p><button class="danger">Forget this state</button>`,
  );
  return html`<div class="title"><p>While ${where} has no backend, it is not applied from an empty or older state.</p>
${view.user.role === "operator" ? confirmButton("Forget…", forget) : ""}</div>`;
}

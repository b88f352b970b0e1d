import { stripVTControlCharacters } from "node:util";
import type { Action } from "../../core/commands/action.ts";
import { projectLabel } from "../../core/projects/project.ts";
import { shortCommit } from "../../core/pull.ts";
import { type CommandAnswer, type Row, showsPlan, succeeded } from "../../core/reports.ts";
import { type Counted, isUncounted, totalsOf, UNCOUNTED } from "../../core/text/change-counts.ts";
import { listOf, type Message, say } from "../../core/text/message.ts";
import { endOfOutput, fitParagraphs, lengthOf, OMISSION_ROOM, takeWhileFits } from "./fit.ts";
import { code, fenced, fenceLength, link, renderMessage, runUrl, type Style, tableRow } from "./markdown.ts";
import { nextSteps } from "./next-steps.ts";
import { policyParagraphs } from "./policy-words.ts";
import { labelsOf } from "./project-lists.ts";
import {
  arrangeSections,
  fitSections,
  isUnchanged,
  type Section,
  sectionsThatFit,
} from "./project-sections.ts";
import { ACTION_WORDS, hasProblem, resultWord } from "./result-words.ts";
import { groupsOf, hintFor, type RowWithOutput } from "./sharing.ts";

const COLUMNS: Record<Counted, string> = {
  add: "Add",
  change: "Change",
  destroy: "Destroy",
  import: "Import",
  move: "Move",
  forget: "Forget",
};

/** One command's comment, no longer than `room`. */
export function renderCommand(
  answer: CommandAnswer,
  rows: RowWithOutput[],
  style: Style,
  room: number,
): string {
  const { paragraphs, sections, footer, projectCount, left } = layOut(answer, rows, style, room);
  return [...paragraphs, ...fitSections(sections, projectCount, style, left), ...footer].join("\n\n");
}

/** The rows whose text that comment shows. */
export function rowsWithText(
  answer: CommandAnswer,
  rows: RowWithOutput[],
  style: Style,
  room: number,
): RowWithOutput[] {
  const { sections, left } = layOut(answer, rows, style, room);
  return sectionsThatFit(sections, left).map((section) => section.rows[0]);
}

/** All but the sections, and the room that is left for those. */
function layOut(
  answer: CommandAnswer,
  unsorted: RowWithOutput[],
  style: Style,
  room: number,
): { paragraphs: string[]; sections: Section[]; footer: string[]; projectCount: number; left: number } {
  const words = ACTION_WORDS[answer.type];
  const rows = unsorted
    .filter((row) => !(style.hideUnchangedPlanComments && isUnchanged(row)))
    .toSorted((a, b) => destroysFirst(a, b) || rank(a) - rank(b));
  const { sections, sharedNotes } = arrangeSections(answer.type, rows, style);
  const footer = nextSteps(answer, rows, style, room / 3);
  const paragraphs = [title(answer)];
  // Each part takes at most a share of what is left, so that none crowds out those after it.
  const left = (): number => room - lengthOf([...paragraphs, ...footer]);
  paragraphs.push(...destroyWarnings(rows, style, left() / 4));
  paragraphs.push(...table(answer.type, rows, style, left() / 2));
  if (rows.length < unsorted.length)
    paragraphs.push(`Projects without changes: ${unsorted.length - rows.length}.`);
  paragraphs.push(...notes(answer.notes, style, left() / 3));
  paragraphs.push(...policyParagraphs(unsorted, style, left() / 2));
  paragraphs.push(...notes(sharedNotes, style, left() / 3));
  if (answer.error !== null)
    paragraphs.push(...discoveryError(words.neverStarted, answer.error, style, left() / 2));
  if (answer.done && paragraphs.length === 1) {
    paragraphs.push(`This pull request changes no project, so there is ${words.nothingToDo}.`);
  }
  if (rows.some(({ output }) => output.isWithheld))
    paragraphs.push("More projects have ended than are shown below. Their output follows when all have.");
  return { paragraphs, sections, footer, projectCount: rows.length, left: left() };
}

/** A replacement counts as a destroy. */
function destroysFirst(a: Row, b: Row): number {
  return Number(!a.changes?.destroy) - Number(!b.changes?.destroy);
}

function rank(row: Row): number {
  const { result, changes, isKept } = row;
  if (hasProblem(row)) return 0;
  if (result && !succeeded(result)) return 3;
  return changes?.any === false || isKept ? 2 : 1;
}

function title({ type, head, done, rows }: CommandAnswer): string {
  const plans = type === "plan" && done ? rows.flatMap(({ changes }) => changes ?? []) : [];
  const totals = totalsOf(plans).map(({ verb, count }) => `${count} to ${verb}`);
  const sum = totals.length > 0 ? `: ${totals.join(", ")}` : "";
  return `### ${ACTION_WORDS[type].title} at ${code(shortCommit(head))}${done ? sum : " (in progress)"}`;
}

function table(stage: Action, rows: Row[], style: Style, room: number): string[] {
  if (rows.length === 0) return [];
  const counted = countedIn(stage, rows);
  const isStaged = rows.some((row) => row.stage > 1);
  const head = [
    tableRow([...(isStaged ? ["Stage"] : []), "Project", ...counted.map((verb) => COLUMNS[verb]), "Result"]),
    `${isStaged ? "|--:" : ""}|---|${"--:|".repeat(counted.length)}---|`,
  ];
  const sorted = rows.toSorted((a, b) => destroysFirst(a, b) || a.stage - b.stage);
  const lines = sorted.map((row) => {
    const { project, changes, runId } = row;
    const word = resultWord(stage, row);
    const uncounted = changes && isUncounted(changes) ? `. ${UNCOUNTED}` : "";
    return tableRow([
      ...(isStaged ? [String(row.stage)] : []),
      code(projectLabel(project)),
      ...counted.map((verb) => String(changes?.[verb] ?? "")),
      (runId ? link(word, runUrl(style, runId)) : word) + uncounted,
    ]);
  });
  const isOutOfOrder = sorted.some((row, index) => row.stage < (sorted[index - 1]?.stage ?? 0));
  const order = isOutOfOrder
    ? ["Projects that destroy are listed first. An apply goes by stage, from 1."]
    : [];
  const usable = room - lengthOf([...head, ...order]) - OMISSION_ROOM;
  const shown = takeWhileFits(lines, usable, (line) => line.length + 1);
  const leftOut = lines.length - shown.length;
  const omission = `The table leaves out ${leftOut} of ${lines.length} projects. Each one's commit status links to its log.`;
  return [[...head, ...shown].join("\n"), ...order, ...(leftOut > 0 ? [omission] : [])];
}

/** The rarer counts get a column only where a project has one. */
function countedIn(stage: Action, rows: Row[]): Counted[] {
  if (stage !== "plan" && stage !== "apply") return [];
  const rare = (["import", "move", "forget"] as const).filter((verb) =>
    rows.some(({ changes }) => changes?.[verb]),
  );
  return ["add", "change", "destroy", ...rare];
}

function notes(messages: Message[], style: Style, room: number): string[] {
  const all = new Set(messages.map((note) => renderMessage(note, style, room / 2)));
  return fitParagraphs([...all], room, (count) => `Notes that do not fit here: ${count}.`);
}

function destroyWarnings(rows: RowWithOutput[], style: Style, room: number): string[] {
  const warnings = (verb: Message, kind: "destroyed" | "replaced"): Message[] =>
    groupsOf(
      rows.filter(({ result, output }) => showsPlan(result) && output[kind].length),
      ({ output }) => output[kind],
    ).map((group) => say`**${verb}** in ${labelsOf(group, style)}: ${listOf(group[0].output[kind])}`);
  const all = [...warnings(say`Destroys`, "destroyed"), ...warnings(say`Replaces`, "replaced")];
  return fitParagraphs(
    all.map((loss) => renderMessage(loss, style, room / 2)),
    room,
    () => "**More is destroyed or replaced than can be named here.** Read each project's plan.",
  );
}

function discoveryError(lead: string, error: string, style: Style, room: number): string[] {
  const heading = `**${lead}**`;
  const text = stripVTControlCharacters(error).trim();
  const hint = hintFor(text);
  const after = hint ? [renderMessage(hint, style)] : [];
  return [
    heading,
    fenced(endOfOutput(text, room - lengthOf([heading, "", ...after]) - fenceLength(text))),
    ...after,
  ];
}

import type { Action } from "../../core/commands/action.ts";
import { groupBy } from "../../core/group-by.ts";
import { projectLabel } from "../../core/projects/project.ts";
import { showsPlan } from "../../core/reports.ts";
import { type Message, say } from "../../core/text/message.ts";
import { endOfOutput, lengthOf, OMISSION_ROOM, shareOut, startOfPlan, takeWhileFits } from "./fit.ts";
import { fenced, fenceLength, folded, link, renderMessage, runUrl, type Style } from "./markdown.ts";
import { isUnfinished } from "./next-steps.ts";
import { commandsFor, labelsOf } from "./project-lists.ts";
import { explanation, hasProblem, rescueRemark } from "./result-words.ts";
import { type Group, groupsOf, type RowWithOutput, sharingSections } from "./sharing.ts";

const FOLD_OVER_LINES = 50;
const FOLD_SUMMARY = "Show the plan";
/** Fewer projects with something to read are better than many with nothing but a heading. */
export const LEAST_OUTPUT_ROOM = 1_000;

interface Output {
  text: string;
  isPlan: boolean;
  logUrl: string;
}

export interface Section {
  rows: Group<RowWithOutput>;
  heading: string[];
  output: Output;
  remarks: string[];
  /** The room that the heading and remarks take. They are never cut. */
  fixedLength: number;
  /** The room that the output takes if it is not cut. */
  outputLength: number;
}

/** A note is in a section if it is about just that section's projects. Any other names its projects, and stands apart. */
export function arrangeSections(
  stage: Action,
  rows: RowWithOutput[],
  style: Style,
): { sections: Section[]; sharedNotes: Message[] } {
  const isOneOfMany = rows.length > 1;
  const shown = rows.filter(
    (row) =>
      row.result &&
      !row.output.isWithheld &&
      !(isOneOfMany && isUnchanged(row)) &&
      !(row.isKept && !row.runId),
  );
  const notes = groupsOf(
    shown.flatMap((row) => notesOn(row).map((note) => ({ row, note }))),
    ({ note }) => note,
  ).map((group) => ({ note: group[0].note, about: [...new Set(group.map(({ row }) => row))] }));
  const groups = sharingSections(shown);
  const sectionOf = new Map(groups.flatMap((group) => group.map((row) => [row, group])));
  const bySection = groupBy(notes, ({ about }) => {
    const group = about[0] && sectionOf.get(about[0]);
    return about.length === group?.length && about.every((row) => sectionOf.get(row) === group)
      ? group
      : null;
  });
  return {
    sections: groups.map((group) => {
      const own = (bySection.get(group) ?? []).map(({ note }) => note);
      return toSection(
        group,
        remarksOn(stage, group, own, isOneOfMany, style),
        group.length === rows.length,
        style,
      );
    }),
    sharedNotes: (bySection.get(null) ?? []).map(
      ({ note, about }) => say`${labelsOf(about, style)}: ${note}`,
    ),
  };
}

/** Each section's heading, output and remarks, as paragraphs that fit `room`. Those with a problem are left out last. */
export function fitSections(all: Section[], projectCount: number, style: Style, room: number): string[] {
  const usable = room - OMISSION_ROOM;
  const fitting = new Set(sectionsThatFit(all, room));
  const shown = all.filter((section) => fitting.has(section));
  const share = shareOut(
    shown.map(({ outputLength }) => outputLength),
    shown.reduce((left, { fixedLength }) => left - fixedLength, usable),
  );
  const paragraphs = shown.flatMap(({ heading, output, outputLength, remarks }) => [
    ...heading,
    ...(outputLength <= share ? outputBlock(output, style) : cutOutputBlock(output, share, style)),
    ...remarks,
  ]);
  const missing = all.flatMap((section) => (fitting.has(section) ? [] : section.rows)).length;
  if (missing === 0) return paragraphs;
  const leftOut = `The output of ${missing} of ${projectCount} projects does not fit here.`;
  return [...paragraphs, `${leftOut} Each one's commit status links to its log.`];
}

export function sectionsThatFit(all: Section[], room: number): Section[] {
  return takeWhileFits(
    all.toSorted((a, b) => Number(hasProblem(b.rows[0])) - Number(hasProblem(a.rows[0]))),
    room - OMISSION_ROOM,
    ({ fixedLength, outputLength }) => fixedLength + Math.min(outputLength, LEAST_OUTPUT_ROOM),
  );
}

export function isUnchanged({ result, changes, output, rescued }: RowWithOutput): boolean {
  return result?.outcome === "planned" && changes?.any === false && !output.notes.length && !rescued;
}

function toSection(rows: Group<RowWithOutput>, messages: Message[], isAll: boolean, style: Style): Section {
  const [first] = rows;
  const output = {
    text: first.output.text,
    isPlan: showsPlan(first.result),
    logUrl: runUrl(style, first.runId),
  };
  const heading = headingOf(rows, output, isAll, style).map((line) => renderMessage(line, style));
  const remarks = messages.map((remark) => renderMessage(remark, style));
  return {
    rows,
    heading,
    output,
    remarks,
    fixedLength: lengthOf([...heading, ...remarks]),
    outputLength: lengthOf(outputBlock(output, style)),
  };
}

/** That of several projects says what they have in common, and whose text is shown if theirs differ. */
function headingOf(rows: Group<RowWithOutput>, { isPlan }: Output, isAll: boolean, style: Style): Message[] {
  const label = projectLabel(rows[0].project);
  if (rows.length === 1) return [say`#### ${label}`];
  const others = rows.length === 2 ? say`The other differs` : say`The others differ`;
  const whose = isPlan
    ? say` This is the plan of ${label}. ${others} in ids or other unchanged values.`
    : say` This is the output of ${label}. ${others} in ids, times or order.`;
  const isIdentical = rows.every((row) => row.output.textHash === rows[0].output.textHash);
  return [
    say`#### ${rows.length} projects`,
    say`${isAll ? say`All in the table` : labelsOf(rows, style)} have the same ${isPlan ? say`changes` : say`result`}.${isIdentical ? [] : whose}`,
  ];
}

function notesOn({ output: { hint, notes } }: RowWithOutput): Message[] {
  return hint ? [hint, ...notes] : notes;
}

function remarksOn(
  stage: Action,
  rows: Group<RowWithOutput>,
  notes: Message[],
  isOneOfMany: boolean,
  style: Style,
): Message[] {
  const [first] = rows;
  const isPlan = showsPlan(first.result);
  const offersApply =
    style.allowCommands.includes("apply") && (isOneOfMany || style.disableApplyAll === true);
  return [
    explanation(stage, rows, style),
    isUnfinished(stage, first) ? null : rescueRemark(stage, first),
    isPlan && first.partial
      ? say`This plan is partial. Applying it does not count the project as applied.`
      : null,
    ...notes,
    isPlan && first.appliable && offersApply && !first.destroys
      ? say`To apply only ${rows.length === 1 ? say`this, comment` : say`one, comment one of`} ${commandsFor("apply", rows, style)}.`
      : null,
  ].filter((remark) => remark !== null);
}

function outputBlock({ text, isPlan }: Output, style: Style): string[] {
  if (text === "") return [];
  if (!isPlan) return [fenced(text)];
  const diff = fenced(text, "diff");
  return [text.split("\n").length > FOLD_OVER_LINES ? folded(FOLD_SUMMARY, diff, style) : diff];
}

function cutOutputBlock(output: Output, room: number, style: Style): string[] {
  const notice = `Cut to fit. ${link("Read the whole output", output.logUrl)}.`;
  const textRoom = room - lengthOf([folded(FOLD_SUMMARY, "", style), notice]) - fenceLength(output.text);
  const text = output.isPlan ? startOfPlan(output.text, textRoom) : endOfOutput(output.text, textRoom);
  return [...outputBlock({ ...output, text }, style), notice];
}

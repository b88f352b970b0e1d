import { type Action, changesState } from "../../core/commands/action.ts";
import { commandFor, projectLabel } from "../../core/projects/project.ts";
import type { CommandAnswer, Row } from "../../core/reports.ts";
import { comment, type Message, say } from "../../core/text/message.ts";
import { fitParagraphs, lengthOf } from "./fit.ts";
import { renderMessage, type Style } from "./markdown.ts";
import { commandsFor, labelsOf } from "./project-lists.ts";
import { rescueRemark } from "./result-words.ts";
import { groupsOf, type RowWithOutput } from "./sharing.ts";

/** The end of a command's comment: what to comment next. */
export function nextSteps(
  answer: CommandAnswer,
  rows: RowWithOutput[],
  style: Style,
  room: number,
): string[] {
  const stage = answer.type;
  const render = (messages: Message[]): string[] =>
    messages.map((message) => renderMessage(message, style, room / 3));
  const unfinished = rows.filter((row) => isUnfinished(stage, row));
  const first = render(partialChangeWarning(stage, unfinished, style));
  const last = render([...planAgain(stage, rows, style), ...suggestedCommands(answer, style)]);
  // A plan would not know what a rescued state records, so that state comes instead.
  const recovery = [
    ...rows.flatMap((row) => unlockAdvice(row, style)),
    ...unfinished.flatMap((row) => {
      const remark = rescueRemark(stage, row);
      return remark ? [say`${projectLabel(row.project)}: ${remark}`] : [];
    }),
  ];
  const omission = (count: number): string => `Advice on locks and states that does not fit here: ${count}.`;
  const left = room - lengthOf([...first, ...last]);
  const all = recovery.map((message) => renderMessage(message, style, left));
  return [...first, ...fitParagraphs(all, left, omission), ...last];
}

/** Whether a change of state began, and may have got only part of the way. */
export function isUnfinished(stage: Action, { result, isReplanning }: Row): boolean {
  if (!changesState(stage) || isReplanning) return false;
  return result?.outcome === "interrupted" || (stage === "apply" && result?.outcome === "failed");
}

function partialChangeWarning(stage: Action, unfinished: Row[], style: Style): Message[] {
  if (unfinished.length === 0) return [];
  const labels = labelsOf(unfinished, style);
  if (stage !== "apply") return [say`**Some changes may have been made** in ${labels}.`];
  const plans = unfinished.length === 1 ? say`plan of ${labels} is` : say`plans of ${labels} are`;
  return [say`**The ${plans} used up.** Some changes may have been made.`];
}

function unlockAdvice(row: RowWithOutput, style: Style): Message[] {
  const id = row.output.heldLock;
  if (id === null) return [];
  const unlock = comment(commandFor(`state unlock ${id}`, row.project));
  const how = style.allowCommands.includes("state")
    ? say`comment ${unlock}.`
    : say`run ${`terraform force-unlock ${id}`}. ${unlock} would do that, but ${"state"} is not in this server's ${"--allow-commands"}.`;
  return [
    say`**The state of ${projectLabel(row.project)} is locked.** If nothing else is running Terraform there, ${how}`,
  ];
}

function planAgain(stage: Action, rows: RowWithOutput[], style: Style): Message[] {
  const needsPlan = (row: RowWithOutput): boolean =>
    isUnfinished(stage, row) ||
    (row.result?.outcome === "failed" && row.isReplanning === true) ||
    (stage === "plan" && row.output.heldLock !== null);
  const advised = rows.filter((row) => needsPlan(row) && !row.rescued);
  return groupsOf(advised, (row) => isUnfinished(stage, row)).map((group) => {
    if (!isUnfinished(stage, group[0]))
      return say`Comment ${commandsFor("plan", group, style)} to try again.`;
    // A bare `plan` covers every project whose apply has started, unless it is deleted.
    const isCovered = stage === "apply" && group.length > 1 && !group.some(({ destroys }) => destroys);
    return say`Comment ${isCovered ? comment("plan") : commandsFor("plan", group, style)} to see what remains.`;
  });
}

function suggestedCommands({ type, done, whole, rows }: CommandAnswer, style: Style): Message[] {
  const hasWork = rows.some(
    ({ appliable, changes, destroys }) => appliable && !destroys && changes?.any !== false,
  );
  if (type !== "plan" || !done || !hasWork) return [];
  const scope = whole ? say`everything above` : say`every plan of this pull request`;
  const allowed = Object.entries({
    apply: say`to apply ${scope}${rows.some(({ destroys }) => destroys) ? say` except deleted projects` : []}`,
    plan: say`to plan again`,
    unlock: say`to discard the plans and free the locks`,
  }).filter(([name]) => style.allowCommands.includes(name) && !(name === "apply" && style.disableApplyAll));
  const choices = allowed.flatMap(([name, effect], index) => {
    const joint = index === 0 ? "" : index === allowed.length - 1 ? ", or " : ", ";
    return say`${[joint]}${comment(name)} ${effect}`;
  });
  return allowed.length > 0 ? [say`Comment ${choices}.`] : [];
}

import { STACK_FILE } from "../graph/unit.ts";
import { groupBy } from "../group-by.ts";
import { type LeftOut, UNTRACED_SCRIPT } from "../projects/choice.ts";
import { commandFor, type ProjectName, projectId, projectLabel } from "../projects/project.ts";
import { describeReason, describeUnknownDependencies } from "../projects/reasons.ts";
import { shortCommit } from "../pull.ts";
import { showsPlan } from "../reports.ts";
import { comment, listOf, type Message, say } from "../text/message.ts";
import type { Command, Task } from "./state.ts";
import type { StateView } from "./state-view.ts";
import type { Transition } from "./transition.ts";

const MAX_LINES = 20;
/** The table has just named every project, so a line about all of them repeats only a few names. */
const MAX_REPEATED_NAMES = 3;

/** What a comment says of the dependency graph: what was kept, why each project is there, and who reads its outputs. */
export function impactNotes(view: StateView, command: Command, tasks: Task[]): Message[] {
  const ofPlan = command.kind === "plan" ? [...keptNotes(tasks), ...reasonNotes(tasks)] : [];
  const typos = ["plan", "apply"].includes(command.kind)
    ? tasks.flatMap(({ project }) => describeUnknownDependencies(project))
    : [];
  return [
    ...listUnder(say`**Check the order of applies:**`, typos),
    ...ofPlan,
    ...listUnder(say`**Changed outputs:**`, readerLines(view, tasks)),
  ];
}

/** An unknown input makes every change count, so those projects are named only if there is a comment anyway. */
export function leftOutNotes(
  { facts }: Transition,
  { tasks, trigger }: Command,
  leftOut: LeftOut[],
): Message[] {
  const isNews =
    trigger === "comment" || leftOut.some(({ isCertain, by }) => isCertain || by === UNTRACED_SCRIPT);
  if (tasks.length === 0 && (facts.settings.silenceNoProjects || !isNews)) return [];
  const lines = linesFor(
    leftOut.map((project) => ({
      project,
      by: project.by,
      isCertain: project.isCertain,
      reason: project.reason,
    })),
    ({ by, isCertain, reason }, labels, advice) => {
      if (reason)
        return say`${labels}: may be affected, since ${describeReason(reason)}. To plan, comment ${advice}.`;
      const why =
        by === STACK_FILE
          ? say`Landfall does not plan a ${by}`
          : say`left out by ${by}. To plan, comment ${advice}`;
      return say`${labels}: ${isCertain ? say`affected` : say`may be affected`}, but ${why}.`;
    },
  );
  return listUnder(say`**Not planned:**`, lines);
}

function keptNotes(tasks: Task[]): Message[] {
  const kept = tasks.flatMap(({ project, keptFrom }) =>
    keptFrom === undefined ? [] : { project, keptFrom },
  );
  return linesFor(
    kept,
    ({ keptFrom }, labels) =>
      say`**Kept from ${shortCommit(keptFrom)}**, since the push changed none of their inputs: ${labels}.`,
  );
}

function reasonNotes(tasks: Task[]): Message[] {
  const planned = tasks.filter(({ keptFrom }) => keptFrom === undefined);
  const explained = planned.flatMap(({ project }) => {
    if (!project.reason) return [];
    // One line serves all the projects that were edited themselves.
    const isEdited = project.reason.kind === "directory" && planned.length > 1;
    return {
      project,
      why: isEdited ? say`a file in the project's directory changed` : describeReason(project.reason),
    };
  });
  return listUnder(
    say`**Why these are planned:**`,
    linesFor(explained, ({ why }, labels, _advice, { length }) => {
      const isAll = length > MAX_REPEATED_NAMES && length === tasks.length;
      return say`${isAll ? say`All ${length}` : labels}: ${why}.`;
    }),
  );
}

/** Projects share a line if the same outputs of each are read by the same projects. */
function readerLines(view: StateView, tasks: Task[]): Message[] {
  const readings = tasks.flatMap((task) => readingsOf(view, task));
  return linesFor(
    readings,
    ({ outputs, readers }, labels) => say`${outputs} of ${labels}: read by ${readers}.`,
  );
}

function readingsOf(
  view: StateView,
  { project, result, plan }: Task,
): { project: ProjectName; outputs: Message; readers: Message; readerIds: string[] }[] {
  const made = plan ?? (result?.outcome === "planned" ? result : null);
  if (!made || made.changes?.any === false || !(showsPlan(result) || result?.outcome === "applied"))
    return [];
  const affected = (project.readers ?? []).flatMap((reader) => {
    const outputs = made.changedOutputs?.filter((name) => reader.outputs?.includes(name) ?? true);
    return outputs?.length === 0
      ? []
      : { project: reader, outputs, isPlanned: view.entryOf(reader) !== undefined };
  });
  return linesFor(affected, ({ outputs, isPlanned }, labels, advice, readers) => {
    const rest = isPlanned
      ? []
      : say`, which this pull request does not plan. After the apply, comment ${advice}`;
    return {
      project,
      outputs: outputs ? listOf(outputs) : say`Any output`,
      readers: say`${labels}${rest}`,
      readerIds: readers.map((reader) => projectId(reader)),
    };
  });
}

/** One line for each group of items that differ only in their project. `advice` is the comment that plans them. */
function linesFor<Item extends { project: ProjectName }, Line>(
  items: Item[],
  line: (item: Item, labels: Message, advice: Message, projects: ProjectName[]) => Line,
): Line[] {
  const groups = groupBy(items, (item) => JSON.stringify({ ...item, project: null }));
  return [...groups.values()].flatMap(([first, ...rest]) => {
    if (!first) return [];
    const projects = [first, ...rest].map(({ project }) => project);
    const labels = listOf(projects.map(projectLabel));
    return [
      line(
        first,
        labels,
        say`${comment(commandFor("plan", first.project))}${rest.length > 0 ? say` and so on` : []}`,
        projects,
      ),
    ];
  });
}

function listUnder(heading: Message, lines: Message[]): Message[] {
  const more = lines.length > MAX_LINES ? [say`and ${lines.length - MAX_LINES} more`] : [];
  const items = [...lines.slice(0, MAX_LINES), ...more].flatMap((line) => say`\n- ${line}`);
  return lines.length === 0 ? [] : [say`${heading}\n${items}`];
}

import { createHash } from "node:crypto";
import { stripVTControlCharacters } from "node:util";
import { groupBy } from "../../core/group-by.ts";
import { type Row, showsPlan } from "../../core/reports.ts";
import type { RunOutput } from "../../core/runs.ts";
import { diagnose } from "../../core/text/hints.ts";
import { type Message, say } from "../../core/text/message.ts";
import { hasOmission } from "../../core/text/omission.ts";
import { formatPlan } from "./plan-diff.ts";

/** These two match a plan as `formatPlan` leaves it. The first is a resource that is updated or only moved. */
const KEPT_RESOURCE = /^[! ] {3}resource ".*\{\n(?:. {5}.*\n|\n)* {4}\}$/gm;
const BECOMES_UNKNOWN = /^(! {7}\S+ += [{[])\n(?:. {9}.*\n)* {8}[}\]] -> \(known after apply\)$/gm;
const PROGRESS =
  /^(\S.*?: (?:(?:Refreshing state|Creating|Modifying|Destroying|Reading|Importing)\.\.\.|(?:Creation|Modifications|Destruction|Read|Import) complete))(?: after \w+)?(?: \[\w+=.*\])?$/;
const WAITING = /^\S.*: Still \w+\.\.\. \[.*elapsed\]$|^(Acquiring|Releasing) state lock\./;

/** Terraform may draw a bar beside its error. An ID that would need quotes in a comment is not taken. */
const LOCK_ID = /Lock Info:[\s│]+ID: +(\w[\w./:-]{0,199})$/m;

/** What a comment needs of a run's output. Only a section that is shown needs the whole of `text`. */
export interface OutputSummary extends Pick<RunOutput, "destroyed" | "replaced" | "notes"> {
  /** What a project's section shows in its code block. */
  text: string;
  textHash: string;
  /** Projects may share a section only if this is the same. */
  groupKey: string;
  /** The ID of the backend's lock that made the run fail. */
  heldLock: string | null;
  hint: Message | null;
  /** Set if it is shown only once the command has ended. */
  isWithheld?: true;
}

export interface RowWithOutput extends Row {
  output: OutputSummary;
}

export type Group<Item> = [Item, ...Item[]];

/** The items that have the same key, in the order of each key's first item. */
export function groupsOf<Item>(items: Item[], keyOf: (item: Item) => unknown): Group<Item>[] {
  return [...groupBy(items, (item) => JSON.stringify(keyOf(item))).values()] as Group<Item>[];
}

/** The projects that one section can speak for. */
export function sharingSections(rows: RowWithOutput[]): Group<RowWithOutput>[] {
  return groupsOf(rows, (row) => {
    const { result, stopped, changes, partial, appliable, discardedBy, rescued, destroys, isReplanning } =
      row;
    return [
      [stopped, changes, partial, appliable, discardedBy, rescued, destroys, isReplanning],
      comparableResult(result),
      row.output.groupKey,
    ];
  });
}

export function summarise(row: Row, output: RunOutput | null): OutputSummary {
  const { result } = row;
  const { destroyed = [], replaced = [], notes = [], diffDigest } = output ?? {};
  const text = outputText(row, output);
  const heldLock = result?.outcome === "failed" ? heldLockIn(text) : null;
  // The end of the comment has better advice on a lock whose ID is known.
  const needsHint = result && "reason" in result && result.outcome !== "deferred" && !heldLock;
  return {
    ...{ destroyed, replaced, notes, text, heldLock },
    textHash: hashOf(text),
    groupKey: hashOf(JSON.stringify(comparableOutput(row, text, diffDigest))),
    hint: needsHint ? hintFor(text) : null,
  };
}

/** One line on what to do about a failure whose cause is a known one. */
export function hintFor(failureOutput: string): Message | null {
  const diagnosis = diagnose(failureOutput);
  return diagnosis && say`**Hint:** ${diagnosis.advice}`;
}

function hashOf(text: string): string {
  return createHash("sha256").update(text).digest("base64");
}

function heldLockIn(text: string): string | null {
  const start = text.lastIndexOf("Error acquiring the state lock");
  return start < 0 ? null : (LOCK_ID.exec(text.slice(start))?.[1] ?? null);
}

function outputText({ result }: Row, output: RunOutput | null): string {
  if (!result || result.outcome === "cancelled") return "";
  const printed = stripVTControlCharacters(output?.text ?? "");
  if (showsPlan(result)) return formatPlan(printed);
  return [printed.trim(), "reason" in result ? result.reason.trim() : ""].filter(Boolean).join("\n\n");
}

function comparableResult(result: Row["result"]): unknown {
  if (result?.outcome === "planned") return result.outcome;
  return result?.outcome === "waiting" ? result.holder : result;
}

/** Text alone cannot show that two plans are the same, since it hides sensitive values and a script may edit it. */
function comparableOutput(row: Row, text: string, diffDigest: string | undefined): unknown {
  const alone = row.project;
  if (hasOmission(text)) return alone;
  if (!showsPlan(row.result)) return withoutIdsAndTimes(text);
  return diffDigest === undefined ? alone : [diffDigest, withoutContext(text)];
}

/** Drops the unchanged lines of resources, and the old values that the digest judges instead. */
function withoutContext(plan: string): string {
  return plan.replace(KEPT_RESOURCE, (resource) =>
    resource
      .replace(BECOMES_UNKNOWN, "$1")
      .split("\n")
      .filter((line) => !line.startsWith(" "))
      .map((line) => line.replace(/(?<! ) += /, " = "))
      .join("\n"),
  );
}

/** Terraform works on resources in parallel, so the order of its progress lines means nothing. */
function withoutIdsAndTimes(text: string): string[][] {
  const lines = text.split("\n").filter((line) => !WAITING.test(line));
  const progress = lines.flatMap((line) => PROGRESS.exec(line)?.[1] ?? []);
  return [progress.sort(), lines.filter((line) => !PROGRESS.test(line))];
}

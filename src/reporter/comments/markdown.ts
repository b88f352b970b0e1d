import { subjectLabel } from "../../core/subject.ts";
import type { Message, MessagePart } from "../../core/text/message.ts";
import type { Markup } from "../../forges/forge.ts";
import { sliceWhole, takeWhileFits } from "./fit.ts";

/** The longest reason of the global apply lock must fit. */
const MAX_CODE_LENGTH = 500;

/** What rendering needs to know of the forge and the server. */
export interface Style extends Markup {
  /** Precedes a command, or is empty where a bare one works. */
  wakeWord: string;
  serverUrl: string;
  allowCommands: readonly string[];
  disableApplyAll?: boolean;
  hideUnchangedPlanComments?: boolean;
  quietPolicyChecks?: boolean;
  disableMarkdownFolding?: boolean;
}

/** A message longer than `room` is cut between its parts, so that no code span is left open. */
export function renderMessage(message: Message, style: Style, room = Number.POSITIVE_INFINITY): string {
  const parts = message.map((part) => renderPart(part, style));
  const shown = takeWhileFits(parts, room - 1, (part) => part.length);
  return shown.join("") + (shown.length < parts.length ? "…" : "");
}

function renderPart(part: MessagePart, style: Style): string {
  if (typeof part === "string") return part;
  if ("code" in part) return code(part.code);
  if ("command" in part) return code(`${style.wakeWord} ${part.command}`.trim());
  if ("run" in part) return link(`run ${part.run.slice(0, 8)}`, runUrl(style, part.run));
  const { subject, url } = part.link;
  return url ? link(subjectLabel(subject), url) : subjectLabel(subject);
}

/** Shows any text literally, on one line. */
export function code(text: string): string {
  const cut = text.length > MAX_CODE_LENGTH ? `${sliceWhole(text, 0, MAX_CODE_LENGTH)}…` : text;
  const line = cut.replace(/[\p{Cc}\u2028\u2029]/gu, " ") || " ";
  const ticks = "`".repeat(longestBacktickRun(line) + 1);
  return ticks.length > 1 ? `${ticks} ${line} ${ticks}` : `\`${line}\``;
}

/** Shows any text literally. The fence is longer than any inside it. */
export function fenced(text: string, language = "text"): string {
  const fence = "`".repeat(Math.max(3, longestBacktickRun(text) + 1));
  return `${fence}${language}\n${text}\n${fence}`;
}

/** The room that fences take around this text, or around any part of it. */
export function fenceLength(text: string): number {
  return fenced(text).length - text.length;
}

/** `label` must be our own words. */
export function link(label: string, url: string): string {
  const target = url.replace(/[()<>\s\\]/g, (char) =>
    /[()]/.test(char) ? `%${char.charCodeAt(0).toString(16)}` : encodeURIComponent(char),
  );
  return `[${label}](${target})`;
}

export function tableRow(cells: string[]): string {
  return `| ${cells.map((cell) => cell.replaceAll("|", "\\|")).join(" | ")} |`;
}

/** `summary` must be our own words. Where HTML is not rendered, nothing folds. */
export function folded(summary: string, body: string, style: Style): string {
  return style.rendersHtml && !style.disableMarkdownFolding
    ? `<details><summary>${summary}</summary>\n\n${body}\n\n</details>`
    : body;
}

export function runUrl(style: Pick<Style, "serverUrl">, runId: string | null): string {
  return runId ? `${style.serverUrl}/jobs/${runId}` : `${style.serverUrl}/`;
}

function longestBacktickRun(text: string): number {
  return (text.match(/`+/g) ?? []).reduce((longest, run) => Math.max(longest, run.length), 0);
}

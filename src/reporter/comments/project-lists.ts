import { commandFor, type ProjectName, projectLabel } from "../../core/projects/project.ts";
import { comment, listOf, type Message, plainText, say } from "../../core/text/message.ts";
import { takeWhileFits } from "./fit.ts";
import type { Style } from "./markdown.ts";

/** One list takes at most this part of a comment. */
const SHARE = 1 / 16;
/** Room for an item's backticks and comma. */
const PUNCTUATION = 4;

type Projects = { project: ProjectName }[];

export function labelsOf(rows: Projects, style: Style): Message {
  const labels = rows.map(({ project }) => say`${projectLabel(project)}`);
  return listThatFits(labels, style, 0);
}

/** The comment that runs `command` for each of the projects. */
export function commandsFor(command: string, rows: Projects, style: Style, flags = ""): Message {
  const commands = rows.map(({ project }) => say`${comment(commandFor(command, project) + flags)}`);
  return listThatFits(commands, style, style.wakeWord.length + 1);
}

/** It names all that there is room for. */
function listThatFits(items: Message[], { limit }: Style, prefixLength: number): Message {
  const measure = (item: Message): number => plainText(item).length + prefixLength + PUNCTUATION;
  return listOf(items, Math.max(1, takeWhileFits(items, limit * SHARE, measure).length));
}

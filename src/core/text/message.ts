import { type SubjectLink, subjectLabel } from "../subject.ts";

/**
 * Prose for a comment. Our words are bare strings; everything else is kept apart,
 * so that whoever renders it cannot mistake a user's text for markup.
 */
export type Message = MessagePart[];

/** `run` is the id of a run whose page is linked. */
export type MessagePart =
  string | { code: string } | { command: string } | { link: SubjectLink } | { run: string };

type Insertion = string | number | Message | Exclude<MessagePart, string>;

/** Builds a message. An inserted string is always shown as code. */
export function say(words: TemplateStringsArray, ...insertions: Insertion[]): Message {
  return words.flatMap((text, index) => {
    const insertion = insertions[index];
    return insertion === undefined ? [text] : [text, ...toParts(insertion)];
  });
}

function toParts(insertion: Insertion): Message {
  if (typeof insertion === "string") return [{ code: insertion }];
  if (typeof insertion === "number") return [String(insertion)];
  return Array.isArray(insertion) ? insertion : [insertion];
}

/** A comma-separated list, cut short if it is long. */
export function listOf(items: Insertion[], max = 10): Message {
  const shown = items.slice(0, max).flatMap((item, index) => (index === 0 ? say`${item}` : say`, ${item}`));
  return items.length > max ? say`${shown} and ${items.length - max} more` : shown;
}

/** The same as plain text. */
export function shortList(items: string[], max?: number): string {
  return plainText(listOf(items, max));
}

/** Words for the reader to comment; the reporter adds the wake word where one is needed. */
export function comment(command: string): { command: string } {
  return { command };
}

/** The message without markup. */
export function plainText(message: Message): string {
  const textOf = (part: MessagePart): string => {
    if (typeof part === "string") return part.replaceAll("**", "");
    if ("link" in part) return subjectLabel(part.link.subject);
    if ("run" in part) return `the run at /jobs/${part.run}`;
    return "code" in part ? part.code : part.command;
  };
  return message.map(textOf).join("");
}

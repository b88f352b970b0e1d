import { sliceWhole } from "./markdown.ts";

const RESOURCE_START = "\n  # ";

/** Shares `room` between the lengths. What a short one does not need goes to the longer ones. */
export function shareOut(lengths: number[], room: number): number {
  let left = Math.max(0, room);
  const ascending = lengths.toSorted((a, b) => a - b);
  for (const [index, length] of ascending.entries()) {
    const share = Math.floor(left / (ascending.length - index));
    if (length > share) return share;
    left -= length;
  }
  return Number.POSITIVE_INFINITY;
}

/** The start of a plan, cut before a resource; or at a line, if even the first resource is too long. */
export function startOfPlan(text: string, room: number): string {
  // A resource's heading may go on with a second comment line, in brackets.
  let boundary = text.lastIndexOf(RESOURCE_START, room);
  while (boundary > 0 && text[boundary + RESOURCE_START.length] === "(")
    boundary = text.lastIndexOf(RESOURCE_START, boundary - 1);
  const cut = boundary > text.indexOf(RESOURCE_START) ? boundary : text.lastIndexOf("\n", room);
  return text.slice(0, Math.max(0, cut)).trimEnd();
}

/** The end of a text, where errors and results are, cut at a line if there is one. */
export function endOfOutput(text: string, room: number): string {
  const tail = room > 0 ? sliceWhole(text, -room) : "";
  return tail.slice(tail.indexOf("\n") + 1);
}

/** As many of the items as fit, from the first. */
export function takeWhileFits<T>(items: T[], room: number, lengthOf: (item: T) => number): T[] {
  let used = 0;
  return items.filter((item) => {
    used += lengthOf(item);
    return used <= room;
  });
}

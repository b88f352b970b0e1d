import { setTimeout as sleep } from "node:timers/promises";
import { waitFor } from "../lib/wait-for.ts";
import type { Demo } from "./environment.ts";

const stepLimitMs = 90_000;
/** Asking more often would take the processor from Terraform. */
const pauseMs = 150;

export interface Comment {
  body: string;
  url: string;
}

/** Reads until `find` finds something. If it never does, the error has what was read last. */
export async function waitForLandfall<Seen, Found>(
  { landfall, interrupted }: Demo,
  description: string,
  { read, find }: { read: () => Promise<Seen>; find: (seen: Seen) => Found | undefined | false },
): Promise<Found> {
  let seen: Seen | undefined;
  const probe = async () => {
    await sleep(pauseMs, undefined, { signal: interrupted });
    if (landfall.hasExited()) throw new Error("Landfall exited");
    seen = await read();
    return find(seen);
  };
  return waitFor<Found>(description, probe, stepLimitMs).catch((error: Error) => {
    throw new Error(`${error.message}. Last seen: ${JSON.stringify(seen, null, 2)}`);
  });
}

export function check(holds: boolean, claim: string, evidence = ""): void {
  if (!holds) throw new Error(`It is not true that ${claim}.\n${evidence}`.trimEnd());
}

/** The comment's first line that has all the words, as plain text. It fails if there is none. */
export function quote({ body }: Comment, ...words: string[]): string {
  const line = body.split("\n").find((line) => words.every((word) => line.includes(word)));
  if (!line) throw new Error(`No line of this comment has "${words.join('" and "')}":\n${body}`);
  return line
    .replace(/^(#+|[-!]) +/, "")
    .replace(/\[([^\]]*)\]\([^)]*\)/g, "$1")
    .replace(/`|\*\*/g, "");
}

import { createHash } from "node:crypto";

/** A file name that stands for any text, the same on every worker. */
export function digest(...parts: string[]): string {
  return createHash("sha256").update(JSON.stringify(parts)).digest("hex").slice(0, 20);
}

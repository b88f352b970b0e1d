import type { Database, Guard } from "../redis/database.ts";

/**
 * How far a server has read a Redis list in which each transaction's entries are followed by a random version.
 * A counter would not do: after a failover or a restore it can reach the same number by other changes.
 */
export interface Position {
  length: number;
  version: string;
}

/** What has been added since. Null if the list has been replaced meanwhile, or is gone. */
export async function readSince(
  { redis }: Database,
  key: string,
  { length, version }: Position,
): Promise<{ added: Buffer[]; position: Position } | null> {
  const [first, ...added] = await redis.lrangeBuffer(key, length - 1, -1);
  if (first?.toString() !== version) return null;
  return { added, position: { length: length + added.length, version: String(added.at(-1) ?? version) } };
}

/** Holds while nothing has been added. */
export function endsAt(key: string, { version }: Position): Guard {
  return { read: ["LINDEX", key, -1], equals: version };
}

import { LRUCache } from "lru-cache";
import type { LockedProvider } from "./lock-file.ts";

const PROJECTS_KEPT = 1_000;
const KEPT_MS = 24 * 60 * 60 * 1000;

/** What an `init` read and wrote. */
export interface Initialised {
  /** Relative to the project. */
  moduleDirs: string[];
  /** A hash of what it read in those. */
  inputs: string;
  providers: LockedProvider[];
  /** By path in `.terraform`. */
  records: [path: string, text: string][];
  links: [path: string, target: string][];
}

/** It is in memory, where no run can alter it. */
export type InitMemory = LRUCache<string, Initialised>;

export function newInitMemory(): InitMemory {
  return new LRUCache({ max: PROJECTS_KEPT, ttl: KEPT_MS });
}

import type { Database } from "./database.ts";
import type { Queues } from "./queues.ts";
import type { Vault } from "./vault.ts";

/** What every part of the store is built on. */
export interface Backend {
  database: Database;
  vault: Vault;
  queues: Queues;
  /** The same name for the same text, from which the text cannot be learnt. It outlasts a change of key. */
  blind(text: string): string;
}

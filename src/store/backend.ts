import type { Database } from "./database.ts";
import type { Queues } from "./queues.ts";
import type { Vault } from "./vault.ts";

/** What every part of the store is built on. */
export interface Backend {
  database: Database;
  vault: Vault;
  queues: Queues;
}

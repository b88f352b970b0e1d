import type { Action } from "./action.ts";
import type { Place } from "./project.ts";

/** Who did what. The store adds when, and on which pull request. */
export interface Deed {
  user: string;
  action: Action | "approve" | "approve_policies" | "unlock" | "cancel";
  commit: string | null;
  /** Null for the whole pull request. */
  project: (Place & { name: string | null }) | null;
  /** An outcome such as `applied` or `blocked`, or `done`. */
  result: string;
  detail: string;
  runId: string | null;
}

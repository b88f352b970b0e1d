import type { Page } from "../page.ts";
import { auditPage } from "./audit.ts";
import { driftPage } from "./drift.ts";
import { lockPage } from "./lock.ts";
import { locksPage } from "./locks.ts";
import { policiesPage } from "./policies.ts";
import { runPage } from "./run.ts";
import { runsPage } from "./runs.ts";
import { workersPage } from "./workers.ts";

/** A page that is listed here gets its route, its JSON, its tab and the sign-in. */
export const PAGES: readonly Page[] = [
  locksPage,
  lockPage,
  runsPage,
  runPage,
  policiesPage,
  driftPage,
  workersPage,
  auditPage,
];

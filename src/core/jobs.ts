import type { Access } from "./access.ts";
import type { Workflow } from "./project.ts";
import type { Run } from "./runs.ts";

export interface GitRef {
  url: string;
  ref: string;
}

export interface GitSource {
  base: GitRef;
  head: GitRef;
  /** The value of the Authorization header. */
  authorization: string;
}

/** Lets git read whatever is under `url`. */
export interface GitLogin {
  url: string;
  authorization: string;
}

/** What repos.yaml says of one repository. */
export interface RepoRules {
  configFile: string;
  pool: string;
  workflow: string;
  workflows: Record<string, Workflow>;
  allowedOverrides: string[];
  /** Empty means all. */
  allowedWorkflows: string[];
  allowCustomWorkflows: boolean;
  deleteSourceBranch: boolean;
}

/** A run with everything that a worker needs from the server's settings. */
export interface Job {
  run: Run;
  git: GitSource;
  rules: RepoRules;
  access: Access;
  /** Empty unless the operator has chosen to let runs fetch private modules. */
  gitLogins: GitLogin[];
  checkoutStrategy: "merge" | "branch";
  automerge: boolean;
  autoplanFileList: string[];
}

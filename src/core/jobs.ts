import type { GrantedVariables } from "./graph/environment.ts";
import type { Identity } from "./identity/targets.ts";
import type { ProjectSettings } from "./projects/project.ts";
import type { Hooks, Workflow } from "./projects/workflow.ts";
import type { RequirementStatus } from "./pull.ts";
import type { Access } from "./requirements/access.ts";
import type { Policies } from "./requirements/policies.ts";
import type { Run } from "./runs.ts";

export interface GitRef {
  url: string;
  ref: string;
  /** What to fetch if the forge has no `ref`. */
  otherwise?: string;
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

/** What a server says of a git address that a repository's files name, such as a submodule's. */
export type RepositoryAccess =
  /** It is on the run's forge, and Landfall's settings allow it. `url` is the forge's own spelling. */
  | ({ outcome: "allowed" } & GitLogin)
  /** It may be fetched only without the forge's token. `reason` is null if it is on another host. */
  | { outcome: "no-token"; reason: string | null }
  | { outcome: "unknown"; reason: string };

export interface Autodiscover {
  mode: JobSettings["autodiscoverMode"];
  ignorePaths?: string[];
}

/** What repos.yaml says of one repository. */
export interface RepoRules {
  configFile: string;
  /** The repository's plan pool. In a job, the pool of its run. */
  pool: string;
  workflow: string;
  workflows: Record<string, Workflow>;
  allowedOverrides: string[];
  /** Empty means all. */
  allowedWorkflows: string[];
  allowCustomWorkflows: boolean;
  deleteSourceBranch: boolean;
  projectSettings: ProjectSettings;
  autodiscover?: Autodiscover;
  policies: Policies;
  hooks: Hooks;
}

/** The server's settings that workers follow. */
export interface JobSettings {
  checkoutStrategy: "merge" | "branch";
  automerge: boolean;
  autodiscoverMode: "auto" | "enabled" | "disabled";
  autoplanFileList: string[] | undefined;
  autoplanModules: boolean | undefined;
  autoplanModulesFromProjects: string[];
  includeGitUntrackedFiles: boolean;
  restrictFileList: boolean;
  silenceNoProjects: boolean;
  disableRepoLocking: boolean;
  parallelPlan: boolean;
  parallelApply: boolean;
  failOnPreWorkflowHookError: boolean;
  enablePolicyChecks: boolean;
  varFileAllowlist: string[];
  maxProjectsPerCommand: number;
  /** In megabytes. */
  maxLogSize: number;
  maxPlanSize: number;
}

/** What servers keep of a run until it ends. */
export interface QueuedRun {
  run: Run;
  rules: RepoRules;
  /** Those that it was granted when it was allowed to start. */
  identities?: Identity[];
}

export interface IssuedToken {
  token: string;
  issuer: string;
  subject: string;
}

/** All that a worker needs for a run. It is made, with its tokens, when the run is allowed to start. */
export interface Job extends Omit<QueuedRun, "identities">, JobSettings {
  git: GitSource;
  access: Access;
  /** For a discovery or a plan. It changes with the repository's credentials, pools and requirements, and shows nothing of them. */
  accessHash?: string;
  /** For a discovery. */
  grantedVariables?: GrantedVariables;
  /** Empty unless the operator has chosen to let runs fetch private modules. */
  gitLogins: GitLogin[];
  /** For scripts to read. Absent unless the run has some. */
  requirementStatus?: RequirementStatus;
}

import { posix } from "node:path";
import { quote } from "shlex";
import type { Stage } from "../commands/action.ts";
import { type Repo, repoKey } from "../pull.ts";
import type { Backend } from "./backends.ts";
import type { Input, Reason } from "./inputs.ts";
import type { Workflow } from "./workflow.ts";

export const DISTRIBUTIONS = ["terraform", "opentofu"] as const;

export type Distribution = (typeof DISTRIBUTIONS)[number];

export const REQUIREMENTS = ["approved", "mergeable", "undiverged"] as const;

export type Requirement = (typeof REQUIREMENTS)[number];

export type RequirementLists = Partial<Record<Stage | "import", Requirement[]>>;

export const LOCK_MODES = ["on_plan", "on_apply", "disabled"] as const;

export type LockMode = (typeof LOCK_MODES)[number];

/** The directory and workspace that a run works on. Locks are taken on these, never on a name. */
export interface LockTarget {
  dir: string;
  workspace: string;
}

export interface ProjectName extends LockTarget {
  name: string | null;
}

/** A project whose state another one reads, or that Terragrunt must apply first. */
export interface Upstream extends LockTarget {
  /** The names of the `terraform_remote_state` and `dependency` blocks that read it. */
  blocks: string[];
  /** Set if it cannot be applied first, because of a cycle or `execution_order_group`. */
  unordered?: true;
}

/** A project that reads another's outputs. */
export interface Reader extends ProjectName {
  /** Null if it may read any of them. */
  outputs: string[] | null;
}

/** A project's place in its repository's graph: by remote state, Terragrunt's dependencies and `depends_on`. */
export interface Edges {
  upstreams: ProjectName[];
  dependents: ProjectName[];
  /** Set if it reads a state that may be any project's. */
  hasUnknownUpstream?: true;
  /** Set if another project does. */
  hasUnknownDependent?: true;
}

/** What a project is made from in the repository. Unlike a digest it leaves out the worker's tool and the server's settings. */
export interface ProjectVersion {
  /** A hash of the files among its inputs, its plan and apply steps, and the tool that it asks for. */
  inputs: string;
  /** A hash of its entry in atlantis.yaml, with its workflow. */
  config: string;
  /** The patterns of an explicit `when_modified`, whose files count as inputs. */
  watched?: string[];
  /** Set if it may read files that are not among its inputs, as a script or a hook may. */
  mayReadMore?: true;
}

export interface Project extends ProjectName {
  /** Its `when_modified`, or the default one if it is listed, as patterns from the repository's root. */
  whenModified: string[];
  /** From the dependency graph, as are the next six. A deleted project has only this one. */
  inputs?: Input[];
  upstreams?: Upstream[];
  /** Those of its upstreams' inputs that are not its own. If the target branch changes one, what it read is probably old. */
  upstreamInputs?: Input[];
  /** Set if it reads a state that may be any project's. */
  hasUnknownUpstream?: true;
  readers?: Reader[];
  reason?: Reason;
  /** The file and line of an `external` data source or a `run_cmd`, which may read more than its inputs. */
  dataScript?: string;
  /** A hash of its inputs, config and tool. Absent if its plan could differ without a change to those. */
  digest?: string;
  /** Absent for a deleted project. */
  version?: ProjectVersion;
  /** Only for the record of what is deployed. No decision reads it. */
  edges?: Edges;
  workflow: Workflow;
  /** An exact version, which overrides `required_version`. */
  terraformVersion?: string;
  terraformDistribution?: Distribution;
  /** What atlantis.yaml asks for in place of the server's lists. */
  requirements?: RequirementLists;
  /** Whether the tree that is planned lacks changes that the target branch has made to this project. */
  isBehind?: true;
  /** `on_plan` if unset. */
  lockMode?: LockMode;
  /** Lower groups go first. 0 if unset. */
  orderGroup?: number;
  /** Names of the projects that must be applied before this one. */
  dependsOn?: string[];
  /** Those of them that atlantis.yaml has for no branch, each with the name that it may be a typo of. */
  unknownDependencies?: { name: string; nearest?: string }[];
  /** The commands whose comments leave this project out unless it fails. */
  silenced?: Stage[];
  /** Follows `--enable-policy-checks` if unset. */
  policyCheck?: boolean;
  /** Whether the policy check's steps give their own verdicts, in place of Conftest's. */
  customPolicyCheck?: boolean;
  /**
   * Set if the pull request deletes the project. Its runs are then in the target branch's tree, and its plan is a destroy.
   * `after` holds the projects that must be applied or destroyed first.
   */
  deletion?: { state: Backend; after: ProjectName[] };
}

/** A project with only what decides the order of applies. */
export type OrderedProject = ProjectName &
  Pick<Project, "orderGroup" | "dependsOn" | "upstreams" | "hasUnknownUpstream" | "deletion">;

/** What repos.yaml sets for all of a repository's projects, and may let atlantis.yaml override. */
export type ProjectSettings = Pick<Project, "lockMode" | "silenced" | "policyCheck" | "customPolicyCheck">;

export const DEFAULT_WORKSPACE = "default";

export function projectId({ dir, workspace, name }: ProjectName): string {
  return JSON.stringify([dir, workspace, name]);
}

export function lockKey(repo: Repo, { dir, workspace }: LockTarget): string {
  return JSON.stringify([repoKey(repo), dir, workspace]);
}

export function sameTarget(a: LockTarget, b: LockTarget): boolean {
  return a.dir === b.dir && a.workspace === b.workspace;
}

export function sameProject(a: ProjectName, b: ProjectName): boolean {
  return sameTarget(a, b) && a.name === b.name;
}

export function nameOf({ dir, workspace, name }: ProjectName): ProjectName {
  return { dir, workspace, name };
}

export function projectLabel({ dir, workspace, name }: ProjectName): string {
  return name ?? (workspace === DEFAULT_WORKSPACE ? dir : `${dir} (${workspace})`);
}

/** One spelling per directory, so `./a/` cannot bypass the lock on `a`. Null if it leaves the repository. */
export function normaliseDir(dir: string): string | null {
  const normal = posix.normalize(`./${dir}`).replace(/\/$/, "");
  return normal === ".." || normal.startsWith("../") || /\p{Cc}/u.test(normal) ? null : normal;
}

export function isInside(dir: string, path: string): boolean {
  return dir === "." || path === dir || path.startsWith(`${dir}/`);
}

export const WORKSPACE_RULE =
  "a workspace has no slash, backslash, dollar sign, space or two dots in a row, and does not start with a dash or tilde";

export function isValidWorkspace(workspace: string): boolean {
  return workspace !== "" && workspace !== "." && !/^[-~]|\.\.|[/\\$\s\p{Cc}]/u.test(workspace);
}

/** The comment command that acts on this project alone. */
export function commandFor(stage: string, { name, dir, workspace }: ProjectName): string {
  if (name !== null) return `${stage} -p ${quote(name)}`;
  return `${stage} -d ${quote(dir)}${workspace === DEFAULT_WORKSPACE ? "" : ` -w ${quote(workspace)}`}`;
}

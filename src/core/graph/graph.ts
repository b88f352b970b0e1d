import { posix } from "node:path";
import { addTo } from "../group-by.ts";
import { childOf } from "../projects/links.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, type Project, projectId } from "../projects/project.ts";
import type { OutsideVariables } from "./environment.ts";
import { type StateConfig, stateConfigOf, traceProject } from "./project-reads.ts";
import type { Reads, StateName } from "./reads.ts";
import type { Sources } from "./sources.ts";
import { type BackendConfig, stateNames } from "./states.ts";
import { STACK_FILE, UNIT_FILE } from "./unit.ts";
import { get, textsOf } from "./values.ts";
import { automaticFiles } from "./variables.ts";

const LOCAL_BACKEND: BackendConfig = { type: "local", config: null };
const CLOUD_BLOCK = /\bcloud"?\s*[{:]/;

/**
 * What each project of one tree reads, and which directories are projects at all. It runs none of their code.
 * An answer that needs a file that is not loaded yet takes its content as unknown, and is not remembered.
 */
export class DependencyGraph {
  readonly sources: Sources;
  readonly #inDirectory: (dir: string) => Project;
  readonly #outside: OutsideVariables;
  readonly #reads = new Map<string, Reads>();
  readonly #states = new Map<string, StateConfig>();
  #users: { callers: Map<string, string[]>; included: Set<string> } | undefined;

  /** `inDirectory` gives a directory's first listed project, or else the default one. */
  constructor(sources: Sources, inDirectory: (dir: string) => Project, outside: OutsideVariables = {}) {
    this.sources = sources;
    this.#inDirectory = inDirectory;
    this.#outside = outside;
  }

  readsOf(project: Project): Reads {
    return this.#remember(this.#reads, project, traceProject);
  }

  statesOf(project: Project): StateName[] {
    const { backend, workspace } = this.#stateOf(project);
    return stateNames(backend ?? LOCAL_BACKEND, workspace, project.dir);
  }

  /** The workspace that a `cloud` block names, or else the default one. */
  workspaceIn(dir: string): string {
    if (!this.sources.terraformFilesIn(dir).some(({ file }) => file?.mentions(CLOUD_BLOCK)))
      return DEFAULT_WORKSPACE;
    const { backend } = this.#stateOf(this.#inDirectory(dir));
    const [name] = backend?.type === "cloud" ? textsOf(get(backend.config, "workspaces", "name")) : [];
    return name && isValidWorkspace(name) ? name : DEFAULT_WORKSPACE;
  }

  /** Every directory with Terraform or Terragrunt files, as a project. `isRoot` needs what each of them reads. */
  directories(): Project[] {
    return [...new Set([...this.sources.layout.projectFiles.keys(), ...this.stacks()])].map(
      this.#inDirectory,
    );
  }

  /** The directories of Terragrunt's stacks, whose units exist only once they have been generated. */
  stacks(): string[] {
    const paths = this.sources.files.below(".").filter((path) => path.endsWith(STACK_FILE));
    return paths.filter((path) => posix.basename(path) === STACK_FILE).map(posix.dirname);
  }

  /** Whether a directory is meant to be planned, and is not just a module or an included file. Its path is git's. */
  isRoot(dir: string): boolean {
    const { layout } = this.sources;
    if (!layout.projectFiles.has(dir) || layout.isInSubmodule(dir)) return false;
    const { callers, included } = this.#usersOfDirectories();
    const readsIn = (one: string): Reads => this.readsOf(this.#inDirectory(one));
    // Directories that only call each other would otherwise never be planned.
    const others = (callers.get(dir) ?? []).filter((caller) => !readsIn(dir).modules.has(caller));
    if (layout.isFile(childOf(dir, UNIT_FILE))) return !included.has(childOf(dir, UNIT_FILE));
    if (isInModulesFolder(dir) || others.some((caller) => readsIn(caller).modules.get(dir))) return false;
    return (
      others.length === 0 ||
      this.#stateOf(this.#inDirectory(dir)).backend !== null ||
      automaticFiles(this, dir).length > 0
    );
  }

  #usersOfDirectories(): { callers: Map<string, string[]>; included: Set<string> } {
    if (this.#users) return this.#users;
    this.#users = { callers: new Map(), included: new Set() };
    for (const project of this.directories()) {
      const { modules, includes } = this.readsOf(project);
      for (const dir of modules.keys()) addTo(this.#users.callers, dir, project.dir);
      for (const path of includes) this.#users.included.add(path);
    }
    return this.#users;
  }

  #stateOf(project: Project): StateConfig {
    return this.#remember(this.#states, project, stateConfigOf);
  }

  #remember<Answer>(
    known: Map<string, Answer>,
    project: Project,
    find: (project: Project, sources: Sources, outside: OutsideVariables) => Answer,
  ): Answer {
    const id = projectId(project);
    if (known.has(id)) return known.get(id) as Answer;
    const { misses } = this.sources;
    const answer = this.sources.track(`the project in ${project.dir}`, () =>
      find(project, this.sources, this.#outside),
    );
    if (misses === this.sources.misses) known.set(id, answer);
    return answer;
  }
}

/** By convention these are modules, even if nothing in the repository calls them. */
export function isInModulesFolder(dir: string): boolean {
  return dir.split("/").includes("modules");
}

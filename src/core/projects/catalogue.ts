import { addTo } from "../group-by.ts";
import { dirMatcher } from "../text/glob.ts";
import type { Layout } from "./layout.ts";
import {
  DEFAULT_WORKSPACE,
  type LockTarget,
  type Project,
  type ProjectName,
  type ProjectSettings,
  sameProject,
} from "./project.ts";
import type { Workflow } from "./workflow.ts";

export interface ConfiguredProject {
  project: Project;
  autoplan: boolean;
  /** Set if it has a `when_modified` of its own, which then decides whether it is planned. */
  hasWhenModified?: true;
}

export interface CatalogueInput {
  layout: Layout;
  configured: ConfiguredProject[];
  /** Whether to plan changed directories that atlantis.yaml does not list. */
  discovers: boolean;
  ignorePaths?: string[];
  /** The next three apply to unlisted directories. */
  defaultWorkflow: Workflow;
  defaultProjectSettings?: ProjectSettings;
  workspaceIn?(dir: string): string;
}

/** The projects that a tree has: those that atlantis.yaml lists, and a default one for any other directory. */
export class Catalogue {
  readonly listed: Project[];
  readonly discovers: boolean;
  readonly #input: CatalogueInput;
  readonly #byDir = new Map<string, Project[]>();
  readonly #ignores: ((dir: string) => boolean)[];

  constructor(input: CatalogueInput) {
    this.#input = input;
    this.discovers = input.discovers;
    this.listed = input.configured.map(({ project }) => project);
    for (const project of this.listed) addTo(this.#byDir, project.dir, project);
    this.#ignores = input.discovers ? (input.ignorePaths ?? []).map(dirMatcher) : [];
  }

  listedIn(dir: string): Project[] {
    return this.#byDir.get(dir) ?? [];
  }

  isIgnored(dir: string): boolean {
    return this.listedIn(dir).length === 0 && this.#ignores.some((matches) => matches(dir));
  }

  /** Whether discovery makes a project of this directory, if it is a root. */
  isDiscoverable(dir: string): boolean {
    return this.discovers && this.listedIn(dir).length === 0 && !this.isIgnored(dir);
  }

  /** A project that was chosen before, as the tree has it now. */
  find(name: ProjectName): Project | undefined {
    const listed = this.listedIn(name.dir).find((project) => sameProject(project, name));
    if (listed || name.name !== null || this.#input.layout.filesIn(name.dir).length === 0) return listed;
    return this.#at(name);
  }

  /** If a `cloud` block names its workspace, that replaces the default one. */
  unlisted({ dir, workspace }: LockTarget): Project {
    const named = workspace === DEFAULT_WORKSPACE ? this.#input.workspaceIn?.(dir) : undefined;
    return this.#at({ dir, workspace: named ?? workspace });
  }

  /** Its first listed project, or else the default one. */
  inDirectory(dir: string): Project {
    return this.listedIn(dir)[0] ?? this.#at({ dir, workspace: DEFAULT_WORKSPACE });
  }

  #at({ dir, workspace }: LockTarget): Project {
    const { defaultWorkflow: workflow, defaultProjectSettings } = this.#input;
    return {
      name: null,
      dir,
      workspace,
      whenModified: [],
      workflow,
      ...defaultProjectSettings,
    };
  }
}

import { posix } from "node:path";
import type { DependencyGraph } from "../graph/graph.ts";
import { memoize } from "../memoize.ts";
import type { ConfiguredProject } from "./catalogue.ts";
import type { Changes } from "./changes.ts";
import { fileMatcher, literalPattern, moveWhenModified } from "./file-patterns.ts";
import { INPUT_KINDS, type Input, PathIndex, type Reason } from "./inputs.ts";
import type { Layout } from "./layout.ts";
import { childOf, upFrom } from "./links.ts";
import { isInside, type Project } from "./project.ts";
import { isHousekeeping, isSourceCode, readableIn } from "./script-inputs.ts";

/** The server's flags that narrow what is planned. None is set by default. */
export interface AutoplanFlags {
  autoplanFileList?: string[];
  autoplanModules?: boolean;
  autoplanModulesFromProjects?: string[];
}

export interface Impact {
  reason: Reason;
  /** The key or flag that keeps the project from being planned. */
  leftOutBy?: string;
}

export function isCertain({ kind }: Reason): boolean {
  return kind !== "unknown" && kind !== "script";
}

/** Says whether a change affects a project, by the graph, and whether the config has it planned for that. */
export class Impacts {
  readonly #graph: DependencyGraph;
  readonly #layout: Layout;
  readonly #changes: Changes;
  readonly #changed: PathIndex;
  readonly #readable: (dir: string) => string[];
  readonly #flags: AutoplanFlags;
  readonly #fitsList: (path: string) => boolean;
  readonly #wantsModules: ((path: string) => boolean) | undefined;

  constructor(graph: DependencyGraph, changes: Changes, flags: AutoplanFlags) {
    const { autoplanFileList: list, autoplanModulesFromProjects: chosen = [] } = flags;
    this.#graph = graph;
    this.#layout = graph.sources.layout;
    this.#changes = changes;
    this.#changed = new PathIndex([...changes.files]);
    this.#readable = readableIn(this.#layout, [...changes.files]);
    this.#flags = flags;
    const [matches, verdicts] = [list && fileMatcher(list), new Map<string, boolean>()];
    this.#fitsList = (path) => !matches || memoize(verdicts, path, () => matches(path));
    this.#wantsModules = chosen.length > 0 ? fileMatcher(chosen) : undefined;
  }

  /** The plainest reason among the project's inputs, whatever the config says. */
  reasonFor(
    project: Project,
    counts: (input: Input, file: string) => boolean = () => true,
  ): Reason | undefined {
    const { inputs, dataScript } = this.#graph.readsOf(project);
    const anywhere: Input = { kind: "script", path: ".", origin: dataScript };
    const all = dataScript ? [...inputs, anywhere] : inputs;
    for (const kind of INPUT_KINDS) {
      for (const input of all.filter((one) => one.kind === kind)) {
        const files = input === anywhere ? this.#readable(project.dir) : this.#fitting(input);
        const file = files.find((path) => counts(input, path));
        if (file !== undefined)
          return { kind, file, ...(input.origin !== undefined && { origin: input.origin }) };
      }
    }
    return undefined;
  }

  onListed({ project, hasWhenModified }: ConfiguredProject): Impact | undefined {
    const modules = this.#followsModules(project);
    const allowed = this.reasonFor(project, (input, file) =>
      hasWhenModified
        ? input.kind === "module" && modules === true
        : this.#counts(project, modules, input, file),
    );
    const file =
      this.#replacing(project.dir) ?? this.#indirectModuleChange(project) ?? this.#matching(project);
    const reason = this.reasonFor(project);
    // A pattern that fits says more than an input that is not certain.
    if (file !== undefined && !(reason && isCertain(reason)))
      return { reason: { kind: "when_modified", file } };
    if (!reason) return undefined;
    if (allowed || file !== undefined) return { reason: allowed ?? reason };
    return { reason, leftOutBy: hasWhenModified ? "when_modified" : this.#modulesFlag() };
  }

  onDiscovered(project: Project): Impact | undefined {
    const reason = this.reasonFor(project);
    if (!reason) return undefined;
    const modules = this.#followsModules(project);
    const isInList = this.isInFileList(project);
    // A link or a submodule stands for files of any name.
    const fits = (file: string): boolean =>
      this.#fitsList(file) || this.#changes.wholeDirs.includes(file) || this.#layout.links.targets.has(file);
    const allowed = this.reasonFor(
      project,
      (input, file) =>
        fits(file) &&
        (isInList || isInside(project.dir, file)) &&
        this.#counts(project, modules, input, file),
    );
    if (allowed || this.#indirectModuleChange(project) !== undefined) return { reason: allowed ?? reason };
    return {
      reason,
      leftOutBy: reason.kind === "module" && modules === false ? this.#modulesFlag() : "--autoplan-file-list",
    };
  }

  /** For each of the projects that runs a script of the repository, a changed file that none of `affected` accounts for. */
  untraced(projects: Project[], affected: Project[]): (Impact & { project: Project })[] {
    const scripted = projects.filter((project) => this.#graph.readsOf(project).stepScript);
    const traced = new Set(
      (scripted.length > 0 ? affected : [])
        .flatMap((project) => this.#graph.readsOf(project).inputs)
        .flatMap((input) => (input.kind === "unknown" ? [] : this.#changed.fitting(input))),
    );
    const rest = [...this.#changes.files].filter(
      (file) => !traced.has(file) && !isSourceCode(file) && this.#fitsList(file),
    );
    const readable = readableIn(this.#layout, rest);
    return scripted.flatMap((project) => {
      const [file] = readable(project.dir);
      const origin = this.#graph.readsOf(project).stepScript;
      return file === undefined ? [] : { project, reason: { kind: "script" as const, file, origin } };
    });
  }

  isInFileList(project: Project): boolean {
    return this.#hasFileThat(this.#fitsList, project);
  }

  #fitting(input: Input): string[] {
    const files = this.#changed.fitting(input);
    return input.kind === "script" ? files.filter((file) => !isHousekeeping(file)) : files;
  }

  /** A module in the project's own directory is a part of it, whatever the flags say. */
  #counts({ dir }: Project, followsModules: boolean | undefined, { kind }: Input, file: string): boolean {
    return kind !== "module" || followsModules !== false || isInside(dir, file);
  }

  /** Undefined if no flag says. */
  #followsModules(project: Project): boolean | undefined {
    return this.#wantsModules ? this.#hasFileThat(this.#wantsModules, project) : this.#flags.autoplanModules;
  }

  #modulesFlag(): string {
    return this.#wantsModules ? "--autoplan-modules-from-projects" : "--autoplan-modules=false";
  }

  #hasFileThat(fits: (path: string) => boolean, { dir }: Project): boolean {
    return this.#layout.filesIn(dir).some((file) => fits(childOf(dir, posix.basename(file))));
  }

  #matching(project: Project): string | undefined {
    return patternsOf(project, this.#layout).flatMap((patterns) => this.#changes.match(patterns) ?? [])[0];
  }

  /** No pattern or flag that was written for Atlantis can see a module change by way of a link or a submodule. */
  #indirectModuleChange(project: Project): string | undefined {
    const paths = [...this.#graph.readsOf(project).modulePaths];
    return paths.length === 0 ? undefined : this.#changes.matchIndirectly(paths.map(literalPattern));
  }

  /** A changed link on the way to the directory, or a changed submodule around it or in it. */
  #replacing(dir: string): string | undefined {
    const { real, via } = this.#layout.links.resolve(dir);
    const overlaps = (other: string): boolean =>
      real !== null && (isInside(real, other) || upFrom(real).includes(other));
    return via.find((link) => this.#changes.files.has(link)) ?? this.#changes.wholeDirs.find(overlaps);
  }
}

/** A project's `whenModified`, with what git calls the files that it reaches through links. */
export function watchedFiles(project: Project, layout: Layout, changes: Changes): string[] {
  const [own = [], ...moved] = patternsOf(project, layout);
  const more = [
    ...moved.flat().filter((pattern) => !pattern.startsWith("!")),
    ...[own, ...moved].flatMap((patterns) => changes.indirectPatterns(patterns)),
  ];
  return [...own, ...new Set(more)];
}

/** From a linked directory, `..` is one place as the path reads and another on disk. Both count. */
function patternsOf({ dir, whenModified }: Project, layout: Layout): string[][] {
  const { real } = layout.links.resolve(dir);
  return real === null || real === dir
    ? [whenModified]
    : [whenModified, moveWhenModified(whenModified, dir, real)];
}

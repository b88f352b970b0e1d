import { childOf } from "../projects/links.ts";
import type { Project } from "../projects/project.ts";
import type { OutsideVariables } from "./environment.ts";
import { FUNCTIONS } from "./functions.ts";
import { Module, type RootContext } from "./module.ts";
import { addLocalModule } from "./module-sources.ts";
import { Reads } from "./reads.ts";
import type { Source, Sources } from "./sources.ts";
import type { BackendConfig } from "./states.ts";
import { STACK_FILE, UNIT_FILE, Unit } from "./unit.ts";
import { lazy, UNKNOWN, type Value } from "./values.ts";
import { automaticFiles, lastOf, valuesIn, valuesOf } from "./variables.ts";
import { traceWorkflow, type WorkflowValues } from "./workflow-reads.ts";

/** Finds all that a project reads, from its files alone. */
export function traceProject(project: Project, sources: Sources, outside: OutsideVariables): Reads {
  const reads = new Reads(sources);
  withinLimits(reads, project, () => {
    reads.addDirectory({ kind: "directory" }, project.dir);
    const { real } = sources.layout.links.resolve(project.dir);
    if (real === null) return;
    const workflow = traceWorkflow(reads, project, real, outside);
    if (sources.layout.isFile(childOf(real, STACK_FILE))) traceStack(reads, real);
    // From a linked directory, Terragrunt may go by either path.
    const own = sources.layout.isFile(childOf(real, UNIT_FILE)) ? [real, project.dir] : [real];
    for (const dir of new Set([...own, ...workflow.otherDirs])) {
      reads.addDirectory({ kind: "file" }, dir);
      const { unit, modules } = open(reads, dir, workflow);
      for (const { module, source } of modules)
        module.trace(source === null ? { kind: "file" } : { kind: "module", origin: source });
      unit?.trace(modules.some(({ isWhole }) => isWhole));
    }
  });
  return reads;
}

export interface StateConfig {
  /** With what the workflow adds to it. Null if it has none, and so keeps its state in its directory. */
  backend: BackendConfig | null;
  workspace: Value;
}

export function stateConfigOf(project: Project, sources: Sources, outside: OutsideVariables): StateConfig {
  const reads = new Reads(sources);
  const found: StateConfig = { backend: { type: UNKNOWN, config: UNKNOWN }, workspace: UNKNOWN };
  withinLimits(reads, project, () => {
    const real = sources.layout.links.realPath(project.dir);
    const workflow = traceWorkflow(reads, project, real, outside);
    const { unit, modules } = open(reads, workflow.otherDirs[0] ?? real, workflow);
    const own = unit?.backend() ?? modules[0]?.module.backend();
    const config =
      FUNCTIONS.merge?.([own?.config ?? null, ...workflow.backend.map((values) => values())]) ?? UNKNOWN;
    found.workspace = workflow.workspace;
    if (own || !unit) found.backend = own ? { type: own.type, config } : null;
  });
  return found;
}

interface Opened {
  unit: Unit | null;
  /** `source` is a unit's, if that is another directory. `isWhole` is false if a remote one adds files that are not seen here. */
  modules: { module: Module; source: string | null; isWhole: boolean }[];
}

/** The root module as Terraform gets it. Terragrunt copies the unit's own files, and those it generates, over its source. */
function open(reads: Reads, dir: string, workflow: WorkflowValues): Opened {
  const { sources } = reads;
  const real = sources.layout.links.realPath(dir);
  const unit = sources.layout.isFile(childOf(dir, UNIT_FILE))
    ? new Unit(reads, childOf(dir, UNIT_FILE))
    : null;
  const local = unit?.localSources() ?? [dir];
  if (local.includes(null)) reads.readsOutside = true;
  const paths = local.filter((path) => path !== null);
  const fromUnit = unit?.traceArguments() ?? { environment: [], variables: [] };
  const generated = unit?.generatedFiles() ?? [];
  const isValues = ({ path }: Source): boolean => path.includes(".tfvars");
  const modules = (paths.length > 0 ? paths : [dir]).map((path) => {
    const sourceDir = sources.layout.links.realPath(path);
    if (sourceDir !== real) addLocalModule(reads, path, { isRunByTerragrunt: true });
    const dirs = [...new Set([sourceDir, real])];
    const given = lastOf([
      ...(unit ? [unit.inputs] : []),
      ...workflow.environment,
      ...fromUnit.environment,
      ...dirs.flatMap((one) => automaticFiles(reads, one)).map((file) => valuesIn(reads, file)),
      ...generated.filter(isValues).map((source) => lazy(() => valuesOf(reads, source))),
      ...fromUnit.variables,
      ...workflow.variables,
    ]);
    const files = [
      ...dirs.flatMap((one) => sources.terraformFilesIn(one)),
      ...generated.filter((one) => !isValues(one)),
    ];
    const root: RootContext = {
      reads,
      dir: sourceDir,
      unitDir: unit ? real : undefined,
      workspace: workflow.workspace,
      calls: new Map(),
    };
    return {
      module: new Module(root, sourceDir, files, given),
      source: sourceDir === real ? null : sourceDir,
      isWhole: paths.length > 0,
    };
  });
  return { unit, modules };
}

function traceStack(reads: Reads, dir: string): void {
  const stack = new Unit(reads, childOf(dir, STACK_FILE));
  for (const path of stack.templates()) {
    addLocalModule(reads, path, { isRunByTerragrunt: true });
    if (path !== null) reads.includes.add(childOf(path, UNIT_FILE));
  }
}

/** Too many steps, too deep a recursion and too long a string all throw a RangeError. */
function withinLimits(reads: Reads, { dir }: Project, work: () => void): void {
  try {
    work();
  } catch (error) {
    if (!(error instanceof RangeError)) throw error;
    reads.addUnknown(`${dir} has expressions that take too long to work out`);
  }
}

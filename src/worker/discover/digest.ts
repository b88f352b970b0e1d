import { createHash } from "node:crypto";
import { readdir, readFile, stat } from "node:fs/promises";
import { join } from "node:path";
import type { DependencyGraph } from "../../core/graph/graph.ts";
import type { Job } from "../../core/jobs.ts";
import { memoize } from "../../core/memoize.ts";
import { toRules } from "../../core/projects/file-patterns.ts";
import { type Input, PathIndex, splitGlob } from "../../core/projects/inputs.ts";
import { childOf, upFrom } from "../../core/projects/links.ts";
import type { Distribution, Project, ProjectVersion } from "../../core/projects/project.ts";
import { checksPolicies, type PolicySet } from "../../core/requirements/policies.ts";
import { findProgram } from "../../system/programs.ts";
import type { Tree } from "../git/tree.ts";
import type { ToolInstaller } from "../terraform/tool-installer.ts";

/** Room for two hashes of 132 bits. */
const PREFIX_LENGTH = 44;

/** A hash of what a plan depends on besides the repository, by `terraform_distribution`. It has none if only a run can tell. */
type SettingsHashes = Map<Distribution | undefined, string>;

/** All that those settings depend on in a project. */
type ProjectKind = Pick<Project, "terraformDistribution" | "policyCheck">;

export type PlanSettings = (projects: ProjectKind[]) => Promise<SettingsHashes>;

/** Each kind once, so that little is sent to the worker. */
export function kindsOf(projects: Project[]): ProjectKind[] {
  const kinds = projects.map(({ terraformDistribution, policyCheck }) => ({
    terraformDistribution,
    policyCheck,
  }));
  return [...new Map(kinds.map((kind) => [JSON.stringify(kind), kind])).values()];
}

export function planSettings(
  job: Job,
  { tools, environment }: { tools: ToolInstaller; environment: Record<string, string> },
): PlanSettings {
  const { checkoutStrategy, enablePolicyChecks, rules } = job;
  return async (projects) => {
    const hashes: SettingsHashes = new Map();
    // A hook may do anything.
    if (rules.hooks.pre.length + rules.hooks.post.length > 0) return hashes;
    const isChecked = projects.some((project) => checksPolicies({ ...rules, enablePolicyChecks }, project));
    const prefix = await rulesPrefix(job, isChecked);
    if (prefix === null) return hashes;
    const terragrunt = findProgram(["terragrunt"], environment.PATH);
    const shared = [rules.pool, checkoutStrategy, terragrunt && (await stat(terragrunt)).size];
    for (const given of new Set(projects.map((project) => project.terraformDistribution))) {
      const distribution = given ?? tools.defaultDistribution;
      const path = tools.installed.locate(distribution);
      // A version manager chooses anew for each run.
      if (path && (await tools.installed.isShim(path))) continue;
      const onPath = path && (await tools.installed.versionOf(path).catch(() => null));
      hashes.set(given, prefix + hash([shared, distribution, tools.defaultVersion, onPath]));
    }
    return hashes;
  };
}

/** Whether the rules or the policies have changed since the discovery that gave this project its digest. */
export async function hasOtherRules(job: Job, project: Project): Promise<boolean> {
  if (project.digest === undefined) return false;
  const isChecked = checksPolicies({ ...job.rules, enablePolicyChecks: job.enablePolicyChecks }, project);
  const prefix = await rulesPrefix(job, isChecked);
  return prefix === null || !project.digest.startsWith(prefix);
}

/** A digest starts with the rules' hash, then the policies' if any project is checked. Null if those cannot be read. */
async function rulesPrefix(
  { rules, enablePolicyChecks, accessHash }: Job,
  isChecked: boolean,
): Promise<string | null> {
  // A plan has its own pool, and its workflow is in its project.
  const { workflows: _workflows, pool: _pool, ...shared } = rules;
  const policies = isChecked ? await hashPolicies(rules.policies.sets) : "";
  if (policies === null) return null;
  return [hash([shared, enablePolicyChecks, accessHash]), policies]
    .map((part) => part.slice(0, PREFIX_LENGTH / 2))
    .join("");
}

/** Hashes all that a project's plan is made from, so that two commits can be compared without the earlier one. */
export class Digests {
  readonly #graph: DependencyGraph;
  readonly #settings: SettingsHashes;
  readonly #inTree: HashInput | undefined;
  readonly #inBase: HashInput | undefined;

  constructor(graph: DependencyGraph, { tree, base }: { tree: Tree; base?: Tree }, settings: SettingsHashes) {
    this.#graph = graph;
    this.#settings = settings;
    this.#inTree = tree.idOf && inputHasher(tree, graph.sources.files);
    this.#inBase = base && inputHasher(base, new PathIndex(base.files));
  }

  /** Undefined if anything that the plan depends on is unknown. `watched` are patterns for further files. */
  of(project: Project, watched: string[]): string | undefined {
    const { inputs, readsOutside, runsScripts } = this.#graph.readsOf(project);
    const isUnknown =
      readsOutside ||
      runsScripts ||
      project.hasUnknownUpstream ||
      inputs.some(({ kind }) => kind === "unknown");
    const settings = this.#settings.get(project.terraformDistribution);
    if (isUnknown || settings === undefined || !this.#inTree) return undefined;
    const {
      version: _version,
      reason: _reason,
      readers: _readers,
      inputs: _inputs,
      upstreamInputs = [],
      ...config
    } = project;
    // What the pull request itself changes in an upstream is dealt with when that is applied.
    const ofUpstreams = this.#inBase ? upstreamInputs.map(this.#inBase) : [];
    const files = hashFiles(inputs, watched, this.#inTree);
    return settings.slice(0, PREFIX_LENGTH) + hash([settings, config, files, ofUpstreams.filter(Boolean)]);
  }
}

/** Gives each project its version, from the files as git has them. */
export function versionsIn(
  committed: Tree,
  graph: DependencyGraph,
  hasHookFiles: boolean,
): (project: Project, watched: string[]) => ProjectVersion {
  const hashInput = inputHasher(committed, new PathIndex(committed.files));
  return (project, watched) => {
    const { inputs, runsScripts } = graph.readsOf(project);
    const { workflow, terraformVersion, terraformDistribution, requirements, dependsOn, orderGroup } =
      project;
    const { policyCheck, customPolicyCheck } = project;
    const tool = [terraformVersion, terraformDistribution];
    const files = [...new Set(hashFiles(inputs, watched, hashInput))].sort();
    return {
      inputs: hash([files, workflow.plan, workflow.apply, tool]),
      config: hash([workflow, tool, requirements, dependsOn, orderGroup, policyCheck, customPolicyCheck]),
      ...(watched.length > 0 && { watched }),
      ...((runsScripts || hasHookFiles) && { mayReadMore: true }),
    };
  };
}

function hashFiles(inputs: Input[], watched: string[], hashInput: HashInput): string[] {
  const patterns = toRules(watched).flatMap(({ excludes, glob }) =>
    excludes ? [] : splitGlob(glob.replace(/[{}]/g, "\\$&")),
  );
  // These decide what git writes for a file.
  const attributes = [...new Set(inputs.flatMap(({ path }) => upFrom(path)))].map((dir) => ({
    path: childOf(dir, ".gitattributes"),
  }));
  return [...inputs, ...patterns, ...attributes].map(hashInput).filter(Boolean);
}

type HashInput = (input: Omit<Input, "kind">) => string;

/** An input that has no files gives an empty text. */
function inputHasher(tree: Tree, index: PathIndex): HashInput {
  // Many projects share a module, and the index gives the same list for it each time.
  const known = new Map<string[], string>();
  return (input) => {
    const files = index.fitting(input);
    return memoize(known, files, () =>
      files.length === 0 ? "" : hash(files.map((path) => [path, tree.idOf?.(path)])),
    );
  };
}

/** Null if this worker cannot read them. Kubernetes keeps a mounted file's versions in folders that start with two dots. */
async function hashPolicies(sets: PolicySet[]): Promise<string | null> {
  const read = async (path: string): Promise<unknown> => {
    if (!(await stat(path)).isDirectory()) return hash(await readFile(path, "base64"));
    const names = (await readdir(path)).filter((name) => !name.startsWith("..") && name !== ".git").sort();
    return Promise.all(names.map(async (name) => [name, await read(join(path, name))]));
  };
  return Promise.all(sets.map(({ path }) => read(path))).then(hash, () => null);
}

function hash(data: unknown): string {
  return createHash("sha256").update(JSON.stringify(data)).digest("base64url");
}

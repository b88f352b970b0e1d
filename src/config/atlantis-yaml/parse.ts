import { split } from "shlex";
import type { Autodiscover, RepoRules } from "../../core/jobs.ts";
import type { ConfiguredProject } from "../../core/projects/catalogue.ts";
import { whenModifiedIn } from "../../core/projects/file-patterns.ts";
import { Layout } from "../../core/projects/layout.ts";
import type { Project, ProjectSettings } from "../../core/projects/project.ts";
import type { Step, Workflow } from "../../core/projects/workflow.ts";
import type { Parallelism } from "../../core/runs.ts";
import { isGlob } from "../../core/text/glob.ts";
import { didYouMean, nearMiss } from "../../core/text/spelling.ts";
import { OVERRIDES, type Overrides, overrideProjectSettings } from "../common/keys.ts";
import { DEFAULT_WORKFLOW, findWorkflow } from "../common/workflows.ts";
import { parseYamlFile } from "../common/yaml-file.ts";
import { type ProjectEntry, type RepoFile, repoFileSchema } from "./schema.ts";

const MAX_PROJECTS = 50_000;
/** Each compares a name with all the others. */
const MAX_HINTS = 100;

export interface RepoConfig {
  projects: (ConfiguredProject & { deleteSourceBranch?: boolean })[];
  /** True even if none of them is for this branch, or a pattern finds no directory. */
  listsProjects?: boolean;
  /** The `dir`s for this branch that are patterns. */
  dirPatterns?: string[];
  autodiscover?: Autodiscover;
  allowedRegexpPrefixes?: string[];
  parallelism?: Partial<Parallelism>;
  automerge?: boolean;
  deleteSourceBranch?: boolean;
}

/** What `branch` and a pattern in `dir` are matched against. */
interface MatchContext {
  baseBranch: string;
  layout: Layout;
}

/** A project with the index of the entry of `projects` that it came from. */
type Listed = RepoConfig["projects"][number] & { index: number };

type ReportError = (path: PropertyKey[], message: string) => void;

/** Reads a repository's atlantis.yaml, and refuses what the server's rules do not allow. */
export function parseRepoFile(
  content: Buffer,
  rules: RepoRules,
  matchContext: MatchContext = { baseBranch: "", layout: new Layout([]) },
): RepoConfig {
  const schema = repoFileSchema.transform((given, context): RepoConfig => {
    const reportError: ReportError = (path, message) => context.addIssue({ code: "custom", path, message });
    if (Object.keys(given.workflows).length > 0 && !rules.allowCustomWorkflows) {
      reportError(
        ["workflows"],
        "is not allowed: the server's repos.yaml needs allow_custom_workflows: true.",
      );
    }
    const file = given.version === "2" ? withRunsResplit(given, reportError) : given;
    return {
      projects: projectsOf(file, rules, matchContext, reportError),
      listsProjects: file.projects.length > 0,
      dirPatterns: file.projects
        .filter(({ dir, branch }) => isGlob(dir) && branch?.(matchContext.baseBranch) !== false)
        .map(({ dir }) => dir),
      autodiscover: file.autodiscover,
      allowedRegexpPrefixes: file.allowed_regexp_prefixes,
      parallelism: {
        parallelPlan: file.parallel_plan,
        parallelApply: file.parallel_apply,
        abortOnFailure: file.abort_on_execution_order_fail,
      },
      automerge: file.automerge,
      deleteSourceBranch: allowedOf(file, rules).delete_source_branch_on_merge,
    };
  });
  return parseYamlFile(rules.configFile, content, schema);
}

function projectsOf(
  file: RepoFile,
  rules: RepoRules,
  matchContext: MatchContext,
  reportError: ReportError,
): RepoConfig["projects"] {
  const inherited = overrideProjectSettings(rules.projectSettings, allowedOf(file, rules));
  const listed: Listed[] = [];
  for (const [index, entry] of file.projects.entries()) {
    if (entry.branch?.(matchContext.baseBranch) === false) continue;
    const at = (key: string, message: string): void => reportError(["projects", index, key], message);
    // Atlantis ignores policy_check where it is not allowed, so files that have it must still load.
    const refused = OVERRIDES.find(
      (key) => key !== "policy_check" && entry[key] !== undefined && !rules.allowedOverrides.includes(key),
    );
    if (refused)
      at(refused, `is not allowed: the server's repos.yaml needs allowed_overrides: [${refused}].`);
    if (isGlob(entry.dir) && entry.name !== undefined) at("name", "cannot be given when dir is a pattern.");
    const workflow = chooseWorkflow(entry.workflow, file, rules);
    if (typeof workflow === "string") {
      at("workflow", workflow);
      continue;
    }
    const projectSettings = overrideProjectSettings(inherited, allowedOf(entry, rules));
    for (const dir of matchContext.layout.expand(entry.dir)) {
      listed.push({
        index,
        project: toProject(entry, dir, workflow, projectSettings),
        autoplan: entry.autoplan?.enabled ?? true,
        ...(entry.autoplan?.when_modified && { hasWhenModified: true }),
        deleteSourceBranch: entry.delete_source_branch_on_merge,
      });
    }
    if (listed.length <= MAX_PROJECTS) continue;
    at("dir", `takes the file past the limit of ${MAX_PROJECTS} projects.`);
    break;
  }
  checkDistinct(listed, reportError);
  checkOrder(listed, reportError);
  markUnknownDependencies(listed, file);
  return listed;
}

function toProject(
  entry: ProjectEntry,
  dir: string,
  workflow: Workflow,
  projectSettings: ProjectSettings,
): Project {
  const { plan_requirements: plan, apply_requirements: apply, import_requirements: importing } = entry;
  return {
    name: entry.name ?? null,
    dir,
    workspace: entry.workspace,
    whenModified: whenModifiedIn(dir, entry.autoplan?.when_modified),
    workflow,
    terraformVersion: entry.terraform_version,
    terraformDistribution: entry.terraform_distribution,
    requirements: plan || apply || importing ? { plan, apply, import: importing } : undefined,
    orderGroup: entry.execution_order_group,
    dependsOn: entry.depends_on,
    ...projectSettings,
  };
}

/** At the top level a key that is not allowed has no effect and is no error, as in Atlantis. */
function allowedOf(given: Overrides, { allowedOverrides }: RepoRules): Overrides {
  return Object.fromEntries(Object.entries(given).filter(([key]) => allowedOverrides.includes(key)));
}

export function serverWorkflow(rules: RepoRules): Workflow {
  return findWorkflow(rules.workflows, rules.workflow) ?? DEFAULT_WORKFLOW;
}

/** Returns the workflow, or the reason why the project may not use it. */
function chooseWorkflow(name: string | undefined, file: RepoFile, rules: RepoRules): Workflow | string {
  if (name === undefined) return serverWorkflow(rules);
  const own = findWorkflow(file.workflows, name);
  if (own) return own;
  if (rules.allowedWorkflows.length > 0 && !rules.allowedWorkflows.includes(name)) {
    return `is not among the server's allowed_workflows: ${rules.allowedWorkflows.join(", ")}.`;
  }
  const server = findWorkflow(rules.workflows, name);
  if (server) return server;
  const hint = didYouMean(name, Object.keys({ ...rules.workflows, ...file.workflows }));
  return `names "${name}", which is not defined here or on the server.${hint}`;
}

/** Version 2 splits a `run` command into words as a shell would and joins them again, so its quotes vanish. */
function withRunsResplit(file: RepoFile, reportError: ReportError): RepoFile {
  const workflows = Object.entries(file.workflows).map(([name, workflow]): [string, Workflow] => {
    const resplit = (stage: "plan" | "apply"): Step[] =>
      workflow[stage].map((step, index) => {
        try {
          return step.type === "run" ? { ...step, command: split(step.command).join(" ") } : step;
        } catch {
          reportError(
            ["workflows", name, stage, "steps", index],
            "has an unclosed quote, which version 2 does not allow.",
          );
          return step;
        }
      });
    return [name, { ...workflow, plan: resplit("plan"), apply: resplit("apply") }];
  });
  return { ...file, workflows: Object.fromEntries(workflows) };
}

function checkDistinct(listed: Listed[], reportError: ReportError): void {
  const names = new Set<string>();
  const allNamed = new Map<string, boolean>();
  for (const { project, index } of listed) {
    const { name, dir, workspace } = project;
    const target = JSON.stringify([dir, workspace]);
    if (name !== null && names.has(name))
      reportError(["projects", index, "name"], `"${name}" is used twice.`);
    if (allNamed.has(target) && !(allNamed.get(target) && name !== null)) {
      reportError(
        ["projects", index],
        `has the dir and workspace of an earlier project (${dir}, ${workspace}). Give each a name.`,
      );
    }
    if (name !== null) names.add(name);
    allNamed.set(target, name !== null);
  }
}

/** Refuses an order in which some project could never be applied. */
function checkOrder(listed: Listed[], reportError: ReportError): void {
  const byName = new Map(listed.map((one) => [one.project.name, one]));
  const needs = ({ project }: Listed): Listed[] =>
    (project.dependsOn ?? []).flatMap((name) => byName.get(name) ?? []);
  const cycle = findCycle(listed, needs);
  if (cycle?.[0]) {
    const names = cycle.map(({ project }) => project.name).join(" → ");
    reportError(["projects", cycle[0].index, "depends_on"], `makes a cycle: ${names}.`);
  }
  const groupOf = ({ project }: Listed): number => project.orderGroup ?? 0;
  for (const one of listed) {
    const later = needs(one).find((needed) => groupOf(needed) > groupOf(one));
    if (!later) continue;
    const [own, other] = [one.project.name ?? one.project.dir, later.project.name];
    reportError(
      ["projects", one.index, "depends_on"],
      `makes a cycle: ${own} → ${other} → ${own}, because execution_order_group puts ${other} (${groupOf(later)}) after ${own} (${groupOf(one)}).`,
    );
  }
}

/** Atlantis ignores a name in `depends_on` that no project has, so it is no error. */
function markUnknownDependencies(listed: Listed[], file: RepoFile): void {
  const names = new Set(file.projects.flatMap(({ name }) => name ?? []));
  let hints = 0;
  for (const { project } of listed) {
    const unknown = [...new Set(project.dependsOn)].filter((name) => !names.has(name));
    if (unknown.length === 0) continue;
    project.unknownDependencies = unknown.map((name) => {
      const others = hints++ < MAX_HINTS ? [...names].filter((other) => other !== project.name) : [];
      return { name, nearest: nearMiss(name, others) };
    });
  }
}

/** An iterative depth-first search, since a long chain would overflow the call stack. */
function findCycle<Node>(nodes: Node[], next: (node: Node) => Node[]): Node[] | undefined {
  const states = new Map<Node, "open" | "closed">();
  const path: Node[] = [];
  const pending = [nodes.toReversed()];
  while (pending.length > 0) {
    const node = pending.at(-1)?.pop();
    if (node === undefined) {
      pending.pop();
      const done = path.pop();
      if (done !== undefined) states.set(done, "closed");
    } else if (states.get(node) === "open") {
      return [...path.slice(path.indexOf(node)), node];
    } else if (!states.has(node)) {
      states.set(node, "open");
      path.push(node);
      pending.push(next(node));
    }
  }
  return undefined;
}

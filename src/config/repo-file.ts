import { z } from "zod";
import type { RepoRules } from "../core/jobs.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, WORKSPACE_RULE } from "../core/project.ts";
import { type ConfiguredProject, whenModifiedIn } from "../core/project-choice.ts";
import type { Workflow } from "../core/workflow.ts";
import { pathInRepo, requirementList } from "./repos-file.ts";
import { distributionName, exactVersion } from "./tool-settings.ts";
import { DEFAULT_WORKFLOW, findWorkflow, workflowsSchema } from "./workflows.ts";
import { parseYamlFile, section, yesOrNo } from "./yaml-file.ts";

const projectSchema = section({
  name: z
    .string()
    .regex(/^[\w.~/-]+$/, "may hold only letters, digits and - _ . ~ /")
    .optional(),
  dir: pathInRepo.refine((dir) => !/[*?[]/.test(dir), "is a pattern, which Landfall does not support here."),
  workspace: z
    .string()
    .refine(isValidWorkspace, `is not valid: ${WORKSPACE_RULE}.`)
    .default(DEFAULT_WORKSPACE),
  workflow: z.string().optional(),
  terraform_version: exactVersion.optional(),
  terraform_distribution: distributionName.optional(),
  plan_requirements: requirementList,
  apply_requirements: requirementList,
  import_requirements: requirementList,
  delete_source_branch_on_merge: yesOrNo.optional(),
  autoplan: section({
    enabled: yesOrNo.optional(),
    when_modified: z.array(z.string()).optional(),
  }).optional(),
});

const fileSchema = section({
  version: z.enum(["2", "3"]),
  projects: z.array(projectSchema).default([]),
  workflows: workflowsSchema,
  automerge: yesOrNo.optional(),
  delete_source_branch_on_merge: yesOrNo.optional(),
});

type RepoFile = z.output<typeof fileSchema>;
type Complain = (path: PropertyKey[], message: string) => void;

const RESTRICTED = [
  "plan_requirements",
  "apply_requirements",
  "import_requirements",
  "delete_source_branch_on_merge",
] as const;

export interface RepoConfig {
  projects: (ConfiguredProject & { deleteSourceBranch?: boolean })[];
  automerge?: boolean;
  deleteSourceBranch?: boolean;
}

/** Reads a repository's atlantis.yaml, and holds it to what the server's rules allow. */
export function parseRepoFile(content: Buffer, rules: RepoRules): RepoConfig {
  const schema = fileSchema.transform((file, context) => {
    const complain: Complain = (path, message) => context.addIssue({ code: "custom", path, message });
    if (Object.keys(file.workflows).length > 0 && !rules.allowCustomWorkflows) {
      complain(["workflows"], "is not allowed: the server's repos.yaml needs allow_custom_workflows: true.");
    }
    checkDistinct(file, complain);
    const checkOverrides = (
      given: Partial<Record<(typeof RESTRICTED)[number], unknown>>,
      path: PropertyKey[],
    ): void => {
      const key = RESTRICTED.find((key) => given[key] !== undefined && !rules.allowedOverrides.includes(key));
      if (key)
        complain(
          [...path, key],
          `is not allowed: the server's repos.yaml needs allowed_overrides: [${key}].`,
        );
    };
    const projects = file.projects.map((listed, index) => {
      checkOverrides(listed, ["projects", index]);
      const { plan_requirements: plan, apply_requirements: apply, import_requirements: importing } = listed;
      const { name = null, dir, workspace, autoplan, workflow: wanted } = listed;
      const workflow = wanted === undefined ? serverWorkflow(rules) : chooseWorkflow(wanted, file, rules);
      if (typeof workflow === "string") {
        complain(["projects", index, "workflow"], workflow);
        return z.NEVER;
      }
      const whenModified = whenModifiedIn(dir, autoplan?.when_modified);
      return {
        project: {
          name,
          dir,
          workspace,
          whenModified,
          workflow,
          terraformVersion: listed.terraform_version,
          terraformDistribution: listed.terraform_distribution,
          requirements: plan || apply || importing ? { plan, apply, import: importing } : undefined,
        },
        autoplan: autoplan?.enabled ?? true,
        deleteSourceBranch: listed.delete_source_branch_on_merge,
      };
    });
    // At the top level Atlantis ignores this key where it is not allowed, so files that have it must still load.
    const mayDelete = rules.allowedOverrides.includes("delete_source_branch_on_merge");
    return {
      projects,
      automerge: file.automerge,
      deleteSourceBranch: mayDelete ? file.delete_source_branch_on_merge : undefined,
    };
  });
  return parseYamlFile(rules.configFile, content, schema);
}

export function serverWorkflow(rules: RepoRules): Workflow {
  return findWorkflow(rules.workflows, rules.workflow) ?? DEFAULT_WORKFLOW;
}

/** The workflow, or why the project may not have it. */
function chooseWorkflow(name: string, file: RepoFile, rules: RepoRules): Workflow | string {
  if (!rules.allowedOverrides.includes("workflow")) {
    return "is not allowed: the server's repos.yaml needs allowed_overrides: [workflow].";
  }
  const own = findWorkflow(file.workflows, name);
  if (own) return own;
  if (rules.allowedWorkflows.length > 0 && !rules.allowedWorkflows.includes(name)) {
    return `is not among the server's allowed_workflows: ${rules.allowedWorkflows.join(", ")}.`;
  }
  return (
    findWorkflow(rules.workflows, name) ?? `names "${name}", which is not defined here or on the server.`
  );
}

function checkDistinct({ projects }: RepoFile, complain: Complain): void {
  const names = new Set<string>();
  const allNamed = new Map<string, boolean>();
  projects.forEach(({ name, dir, workspace }, index) => {
    const place = JSON.stringify([dir, workspace]);
    if (name !== undefined && names.has(name))
      complain(["projects", index, "name"], `"${name}" is used twice.`);
    if (allNamed.has(place) && !(allNamed.get(place) && name !== undefined)) {
      complain(["projects", index], "has the dir and workspace of an earlier project. Give each a name.");
    }
    if (name !== undefined) names.add(name);
    allNamed.set(place, name !== undefined);
  });
}

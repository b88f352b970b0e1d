import { z } from "zod";
import type { RepoRules } from "../core/jobs.ts";
import { DEFAULT_WORKSPACE, isValidWorkspace, WORKSPACE_RULE, type Workflow } from "../core/project.ts";
import { type ConfiguredProject, whenModifiedIn } from "../core/project-choice.ts";
import { pathInRepo } from "./repos-file.ts";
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
  autoplan: section({
    enabled: yesOrNo.optional(),
    when_modified: z.array(z.string()).optional(),
  }).optional(),
});

const fileSchema = section({
  version: z.enum(["2", "3"]),
  projects: z.array(projectSchema).default([]),
  workflows: workflowsSchema,
});

type RepoFile = z.output<typeof fileSchema>;
type Complain = (path: PropertyKey[], message: string) => void;

/** Reads a repository's atlantis.yaml, and holds it to what the server's rules allow. */
export function parseRepoFile(content: Buffer, rules: RepoRules): ConfiguredProject[] {
  const schema = fileSchema.transform((file, context) => {
    const complain: Complain = (path, message) => context.addIssue({ code: "custom", path, message });
    if (Object.keys(file.workflows).length > 0 && !rules.allowCustomWorkflows) {
      complain(["workflows"], "is not allowed: the server's repos.yaml needs allow_custom_workflows: true.");
    }
    checkDistinct(file, complain);
    return file.projects.map((listed, index) => {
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
        },
        autoplan: autoplan?.enabled ?? true,
      };
    });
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

import { z } from "zod";
import type { RepoRules } from "../core/jobs.ts";
import { normaliseDir } from "../core/project.ts";
import { errorMessage } from "../core/user-error.ts";
import { DEFAULT_WORKFLOW, findWorkflow, workflowsSchema } from "./workflows.ts";
import { parseYamlFile, section, yesOrNo } from "./yaml-file.ts";

export const DEFAULT_POOL = "default";

export const poolName = z.string().regex(/^[\w-]{1,63}$/, "must be made of letters, digits, - and _.");

const repoMatcher = z.string().transform((id, context): ((repoId: string) => boolean) => {
  if (!/^\/.*\/$/s.test(id)) return (repoId) => repoId === id.normalize();
  try {
    const ignoresCase = id.startsWith("/(?i)");
    const pattern = new RegExp(id.normalize().slice(ignoresCase ? 5 : 1, -1), ignoresCase ? "i" : "");
    return (repoId) => pattern.test(repoId);
  } catch (error) {
    context.addIssue(`is not valid: ${errorMessage(error)}`);
    return z.NEVER;
  }
});

export const pathInRepo = z.string().transform((path, context) => {
  const normal = normaliseDir(path);
  if (normal === null) context.addIssue("must be a path inside the repository.");
  return normal ?? z.NEVER;
});

const entrySchema = section({
  id: repoMatcher,
  repo_config_file: pathInRepo.optional(),
  pool: poolName.optional(),
  workflow: z.string().optional(),
  allowed_overrides: z.array(z.enum(["workflow"])).optional(),
  allowed_workflows: z.array(z.string()).optional(),
  allow_custom_workflows: yesOrNo.optional(),
});

const fileSchema = section({ repos: z.array(entrySchema).default([]), workflows: workflowsSchema })
  .transform(({ repos, workflows }) => ({ repos, workflows: { default: DEFAULT_WORKFLOW, ...workflows } }))
  .superRefine(({ repos, workflows }, context) => {
    repos.forEach((entry, index) => {
      for (const key of ["workflow", "allowed_workflows"] as const) {
        const missing = [entry[key] ?? []].flat().find((name) => !findWorkflow(workflows, name));
        if (missing === undefined) continue;
        const message = `names "${missing}", which is not defined under workflows.`;
        context.addIssue({ code: "custom", path: ["repos", index, key], message });
      }
    });
  });

export type RulesLookup = (repoId: string) => RepoRules;

/** Reads repos.yaml. Every entry that matches a repository counts, and the last to set a key wins. */
export function parseReposFile(name: string, content: Buffer): RulesLookup {
  const { repos, workflows } = parseYamlFile(name, content, fileSchema);
  return (repoId) => {
    const matching = repos.filter((entry) => entry.id(repoId.normalize()));
    const merged: Partial<z.output<typeof entrySchema>> = Object.assign({}, ...matching);
    return {
      configFile: merged.repo_config_file ?? "atlantis.yaml",
      pool: merged.pool ?? DEFAULT_POOL,
      workflow: merged.workflow ?? "default",
      workflows,
      allowedOverrides: merged.allowed_overrides ?? [],
      allowedWorkflows: merged.allowed_workflows ?? [],
      allowCustomWorkflows: merged.allow_custom_workflows ?? false,
    };
  };
}

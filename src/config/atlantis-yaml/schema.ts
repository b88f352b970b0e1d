import { z } from "zod";
import { DEFAULT_WORKSPACE, isValidWorkspace, WORKSPACE_RULE } from "../../core/projects/project.ts";
import { autodiscoverSchema, OVERRIDABLE } from "../common/keys.ts";
import { globText, pathInRepo, slashedRegex } from "../common/patterns.ts";
import { workflowsSchema } from "../common/workflows.ts";
import { optionalOrEmpty, section, yesOrNo } from "../common/yaml-file.ts";
import { distributionName, exactVersion } from "../settings/tools.ts";

const projectSchema = section({
  name: z
    .string()
    .max(255, "is longer than 255 characters.")
    .regex(/^[\w.~/-]+$/, "may hold only letters, digits and - _ . ~ /")
    .optional(),
  dir: globText.min(1, "cannot be empty. The repository's root is a dot.").pipe(pathInRepo),
  workspace: z
    .string()
    .transform((workspace) => workspace || DEFAULT_WORKSPACE)
    .refine(isValidWorkspace, `is not valid: ${WORKSPACE_RULE}.`)
    .default(DEFAULT_WORKSPACE),
  branch: optionalOrEmpty(slashedRegex),
  terraform_version: optionalOrEmpty(exactVersion),
  terraform_distribution: optionalOrEmpty(distributionName),
  autoplan: section({
    enabled: yesOrNo.optional(),
    when_modified: z.array(globText).optional(),
  }).optional(),
  execution_order_group: z
    .string()
    .regex(/^[-+]?\d{1,15}$/, "must be a whole number.")
    .transform(Number)
    .optional(),
  depends_on: z.array(z.string()).optional(),
  ...OVERRIDABLE,
});

export const repoFileSchema = section({
  version: z.enum(["2", "3"]),
  projects: z.array(projectSchema).default([]),
  workflows: workflowsSchema,
  autodiscover: autodiscoverSchema,
  automerge: yesOrNo.optional(),
  parallel_plan: yesOrNo.optional(),
  parallel_apply: yesOrNo.optional(),
  abort_on_execution_order_fail: yesOrNo.optional(),
  allowed_regexp_prefixes: z.array(z.string()).optional(),
  delete_source_branch_on_merge: OVERRIDABLE.delete_source_branch_on_merge,
  repo_locks: OVERRIDABLE.repo_locks,
  silence_pr_comments: OVERRIDABLE.silence_pr_comments,
  // These two have no effect here, in Atlantis either.
  emoji_reaction: z.string().optional(),
  policies: z.unknown().optional(),
});

export type RepoFile = z.output<typeof repoFileSchema>;
export type ProjectEntry = z.output<typeof projectSchema>;

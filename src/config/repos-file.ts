import { z } from "zod";
import type { AccessRules } from "../core/access.ts";
import type { Stage } from "../core/action.ts";
import type { GateRules } from "../core/gates.ts";
import type { RepoRules } from "../core/jobs.ts";
import { normaliseDir, REQUIREMENTS, type Requirement } from "../core/project.ts";
import { errorMessage } from "../core/user-error.ts";
import { credentialSetsSchema, setsByStageSchema } from "./credentials.ts";
import { gatherHooks, hookListSchema } from "./hooks.ts";
import { DEFAULT_WORKFLOW, workflowsSchema } from "./workflows.ts";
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

const names = z.array(z.string()).default([]);

const projectRuleSchema = section({
  dir: pathInRepo,
  workspace: z.string().min(1, "cannot be empty.").optional(),
  credentials: setsByStageSchema.optional(),
  apply_allowed: section({ users: names, teams: names }).optional(),
});

export const requirementList = z.array(z.enum(REQUIREMENTS)).optional();

const OVERRIDES = [
  "workflow",
  "plan_requirements",
  "apply_requirements",
  "import_requirements",
  "delete_source_branch_on_merge",
] as const;

const entrySchema = section({
  id: repoMatcher,
  repo_config_file: pathInRepo.optional(),
  pool: poolName.optional(),
  workflow: z.string().optional(),
  allowed_overrides: z.array(z.enum(OVERRIDES)).optional(),
  plan_requirements: requirementList,
  apply_requirements: requirementList,
  import_requirements: requirementList,
  delete_source_branch_on_merge: yesOrNo.optional(),
  allowed_workflows: z.array(z.string()).optional(),
  allow_custom_workflows: yesOrNo.optional(),
  pre_workflow_hooks: hookListSchema,
  post_workflow_hooks: hookListSchema,
  credentials: setsByStageSchema.optional(),
  projects: z.array(projectRuleSchema).optional(),
});

type Entry = z.output<typeof entrySchema>;

const fileSchema = section({
  repos: z.array(entrySchema).default([]),
  workflows: workflowsSchema,
  credentials: credentialSetsSchema,
  team_authz: section({ command: z.string().min(1, "cannot be empty."), args: names }).optional(),
})
  .transform((file) => ({ ...file, workflows: { default: DEFAULT_WORKFLOW, ...file.workflows } }))
  .superRefine((file, context) => {
    file.repos.forEach((entry, index) => {
      for (const { path, names, under } of referencesOf(entry)) {
        const missing = names.find((name) => !Object.hasOwn(file[under], name));
        if (missing === undefined) continue;
        const message = `names "${missing}", which is not defined under ${under}.`;
        context.addIssue({ code: "custom", path: ["repos", index, ...path], message });
      }
    });
  });

interface Reference {
  path: PropertyKey[];
  names: string[];
  under: "workflows" | "credentials";
}

function referencesOf(entry: Entry): Reference[] {
  const sets = (path: PropertyKey[], { credentials }: Pick<Entry, "credentials">): Reference => ({
    path: [...path, "credentials"],
    names: Object.values(credentials ?? {}).flat(),
    under: "credentials",
  });
  return [
    { path: ["workflow"], names: [entry.workflow ?? []].flat(), under: "workflows" },
    { path: ["allowed_workflows"], names: entry.allowed_workflows ?? [], under: "workflows" },
    sets([], entry),
    ...(entry.projects ?? []).map((rule, index) => sets(["projects", index], rule)),
  ];
}

export interface TeamAuthz {
  command: string;
  args: string[];
}

/** What stays on the server: a job carries only the part that is its own. */
interface ServerRules {
  /** Pull requests to any other branch are ignored. */
  servesBranch(branch: string): boolean;
  access: AccessRules;
  gates: GateRules;
  teamAuthz: TeamAuthz | undefined;
}

export type RulesLookup = (repoId: string) => RepoRules & { server: ServerRules };

/** Reads repos.yaml. Every entry that matches a repository counts, and the last to set a key wins. */
export function parseReposFile(name: string, content: Buffer): RulesLookup {
  const {
    repos,
    workflows,
    credentials: sets,
    team_authz: teamAuthz,
  } = parseYamlFile(name, content, fileSchema);
  return (repoId) => {
    const matching = repos.filter((entry) => entry.id(repoId.normalize()));
    const merged: Partial<Entry> = Object.assign({}, ...matching);
    const allowedOverrides = merged.allowed_overrides ?? [];
    // As in Atlantis an empty list counts as unset, so it cannot lift what an earlier entry requires.
    const required = (key: `${Stage | "import"}_requirements`): Requirement[] | undefined =>
      matching.findLast((entry) => entry[key]?.length)?.[key];
    return {
      configFile: merged.repo_config_file ?? "atlantis.yaml",
      pool: merged.pool ?? DEFAULT_POOL,
      workflow: merged.workflow ?? "default",
      workflows,
      allowedOverrides,
      allowedWorkflows: merged.allowed_workflows ?? [],
      allowCustomWorkflows: merged.allow_custom_workflows ?? false,
      deleteSourceBranch: merged.delete_source_branch_on_merge ?? false,
      hooks: gatherHooks(matching),
      server: {
        servesBranch: () => true,
        access: { sets, credentials: merged.credentials, projects: merged.projects },
        gates: {
          requirements: {
            plan: required("plan_requirements"),
            apply: required("apply_requirements"),
            import: required("import_requirements"),
          },
          allowedOverrides,
          projects: merged.projects,
        },
        teamAuthz,
      },
    };
  };
}

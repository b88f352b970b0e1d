import type { z } from "zod";
import type { Stage } from "../../core/commands/action.ts";
import type { DriftSchedule } from "../../core/drift.ts";
import type { Identity } from "../../core/identity/targets.ts";
import type { RepoRules } from "../../core/jobs.ts";
import type { Requirement } from "../../core/projects/project.ts";
import type { Hook, Hooks } from "../../core/projects/workflow.ts";
import type { AccessRules } from "../../core/requirements/access.ts";
import type { GateRules } from "../../core/requirements/gates.ts";
import { overrideProjectSettings } from "../common/keys.ts";
import { isSlashed } from "../common/patterns.ts";
import { toScript } from "../common/workflows.ts";
import { readYamlFile } from "../common/yaml-file.ts";
import { DEFAULT_POOL } from "../settings/runs.ts";
import { type metricsSchema, NEVER, type RepoEntry, reposFileSchema } from "./schema.ts";
import { warningsOf } from "./warnings.ts";

export interface TeamAuthz {
  command: string;
  args: string[];
}

/** Rules that stay on the server. A job gets only the credentials of its own project. */
interface ServerRules {
  /** Pull requests to any other branch are ignored. */
  servesBranch(branch: string): boolean;
  appliesOnMerge: boolean;
  access: AccessRules;
  gates: GateRules;
  teamAuthz: TeamAuthz | undefined;
  drift: DriftSchedule | undefined;
}

/** A token that some run may be given. `repoId` is null for the repositories that a pattern matches. */
export interface IdentityUse {
  identity: Identity;
  repoId: string | null;
  phase: Stage;
}

export type RulesLookup = (repoId: string) => RepoRules & { server: ServerRules };

/** The rules for each repository, with the keys that concern the server as a whole. */
export interface ReposFile extends RulesLookup {
  /** Every pool that a run can go to. */
  pools: string[];
  metrics: z.output<typeof metricsSchema>;
  identityUses: IdentityUse[];
  driftSchedules: DriftSchedule[];
  /** Each names its line. */
  warnings: string[];
}

function scheduleOf(entry: RepoEntry | undefined): DriftSchedule | undefined {
  if (!entry?.drift || entry.drift.schedule === NEVER) return undefined;
  return { entry: entry.id.text, cron: entry.drift.schedule, timezone: entry.drift.timezone };
}

/** Reads repos.yaml. Every entry that matches a repository counts, and the last to set a key wins. */
export function parseReposFile(name: string, content: Buffer): ReposFile {
  const { data, about } = readYamlFile(name, content, reposFileSchema);
  const { repos, workflows, credentials, team_authz: teamAuthz, policies, metrics } = data;
  const sets = Object.fromEntries(
    Object.entries(credentials).map(([set, { variables }]) => [set, variables]),
  );
  const identities = Object.values(credentials).flatMap((set) => set.identities);
  const rulesFor: RulesLookup = (repoId) => {
    const matching = repos.filter((entry) => entry.id.matches(repoId.normalize()));
    const merged: Partial<RepoEntry> = Object.assign({}, ...matching);
    const pool = merged.pool ?? { plan: DEFAULT_POOL, apply: DEFAULT_POOL };
    const allowedOverrides = merged.allowed_overrides ?? [];
    // As in Atlantis an empty list counts as unset, so it cannot remove what an earlier entry requires.
    const required = (key: `${Stage | "import"}_requirements`): Requirement[] | undefined =>
      matching.findLast((entry) => entry[key]?.length)?.[key];
    return {
      configFile: merged.repo_config_file ?? "atlantis.yaml",
      pool: pool.plan,
      workflow: merged.workflow ?? "default",
      workflows,
      allowedOverrides,
      allowedWorkflows: merged.allowed_workflows ?? [],
      allowCustomWorkflows: merged.allow_custom_workflows ?? false,
      deleteSourceBranch: merged.delete_source_branch_on_merge ?? false,
      hooks: gatherHooks(matching),
      projectSettings: matching.reduce(overrideProjectSettings, {}),
      autodiscover: merged.autodiscover,
      policies,
      server: {
        servesBranch: merged.branch ?? (() => true),
        appliesOnMerge: merged.apply_on_merge ?? false,
        access: { sets, identities, credentials: merged.credentials, pool, projects: merged.projects },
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
        drift: scheduleOf(matching.findLast((entry) => entry.drift)),
      },
    };
  };
  const driftSchedules = repos.flatMap((entry) => scheduleOf(entry) ?? []);
  const named = repos
    .flatMap((entry) => [entry, ...(entry.projects ?? [])])
    .flatMap(({ pool }) => Object.values(pool ?? {}));
  const warnings = warningsOf(data).map((warning) => about(...warning));
  return Object.assign(rulesFor, {
    pools: [...new Set([DEFAULT_POOL, ...named])],
    metrics,
    identityUses: repos.flatMap((entry) =>
      identityUsesOf(isSlashed(entry.id.text) ? null : entry.id.text, { ...entry, identities }),
    ),
    driftSchedules,
    warnings,
  });
}

export function identityUsesOf(
  repoId: string | null,
  {
    identities,
    credentials,
    projects = [],
  }: Pick<AccessRules, "identities"> & Partial<Pick<AccessRules, "credentials" | "projects">>,
): IdentityUse[] {
  const grants = [credentials, ...projects.map((rule) => rule.credentials)];
  return (["plan", "apply"] as const).flatMap((phase) =>
    identities
      .filter(({ set }) => grants.some((grant) => grant?.[phase].includes(set)))
      .map((identity) => ({ identity, repoId, phase })),
  );
}

/** Unlike other keys, hooks add up over the entries that match a repository. */
function gatherHooks(entries: RepoEntry[]): Hooks {
  const gather = (phase: keyof Hooks, title: string): Hook[] =>
    entries
      .flatMap((entry) => entry[`${phase}_workflow_hooks`] ?? [])
      .map((hook, index) => ({
        ...toScript(hook.run, hook),
        description: hook.description || `${title} workflow hook #${index}`,
        commands: hook.commands?.toString() || undefined,
      }));
  return { pre: gather("pre", "Pre"), post: gather("post", "Post") };
}

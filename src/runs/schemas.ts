import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import type { QueuedRun } from "../core/jobs.ts";
import type { Backend } from "../core/projects/backends.ts";
import type { ConfiguredProject } from "../core/projects/catalogue.ts";
import type { LeftOut, ProjectChoice } from "../core/projects/choice.ts";
import type { Deletions } from "../core/projects/deletions.ts";
import { INPUT_KINDS, type Input, type Reason } from "../core/projects/inputs.ts";
import {
  DISTRIBUTIONS,
  type Edges,
  isValidWorkspace,
  LOCK_MODES,
  normaliseDir,
  type Project,
  type ProjectName,
  type ProjectVersion,
  REQUIREMENTS,
  type Reader,
  type Upstream,
} from "../core/projects/project.ts";
import { BUILT_IN_STEPS, type Step, type Workflow } from "../core/projects/workflow.ts";
import { COMMIT_HASH } from "../core/pull.ts";
import type { Finding, PolicySetVerdict } from "../core/requirements/findings.ts";
import type { RescuedFile } from "../core/rescued-states.ts";
import {
  type Changes,
  type HookResult,
  type Missing,
  type Outcome,
  type Parallelism,
  RESOURCE_ACTIONS,
  type Run,
  type RunOutput,
  type RunResult,
  type StateVersion,
} from "../core/runs.ts";
import { parseJsonOrNull } from "../core/text/json.ts";
import type { Message } from "../core/text/message.ts";

type Shape<T> = { [Key in keyof Required<T>]: z.ZodType<T[Key]> };

/** Does not compile unless it names every field of the type, so that none is dropped on its way. */
function exactObject<T>(shape: Shape<T>): z.ZodType<T> {
  return z.strictObject(shape as z.ZodRawShape) as unknown as z.ZodType<T>;
}

const text = z.string();
const texts = z.array(text);
const count = z.int().nonnegative();
const flag = z.boolean();
const commit = text.regex(COMMIT_HASH);
const requirements = z.array(z.enum(REQUIREMENTS)).optional();

const script = { command: text, shell: texts.optional() };
const wait = { type: z.literal("wait_for"), timeoutMs: z.number(), intervalMs: z.number() };
const outputOption = z.union([
  z.enum(["show", "hide", "strip_refreshing"]),
  z.strictObject({ filter: text }),
]);
const steps: z.ZodType<Step[]> = z.array(
  z.union([
    z.strictObject({ type: z.enum(BUILT_IN_STEPS), extraArgs: texts }),
    z.strictObject({
      type: z.enum(["run", "multienv"]),
      output: z.array(outputOption).optional(),
      ...script,
    }),
    z.strictObject({ type: z.literal("env"), name: text, ...script }),
    z.strictObject({ type: z.literal("env"), name: text, value: text }),
    z.strictObject({ ...wait, ...script }),
    z.strictObject({ ...wait, url: text }),
  ]),
);

const message: z.ZodType<Message> = z.array(
  z.union([text, z.strictObject({ code: text }), z.strictObject({ command: text })]),
);

const lockTarget = {
  // Rules and locks know one spelling of a directory. A directory that git lists may have any character in its name.
  dir: text.refine((dir) => {
    const printable = dir.replace(/\p{Cc}/gu, "_");
    return normaliseDir(printable) === printable;
  }),
  workspace: text.refine(isValidWorkspace),
};
const projectName = { ...lockTarget, name: text.nullable() };

const input = exactObject<Input>({
  kind: z.enum(INPUT_KINDS),
  path: text,
  glob: text.optional(),
  except: texts.optional(),
  origin: text.optional(),
});

const reason = exactObject<Reason>({
  kind: z.enum([...INPUT_KINDS, "when_modified"]),
  file: text,
  origin: text.optional(),
}).optional();

const projectVersion = exactObject<ProjectVersion>({
  inputs: text,
  config: text,
  watched: texts.optional(),
  mayReadMore: z.literal(true).optional(),
}).optional();

const project = exactObject<Project>({
  ...projectName,
  whenModified: texts,
  inputs: z.array(input).optional(),
  upstreams: z
    .array(exactObject<Upstream>({ ...lockTarget, blocks: texts, unordered: z.literal(true).optional() }))
    .optional(),
  upstreamInputs: z.array(input).optional(),
  hasUnknownUpstream: z.literal(true).optional(),
  readers: z.array(exactObject<Reader>({ ...projectName, outputs: texts.nullable() })).optional(),
  reason,
  dataScript: text.optional(),
  digest: text.optional(),
  version: projectVersion,
  edges: exactObject<Edges>({
    upstreams: z.array(exactObject<ProjectName>(projectName)),
    dependents: z.array(exactObject<ProjectName>(projectName)),
    hasUnknownUpstream: z.literal(true).optional(),
    hasUnknownDependent: z.literal(true).optional(),
  }).optional(),
  workflow: exactObject<Workflow>({
    plan: steps,
    apply: steps,
    import: steps,
    state_rm: steps,
    policy_check: steps,
  }),
  terraformVersion: text.regex(/^[\w.+-]+$/).optional(),
  terraformDistribution: z.enum(DISTRIBUTIONS).optional(),
  requirements: z.strictObject({ plan: requirements, apply: requirements, import: requirements }).optional(),
  isBehind: z.literal(true).optional(),
  lockMode: z.enum(LOCK_MODES).optional(),
  orderGroup: z.number().optional(),
  dependsOn: texts.optional(),
  unknownDependencies: z.array(z.strictObject({ name: text, nearest: text.optional() })).optional(),
  silenced: z.array(z.enum(["plan", "apply"])).optional(),
  policyCheck: flag.optional(),
  customPolicyCheck: flag.optional(),
  deletion: z
    .strictObject({
      state: exactObject<Backend>({ type: text, settings: z.record(text, text) }),
      after: z.array(exactObject<ProjectName>(projectName)),
    })
    .optional(),
});

const changes = exactObject<Changes>({
  add: count,
  change: count,
  destroy: count,
  import: count,
  forget: count,
  move: count.optional(),
  any: flag,
});

const findings = z.array(exactObject<Finding>({ rule: text, message: text }));
const judged = { set: text, mode: z.enum(["audit", "enforce"]), warnings: findings.optional() };
const verdict: z.ZodType<PolicySetVerdict> = z.discriminatedUnion("result", [
  z.strictObject({ ...judged, result: z.literal("passed") }),
  z.strictObject({ ...judged, result: z.literal("failed"), findings, count, items: texts }),
  z.strictObject({ ...judged, result: z.literal("broken"), reason: text }),
]);

const hooks = z.array(exactObject<HookResult>({ name: text, succeeded: flag, description: text })).optional();

const versionFields = { lineage: text.max(200), serial: count };

const dataSource = z.object({ mode: z.literal("data") });
/** An array of `dataSource` would make an error for each managed resource. */
const emptyState = z.object({
  resources: z.array(z.unknown()).refine((all) => all.every((one) => dataSource.safeParse(one).success)),
});

/** OpenTofu leaves the version readable in a state that it encrypts. It is null if the file is no state. */
export function describeState(file: string): Pick<RescuedFile, "version" | "isEmpty"> {
  const state = parseJsonOrNull(file);
  const version = z.object(versionFields).safeParse(state).data ?? null;
  return { version, ...(emptyState.safeParse(state).success && { isEmpty: true }) };
}

function outcome<Name extends Outcome["outcome"]>(
  name: Name,
  shape: Shape<Omit<Extract<Outcome, { outcome: Name }>, "outcome">>,
): z.ZodType<RunResult> {
  return z.strictObject({
    ...shape,
    outcome: z.literal(name),
    hooks,
    leftState: flag.optional(),
  }) as unknown as z.ZodType<RunResult>;
}

const missing = exactObject<Missing>({
  what: z.enum(["state", "output", "service"]),
  block: text.optional(),
  dir: text.optional(),
  output: text.optional(),
});

const RESULTS: Record<Exclude<Outcome["outcome"], "blocked">, z.ZodType<RunResult>> = {
  discovered: outcome("discovered", {
    head: commit,
    baseCommit: commit,
    commit: commit.optional(),
    diff: z.record(text, text).optional(),
    choice: exactObject<ProjectChoice>({
      selected: z.array(project),
      changed: texts,
      required: texts,
      removed: texts,
      leftOut: z
        .array(
          exactObject<LeftOut>({
            ...projectName,
            digest: text.optional(),
            version: projectVersion,
            by: text,
            isCertain: flag,
            reason,
          }),
        )
        .optional(),
    }),
    deletions: exactObject<Deletions>({
      destroyable: z.array(
        exactObject<ConfiguredProject>({
          project,
          autoplan: flag,
          hasWhenModified: z.literal(true).optional(),
        }),
      ),
      notDestroyable: z.array(z.strictObject({ label: text, why: message })),
      unreadSubmodules: texts.optional(),
    }).optional(),
    parallelism: exactObject<Parallelism>({
      parallelPlan: flag,
      parallelApply: flag,
      abortOnFailure: flag.optional(),
    }),
    regexpPrefixes: texts.optional(),
    automerge: z.strictObject({ deleteBranch: flag }).optional(),
    hasHookFiles: flag.optional(),
  }),
  planned: outcome("planned", {
    changes: changes.nullable(),
    fingerprint: text.optional(),
    changedOutputs: texts.optional(),
    verdicts: z.array(verdict).optional(),
    partial: z.literal(true).optional(),
    hasUntracedInputs: z.literal(true).optional(),
    localState: z.union([exactObject<StateVersion>(versionFields), z.literal("empty")]).optional(),
    startsEmpty: z.literal(true).optional(),
  }),
  applied: outcome("applied", {}),
  done: outcome("done", {}),
  refused: outcome("refused", { reason: text, stale: flag }),
  // A result that was stored in format 1 may have `afterInit`, which does not say what is missing.
  failed: z
    .looseObject({ afterInit: flag.optional() })
    .transform(({ afterInit: _, ...result }): unknown => result)
    .pipe(outcome("failed", { reason: text, missing: z.array(missing).min(1).optional() })),
  cancelled: outcome("cancelled", {}),
  interrupted: outcome("interrupted", { reason: text }),
};

const SUCCESSES: Record<Run["kind"], keyof typeof RESULTS> = {
  discover: "discovered",
  hooks: "done",
  plan: "planned",
  apply: "applied",
  import: "done",
  state_rm: "done",
  state_push: "done",
  state_unlock: "done",
  version: "done",
};

/** What a worker may report for this run. One that was never allowed to start cannot have succeeded. */
export function resultSchema(job: QueuedRun, wasAllowed: boolean): z.ZodType<RunResult> {
  const possible = [
    ...(wasAllowed ? [SUCCESSES[job.run.kind]] : []),
    "refused",
    "failed",
    "cancelled",
    "interrupted",
  ] as const;
  return z.looseObject({ outcome: z.enum(possible) }).transform((given, context): RunResult => {
    const { data, error } = RESULTS[given.outcome].safeParse(given);
    const path = data ? forbiddenWorkflow(job, data) : error.issues[0]?.path;
    if (path) context.addIssue({ code: "custom", path });
    return data ?? z.NEVER;
  });
}

/** The path of a workflow that the rules do not allow. The server checks this, since the projects may run in other pools. */
function forbiddenWorkflow({ rules }: QueuedRun, result: RunResult): PropertyKey[] | undefined {
  if (result.outcome !== "discovered" || rules.allowCustomWorkflows) return undefined;
  const mayChoose = (name: string): boolean =>
    rules.allowedOverrides.includes("workflow") &&
    (rules.allowedWorkflows.length === 0 || rules.allowedWorkflows.includes(name));
  const allowed = Object.entries(rules.workflows).filter(
    ([name]) => name === rules.workflow || mayChoose(name),
  );
  const projects = [
    ...result.choice.selected,
    ...(result.deletions?.destroyable ?? []).map((one) => one.project),
  ];
  const isAllowed = (chosen: Project): boolean =>
    allowed.some(([, workflow]) => isDeepStrictEqual(workflow, chosen.workflow));
  const refused = projects.find((chosen) => !isAllowed(chosen));
  return refused && ["projects", refused.dir, "workflow"];
}

export const outputSchema: z.ZodType<RunOutput> = exactObject<RunOutput>({
  text,
  destroyed: texts,
  replaced: texts,
  resources: z
    .strictObject({
      listed: z.array(z.strictObject({ action: z.enum(RESOURCE_ACTIONS), address: text })),
      total: count,
    })
    .optional(),
  diffDigest: text.optional(),
  notes: z.array(message),
});

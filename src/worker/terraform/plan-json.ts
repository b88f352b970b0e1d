import { z } from "zod";

const resource = z.object({ address: z.string(), mode: z.string() });

const change = z.object({
  actions: z.array(z.string()),
  /** Only whether there is a value is kept, since the values are most of a plan. */
  after: z
    .unknown()
    .transform((value) => (value === null ? null : true))
    .optional(),
  importing: z.unknown().optional(),
});

const resourceChange = resource.extend({
  previous_address: z.string().optional(),
  deposed: z.string().optional(),
  action_reason: z.string().optional(),
  change,
});

const stateModule = z.object({
  resources: z.array(resource).default([]),
  get child_modules() {
    return z.array(stateModule).optional();
  },
});

const configModule = z.object({
  resources: z.array(resource).default([]),
  get module_calls() {
    return z.record(z.string(), z.object({ module: configModule.optional() })).optional();
  },
});

const planSchema = z.object({
  format_version: z.string(),
  applyable: z.boolean().optional(),
  complete: z.boolean().optional(),
  variables: z.record(z.string(), z.object({ value: z.unknown().optional() })).default({}),
  resource_changes: z.array(resourceChange).default([]).transform(withoutEphemeral),
  output_changes: z.record(z.string(), change).default({}),
  action_invocations: z.array(z.object({ invoke_action_trigger: z.unknown().optional() })).default([]),
  prior_state: z.object({ values: z.object({ root_module: stateModule }).optional() }).optional(),
  configuration: z.object({ root_module: configModule.optional() }).optional(),
});

/** What Landfall reads of `show -json`. */
export type Plan = z.output<typeof planSchema>;
export type PlannedChange = z.output<typeof resourceChange>;
export type StateModule = z.output<typeof stateModule>;
export type ConfigModule = z.output<typeof configModule>;

export function parsePlan(json: string): Plan {
  return planSchema.parse(JSON.parse(json));
}

/** OpenTofu 1.11 lists the opening of an ephemeral resource as a change, in every plan. */
export function withoutEphemeral<Change extends Record<string, unknown>>(changes: Change[]): Change[] {
  return changes.filter(({ mode }) => mode !== "ephemeral");
}

export function isManaged({ mode }: z.output<typeof resource>): boolean {
  return mode === "managed";
}

export function hasManagedResources(module: StateModule | undefined): boolean {
  return (
    !!module && (module.resources.some(isManaged) || (module.child_modules ?? []).some(hasManagedResources))
  );
}

import { z } from "zod";
import { type Changes, RESOURCE_ACTIONS, type ResourceChange } from "../../core/runs.ts";

const change = z.object({ actions: z.array(z.string()), importing: z.unknown().optional() });

const planSchema = z.object({
  format_version: z.string(),
  applyable: z.boolean().optional(),
  resource_changes: z
    .array(z.object({ address: z.string(), previous_address: z.string().optional(), change }))
    .default([]),
  output_changes: z.record(z.string(), change).default({}),
});

export interface PlanSummary {
  changes: Changes;
  destroyed: string[];
  replaced: string[];
  resources: ResourceChange[];
}

/** Counts from `show -json`, as Terraform's own summary line does: a replacement is an add and a destroy. */
export function summarisePlan(json: string): PlanSummary {
  const plan = planSchema.parse(JSON.parse(json));
  const resources = plan.resource_changes;
  const doing = (action: string): typeof resources =>
    resources.filter(({ change }) => change.actions.includes(action));
  const alters = ({ actions, importing }: z.output<typeof change>): boolean =>
    importing !== undefined || actions.some((action) => action !== "no-op");
  const deleting = (andCreating: boolean): string[] =>
    doing("delete")
      .filter(({ change }) => change.actions.includes("create") === andCreating)
      .map(({ address }) => address);
  return {
    changes: {
      add: doing("create").length,
      change: doing("update").length,
      destroy: doing("delete").length,
      import: resources.filter(({ change }) => change.importing !== undefined).length,
      forget: doing("forget").length,
      // Older versions do not say whether there is anything to apply.
      any:
        plan.applyable ??
        (resources.some(({ change, previous_address }) => alters(change) || previous_address !== undefined) ||
          Object.values(plan.output_changes).some(alters)),
    },
    destroyed: deleting(false),
    replaced: deleting(true),
    resources: RESOURCE_ACTIONS.flatMap((action) =>
      resources
        .filter((resource) => actionOf(resource) === action)
        .map(({ address }) => ({ action, address })),
    ),
  };
}

function actionOf({
  change: { actions, importing },
  previous_address,
}: z.output<typeof planSchema>["resource_changes"][number]): ResourceChange["action"] | undefined {
  if (actions.includes("delete")) return actions.includes("create") ? "replace" : "destroy";
  const own = RESOURCE_ACTIONS.find((action) => actions.includes(action));
  if (own) return own;
  if (importing !== undefined) return "import";
  return previous_address === undefined ? undefined : "move";
}

import { createHash } from "node:crypto";
import { z } from "zod";

/** A string is matched too, so that the digits in it are passed over. */
const STRING_OR_NUMBER = /"[^"\\]*(?:\\.[^"\\]*)*"|-?\d[\d.eE+-]*/g;

const change = z.looseObject({ actions: z.array(z.string()) });

const planSchema = z.object({
  resource_changes: z.array(z.looseObject({ change })).default([]),
  output_changes: z.record(z.string(), change).default({}),
  action_invocations: z.unknown().optional(),
});

/** A hash of all that a plan would do, with every value before and after, from `show -json`. */
export function fingerprintOf(json: string): string {
  // Terraform's numbers are more exact than JavaScript's, which could take two of them for one.
  const exact = json.replace(STRING_OR_NUMBER, (token) =>
    token.startsWith('"') ? token : `{"#":"${token}"}`,
  );
  const plan = planSchema.parse(JSON.parse(exact));
  const acts = ({ actions, importing }: z.output<typeof change>): boolean =>
    importing !== undefined || actions.join() !== "no-op";
  const doings = [
    plan.resource_changes.filter((resource) => acts(resource.change) || "previous_address" in resource),
    Object.entries(plan.output_changes).filter(([, output]) => acts(output)),
    plan.action_invocations,
  ];
  return createHash("sha256").update(JSON.stringify(doings)).digest("hex");
}

import { createHash } from "node:crypto";
import { z } from "zod";
import { parseJsonOrNull } from "../../core/text/json.ts";

const stateSchema = z.object({
  outputs: z.record(z.string(), z.object({ value: z.unknown() })).default({}),
  resources: z.array(
    z.object({
      module: z.string().optional(),
      mode: z.string(),
      type: z.string(),
      name: z.string(),
      instances: z.array(
        z.object({
          index_key: z.unknown().optional(),
          deposed: z.string().optional(),
          attributes: z.unknown().optional(),
        }),
      ),
    }),
  ),
});

/** A hash of what a push must keep. It changes the serial, and in an empty backend the lineage. Null if the text is no state. */
export function stateDigestOf(text: string): string | null {
  const { data } = stateSchema.safeParse(parseJsonOrNull(text));
  if (!data) return null;
  const instances = data.resources.flatMap(({ module, mode, type, name, instances }) =>
    instances.map(({ index_key, deposed, attributes }) =>
      hashOf([module, mode, type, name, index_key, deposed, attributes]),
    ),
  );
  return hashOf([data.outputs, instances.sort()]);
}

function hashOf(value: unknown): string {
  return createHash("sha256").update(JSON.stringify(value, withSortedKeys)).digest("hex");
}

function withSortedKeys(_key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value)) return value;
  return Object.fromEntries(Object.entries(value).sort(([a], [b]) => (a < b ? -1 : 1)));
}

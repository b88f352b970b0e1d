import { z } from "zod";
import { yesOrNo } from "../../src/config/yaml-file.ts";

type Schema = z.core.JSONSchema.BaseSchema;

const NUMBER = /^\d+$/;

/** Describes a config file as YAML gives it to an editor, which is looser than what reaches zod. */
export function toEditorSchema(title: string, definition: z.ZodType): Schema {
  const schema = z.toJSONSchema(definition, {
    target: "draft-7",
    io: "input",
    unrepresentable: "any",
    override: ({ zodSchema, jsonSchema }) => {
      if (zodSchema === yesOrNo) jsonSchema.type = "boolean";
      if (zodSchema instanceof z.ZodPipe && zodSchema.in instanceof z.ZodTransform) {
        addShortForms(zodSchema, jsonSchema);
      }
    },
  });
  return { title, ...JSON.parse(JSON.stringify(schema, loosen)) };
}

/** A preprocessor cannot be described, so it is asked which texts and lists it takes in place of a map. */
function addShortForms(definition: z.ZodType, schema: Schema): void {
  const accepts = (value: unknown): boolean => definition.safeParse(value).success;
  const words = Object.keys(schema.properties ?? {}).filter(accepts);
  const takesText = accepts("any text");
  const forms: Schema[] = [
    ...(takesText ? [{ type: "string" } as const] : words.length > 0 ? [{ enum: words }] : []),
    ...(schema.type !== "array" && accepts(["any text"]) ? [{ type: "array", items: { type: "string" } } as const] : []),
  ];
  if (forms.length === 0) return;
  const long = { ...schema };
  for (const key of Object.keys(schema)) delete schema[key];
  schema.anyOf = [long, ...forms];
}

/** The loader reads numbers and booleans as text, and a key with no value as absent. */
function loosen(key: string, value: unknown): unknown {
  if (typeof value !== "object" || value === null || Array.isArray(value) || ["properties", "propertyNames"].includes(key)) return value;
  // Defaults are in the loader's own form, and formats are zod's own names.
  const { default: _default, format: _format, ...schema } = value as Schema;
  if (schema.enum) {
    const numbers = schema.enum.filter((word) => NUMBER.test(String(word))).map(Number);
    return { ...schema, type: undefined, enum: [...schema.enum, ...numbers, null] };
  }
  if (typeof schema.type !== "string") return schema;
  const others = { string: ["number", "boolean"], boolean: ["string"] }[schema.type as string] ?? [];
  return { ...schema, type: [schema.type, ...others, "null"] };
}

import { z } from "zod";
import { conflictWith, type Identity } from "../../core/identity/targets.ts";
import type { CredentialSet, CredentialSource, SetsByStage } from "../../core/requirements/access.ts";
import { isPlainMap, section, yesOrNo } from "../common/yaml-file.ts";
import { ENV_PREFIXES, optionalText } from "../settings/setting.ts";
import { oidcSchema, variableName } from "./oidc.ts";

const sourceSchema = section({
  value: optionalText,
  from_env: z
    .string()
    .refine(
      (name) => !ENV_PREFIXES.some((prefix) => name.startsWith(prefix)),
      "cannot be one of Landfall's own settings.",
    )
    .optional(),
  from_file: z.string().startsWith("/", "must be an absolute path on the worker.").optional(),
  from_command: optionalText,
  secret: yesOrNo.optional(),
}).transform((given, context): CredentialSource => {
  const texts = {
    value: given.value,
    env: given.from_env,
    file: given.from_file,
    command: given.from_command,
  };
  const [source, second] = (["value", "env", "file", "command"] as const).flatMap((from) => {
    const text = texts[from];
    return text === undefined ? [] : [{ from, text, secret: given.secret }];
  });
  if (!source || second)
    context.addIssue("must have exactly one of value, from_env, from_file and from_command.");
  return source ?? z.NEVER;
});

const setSchema = z
  .object({ oidc: oidcSchema.optional() })
  .catchall(sourceSchema)
  .transform(({ oidc = [], ...variables }, context) => {
    const names = Object.keys(variables);
    const refuse = (name: string, message: string): void =>
      context.addIssue({ code: "custom", path: [name], message });
    for (const name of names)
      for (const { message } of variableName.safeParse(name).error?.issues ?? []) refuse(name, message);
    for (const name of oidc.flatMap(({ target }) => conflictWith(target, names) ?? []))
      refuse(name, "would be used in place of the token that oidc gives. Remove one of them.");
    return { variables, oidc };
  });

export const credentialSetsSchema: z.ZodType<
  Record<string, { variables: CredentialSet; identities: Identity[] }>
> = z
  .record(z.string(), setSchema)
  .default({})
  .transform((sets) =>
    Object.fromEntries(
      Object.entries(sets).map(([set, { variables, oidc }]) => [
        set,
        { variables, identities: oidc.map((form) => ({ set, ...form })) },
      ]),
    ),
  );

const setNames = z
  .preprocess((names) => (typeof names === "string" ? [names] : names), z.array(z.string()))
  .default([]);

/** `[a, b]` for both stages, or `{plan: [a], apply: [b]}`. */
export const setsByStageSchema: z.ZodType<SetsByStage> = z.preprocess(
  (given) => (isPlainMap(given) ? given : { plan: given, apply: given }),
  section({ plan: setNames, apply: setNames }),
);

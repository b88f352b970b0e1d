import { z } from "zod";
import { type Identity, MAX_LIFETIME_SECONDS } from "../../core/identity/targets.ts";
import { section } from "../common/yaml-file.ts";
import { wholeNumber } from "../settings/setting.ts";

export const variableName: z.ZodString = z
  .string()
  .regex(/^[A-Za-z_][\w.-]*$/, "is not the name of an environment variable.");

const text = z.string().trim().min(1, "cannot be empty.");
const guid = z.string().trim().pipe(z.guid("must be an id such as 11111111-1111-1111-1111-111111111111."));
const tokenVariable = variableName
  .refine((name) => !name.startsWith("TF_VAR_"), "cannot be a TF_VAR_, since a plan file keeps those.")
  .optional();

const formsSchema = section({
  lifetime: wholeNumber(5, MAX_LIFETIME_SECONDS).default(3600),
  azure: section({
    client_id: guid,
    tenant_id: text,
    subscription_id: guid.optional(),
    audience: text.default("api://AzureADTokenExchange"),
  }).optional(),
  aws: section({
    role_arn: text.regex(
      /^arn:[\w-]+:iam::\d{12}:role\/\S+$/,
      "must be like arn:aws:iam::123456789012:role/name.",
    ),
    audience: text.default("sts.amazonaws.com"),
  }).optional(),
  google: section({
    provider: text.regex(
      /^projects\/\d+\/locations\/global\/workloadIdentityPools\/[\w-]+\/providers\/[\w-]+$/,
      "must be like projects/123456789/locations/global/workloadIdentityPools/pool/providers/landfall.",
    ),
    service_account: text.regex(/^[\w.-]+@[\w.-]+$/, "must be a service account's email address.").optional(),
    audience: text.optional(),
  }).optional(),
  vault: section({ audience: text }).optional(),
  token: section({ audience: text, variable: tokenVariable, file_variable: tokenVariable })
    .refine((given) => given.variable ?? given.file_variable, "must have variable or file_variable.")
    .optional(),
});

export type Forms = Omit<Identity, "set">[];

/** The `oidc` of a credential set. */
export const oidcSchema: z.ZodType<Forms> = z
  // An empty one must not pass for none, or the run would use what it inherits.
  .preprocess((given) => given ?? {}, formsSchema)
  .transform(({ lifetime: lifetimeSeconds, azure, aws, google, vault, token }): Forms => {
    const forms: (Pick<Identity, "target" | "audience"> | undefined)[] = [
      azure && {
        target: {
          kind: "azure",
          clientId: azure.client_id,
          tenantId: azure.tenant_id,
          subscriptionId: azure.subscription_id,
        },
        audience: azure.audience,
      },
      aws && { target: { kind: "aws", roleArn: aws.role_arn }, audience: aws.audience },
      google && {
        target: { kind: "google", provider: google.provider, serviceAccount: google.service_account },
        audience: google.audience ?? `https://iam.googleapis.com/${google.provider}`,
      },
      vault && { target: { kind: "vault" }, audience: vault.audience },
      token && {
        target: { kind: "token", variable: token.variable, fileVariable: token.file_variable },
        audience: token.audience,
      },
    ];
    return forms.flatMap((form) => (form ? { ...form, lifetimeSeconds } : []));
  })
  .refine((forms) => forms.length > 0, "must have one of azure, aws, google, vault and token.");

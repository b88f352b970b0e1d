import semver from "semver";
import { z } from "zod";
import { DISTRIBUTIONS } from "../../core/projects/project.ts";
import { baseUrl, commaList, forWorkers, reloadable, type SettingsOf, secret, toggle } from "./setting.ts";

/** Parts that are left out are zero, so `v1.10` is 1.10.0. */
export const exactVersion: z.ZodType<string, string> = z
  .string()
  .transform((text) =>
    text.replace(/^v?(\d+)(\.\d+)?(\.\d+)?/, (_all, major: string, minor = ".0", patch = ".0") =>
      [major, minor, patch].join(""),
    ),
  )
  .refine((version) => semver.valid(version) === version, "must be one exact version, such as 1.9.8.");

export const distributionName = z.enum(DISTRIBUTIONS, "must be terraform or opentofu.");

export const HCP_HOSTNAME = "app.terraform.io";

export const TOOL_SETTINGS = forWorkers({
  defaultTfVersion: {
    help: "Version for projects that ask for none; the program on PATH if unset",
    schema: exactVersion.optional(),
  },
  defaultTfDistribution: {
    help: "terraform or opentofu, for projects that name neither; terraform if unset",
    schema: distributionName.optional(),
  },
  tfDistribution: {
    help: "Deprecated name of --default-tf-distribution",
    schema: distributionName.optional(),
  },
  tfDownload: toggle(true, "List and download versions of Terraform and OpenTofu"),
  tfDownloadUrl: {
    help: "Where Terraform's versions are listed and downloaded",
    schema: baseUrl,
    default: "https://releases.hashicorp.com",
  },
  tofuDownloadUrl: {
    help: "Where OpenTofu's versions are listed and downloaded; its official sites if unset",
    schema: baseUrl.optional(),
  },
  tfSigningKeys: {
    help: "Comma-separated files of OpenPGP public keys that may sign Terraform, besides HashiCorp's",
    schema: commaList.optional(),
  },
  tofuSigningKeys: {
    help: "Comma-separated files of OpenPGP public keys that may sign OpenTofu, besides its own",
    schema: commaList.optional(),
  },
  useTfPluginCache: toggle(true, "Keep verified providers for later runs"),
  ...reloadable({
    tfeToken: secret("Token that runs get for HCP Terraform or Terraform Enterprise"),
    tfeHostname: {
      help: "The host that --tfe-token is for",
      schema: z
        .string()
        .regex(
          /^[a-z\d][a-z\d.-]*(:\d+)?$/i,
          "must be a host name without https://, such as tfe.example.com.",
        ),
      default: HCP_HOSTNAME,
    },
  }),
});

export type ToolSettings = SettingsOf<typeof TOOL_SETTINGS>;

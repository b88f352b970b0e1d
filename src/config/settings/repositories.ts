import { z } from "zod";
import { globText } from "../common/patterns.ts";
import { yesOrNo } from "../common/yaml-file.ts";
import { commaList, optionalText, type SettingsTable, toggle, wholeNumber } from "./setting.ts";

const allowlist = commaList.refine(
  (rules) => rules.every((rule) => !rule.includes("://")),
  "takes ids without a scheme, such as git.example.com/team/*.",
);

const globList = commaList.pipe(z.array(globText));

/** Which repositories and pull requests are served, and which of their projects are planned. */
export const REPOSITORY_SETTINGS = {
  repoAllowlist: {
    help: "Repository ids to serve, comma-separated; * matches anything, ! excludes",
    schema: allowlist.optional(),
  },
  repoConfig: { help: "Path of repos.yaml", schema: optionalText, isSecretFile: true },
  repoConfigJson: { help: "The content of repos.yaml, as JSON", schema: optionalText },
  allowUnsignedWebhooks: toggle(
    false,
    "Start without a webhook secret; anyone who can reach the server can then command it",
  ),
  allowForkPrs: toggle(false, "Run Terraform for pull requests from forks"),

  disableAutoplan: toggle(false, "Plan only when a comment asks"),
  disableAutoplanLabel: { help: "A label that stops automatic plans", schema: optionalText },
  allowDraftPrs: toggle(false, "Plan drafts automatically"),
  autodiscoverMode: {
    help: "Whether to plan directories that atlantis.yaml does not list: enabled, disabled, or auto if it lists none",
    schema: z.enum(["auto", "enabled", "disabled"], "must be auto, enabled or disabled."),
    default: "auto",
    inJob: true,
  },
  autoplanFileList: {
    help: "Plan a directory that atlantis.yaml does not list only for changed files that fit these patterns. Unset, all its inputs count",
    schema: globList.optional(),
    inJob: true,
  },
  autoplanModules: {
    help: "Whether a changed local module plans its callers. Unset, it does unless they have a when_modified",
    schema: yesOrNo.optional(),
    isSwitch: true,
    inJob: true,
  },
  autoplanModulesFromProjects: {
    help: "A changed local module plans only the callers whose files fit these patterns",
    schema: globList.default([]),
    inJob: true,
  },
  includeGitUntrackedFiles: {
    ...toggle(false, "Count the files that pre-workflow hooks write as changed"),
    inJob: true,
  },
  restrictFileList: {
    ...toggle(false, "Refuse to plan a named project that the pull request does not change"),
    inJob: true,
  },
  maxProjectsPerCommand: {
    help: "Projects that one push or comment may plan; more are refused",
    schema: wholeNumber(1, 50_000),
    default: "1000",
    inJob: true,
  },
} as const satisfies SettingsTable;

import { randomBytes } from "node:crypto";

export interface Workload {
  title: string;
  /** The pull request changes them all. */
  projects: number;
  /** How many of them a timed push changes. */
  pushed: number;
  /** `null` comes from a local mirror. `azurerm` is required but not configured, so it calls nothing. */
  provider: "null" | "azurerm";
  /** Whether scripts run `init` and `plan`, in place of the built-in steps. */
  isScripted?: boolean;
  /** Files of 8 KB that belong to no project. */
  otherFiles?: number;
  /** The most that Landfall may take, as a multiple of bare plan. */
  target: number;
  /** A short measurement varies more, and so is repeated more often. */
  rounds: number;
}

const AZURERM = { provider: "azurerm", projects: 2, pushed: 2, target: 3.0, rounds: 11 } as const;
const ONE_NULL = { provider: "null", projects: 1, pushed: 1 } as const;
const TWENTY_NULL = { provider: "null", projects: 20, pushed: 20 } as const;

export const WORKLOADS = {
  azurerm: { ...AZURERM, title: "Two azurerm projects" },
  scripted: { ...AZURERM, title: "Two azurerm projects, planned by scripts", isScripted: true },
  push: { ...TWENTY_NULL, title: "A push to one of twenty projects", pushed: 1, target: 4.0, rounds: 31 },
  twenty: { ...TWENTY_NULL, title: "Twenty null projects", target: 2.3, rounds: 9 },
  large: {
    ...ONE_NULL,
    title: "One null project among 5,000 files",
    otherFiles: 5_000,
    target: 3.4,
    rounds: 31,
  },
  one: { ...ONE_NULL, title: "One null project", target: 3.0, rounds: 31 },
} satisfies Record<string, Workload>;

const FILE_BYTES = 8 * 1024;
const FILES_PER_DIR = 50;

export type Files = Record<string, string>;

export function projectDirs(projects: number): string[] {
  return Array.from({ length: projects }, (_, index) => `project-${index}`);
}

/** What every project of a workload is made from. */
export interface Template {
  provider: Workload["provider"];
  /** An http backend in which every state is empty. */
  stateUrl: string;
}

export function projectSource({ provider, stateUrl }: Template, dir: string, value: string): string {
  const resource =
    provider === "null"
      ? `resource "null_resource" "main" {
  triggers = { value = "${value}" }
}`
      : `resource "terraform_data" "main" {
  input = "${value}"
}`;
  return `terraform {
  required_providers {
    ${provider} = { source = "hashicorp/${provider}" }
  }
  backend "http" {
    address = "${stateUrl}/${dir}"
  }
}

${resource}
`;
}

/** A change to that many projects, from the first on. */
export function changeOf(projects: number, template: Template, value: string): Files {
  return Object.fromEntries(
    projectDirs(projects).map((dir) => [`${dir}/main.tf`, projectSource(template, dir, value)]),
  );
}

export function repositoryOf(workload: Workload, template: Template, lockFile: string | null): Files {
  const files = changeOf(workload.projects, template, "on the target branch");
  if (lockFile !== null)
    for (const dir of projectDirs(workload.projects)) files[`${dir}/.terraform.lock.hcl`] = lockFile;
  for (let index = 0; index < (workload.otherFiles ?? 0); index++)
    files[`assets/${Math.floor(index / FILES_PER_DIR)}/${index}.txt`] = randomBytes(FILE_BYTES / 2).toString(
      "hex",
    );
  return files;
}

import { join } from "node:path";
import type { Environment, SettingSources } from "../config/settings/sources.ts";
import { inOrder, stagesOf } from "../core/lifecycle/ordering.ts";
import { type ProjectChoice, UNTRACED_SCRIPT } from "../core/projects/choice.ts";
import type { Reason } from "../core/projects/inputs.ts";
import {
  type LockTarget,
  nameOf,
  type ProjectName,
  projectLabel,
  type Reader,
} from "../core/projects/project.ts";
import { describeReason } from "../core/projects/reasons.ts";
import { plainText } from "../core/text/message.ts";
import { UserError } from "../core/user-error.ts";
import { localChanges } from "../worker/git/working-copy.ts";
import type { Parser } from "../worker/parser/parser.ts";
import { chooseInWorkingCopy, describeRemoved, readConfigFile, readServerRules } from "./working-copy.ts";

export interface AffectedOptions {
  base: string;
  root: string;
  repoId?: string;
  baseBranch?: string;
  json?: boolean;
}

/** What `--json` prints. docs/dependency-graph.md describes it. */
interface Affected {
  planned: (ProjectName & {
    stage: number;
    reason: Reason | undefined;
    /** Where the first input that cannot be resolved is. */
    unknownInput: string | null;
    upstreams: LockTarget[];
    hasUnknownUpstream: boolean;
    readers: Reader[];
  })[];
  leftOut: (ProjectName & { by: string; isCertain: boolean })[];
  removed: string[];
  errors: string[];
}

/** Prints what a push of the checkout would plan, and why. */
export async function affected(
  options: AffectedOptions,
  sources: SettingSources,
  env: Environment,
  parser: Parser,
): Promise<void> {
  const server = readServerRules(sources, options.repoId);
  const changes = await localChanges(options.root, options.base, env.PATH);
  const configPath = server.rules.configFile;
  const baseBranch = options.baseBranch ?? options.base.replace(/^(refs\/(heads|remotes)\/)?(origin\/)?/, "");
  if (!server.servesBranch(baseBranch))
    throw new UserError(`The server ignores pull requests to ${baseBranch}.`);
  const copy = {
    ...changes,
    configPath,
    config: await readConfigFile(join(changes.root, configPath), parser),
    baseBranch,
    automatic: true,
  };
  const { choice, syntaxErrors } = await chooseInWorkingCopy(copy, server, sources, parser);
  const found = toAffected(choice, syntaxErrors);
  console.log(options.json ? JSON.stringify(found, null, 2) : toText(found));
  if (found.errors.length > 0) throw new UserError(`${found.errors.join(", and ")}.`);
}

function toAffected({ selected, leftOut = [], removed }: ProjectChoice, errors: string[]): Affected {
  const projects = inOrder(selected.map((project) => ({ project }))).map(({ project }) => project);
  const stages = stagesOf(projects);
  return {
    planned: projects.map((project, index) => ({
      ...nameOf(project),
      stage: stages[index] ?? 1,
      reason: project.reason,
      unknownInput: project.inputs?.find(({ kind }) => kind === "unknown")?.origin ?? null,
      upstreams: (project.upstreams ?? []).map(({ dir, workspace }) => ({ dir, workspace })),
      hasUnknownUpstream: project.hasUnknownUpstream ?? false,
      readers: project.readers ?? [],
    })),
    leftOut: leftOut.map(({ by, isCertain, ...name }) => ({ ...nameOf(name), by, isCertain })),
    removed,
    errors,
  };
}

function toText({ planned, leftOut, removed }: Affected): string {
  const lines = planned.flatMap((project) => [
    `  ${projectLabel(project)}${project.reason ? `: ${plainText(describeReason(project.reason))}` : ""}`,
    ...project.upstreams.map((upstream) => `    depends on ${projectLabel({ ...upstream, name: null })}`),
    ...(project.hasUnknownUpstream ? ["    reads a state that cannot be matched to a project"] : []),
    ...project.readers.map(
      ({ outputs, ...reader }) => `    ${projectLabel(reader)} reads ${outputs?.join(", ") ?? "its outputs"}`,
    ),
  ]);
  const others = leftOut.map((project) =>
    project.by === UNTRACED_SCRIPT
      ? `  ${projectLabel(project)}: may be affected, since its script may read a changed file`
      : `  ${projectLabel(project)}: ${project.isCertain ? "affected" : "may be affected"}, but left out by ${project.by}`,
  );
  return [
    planned.length === 0 ? "This change plans no project." : "This change plans:",
    ...lines,
    ...(others.length > 0 ? ["Not planned:", ...others] : []),
    ...describeRemoved(removed),
  ]
    .map((line) => line.replace(/\p{Cc}/gu, "?"))
    .join("\n");
}

import { existsSync, statSync } from "node:fs";
import { basename, join } from "node:path";
import semver from "semver";
import { UserError } from "../../core/user-error.ts";
import { ProgramFailed } from "../../system/programs.ts";
import type { Executor } from "../executor/executor.ts";
import { type ProjectContext, terraform } from "../steps/project-context.ts";
import { runTerragrunt } from "../steps/terragrunt.ts";
import { LOCK_FILE, lockEntryOf, readLockFile } from "../terraform/provider-store.ts";
import { isUnit } from "../terraform/terragrunt.ts";

/** Before it, `show` needs the project's backend. */
const SHOWS_ANYWHERE = ">=1.3.0-0";
/** Showing a smaller one takes little memory, so Go need not collect garbage as often. */
const SMALL_PLAN_BYTES = 256 * 1024;
const MAX_JSON_MB = 128;
const MAX_JSON_BYTES = MAX_JSON_MB * 1024 * 1024;

/** Where and how a plan was made. */
export interface PlanLocation {
  workingDir: string;
  dataDir: string;
  env: Record<string, string>;
  /** Whether OpenTofu needs variables to read the plan. */
  decrypts: boolean;
}

/** The plan file in JSON. Null if it is not required, and the workflow left none that Terraform can read. */
export async function showPlan(
  project: ProjectContext,
  made: PlanLocation,
  executor: Executor,
  isRequired: boolean,
): Promise<string | null> {
  const { commands, planFile, tool } = project;
  const { workingDir, env, decrypts } = made;
  if (!existsSync(planFile)) {
    if (isRequired) throw new UserError("The plan step left no plan file. Remove -out from its arguments.");
    return null;
  }
  const args = ["show", "-json", "-no-color", planFile];
  const show = terraform(project, args, { cwd: existsSync(workingDir) ? workingDir : project.dir, env });
  if (!decrypts && semver.satisfies(tool.version, SHOWS_ANYWHERE)) {
    const json = await showWithoutHashing(project, show, made, executor);
    if (json !== null) {
      project.transcript.log(`$ ${[basename(tool.path), ...args].join(" ")}\n`);
      return json;
    }
  }
  const stdoutFile = commands.newFile();
  // The key may be made from one of the unit's inputs.
  if (isRequired && decrypts && isUnit(project.dir)) await runTerragrunt(project, args, { env, stdoutFile });
  else if (isRequired) await commands.run({ ...show, stdoutFile });
  else if (!(await commands.succeeds({ ...show, stdoutFile }))) return null;
  const json = await project.files.read(stdoutFile, MAX_JSON_BYTES);
  if (json === null)
    throw new UserError(
      `The output of ${show.title} is past the limit of ${MAX_JSON_MB} MB, or was removed.`,
    );
  return json;
}

/**
 * `plan` has just checked each provider against the lock file, and `show` would read them all again. So it runs
 * beside a lock file that has only their versions. Null if that fails, as it does for a plan that is encrypted or remote.
 */
async function showWithoutHashing(
  { commands, files, parser, planFile, signal }: ProjectContext,
  { argv: [program = "", ...args], cwd, env }: ReturnType<typeof terraform>,
  { workingDir, dataDir }: PlanLocation,
  executor: Executor,
): Promise<string | null> {
  const dir = commands.newDir();
  const locked = await readLockFile(files, workingDir, parser);
  await files.write(join(dir, LOCK_FILE), locked.map((one) => lockEntryOf({ ...one, hashes: [] })).join(""));
  // A version manager's shim goes by the directory that it is started in.
  const argv = [program, `-chdir=${dir}`, ...args];
  const memory = statSync(planFile).size < SMALL_PLAN_BYTES && { GOGC: "200" };
  return executor
    .outputOf({
      argv,
      cwd,
      env: { ...memory, ...env, TF_DATA_DIR: dataDir },
      maxBytes: MAX_JSON_BYTES,
      signal,
    })
    .catch((error: unknown) => {
      if (error instanceof ProgramFailed) return null;
      throw error;
    });
}

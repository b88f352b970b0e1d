import { existsSync } from "node:fs";
import { mkdir, realpath, symlink } from "node:fs/promises";
import { delimiter, join, resolve } from "node:path";
import { DEFAULT_WORKSPACE, isInside } from "../core/project.ts";
import type { ApplyRun, PlanRun } from "../core/runs.ts";
import { flagValues } from "../core/terraform-args.ts";
import { UserError } from "../core/user-error.ts";
import type { Step } from "../core/workflow.ts";
import { ifExists, readTextIfExists } from "../system/files.ts";
import type { Attempt } from "./attempt.ts";
import type { Command } from "./commands.ts";
import { expandVariables, runStepVariables } from "./environment.ts";
import { privateCache, runInit } from "./terraform/init.ts";
import { TOOL_NAMES, type Tool, versionedName } from "./terraform/tool.ts";

export interface WorkbenchParts extends Attempt {
  run: PlanRun | ApplyRun;
  tool: Tool;
}

/** One project in its checkout, and the workflow steps that can be run on it. */
export class Workbench {
  readonly dir: string;
  readonly planFile: string;
  /** Absolute paths of the variable files that the plan step was given. */
  readonly varFiles: string[] = [];
  readonly #parts: WorkbenchParts;
  readonly #env: Record<string, string>;

  static async open(parts: WorkbenchParts): Promise<Workbench> {
    const { tool, commands, environment, site } = parts;
    // A run step must get the project's version under either of the names that it may use.
    const bin = join(commands.scratchDir, "bin");
    await mkdir(bin, { recursive: true, mode: 0o700 });
    for (const name of [TOOL_NAMES[tool.distribution].program, versionedName(tool)])
      await symlink(tool.path, join(bin, name));
    return new Workbench(parts, {
      PATH: [bin, environment.PATH, site.toolbox.installed.dir].filter(Boolean).join(delimiter),
      ...(await privateCache(parts)),
    });
  }

  private constructor(parts: WorkbenchParts, toolEnvironment: Record<string, string>) {
    const { run, root, tool, environment } = parts;
    const { name, workspace } = run.project;
    this.#parts = parts;
    this.dir = resolve(root, run.project.dir);
    const stem = join(this.dir, `${name === null ? "" : `${name.replaceAll("/", "::")}-`}${workspace}`);
    this.planFile = `${stem}.tfplan`;
    this.#env = {
      TF_IN_AUTOMATION: "true",
      CHECKPOINT_DISABLE: "1",
      ...environment,
      ...runStepVariables(run),
      ...toolEnvironment,
      PWD: this.dir,
      DIR: this.dir,
      WORKSPACE: workspace,
      PLANFILE: this.planFile,
      SHOWFILE: `${stem}.json`,
      ATLANTIS_TERRAFORM_VERSION: tool.version,
      ATLANTIS_TERRAFORM_DISTRIBUTION: TOOL_NAMES[tool.distribution].program,
    };
  }

  terraform(args: string[], more: Partial<Command> = {}): Command {
    const env = { ...this.#env, ...more.env };
    return {
      title: `${TOOL_NAMES[this.#parts.tool.distribution].program} ${args[0]}`,
      argv: [this.#parts.tool.path, ...args],
      cwd: this.dir,
      ...more,
      env,
    };
  }

  init(args: string[], more: Partial<Command> = {}): Promise<void> {
    return runInit(this.#parts, this.terraform(args, more));
  }

  async selectedWorkspace(): Promise<string> {
    return (await readTextIfExists(join(this.dir, ".terraform/environment")))?.trim() || DEFAULT_WORKSPACE;
  }

  /** `planned` is the workspace of the plan that an apply step uses. */
  async runStep(step: Step, planned?: string): Promise<void> {
    const { commands, run } = this.#parts;
    if (step.type === "run") {
      return commands.run({
        title: "The run step",
        argv: ["sh", "-c", step.command],
        cwd: this.dir,
        env: this.#env,
        shown: true,
      });
    }
    const args = [
      step.type,
      "-input=false",
      "-no-color",
      ...step.extraArgs.map((arg) => expandVariables(arg, this.#env)),
    ];
    if (step.type === "init") return this.init(args);
    if (step.type === "plan") return this.#plan(args);
    // Terraform would apply a first plan to whichever workspace is selected, without a word.
    const env = { TF_WORKSPACE: planned ?? run.project.workspace };
    return commands.run(this.terraform([...args, ...run.args, this.planFile], { env, shown: true }));
  }

  async #plan([command = "", ...stepArgs]: string[]): Promise<void> {
    const { commands, run } = this.#parts;
    await this.#checkVarFiles(run.args);
    await this.#selectWorkspace(run.project.workspace);
    const workspaceVars = join(this.dir, "env", `${run.project.workspace}.tfvars`);
    const args = [command, `-out=${this.planFile}`, ...stepArgs, ...run.args];
    if (existsSync(workspaceVars)) args.push(`-var-file=${workspaceVars}`);
    this.varFiles.push(...flagValues("var-file", args).map((file) => resolve(this.dir, file)));
    await commands.run(this.terraform(args, { shown: true }));
  }

  /** Terraform quotes a variable file that it cannot parse, so a comment could read any file of the worker. */
  async #checkVarFiles(commentArgs: string[]): Promise<void> {
    for (const file of flagValues("var-file", commentArgs)) {
      const real = await ifExists(realpath(file.startsWith("/") ? file : `${this.dir}/${file}`));
      if (real === null || !isInside(this.#parts.root, real))
        throw new UserError(`-var-file ${file} is not a file of this repository.`);
    }
  }

  async #selectWorkspace(workspace: string): Promise<void> {
    if ((await this.selectedWorkspace()) === workspace) return;
    const { commands } = this.#parts;
    if (await commands.succeeds(this.terraform(["workspace", "select", "-no-color", workspace]))) return;
    await commands.run(this.terraform(["workspace", "new", "-no-color", workspace]));
  }
}

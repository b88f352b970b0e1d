import { delimiter, isAbsolute } from "node:path";
import { z } from "zod";
import type { Finding } from "../../core/requirements/findings.ts";
import type { PolicySet } from "../../core/requirements/policies.ts";
import { boundedJson, parseJsonOrNull } from "../../core/text/json.ts";
import { UserError } from "../../core/user-error.ts";
import { findProgram } from "../../system/programs.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import type { StepResult } from "./verdict.ts";

const MAX_OUTPUT_MB = 16;

const results = z
  .array(z.object({ msg: z.string(), metadata: z.object({ query: z.string().optional() }).optional() }))
  .default([]);

const outputSchema = z.array(
  z.object({
    namespace: z.string(),
    successes: z.number(),
    failures: results,
    warnings: results,
    exceptions: results,
  }),
);

type Namespace = z.output<typeof outputSchema>[number];

export interface Conftest {
  path: string;
  isShim: boolean;
}

/** Only the worker's own PATH is searched: a step may have put the checkout on the run's. */
export async function findConftest(
  context: RunContext,
  { environment, tools }: WorkerContext,
): Promise<Conftest> {
  const toolsDir = tools.installed.dir;
  const dirs = [environment.PATH, toolsDir].join(delimiter);
  const wanted = context.job.rules.policies.conftestVersion ?? environment.DEFAULT_CONFTEST_VERSION;
  const version = wanted?.replace(/^v/, "");
  const locate = async (name: string): Promise<Conftest | null> => {
    const path = findProgram([name], dirs);
    return path === null ? null : { path, isShim: await tools.installed.isShim(path) };
  };
  const named = version ? await locate(`conftest${version}`) : null;
  if (named) return named;
  const plain = await locate("conftest");
  if (plain && !version) return plain;
  const reported = plain && (await versionOf(plain, context));
  // conda-forge's build, which the image has, calls itself dev.
  const isUnnumbered = plain && !plain.isShim && reported === "dev";
  const actual = isUnnumbered
    ? ((await tools.installed.packagedVersionOf(plain.path)) ?? reported)
    : reported;
  if (plain && actual === version) return plain;
  const present = plain && actual ? ` Its conftest is version ${actual}.` : "";
  throw new UserError(
    version
      ? `The worker has no Conftest ${version}.${present} Install it as conftest${version} on PATH or in ${toolsDir}.`
      : `The worker has no conftest. Install it on PATH or in ${toolsDir}.`,
  );
}

/**
 * Conftest 0.68 looks for plugins in XDG_DATA_HOME at start, and crashes if it has neither that nor HOME.
 * A version manager may keep its programs there, so a shim's is left as it is.
 */
function environmentIn(
  dir: string,
  { isShim }: Conftest,
  env: Record<string, string>,
): Record<string, string> {
  return { ...env, PWD: dir, ...(isShim && (env.HOME || env.XDG_DATA_HOME) ? {} : { XDG_DATA_HOME: dir }) };
}

/** It is asked in an empty directory, as it is run. */
async function versionOf(
  conftest: Conftest,
  { executor, commands, environment, signal }: RunContext,
): Promise<string | undefined> {
  const cwd = commands.newDir();
  const env = environmentIn(cwd, conftest, environment);
  const command = { argv: [conftest.path, "--version"], cwd, env, timeoutMs: 60_000, signal };
  const output = await executor.outputOf(command).catch(() => "");
  return /^(?:Conftest|Version): v?(\S+)/m.exec(output)?.[1];
}

export async function runConftest(
  { commands, files, variables, showFile, transcript }: ProjectContext,
  conftest: Conftest,
  set: PolicySet,
  extraArgs: string[],
): Promise<StepResult> {
  if (set.path === "") return { broken: "It has no path, which Conftest needs." };
  if (!isAbsolute(set.path)) return { broken: `Its path, ${set.path}, must be absolute.` };
  // Conftest reads conftest.toml and relative paths from its working directory, so that is an empty one.
  const cwd = commands.newDir();
  const stdoutFile = commands.newFile();
  // It also takes any flag from a CONFTEST_ variable, which a step may have read from the checkout.
  const trusted = Object.fromEntries(
    Object.entries(variables.environment).filter(
      ([name, value]) => !name.startsWith("CONFTEST_") || variables.initial[name] === value,
    ),
  );
  const env = environmentIn(cwd, conftest, trusted);
  const args = extraArgs.filter((arg) => arg !== "--quiet");
  const argv = [conftest.path, "test", "-p", set.path, showFile, "--no-color", ...args, "--output", "json"];
  const { code, output } = await commands.execute({ title: "conftest", argv, cwd, env, stdoutFile });

  const printed = await files.read(stdoutFile, MAX_OUTPUT_MB * 1024 * 1024);
  if (printed === null) return { broken: `Conftest printed more than the limit of ${MAX_OUTPUT_MB} MB.` };
  const namespaces = outputSchema.safeParse(parseJsonOrNull(boundedJson("Conftest's output", printed))).data;
  const fault = { broken: output.trim() || `Conftest gave no result (exit code ${code}).` };
  if (!namespaces) return fault;
  const result = toStepResult(namespaces, args.includes("--fail-on-warn"));
  if (code !== 0 && "failures" in result && result.failures.length === 0) return fault;
  if ("lines" in result) transcript.log(result.lines.join("\n"));
  return result;
}

function toStepResult(namespaces: Namespace[], failsOnWarnings: boolean): StepResult {
  const evaluated = namespaces.some(
    ({ successes, failures, warnings, exceptions }) =>
      successes + failures.length + warnings.length + exceptions.length > 0,
  );
  if (!evaluated) {
    return {
      broken:
        "It evaluated no rule. Conftest runs the deny, violation and warn rules of the package main, unless extra_args has --namespace or --all-namespaces.",
    };
  }
  const all = (kind: "failures" | "warnings"): (Finding & { line: string })[] =>
    namespaces.flatMap(({ namespace, [kind]: found }) =>
      found.map(({ msg, metadata }) => ({
        rule: metadata?.query?.replace(/^data\./, "") ?? namespace,
        message: msg,
        line: `${kind === "failures" ? "FAIL" : "WARN"} - <redacted plan file> - ${namespace} - ${msg}`,
      })),
    );
  const failures = [...all("failures"), ...(failsOnWarnings ? all("warnings") : [])];
  // An approval must not depend on Conftest's order.
  const lines = failures.map(({ line }) => line).sort();
  return { failures, warnings: failsOnWarnings ? [] : all("warnings"), lines };
}

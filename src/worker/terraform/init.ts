import { statSync } from "node:fs";
import { basename, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { flagName, flagValues } from "../../core/commands/terraform-args.ts";
import { say } from "../../core/text/message.ts";
import { UserError } from "../../core/user-error.ts";
import { tryOrNull } from "../../system/files.ts";
import { KeyedMutex } from "../../system/keyed-mutex.ts";
import { followLinks } from "../../system/sandbox/permissions.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { type Command, CommandFailed } from "../executor/commands.ts";
import { type ProjectContext, terraform } from "../steps/project-context.ts";
import type { InitHandler, Invocation } from "./invocations.ts";
import { PluginCache } from "./plugin-cache.ts";
import { MAX_FAILED_DOWNLOADS, type ProviderVersion } from "./provider-downloads.ts";
import { lockedProviderSchema } from "./provider-store.ts";
import { PLATFORM, TOOL_NAMES } from "./tool.ts";
import { WrappedInit, WrapperGone } from "./wrapped-init.ts";

const CHECKSUM_REFUSAL = /(doesn't|does\s+not)\s+match\s+any\s+of\s+the\s+checksums/;
const INSTALLING = /Installing (?:provider version: )?(\S{1,300}) v(\S{1,100}?)(?:\.\.\.| )/g;
const MODULE_FAILURE = /Failed to download module/;
const DEFAULT_HOSTS = { terraform: "registry.terraform.io", opentofu: "registry.opentofu.org" };
/** An `init` with one of these copies a module or a state, so it must run only once. */
const UNREPEATABLE_FLAGS = ["from-module", "migrate-state", "force-copy"];
/** Nobody can make a file in it, not even root. */
const UNWRITABLE_DIR = "/dev/null";
/** It may stop at modules, then at the configuration's providers, and then at those that only the state needs. */
const MAX_ATTEMPTS = 4;

/** Takes each `init` of one run through the provider store. */
export function initHandler(context: RunContext, worker: WorkerContext): InitHandler {
  // A step may start any number of inits at once, and each download takes a sandbox.
  const downloads = new KeyedMutex();
  const failures: ProviderVersion[] = [];
  const addProvider = (cache: PluginCache, provider: ProviderVersion): Promise<boolean> =>
    downloads.runExclusive("", async () => {
      if (failures.filter((one) => isDeepStrictEqual(one, provider)).length >= MAX_FAILED_DOWNLOADS)
        return false;
      const isAdded = await cache.add(provider);
      if (!isAdded) failures.push(provider);
      return isAdded;
    });
  const warn = (error: unknown): null => {
    if (!(error instanceof WrapperGone || context.ended.aborted))
      worker.log.warn({ err: error }, "Could not use the provider store");
    return null;
  };
  return async (readInit, connection) => {
    try {
      const init = await readInit();
      if (!init) return;
      const wrapped = new WrappedInit(connection, init.program, context);
      const cache = await PluginCache.open(init, context, worker);
      const code = await initialise(init, wrapped, cache, (provider) => addProvider(cache, provider));
      const error = await cache.close(code === 0).catch(warn);
      wrapped.exit(error ? 1 : code, error);
    } catch (error) {
      // The wrapper then runs the `init` with an empty cache.
      warn(error);
    }
  };
}

/**
 * Only Terraform knows which versions the modules, the state and the origin's list lead to. So the `init` first
 * runs with nowhere to download to. That succeeds if all is stored. Otherwise it names the versions that it lacks,
 * the worker downloads those, and it runs again. Whatever else goes wrong, it is run in the ordinary way.
 */
async function initialise(
  init: Invocation,
  wrapped: WrappedInit,
  cache: PluginCache,
  addProvider: (provider: ProviderVersion) => Promise<boolean>,
): Promise<number> {
  const isTofu = init.program.distribution === "opentofu";
  const mayRepeat = cache.hasOrigin && isRepeatable(init);
  let hasModules = false;
  const addedArgs = (): string[] => (hasModules ? ["-get=false"] : []);
  for (let attempts = 0; mayRepeat && attempts < MAX_ATTEMPTS; attempts++) {
    // OpenTofu asks for a zip before it makes the temporary file, but locks the cache before either.
    const variables = isTofu ? { TF_PLUGIN_CACHE_DIR: UNWRITABLE_DIR } : await cache.newVariables();
    const { succeeded, output } = await wrapped.attempt(
      { ...variables, TMPDIR: UNWRITABLE_DIR },
      addedArgs(),
    );
    if (succeeded) return 0;
    const missing = providersNamedIn(output, init).filter((provider) => isTofu || !cache.has(provider));
    if (missing.length > 0) {
      hasModules = true;
      let hasAll = true;
      for (const provider of missing) hasAll = (await addProvider(provider)) && hasAll;
      if (isTofu || !hasAll) break;
    } else if (!hasModules && MODULE_FAILURE.test(output) && (await wrapped.succeeds(getModules(init))))
      hasModules = true;
    else break;
  }
  return wrapped.run(await cache.newVariables(), addedArgs());
}

/** An attempt has no stdin and would empty a pipe. With settings lost that way, an `init` can choose another state. */
function isRepeatable({ dir, args }: Invocation): boolean {
  if (args.some((arg) => UNREPEATABLE_FLAGS.includes(flagName(arg) ?? ""))) return false;
  const backendFiles = flagValues("backend-config", args).filter((value) => !value.includes("="));
  return [...backendFiles, ...flagValues("var-file", args)].every((path) => {
    const { real, links } = followLinks(resolve(dir, path));
    // Here /dev/stdin and /dev/fd lead to the worker's own files.
    return !links.includes("/proc/self") && tryOrNull(() => statSync(real).isFile());
  });
}

/** A mistake here costs only a download. */
function providersNamedIn(output: string, { program }: Invocation): ProviderVersion[] {
  return [...output.matchAll(INSTALLING)].flatMap(([, name = "", version]) => {
    const address = name.split("/").length === 2 ? `${DEFAULT_HOSTS[program.distribution]}/${name}` : name;
    return lockedProviderSchema.safeParse({ address, version, hashes: [] }).data ?? [];
  });
}

/** A module that comes as an archive needs a temporary file too. OpenTofu's sources may use variables. */
function getModules({ dir, args }: Invocation): string[] {
  const variables = args.flatMap((arg, index) => {
    const name = flagName(arg) ?? "";
    return /^var(-file)?$/.test(name) ? `-${name}=${flagValues(name, args.slice(index))[0]}` : [];
  });
  const upgrades = args.some((arg) => /^--?upgrade(=true)?$/.test(arg));
  return [`-chdir=${dir}`, "get", ...(upgrades ? ["-update"] : []), ...variables];
}

/** Runs an `init` of Landfall's own as a script's would be. */
export async function runInit(
  project: ProjectContext,
  args: string[],
  more: Partial<Command> = {},
): Promise<void> {
  const { tool, commands, invocations } = project;
  const heading = [basename(tool.path), "init", ...args].join(" ");
  const command = terraform(project, ["init", ...args], { heading, ...more });
  const { cwd, env } = command;
  if (invocations.hasWrappers)
    return commands.run({ ...command, argv: [invocations.wrapperFor(tool), "init", ...args] });
  const init = invocations.add({ program: tool, command: "init", cwd, dir: cwd, args, variables: env });
  const cache = await project.openPluginCache(init);
  try {
    await commands.run({ ...command, env: { ...env, ...(await cache.newVariables()) } });
  } catch (error) {
    await cache.close(false);
    throw error;
  }
  const error = await cache.close(true);
  if (error) throw new UserError(error);
}

export function isChecksumRefusal(error: unknown): boolean {
  return error instanceof CommandFailed && CHECKSUM_REFUSAL.test(error.output);
}

export function explainChecksumRefusal({ tool, transcript }: ProjectContext): void {
  const fix = `${TOOL_NAMES[tool.distribution].program} providers lock -platform=${PLATFORM}`;
  transcript.note(
    say`**A provider does not match the lock file.** If the file was made on another platform, run ${fix} and commit it. Otherwise the package is not the one that was locked: find out why before you change the file.`,
  );
}

import { lstatSync } from "node:fs";
import { mkdir, realpath } from "node:fs/promises";
import { basename, dirname, join, relative, resolve } from "node:path";
import { z } from "zod";
import { flagValues } from "../../core/commands/terraform-args.ts";
import { isInside } from "../../core/projects/project.ts";
import { UserError } from "../../core/user-error.ts";
import { realPathOf, tryOrNull } from "../../system/files.ts";
import { type Move, moved } from "../../system/run-files.ts";
import { CommandFailed } from "../executor/commands.ts";
import { walk } from "../files.ts";
import { dirHolding, type RecordedDirs } from "../run-dirs.ts";
import type { ProjectContext } from "../steps/project-context.ts";
import { isChecksumRefusal, runInit } from "./init.ts";
import { CLI_CONFIG_VARIABLES, type Invocation, isInstallVariable } from "./invocations.ts";
import { MAX_CONFIG_BYTES } from "./provider-origin.ts";
import {
  filesRequiring,
  lockedProviderSchema,
  PROJECT_VARIABLES,
  pathInCache,
  readLockFile,
} from "./provider-store.ts";
import { PLATFORM } from "./tool.ts";

/** What `init` reads in the home directory. */
const HOME_FILES = [".terraformrc", ".tofurc", ".terraform.d/credentials.tfrc.json", ".netrc"];
const REGISTRY_ON_LOOPBACK = /"providers\.v1"\s*=\s*"http:\/\/(127\.0\.0\.1|localhost)\b/;

/** How a plan's `init` got its providers, as far as that differs from the worker's own settings. */
const installationSchema = z.object({
  variables: z.record(z.string(), z.string()).default({}),
  pluginDirs: z.array(z.string()).default([]),
  /** The text of a CLI config that was among the run's own files. */
  cliConfig: z.string().optional(),
  /** Set if a step changed one of `HOME_FILES`. */
  homeFiles: z.partialRecord(z.enum(HOME_FILES), z.string()).optional(),
});

/** An installed provider, without its bytes. Any one of its `h1:` hashes will do. */
export const installedProviderSchema = lockedProviderSchema.extend({
  /** Where Terraform looks for it. */
  path: z.string(),
  /** The directory that it was linked to, or the zip that it was unpacked from, if that outlasts the run. */
  source: z.string().optional(),
  installation: installationSchema,
});

type Installation = z.output<typeof installationSchema>;
export type InstalledProvider = z.output<typeof installedProviderSchema>;

/** What a plan stage left, by absolute paths. */
export interface Installed {
  invocations: Invocation[];
  /** Each directory in which Terraform may have run, with its `.terraform` or `TF_DATA_DIR`. */
  initialised: { dir: string; dataDir: string }[];
  /** The provider zips among the run's own files. */
  zips: string[];
  dirs: RecordedDirs;
}

/** Finds the providers that a plan stage installed, and offers each to this worker's store. */
export async function recordProviders(
  project: ProjectContext,
  { invocations, initialised, zips, dirs }: Installed,
): Promise<InstalledProvider[]> {
  const { providers, files, parser, variables, log } = project;
  const { HOME, TF_PLUGIN_CACHE_DIR } = variables.environment;
  // What is in a cache came from somewhere else. Terragrunt has one in the home directory.
  const caches = [providers.dir, HOME ? join(HOME, ".cache") : [], TF_PLUGIN_CACHE_DIR || []].flat();
  const found = new Map<string, InstalledProvider>();
  for (const { dir, dataDir } of initialised) {
    const init = invocations.findLast((one) => one.command === "init" && one.dir === dir);
    const packages = (await packagesIn(dataDir)).filter(({ path }) => !found.has(path));
    if (packages.length === 0) continue;
    const [locked, installation] = await Promise.all([
      readLockFile(files, dir, parser),
      installationOf(project, dir, init, dirs),
    ]);
    for (const { path, address, version } of packages) {
      const real = realPathOf(path);
      const hash = real && (await providers.hashOf(real));
      if (!real || !hash) continue;
      const holder = dirHolding(dirs, real);
      const isCopy =
        isInside(dataDir, real) || holder === "scratch" || caches.some((one) => isInside(one, real));
      const zip = `/${address}/terraform-provider-${basename(address)}_${version}_${PLATFORM}.zip`;
      const source = isCopy ? zips.find((one) => one.endsWith(zip)) : real;
      found.set(path, { address, version, hashes: [hash], path, source, installation });
      const entry = locked.find((one) => one.address === address && one.version === version);
      if (entry && holder)
        await providers
          .keep(entry, real)
          .catch((err: unknown) => log.warn({ err }, "Could not store a provider"));
    }
  }
  return [...found.values()];
}

/** For a bundle that only says which directories had providers. Their lock files say which those were. */
export async function lockedProviders(
  { files, parser }: ProjectContext,
  dirs: string[],
  variables: Record<string, string> = {},
): Promise<InstalledProvider[]> {
  const installation = installationSchema.parse({ variables });
  const inDir = async (dir: string): Promise<InstalledProvider[]> =>
    (await readLockFile(files, dir, parser)).map((locked) => ({
      ...locked,
      path: pathInCache(join(dir, ".terraform/providers"), locked),
      installation,
    }));
  return (await Promise.all(dirs.map(inDir))).flat();
}

/** Puts a package with the recorded hash at each provider's path, or throws. `moves` lead to this run's directories. */
export async function restoreProviders(
  project: ProjectContext,
  recorded: InstalledProvider[],
  moves: Move[],
): Promise<void> {
  const { providers, files } = project;
  const fetched: string[] = [];
  for (const provider of recorded) {
    const path = moved(provider.path, moves);
    const source = provider.source && moved(provider.source, moves);
    let found = await providers.find(provider);
    for (const dir of [path, source ?? [], fetched].flat())
      if (!found && provider.hashes.includes((await providers.hashOf(dir)) ?? "")) found = dir;
    if (!found) {
      found = await fetchProvider(project, { ...provider, source }, moves);
      fetched.push(found);
    }
    if (found === path) continue;
    await files.remove(path);
    await files.link(found, path);
  }
}

/** Has Terraform install one provider, in a directory that has nothing of the project's. Returns the package's path. */
async function fetchProvider(
  project: ProjectContext,
  provider: InstalledProvider,
  moves: Move[],
): Promise<string> {
  const { commands, files, providers } = project;
  const { address, version, source, installation } = provider;
  const [cwd, configDir] = [commands.newDir(), commands.newDir()];
  for (const [name, text] of Object.entries(filesRequiring(provider)))
    await files.write(join(cwd, name), text);
  const pluginDirs = source?.endsWith(".zip")
    ? [resolve(source, "../../../..")]
    : installation.pluginDirs.map((dir) => moved(dir, moves));
  const args = ["-input=false", "-no-color", ...pluginDirs.map((dir) => `-plugin-dir=${dir}`)];
  const env = {
    ...(await installVariables(project, installation, configDir, moves)),
    ...Object.fromEntries(PROJECT_VARIABLES.map((name) => [name, ""])),
    TF_DATA_DIR: join(cwd, ".terraform"),
  };
  const title = `The provider ${address} ${version}`;
  const differs = new UserError(`${title}, as this worker gets it, is not the package that was used before.`);
  try {
    await runInit(project, args, { cwd, env, heading: `# Installing ${address} ${version}` });
    const real = await realpath(pathInCache(join(cwd, ".terraform/providers"), provider));
    if (!provider.hashes.includes((await providers.hashOf(real)) ?? "")) throw differs;
    return real;
  } catch (error) {
    if (!(error instanceof CommandFailed)) throw error;
    throw isChecksumRefusal(error)
      ? differs
      : new UserError(`${title} could not be installed on this worker.`);
  } finally {
    // The package is in a cache or a mirror. This directory must not pass for one that the plan initialised.
    for (const dir of [cwd, configDir]) await files.remove(dir);
  }
}

/** Writes the recorded config files into `dir`. A variable that this run's credential set has stays as it is. */
async function installVariables(
  { files, variables }: ProjectContext,
  { variables: recorded, cliConfig, homeFiles }: Installation,
  dir: string,
  moves: Move[],
): Promise<Record<string, string>> {
  const entries = Object.entries(recorded).filter(([name]) => !variables.granted.includes(name));
  const env = Object.fromEntries(entries.map(([name, value]) => [name, moved(value, moves)]));
  const write = async (name: string, text = ""): Promise<string> => {
    await mkdir(dirname(join(dir, name)), { recursive: true });
    await files.write(join(dir, name), moved(text, moves));
    return join(dir, name);
  };
  if (cliConfig !== undefined) env.TF_CLI_CONFIG_FILE = await write("cli.tfrc", cliConfig);
  for (const [name, text] of Object.entries(homeFiles ?? {})) await write(name, text);
  return homeFiles ? { ...env, HOME: dir } : env;
}

/** Without an `init` that was seen, the variables at the end of the stage are the best guess. */
async function installationOf(
  project: ProjectContext,
  dir: string,
  init: Invocation | undefined,
  dirs: RecordedDirs,
): Promise<Installation> {
  const { variables, files, openedAtMs } = project;
  const used = { ...variables.environment, ...init?.variables };
  const differing = Object.entries(used).filter(
    ([name, value]) =>
      isInstallVariable(name) && (value !== variables.initial[name] || variables.granted.includes(name)),
  );
  const configFile = CLI_CONFIG_VARIABLES.map((name) => used[name]).find(Boolean);
  const isOwnConfig = configFile && dirHolding(dirs, resolve(dir, configFile));
  const read = async (path: string): Promise<string | undefined> =>
    (await files.read(path, MAX_CONFIG_BYTES).catch(() => null)) ?? undefined;
  const cliConfig = isOwnConfig ? await read(resolve(dir, configFile)) : undefined;
  // Terragrunt's provider cache is such a registry. It ends with its command, and uses the stage's own settings.
  if (init && REGISTRY_ON_LOOPBACK.test(cliConfig ?? ""))
    return installationOf(project, dir, undefined, dirs);
  const inHome = (name: string): string => join(used.HOME ?? "/", name);
  const stats = HOME_FILES.map((name) => tryOrNull(() => lstatSync(inHome(name), { throwIfNoEntry: false })));
  const homeFiles = stats.some((one) => one && one.mtimeMs > openedAtMs)
    ? await Promise.all(HOME_FILES.map(async (name) => [name, await read(inHome(name))] as const))
    : null;
  return {
    variables: Object.fromEntries(differing),
    pluginDirs: flagValues("plugin-dir", init?.args ?? []).map((path) => resolve(dir, path)),
    cliConfig,
    homeFiles: homeFiles ? Object.fromEntries(homeFiles.filter(([, text]) => text !== undefined)) : undefined,
  };
}

/** `init` lays them out as an unpacked mirror. */
async function packagesIn(
  dataDir: string,
): Promise<Pick<InstalledProvider, "path" | "address" | "version">[]> {
  const top = join(dataDir, "providers");
  const packages: Pick<InstalledProvider, "path" | "address" | "version">[] = [];
  for await (const { path, entry } of walk(top, (name) => name !== PLATFORM)) {
    if (entry.name !== PLATFORM) continue;
    const versionDir = relative(top, dirname(path));
    const named = { address: dirname(versionDir), version: basename(versionDir), hashes: [] };
    if (lockedProviderSchema.safeParse(named).success) packages.push({ ...named, path });
  }
  return packages;
}

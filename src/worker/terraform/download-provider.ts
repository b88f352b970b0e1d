import { createHash, randomUUID } from "node:crypto";
import { watch } from "node:fs";
import { type FileHandle, mkdir, open, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import type { Variables } from "../../core/variables.ts";
import { removeTree } from "../../system/files.ts";
import { ProgramFailed } from "../../system/programs.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { buildEnvironment } from "../executor/environment.ts";
import type { Download } from "./provider-downloads.ts";
import type { Origin } from "./provider-origin.ts";
import { filesRequiring, type LockedProvider, PROJECT_VARIABLES, pathInCache } from "./provider-store.ts";
import type { Program } from "./tool.ts";

interface Request {
  /** With the hashes that the run's lock file allows, if it has any. */
  provider: LockedProvider;
  origin: Origin;
  program: Program;
  signal: AbortSignal;
}

/**
 * Has Terraform download and verify one provider for the store, where no code of a pull request can touch it: in a
 * new sandbox, in a directory that requires only this provider. Null if it fails, which the run's `init` then explains.
 */
export async function downloadProvider(
  { provider, origin, program, signal }: Request,
  context: RunContext,
  worker: WorkerContext,
): Promise<Download | null> {
  const top = join(worker.dataDir, "runs", randomUUID());
  const [root, scratchDir] = [join(top, "root"), join(top, "scratch")];
  const [cacheDir, tmpDir] = [join(scratchDir, "cache"), join(scratchDir, "tmp")];
  // It reads no repository, so the store, which any sandbox can read, stands in for a git mirror.
  const paths = { root, scratchDir, home: join(top, "home"), mirrorDir: worker.providers.dir };
  const { executor, ownDirs } = await worker.executors.open(context.job, paths, signal);
  try {
    for (const dir of [cacheDir, tmpDir]) await mkdir(dir, { recursive: true, mode: 0o700 });
    await writeFiles(root, filesRequiring(provider));
    const env = {
      ...(await workerVariables(origin, { scratchDir, ownDirs, signal }, context, worker)),
      ...(await originVariables(origin, scratchDir)),
      ...Object.fromEntries([...PROJECT_VARIABLES, "TF_LOG", "TF_LOG_CORE"].map((name) => [name, ""])),
      CHECKPOINT_DISABLE: "1",
      TF_PLUGIN_CACHE_DIR: cacheDir,
      TMPDIR: tmpDir,
    };
    const argv = [program.path, "init", "-input=false", "-no-color"];
    const zipHash = await hashZipIn(tmpDir, () => executor.outputOf({ argv, env, cwd: root, signal }));
    const h1 = await worker.providers.moveIn(provider, pathInCache(cacheDir, provider));
    // Without the zip, all that is known is that it has one of the hashes that it was checked against.
    const allowed = h1 && provider.hashes.includes(h1) ? [] : provider.hashes;
    return h1 ? { h1, zh: zipHash ? [zipHash] : allowed.filter((hash) => hash.startsWith("zh:")) } : null;
  } catch (error) {
    if (!(error instanceof ProgramFailed)) throw error;
    const details = context.transcript.mask(error.stderr).slice(-2000);
    if (!signal.aborted)
      worker.log.info({ provider: provider.address, details }, "Could not download a provider for the store");
    return null;
  } finally {
    await executor.end();
    await Promise.all([top, ...Object.values(ownDirs)].map(removeTree));
  }
}

/** A new run's environment, with only those of this run's credentials that are part of the origin. */
async function workerVariables(
  { credentials }: Origin,
  own: { scratchDir: string; ownDirs: Variables; signal: AbortSignal },
  { job, environment }: RunContext,
  { environment: inherited, http }: WorkerContext,
): Promise<Variables> {
  const access = { ...job.access, credentials };
  const withheld = Object.keys(inherited).filter(
    (name) => !(name in environment || access.reservedVariables.includes(name)),
  );
  const request = { ...own, inherited, withheld, access, gitLogins: [], network: http };
  return (await buildEnvironment(request)).environment;
}

/** Writes the origin's files into `dir`. */
async function originVariables({ variables, files, homeFiles }: Origin, dir: string): Promise<Variables> {
  const home = join(dir, "home");
  await writeFiles(dir, files);
  await writeFiles(home, homeFiles ?? {});
  return {
    TF_CLI_CONFIG_FILE: "",
    TERRAFORM_CONFIG: "",
    ...variables,
    ...Object.fromEntries(Object.keys(files).map((name) => [name, join(dir, name)])),
    ...(homeFiles && { HOME: home, XDG_CONFIG_HOME: join(home, ".config") }),
  };
}

async function writeFiles(dir: string, texts: Record<string, string>): Promise<void> {
  for (const [name, text] of Object.entries(texts)) {
    await mkdir(dirname(join(dir, name)), { recursive: true, mode: 0o700 });
    await writeFile(join(dir, name), text);
  }
}

/**
 * The `zh:` hash of the zip that `init` downloads into its temporary directory, if that is seen. Terraform removes
 * the zip and never says which hash it had, so the file is held open from when it appears.
 */
async function hashZipIn(tmpDir: string, init: () => Promise<unknown>): Promise<string | null> {
  const opened = new Map<string, Promise<FileHandle | null>>();
  const watcher = watch(tmpDir, (_event, name) => {
    if (!name?.startsWith("terraform-provider") || opened.has(name)) return;
    const file = open(join(tmpDir, name)).catch(() => null);
    opened.set(name, file);
  }).on("error", () => undefined);
  try {
    await init();
    const zip = opened.size === 1 && (await [...opened.values()][0]);
    if (!zip) return null;
    const hash = createHash("sha256");
    for await (const chunk of zip.createReadStream({ highWaterMark: 1024 * 1024 })) hash.update(chunk);
    return `zh:${hash.digest("hex")}`;
  } finally {
    watcher.close();
    for (const file of opened.values()) await (await file)?.close();
  }
}

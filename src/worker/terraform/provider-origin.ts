import { createHash } from "node:crypto";
import { readdir } from "node:fs/promises";
import { join, resolve } from "node:path";
import { isDeepStrictEqual } from "node:util";
import { flagValues } from "../../core/commands/terraform-args.ts";
import { type Distribution, isInside } from "../../core/projects/project.ts";
import type { CredentialSet } from "../../core/requirements/access.ts";
import { UserError } from "../../core/user-error.ts";
import { localFiles, type RunFiles } from "../../system/run-files.ts";
import type { RunContext, WorkerContext } from "../context.ts";
import { CLI_CONFIG_VARIABLES, type Invocation, isInstallVariable } from "./invocations.ts";

export const MAX_CONFIG_BYTES = 1024 * 1024;
const MAX_CONFIG_FILES = 32;
const FILE_VARIABLES = ["SSL_CERT_FILE", "NETRC"];
const CONFIG_DIR_VARIABLES = ["HOME", "XDG_CONFIG_HOME"];
const INSTALLATION_BLOCK = /^[ \t]*provider_installation\b|"provider_installation"\s*:/m;
const REMOTE_METHOD = /\b(direct|network_mirror|oci_mirror)\b/;
const MIRROR_PATH = /\bpath"?\s*[=:]\s*"([^"]*)"/g;
/** These start a program, which may read any variable. */
const CREDENTIALS_HELPER = /credentials_helper|oci_mirror/;
const LOOPBACK = /\/\/([^/\s]*@)?(localhost|127\.|0\.0\.0\.0|\[::)/i;

type Texts = Record<string, string>;

/**
 * All that decides where an `init` downloads providers from. A pull request may have chosen any of it. But the
 * worker's own download gets nothing of the run's beyond this, so what it finds holds for any `init` with this key.
 */
export interface Origin {
  key: string;
  /** Those that a step changed. One that it unset is empty. */
  variables: Texts;
  /** The text of a file, by the variable that names it. */
  files: Texts;
  /** The config files by their paths in the home directory. Null if they are the worker's own. */
  homeFiles: Texts | null;
  credentials: CredentialSet;
  /** Where Terraform also looks on disk. What it finds there is not the origin's. */
  localMirrors: string[];
}

/** Null if the `init` downloads nothing, or if its settings cannot be read. */
export async function originOf(
  init: Invocation,
  { job, environment, scratchDir, dirs, executor }: RunContext,
  worker: WorkerContext,
): Promise<Origin | null> {
  const { program, cwd, dir, variables: used } = init;
  if (flagValues("plugin-dir", init.args).length > 0) return null;
  const names = Object.keys({ ...environment, ...used })
    .filter((name) => isInstallVariable(name) && !CLI_CONFIG_VARIABLES.includes(name))
    .sort();
  // Bash passes on a name with a dash, but cannot show it.
  const changed = names.filter(
    (name) => /^\w+$/.test(name) && (used[name] ?? "") !== (environment[name] ?? ""),
  );

  // Terraform reads its CLI config before it obeys -chdir.
  const configFile = CLI_CONFIG_VARIABLES.map((name) => used[name]).find(Boolean);
  const paths: Texts = configFile ? { TF_CLI_CONFIG_FILE: resolve(cwd, configFile) } : {};
  for (const name of FILE_VARIABLES)
    if (changed.includes(name) && used[name]) paths[name] = resolve(dir, used[name]);
  const files = await readAll(executor.files, paths);
  if (Object.keys(files).length < Object.keys(paths).length) return null;
  if (configFile && isOnlyLocal(files.TF_CLI_CONFIG_FILE ?? "")) return null;

  const granted = job.access.credentials;
  const workerHome = { ...environment, HOME: (granted.HOME ? environment : worker.environment).HOME ?? "" };
  const [inHome, inWorkerHome] = await Promise.all([
    readHome(executor.files, used, program.distribution),
    readHome(localFiles, workerHome, program.distribution),
  ]);
  const config = files.TF_CLI_CONFIG_FILE ?? Object.values(inHome).join("\n");
  if (isOnlyLocal(config)) return null;

  const variables = Object.fromEntries(
    changed.filter((name) => !(name in files)).map((name) => [name, used[name] ?? ""]),
  );
  const homeFiles = isDeepStrictEqual(inHome, inWorkerHome) ? null : inHome;
  const credentials = Object.fromEntries(
    Object.entries(granted).filter(
      ([name]) =>
        isInstallVariable(name) || CONFIG_DIR_VARIABLES.includes(name) || CREDENTIALS_HELPER.test(config),
    ),
  );
  // A credential counts by its source, since its value may be new for each run.
  const inherited = names
    .filter((name) => !changed.includes(name) && !(name in granted))
    .map((name) => [name, environment[name]?.replace(scratchDir, "")]);

  // A server that the run may have started itself speaks only for that commit.
  const isOwn = (path = ""): boolean => Object.values(dirs).some((own) => isInside(own, path));
  const hasOwnConfig = configFile ? isOwn(paths.TF_CLI_CONFIG_FILE) : homeFiles !== null;
  const mayBeOwnServer = isOwn(paths.SSL_CERT_FILE) || (hasOwnConfig && LOOPBACK.test(config));
  const commit = mayBeOwnServer ? [job.run.subject.repo.id, job.run.revision.head] : null;

  const settings = [program.distribution, inherited, variables, files, inHome, credentials, commit];
  return {
    key: createHash("sha256").update(JSON.stringify(settings)).digest("hex"),
    variables,
    files,
    homeFiles,
    credentials,
    localMirrors: localMirrorsOf(config, init),
  };
}

function isOnlyLocal(config: string): boolean {
  return INSTALLATION_BLOCK.test(config) && !REMOTE_METHOD.test(config);
}

async function readHome(
  files: RunFiles,
  { HOME, XDG_CONFIG_HOME }: Texts,
  distribution: Distribution,
): Promise<Texts> {
  const isTofu = distribution === "opentofu";
  const paths: Texts = {};
  const addDir = async (name: string, dir: string): Promise<void> => {
    for (const file of (await readdir(dir).catch(() => [])).sort())
      if (/^tofurc$|\.tfrc(\.json)?$/.test(file)) paths[join(name, file)] = join(dir, file);
  };
  if (HOME) {
    for (const name of [".netrc", ".terraformrc", ...(isTofu ? [".tofurc"] : [])])
      paths[name] = join(HOME, name);
    await addDir(".terraform.d", join(HOME, ".terraform.d"));
  }
  if (isTofu && XDG_CONFIG_HOME) await addDir(".config/opentofu", join(XDG_CONFIG_HOME, "opentofu"));
  if (Object.keys(paths).length > MAX_CONFIG_FILES)
    throw new UserError(
      `The home directory has more than the limit of ${MAX_CONFIG_FILES} CLI config files.`,
    );
  return readAll(files, paths);
}

/** The texts of those that can be read, under the same names. */
async function readAll(files: RunFiles, paths: Texts): Promise<Texts> {
  const texts: Texts = {};
  for (const [name, path] of Object.entries(paths)) {
    const text = await files.read(path, MAX_CONFIG_BYTES).catch(() => null);
    if (text !== null) texts[name] = text;
  }
  return texts;
}

/** The config's `filesystem_mirror` blocks, or else the directories that Terraform implies. */
function localMirrorsOf(config: string, { cwd, dir, variables }: Invocation): string[] {
  const { HOME = "/", XDG_DATA_HOME, XDG_DATA_DIRS } = variables;
  const shared = [
    XDG_DATA_HOME || join(HOME, ".local/share"),
    ...(XDG_DATA_DIRS || "/usr/local/share:/usr/share").split(":"),
  ];
  const paths = INSTALLATION_BLOCK.test(config)
    ? [...config.matchAll(MIRROR_PATH)].map(([, path = ""]) => path)
    : [
        "terraform.d/plugins",
        join(HOME, ".terraform.d/plugins"),
        ...shared.flatMap((top) => ["terraform", "opentofu"].map((name) => join(top, name, "plugins"))),
      ];
  return [...new Set(paths.flatMap((path) => [resolve(cwd, path), resolve(dir, path)]))];
}

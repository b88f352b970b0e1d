import { createReadStream, statSync } from "node:fs";
import { readdir } from "node:fs/promises";
import { basename, delimiter, dirname, join, resolve } from "node:path";
import semver from "semver";
import type { Distribution } from "../../core/projects/project.ts";
import { findProgram } from "../../system/programs.ts";
import { condaVersionOf } from "./conda-package.ts";
import { TOOL_NAMES, type Tool, versionedName } from "./tool.ts";
import { probeOnWorker, type VersionProbe } from "./version-probe.ts";

/** Go records a program's main package in its file, which is what `go version -m` prints. */
const MAIN_PACKAGES = [
  "path\tgithub.com/hashicorp/terraform\n",
  "path\tgithub.com/opentofu/opentofu/cmd/tofu\n",
  "path\tgithub.com/open-policy-agent/conftest\n",
];
const LONGEST_PACKAGE = Math.max(...MAIN_PACKAGES.map(({ length }) => length));

/** The programs that this machine already has. Each is asked its version, whatever its name says. */
export class InstalledTools {
  /** Where downloads go. */
  readonly dir: string;
  readonly #path: string;
  readonly #versions = new Map<string, string>();
  readonly #releases = new Map<string, boolean>();
  readonly #packaged = new Map<string, string | null>();

  constructor(dataDir: string, path: string) {
    this.dir = join(dataDir, "bin");
    this.#path = path;
  }

  locate(distribution: Distribution): string | null {
    return findProgram([TOOL_NAMES[distribution].program], this.#path);
  }

  async onPath(distribution: Distribution, probe: VersionProbe): Promise<Tool | null> {
    const path = this.locate(distribution);
    return path === null ? null : { distribution, path, version: await this.versionWith(probe, path) };
  }

  async find(distribution: Distribution, version: string, probe: VersionProbe): Promise<Tool | null> {
    const name = versionedName({ distribution, version });
    const candidates = [
      [TOOL_NAMES[distribution].program, this.#path],
      [name, this.#path],
      [name, this.dir],
    ] as const;
    for (const [program, dirs] of candidates) {
      const path = findProgram([program], dirs);
      // A program that no longer runs is as good as absent, and a download replaces it.
      if (path && (await this.versionWith(probe, path).catch(() => null)) === version)
        return { distribution, version, path };
    }
    return null;
  }

  async versions(distribution: Distribution, probe: VersionProbe): Promise<string[]> {
    const { program } = TOOL_NAMES[distribution];
    const names = await Promise.all(this.#dirs().map((dir) => readdir(dir).catch(() => [])));
    const named = names
      .flat()
      .filter((name) => name.startsWith(program))
      .map((name) => name.slice(program.length))
      .filter((version) => semver.valid(version) === version);
    const onPath = await this.onPath(distribution, probe).catch(() => null);
    return [...new Set(onPath ? [onPath.version, ...named] : named)];
  }

  /** A shim may choose by its directory and variables, so `probe` asks it where it is to run. */
  async versionWith(probe: VersionProbe, path: string): Promise<string> {
    return (await this.isShim(path)) ? probe(path) : this.versionOf(path);
  }

  /** For a release's own binary, whose answer is the same everywhere. It is run outside the sandbox. */
  async versionOf(path: string): Promise<string> {
    return cachedByFile(this.#versions, path, probeOnWorker({ PATH: this.#path }));
  }

  /** For a release's own binary that does not know its version. Null unless a package's record vouches for the file. */
  packagedVersionOf(path: string): Promise<string | null> {
    return cachedByFile(this.#packaged, path, condaVersionOf).catch(() => null);
  }

  /** True unless it is known to be a release's own binary. A version manager's shim may be a binary too. */
  async isShim(path: string): Promise<boolean> {
    const dir = resolve(dirname(path));
    // A run may have made any other file, so the worker neither reads nor trusts it.
    if (!this.#dirs().includes(dir)) return true;
    if (dir === resolve(this.dir) && /\d/.test(basename(path))) return false;
    return !(await cachedByFile(this.#releases, path, isRelease).catch(() => false));
  }

  #dirs(): string[] {
    return [...this.#path.split(delimiter).filter(Boolean), this.dir].map((dir) => resolve(dir));
  }
}

async function cachedByFile<T>(
  answers: Map<string, T>,
  path: string,
  findOut: (path: string) => Promise<T>,
): Promise<T> {
  // The file may be replaced while the worker runs.
  const { ino, ctimeMs } = statSync(path);
  const key = `${path} ${ino} ${ctimeMs}`;
  const answer = answers.get(key) ?? (await findOut(path));
  answers.set(key, answer);
  return answer;
}

async function isRelease(path: string): Promise<boolean> {
  let tail = Buffer.alloc(0);
  for await (const chunk of createReadStream(path, { highWaterMark: 1024 * 1024 })) {
    const bytes = Buffer.concat([tail, chunk]);
    if (MAIN_PACKAGES.some((line) => bytes.includes(line))) return true;
    tail = bytes.subarray(-LONGEST_PACKAGE);
  }
  return false;
}

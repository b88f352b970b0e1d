import { mkdirSync, mkdtempSync } from "node:fs";
import { homedir } from "node:os";
import { join } from "node:path";
import type { Settings } from "../../config/settings/settings.ts";
import type { Job } from "../../core/jobs.ts";
import type { DataDir } from "../../system/data-dir.ts";
import { removeTree, tryOrNull } from "../../system/files.ts";
import { ACCESS, accessAt, followLinks, isAtOrBelow } from "../../system/sandbox/permissions.ts";
import { Sandboxes } from "../../system/sandbox/sandboxes.ts";
import { ConfinedExecutor } from "./confined-executor.ts";
import { Confinement, type ConfinementOptions } from "./confinement.ts";
import { type Executor, localExecutor } from "./executor.ts";
import { PullDirectories, TMP } from "./pull-directories.ts";
import { reservedPaths } from "./reserved-paths.ts";

interface Options extends Omit<ConfinementOptions, "dataDir"> {
  dataDir: DataDir;
  /** The folders of the data directory that hold tools and providers. */
  cacheDirs: string[];
  settings: Pick<Settings, "sandbox" | "sandboxWritable" | "caBundle" | "workers">;
}

interface RunPaths {
  root: string;
  home: string;
  scratchDir: string;
  mirrorDir: string;
}

/** Gives each run its executor, and with the sandbox on a home and a temporary directory. */
export class Executors {
  readonly #options: Options;
  readonly #confinement: Confinement;
  readonly #pullDirectories: PullDirectories;
  readonly #sandboxes: Sandboxes;

  constructor(options: Options) {
    this.#options = options;
    this.#confinement = new Confinement({ ...options, dataDir: options.dataDir.path });
    this.#pullDirectories = new PullDirectories(options.dataDir.path);
    this.#sandboxes = new Sandboxes(join(options.dataDir.path, "idle-sandboxes"), options.settings.workers);
  }

  async check(): ReturnType<Confinement["check"]> {
    await this.#sandboxes.clearLeftovers();
    return this.#confinement.check();
  }

  /** Lets the next run start sooner. */
  warmUp(): void {
    if (this.#options.settings.sandbox === "on") this.#sandboxes.warmUp();
  }

  /** `ownDirs` has the directories by the variables that name them. The caller removes them. */
  async open(
    job: Job,
    { root, home, scratchDir, mirrorDir }: RunPaths,
    signal: AbortSignal,
  ): Promise<{ executor: Executor; ownDirs: Record<string, string> }> {
    const { dataDir, cacheDirs, environment, settings } = this.#options;
    if (settings.sandbox === "off") return { executor: localExecutor(), ownDirs: {} };
    await removeTree(home);
    // A rule holds only for a directory that exists.
    for (const dir of [home, scratchDir, ...cacheDirs]) mkdirSync(dir, { recursive: true, mode: 0o700 });
    // Providers put their sockets here, so the path must be short.
    const tmp = mkdtempSync(join(dataDir.socketPath, "runs", "/"));
    const permissions = this.#confinement.permissionsOf({
      writable: [root, scratchDir, home, tmp],
      readable: [mirrorDir, ...cacheDirs],
      denied: reservedPaths(job.access, environment, settings.caBundle, this.#confinement),
    });
    const systemTmp = followLinks(TMP).real;
    if (accessAt(permissions, systemTmp) === ACCESS.read) {
      const holdsDenied = permissions.some(
        ({ path, access }) => isAtOrBelow(systemTmp, path) && access !== ACCESS.write,
      );
      permissions.push(...(await this.#pullDirectories.permissionsFor(job, !holdsDenied)));
    }
    const from = environment.HOME || tryOrNull(homedir);
    const launch = { permissions, ...(from && { home: { from, to: home } }) };
    // What changes state is rare, and has the strongest credentials, so it shares no process with another run.
    const request = { launch, root, ownDirs: [scratchDir, home, tmp], mayReuse: job.run.kind === "plan" };
    const executor = new ConfinedExecutor(this.#sandboxes, request, signal);
    return { executor, ownDirs: { HOME: home, TMPDIR: tmp } };
  }

  dropUnusedSince(time: number): Promise<void> {
    return this.#pullDirectories.dropUnusedSince(time);
  }

  stop(): Promise<void> {
    return this.#sandboxes.stop();
  }
}

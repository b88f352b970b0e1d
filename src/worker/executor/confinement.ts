import { accessSync, constants, existsSync, statSync } from "node:fs";
import { delimiter, dirname, isAbsolute } from "node:path";
import { fileURLToPath } from "node:url";
import { z } from "zod";
import type { Settings } from "../../config/settings/settings.ts";
import { enforcementOf } from "../../core/text/enforcement.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { expandHome } from "../../system/data-dir.ts";
import { tryOrNull } from "../../system/files.ts";
import {
  ACCESS,
  accessAt,
  followLinks,
  isAtOrBelow,
  type Permission,
  RIGHTS,
} from "../../system/sandbox/permissions.ts";
import { Sandbox } from "../../system/sandbox/sandbox.ts";

/** Before this version a run could still empty any of the worker's files. It came with Linux 6.2. */
const OLDEST_LANDLOCK = 3;
/** Root can read a disk through its device, so the others are denied. */
const DEVICES = ["null", "zero", "full", "random", "urandom", "tty"].map((name) => `/dev/${name}`);
/** The C library looks up users and hosts through these sockets. */
const NAME_SERVICES = ["/run/nscd", "/run/systemd/resolve", "/run/systemd/userdb", "/var/lib/sss/pipes"];
const OWN_PROGRAMS = [process.execPath, fileURLToPath(new URL("../../..", import.meta.url))];

export interface ConfinementOptions {
  dataDir: string;
  secretFiles: string[];
  /** What runs inherit. */
  environment: Record<string, string>;
  settings: Pick<Settings, "sandbox" | "sandboxWritable">;
}

/** What one run has beyond what all have. */
export interface RunAccess {
  writable: string[];
  readable: string[];
  denied: string[];
}

/** Decides what this worker's runs may reach. Links are followed anew for each run, since mounted secrets move. */
export class Confinement {
  readonly #options: ConfinementOptions;

  constructor(options: ConfinementOptions) {
    this.#options = options;
  }

  /** Confines a process as a run would be. Returns the version of Landlock, which is 0 with the sandbox off. */
  async check(): Promise<{ version: number; warnings: string[] }> {
    if (this.#options.settings.sandbox === "off")
      return { version: 0, warnings: [`${enforcementOf(0).detail}.`] };
    const refuse = (cause: string): UserError =>
      new UserError(
        `Runs cannot be confined here: ${cause}. That needs Linux 6.2 or later, with Landlock turned on and allowed by any seccomp profile. To let every plan reach all that this user can, set --sandbox=off.`,
      );
    if (process.platform !== "linux") throw refuse(`this is ${process.platform}`);
    const warnings = [...this.#checkWritable(), ...this.#checkDataDir()];
    const sandbox = new Sandbox().launch({
      permissions: this.permissionsOf({ writable: [], readable: [], denied: [] }),
    });
    const [version] = await Promise.all([
      sandbox.ready,
      sandbox.ready.then(() => sandbox.call("read", ["/dev/null"], z.null())),
    ])
      .catch((error: unknown) => {
        throw refuse(errorMessage(error));
      })
      .finally(() => sandbox.end());
    if (version < OLDEST_LANDLOCK) throw refuse(`the kernel has version ${version} of Landlock`);
    return { version, warnings };
  }

  permissionsOf(run: RunAccess): Permission[] {
    const { environment } = this.#options;
    const allow = (access: number, paths: string[]): Permission[] =>
      this.realPathsOf(paths).map((path) => ({ path, access }));
    const denied = [...this.#protectedPaths(), ...run.denied].map(followLinks);
    for (const { real } of denied) checkSearchable(dirname(real));
    const shared = this.#sharedPaths().filter((path) => !denied.some(({ real }) => isAtOrBelow(real, path)));
    const isShared = (path: string): boolean => shared.some((dir) => isAtOrBelow(dir, path));
    const sockets = [...NAME_SERVICES, environment.SSH_AUTH_SOCK || []].flat();
    const permissions = [
      ...allow(shared.includes("/") ? ACCESS.write : ACCESS.read, ["/"]),
      ...allow(ACCESS.none, ["/dev"]),
      ...allow(ACCESS.connect, sockets).filter(({ path }) => !isShared(path)),
      ...allow(ACCESS.write, [...DEVICES, ...shared, ...run.writable]),
      ...allow(ACCESS.read, run.readable),
      // A file's name is no secret, so the directories above it can still be listed.
      ...denied.map(({ real }) => ({ path: real, access: isFile(real) ? RIGHTS.readDir : ACCESS.none })),
    ];
    // A run must not replace a program that the worker starts, or point a link to either kind somewhere else.
    const programs = this.#programPaths().map(followLinks);
    const fixed = [
      ...programs.map(({ real }) => real),
      ...[...programs, ...denied].flatMap(({ links }) => links),
    ];
    const readOnly = fixed.filter((path) => isShared(path) && accessAt(permissions, path) === ACCESS.write);
    return [...permissions, ...readOnly.map((path) => ({ path, access: ACCESS.read }))];
  }

  /** Where these paths lead, less any that goes through a link that an earlier run could have made. */
  realPathsOf(paths: string[]): string[] {
    const writable = this.#writableSetting().map((path) => followLinks(path).real);
    const isWritable = (link: string): boolean => writable.some((dir) => isAtOrBelow(dir, link));
    return paths.map(followLinks).flatMap(({ real, links }) => (links.some(isWritable) ? [] : real));
  }

  #programPaths(): string[] {
    return [...OWN_PROGRAMS, ...(this.#options.environment.PATH ?? "").split(delimiter).filter(isAbsolute)];
  }

  #protectedPaths(): string[] {
    return [this.#options.dataDir, ...this.#options.secretFiles];
  }

  #sharedPaths(): string[] {
    return this.realPathsOf(this.#writableSetting());
  }

  #writableSetting(): string[] {
    return this.#options.settings.sandboxWritable.map(expandHome);
  }

  #checkDataDir(): string[] {
    const { dataDir, environment } = this.#options;
    const isInDataDir = (path: string): boolean =>
      isAtOrBelow(followLinks(dataDir).real, followLinks(path).real);
    const program = OWN_PROGRAMS.find(isInDataDir);
    if (program)
      throw new UserError(
        `Runs need ${program}, and cannot reach --data-dir. Give --data-dir a directory of its own.`,
      );
    return environment.HOME && isInDataDir(environment.HOME)
      ? [
          `Runs cannot read the config files in ${environment.HOME}, since that is in --data-dir. Give --data-dir a directory of its own.`,
        ]
      : [];
  }

  #checkWritable(): string[] {
    const protectedPaths = this.#protectedPaths().map((path) => followLinks(path).real);
    return this.#sharedPaths().flatMap((path) => {
      const around = protectedPaths.find((other) => isAtOrBelow(other, path));
      if (around)
        throw new UserError(
          `--sandbox-writable names ${path}, and no run may reach ${around}. Name a path outside it.`,
        );
      if (!existsSync(path))
        return `--sandbox-writable names ${path}, which does not exist. Runs cannot create it.`;
      const program = this.#programPaths().find((other) => isAtOrBelow(path, followLinks(other).real));
      if (program)
        return `--sandbox-writable names ${path}, but ${program} stays read-only, since the worker runs programs from it.`;
      const inside = protectedPaths.find((other) => isAtOrBelow(path, other));
      return inside
        ? `--sandbox-writable names ${path}, which holds the protected ${inside}. Runs can change its other entries, but cannot add or remove any.`
        : [];
    });
  }
}

/** A run can take the permissions off a directory, to hide where a link in it leads, and a later run put them back. */
function checkSearchable(dir: string): void {
  const stats = tryOrNull(() => statSync(dir));
  if (!stats) checkSearchable(dirname(dir));
  if (!stats?.isDirectory() || stats.uid !== process.getuid?.()) return;
  if (tryOrNull(() => accessSync(dir, constants.X_OK)) === null)
    throw new UserError(
      `The worker cannot look into ${dir}, which holds a protected path. Restore its permissions.`,
    );
}

function isFile(path: string): boolean {
  return tryOrNull(() => statSync(path).isFile()) ?? false;
}

import { closeSync, openSync, readSync, statSync } from "node:fs";
import { delimiter } from "node:path";
import { type Access, fileSources } from "../../core/requirements/access.ts";
import { tryOrNull } from "../../system/files.ts";
import { followLinks, isAtOrBelow } from "../../system/sandbox/permissions.ts";
import type { Confinement } from "./confinement.ts";

/** These are the machine's, even if a credential set mentions one. */
const SYSTEM_DIRS = ["/usr", "/etc/ssl/certs", "/etc/pki/tls/certs", "/etc/pki/ca-trust"];
/** Such as AZURE_CONFIG_DIR and CLOUDSDK_CONFIG. Any other directory that a set names is not taken for a secret. */
const NAMES_A_LOGIN_DIRECTORY = /CONFIG|^HOME$/;

type Source = Access["reservedSources"][number];

/** The files of the credential sets that a run does not have, less those that it needs too. */
export function reservedPaths(
  { credentials, reservedSources, reservedVariables }: Access,
  environment: Record<string, string>,
  caBundle: string | undefined,
  confinement: Confinement,
): string[] {
  const pathsIn = (value = ""): string[] => value.split(delimiter).filter((path) => path.startsWith("/"));
  const pathsOf = ({ from, text }: Source): string[] =>
    from === "env" ? pathsIn(environment[text]) : [text];
  const inherited = Object.entries(environment).filter(([name]) => !reservedVariables.includes(name));
  const needed = confinement.realPathsOf([
    ...fileSources(credentials).flatMap(pathsOf),
    ...inherited.flatMap(([, value]) => pathsIn(value)),
    ...pathsIn(caBundle),
  ]);
  return reservedSources.flatMap((source) =>
    pathsOf(source).filter((path) => {
      const { real } = followLinks(path);
      return holdsSecret(source, real) && !needed.some((other) => isAtOrBelow(real, other));
    }),
  );
}

function holdsSecret({ from, name }: Source, path: string): boolean {
  if (from === "file") return true;
  if (SYSTEM_DIRS.some((dir) => isAtOrBelow(dir, path))) return false;
  const stats = tryOrNull(() => statSync(path, { throwIfNoEntry: false }));
  // What cannot be looked at may be one.
  if (!stats) return stats === null;
  if (stats.isDirectory()) return from !== "command" && NAMES_A_LOGIN_DIRECTORY.test(name);
  // A command also names the programs that it runs.
  return stats.isFile() && (from !== "command" || !tryOrNull(() => isProgram(path)));
}

/** By its first bytes, since a run can change a file's mode. */
function isProgram(path: string): boolean {
  const [file, start] = [openSync(path, "r"), Buffer.alloc(4)];
  try {
    readSync(file, start);
    return ["#!", "\x7fELF"].some((magic) => start.toString("latin1").startsWith(magic));
  } finally {
    closeSync(file);
  }
}

import { lstatSync, readdirSync, readlinkSync, statSync } from "node:fs";
import { tryOrNull, yielder } from "./files.ts";
import { followLinks } from "./sandbox/permissions.ts";

/**
 * Differs once one of these files is written, replaced or removed, or a link on the way to it is swapped. It is meant
 * to be polled: a watch stays on the file that was replaced, and sees nothing on a network disk.
 */
export function stampOf(paths: readonly string[]): string {
  const stamp = (path: string): string => {
    const stats = tryOrNull(() => statSync(path, { bigint: true }));
    return stats?.isFile() ? `${stats.dev}:${stats.ino}:${stats.size}:${stats.mtimeNs}:${stats.ctimeNs}` : "";
  };
  return paths.map(stamp).join(" ");
}

export function hasChangedSince(paths: readonly string[], time: number): boolean {
  return paths.some((path) => tryOrNull(() => statSync(path).isFile() && statSync(path).ctimeMs >= time));
}

/** One of these files that is open for writing. Only the processes that /proc shows to this user count. */
export async function findWriter(paths: readonly string[]): Promise<{ path: string; pid: string } | null> {
  const files = paths.filter((path) => stampOf([path]) !== "");
  const byRealPath = new Map(files.map((path) => [followLinks(path).real, path]));
  if (byRealPath.size === 0) return null;
  const entriesOf = (dir: string): string[] => tryOrNull(() => readdirSync(dir)) ?? [];
  const letOthersRun = yielder();
  for (const pid of entriesOf("/proc").filter((name) => /^\d+$/.test(name))) {
    for (const fd of entriesOf(`/proc/${pid}/fd`)) {
      await letOthersRun();
      const link = `/proc/${pid}/fd/${fd}`;
      const path = byRealPath.get(tryOrNull(() => readlinkSync(link)) ?? "");
      // The link's mode says how the file was opened.
      if (path && tryOrNull(() => lstatSync(link).mode & 0o200)) return { path, pid };
    }
  }
  return null;
}

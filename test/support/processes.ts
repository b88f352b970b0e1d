import { readdirSync, readFileSync, writeFileSync } from "node:fs";

const TICKS_PER_SECOND = 100;

/** Empty for a process that has ended. */
export function commandLineOf(pid: number) {
  return (unlessEnded(() => readFileSync(`/proc/${pid}/cmdline`, "utf8")) ?? "").replaceAll("\0", " ").trim();
}

/** A process, and then all that descend from it. */
export function processTree(pid: number): number[] {
  const children = (unlessEnded(() => readdirSync(`/proc/${pid}/task`)) ?? []).flatMap(
    (thread) =>
      unlessEnded(() => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g)) ?? [],
  );
  return [pid, ...children.map(Number).flatMap(processTree)];
}

/** A process or thread may end between being listed and being read. */
function unlessEnded<T>(read: () => T): T | null {
  try {
    return read();
  } catch (error) {
    if (["ENOENT", "ESRCH"].includes((error as NodeJS.ErrnoException).code ?? "")) return null;
    throw error;
  }
}

export function megabytesOf(pid: number, field: "VmRSS" | "VmHWM") {
  const kibibytes = Number(
    new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1],
  );
  return (kibibytes * 1024) / 1e6;
}

/** Of the process itself, without its children. */
export function processorSeconds(pid: number) {
  const [user, system] = readFileSync(`/proc/${pid}/stat`, "utf8").split(") ")[1]?.split(" ").slice(11) ?? [];
  return (Number(user) + Number(system)) / TICKS_PER_SECOND;
}

/** The result says by how much the process's resident memory has been above what it is now. */
export function peakMegabytes(pid: number) {
  writeFileSync(`/proc/${pid}/clear_refs`, "5");
  const before = megabytesOf(pid, "VmRSS");
  return () => megabytesOf(pid, "VmHWM") - before;
}

import { readdirSync, readFileSync, writeFileSync } from "node:fs";

export function commandLineOf(pid: number) {
  return readFileSync(`/proc/${pid}/cmdline`, "utf8").replaceAll("\0", " ").trim();
}

/** A process, and then all that descend from it. */
export function processTree(pid: number): number[] {
  const children = readdirSync(`/proc/${pid}/task`).flatMap(
    (thread) => readFileSync(`/proc/${pid}/task/${thread}/children`, "utf8").match(/\d+/g) ?? [],
  );
  return [pid, ...children.map(Number).flatMap(processTree)];
}

export function megabytesOf(pid: number, field: "VmRSS" | "VmHWM") {
  return (
    Number(new RegExp(`${field}:\\s*(\\d+)`).exec(readFileSync(`/proc/${pid}/status`, "utf8"))?.[1]) / 1024
  );
}

/** The result says by how much the process's resident memory has been above what it is now. */
export function peakMegabytes(pid: number) {
  writeFileSync(`/proc/${pid}/clear_refs`, "5");
  const before = megabytesOf(pid, "VmRSS");
  return () => megabytesOf(pid, "VmHWM") - before;
}

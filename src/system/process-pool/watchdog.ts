// A thread of each child, since a task that computes lets nothing else on its own thread run.
import { writeSync } from "node:fs";
import { workerData } from "node:worker_threads";
import { type Limits, type Progress, REPORTS_FD, type Report } from "./protocol.ts";

const CHECK_MS = 20;

const { progress, limits, parent } = workerData as { progress: Progress; limits: Limits; parent: number };

for (;;) {
  Atomics.wait(progress.task, 0, 0);
  const task = Atomics.load(progress.task, 0);
  if (task !== 0) watch(task);
}

function watch(task: number): void {
  const before = { cpu: process.cpuUsage(), bytes: process.memoryUsage.rss() };
  let reported = "";
  while (Atomics.wait(progress.task, 0, task, CHECK_MS) === "timed-out") {
    if (process.ppid !== parent) process.kill(process.pid, "SIGKILL");
    const subject = Buffer.from(progress.subject).toString().split("\0", 1)[0] ?? "";
    const exceeded = exceededSince(before);
    // The parent is told as the task goes, since V8 or the kernel may end the process first.
    if (exceeded || subject !== reported) report({ subject, exceeded });
    if (exceeded) process.kill(process.pid, "SIGKILL");
    reported = subject;
  }
}

function exceededSince(before: { cpu: NodeJS.CpuUsage; bytes: number }): keyof Limits | undefined {
  if (process.memoryUsage.rss() - before.bytes > limits.megabytes * 2 ** 20) return "megabytes";
  const { user, system } = process.cpuUsage(before.cpu);
  return user + system > limits.seconds * 1e6 ? "seconds" : undefined;
}

function report(line: Report): void {
  writeSync(REPORTS_FD, `${JSON.stringify(line)}\n`);
}

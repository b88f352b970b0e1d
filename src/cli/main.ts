#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { UserError } from "../core/user-error.ts";

// Any process can read this one's command line, where flags may hold secrets. A title overwrites all of it.
const command = /^[a-z][a-z-]*$/.exec(process.argv[2] ?? "") ?? [];
process.title = ["landfall", ...command].join(" ");

// Without a listener Node opens its inspector on this signal, which a confined run can send before Linux 6.12.
process.on("SIGUSR1", () => undefined);

// It asks for a reload, and must not end a process that is still starting or already stopping.
if (["server", "worker"].includes(process.argv[2] ?? "")) process.on("SIGHUP", () => undefined);

// Left to itself, V8 lets the heap grow to four times what is in use, in steps that look like a leak.
setFlagsFromString("--heap-growing-percent=50");

// Loading takes a while, so it comes after the lines above.
const { createProgram } = await import("./program.ts");

try {
  await createProgram(process.env).parseAsync();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  console.error(`landfall: ${error.message}`);
  process.exitCode = 1;
}
// Everything has been stopped in order; a library's reconnect timer must not keep the process alive.
process.exit();

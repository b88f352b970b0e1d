#!/usr/bin/env node
import { setFlagsFromString } from "node:v8";
import { UserError } from "../core/user-error.ts";
import { createProgram } from "./program.ts";

// Left to itself, V8 lets the heap grow to four times what is in use, in steps that look like a leak.
setFlagsFromString("--heap-growing-percent=50");

try {
  await createProgram(process.env).parseAsync();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  console.error(`landfall: ${error.message}`);
  process.exitCode = 1;
}
// Everything has been stopped in order; a library's reconnect timer must not keep the process alive.
process.exit();

#!/usr/bin/env node
import { UserError } from "../core/user-error.ts";
import { createProgram } from "./program.ts";

try {
  await createProgram(process.env).parseAsync();
} catch (error) {
  if (!(error instanceof UserError)) throw error;
  console.error(`landfall: ${error.message}`);
  process.exitCode = 1;
}
// Everything has been stopped in order; a library's reconnect timer must not keep the process alive.
process.exit();

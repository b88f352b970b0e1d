import { fileURLToPath } from "node:url";
import { execa } from "execa";

const entryPoint = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));

/** Runs a command of the built program that ends by itself. */
export function runLandfall(args: string[], env: Record<string, string | undefined>) {
  return execa(process.execPath, [entryPoint, ...args], {
    env,
    extendEnv: false,
    reject: false,
    timeout: 90_000,
  });
}

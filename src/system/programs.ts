import { access, constants } from "node:fs/promises";
import { delimiter, resolve } from "node:path";
import { execa } from "execa";

/** The first of the names that is a program on the path. */
export async function findProgram(names: string[], path: string | undefined): Promise<string | null> {
  for (const name of names) {
    for (const dir of (path ?? "").split(delimiter).filter(Boolean)) {
      const file = resolve(dir, name);
      const found = await access(file, constants.X_OK).then(
        () => true,
        () => false,
      );
      if (found) return file;
    }
  }
  return null;
}

/** The output of a quick command that changes nothing, and so needs no supervisor. */
export async function outputOf(
  program: string,
  args: string[],
  env: Record<string, string>,
): Promise<string> {
  const { stdout } = await execa(program, args, { env, extendEnv: false, stdin: "ignore", timeout: 60_000 });
  return stdout;
}

import { cpSync, existsSync } from "node:fs";
import { join } from "node:path";
import { fileURLToPath } from "node:url";
import { execa } from "execa";
import type { Scratch } from "./scratch.ts";

export const projectDir = fileURLToPath(new URL("../..", import.meta.url));

/** The files that a clone would have if the working tree were committed, so that a build leaves dist/ here alone. */
export async function copyProject(scratch: Scratch, isWanted: (file: string) => boolean = () => true) {
  const copy = scratch.path("project");
  const { stdout } = await execa("git", ["ls-files", "-z", "--cached", "--others", "--exclude-standard"], {
    cwd: projectDir,
  });
  for (const file of stdout.split("\0").filter(Boolean).filter(isWanted))
    if (existsSync(join(projectDir, file))) cpSync(join(projectDir, file), join(copy, file));
  return copy;
}

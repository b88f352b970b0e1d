import { stat } from "node:fs/promises";
import { z } from "zod";
import { UserError } from "../../core/user-error.ts";
import { findProgram, outputOf } from "../../system/programs.ts";

export interface Tool {
  path: string;
  version: string;
}

const versionSchema = z.object({ terraform_version: z.string() });

/** Finds Terraform. */
export class Toolbox {
  readonly #path: string;
  readonly #versions = new Map<string, string>();

  constructor(path: string | undefined) {
    this.#path = path ?? "";
  }

  async find(): Promise<Tool> {
    const path = await findProgram(["terraform"], this.#path);
    if (!path) throw new UserError("terraform is not on PATH. Install it, or set --workers=0.");
    // The file may be replaced while the worker runs.
    const key = `${path} ${(await stat(path)).ctimeMs}`;
    const version = this.#versions.get(key) ?? (await this.#askVersion(path));
    this.#versions.set(key, version);
    return { path, version };
  }

  async #askVersion(path: string): Promise<string> {
    const output = await outputOf(path, ["version", "-json"], { PATH: this.#path, CHECKPOINT_DISABLE: "1" });
    return versionSchema.parse(JSON.parse(output)).terraform_version;
  }
}

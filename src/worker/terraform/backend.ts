import { resolve } from "node:path";
import { z } from "zod";
import type { Backend } from "../../core/projects/backends.ts";
import { DEFAULT_WORKSPACE } from "../../core/projects/project.ts";
import { boundedJson } from "../../core/text/json.ts";
import type { RunFiles } from "../../system/run-files.ts";
import { jsonObjects } from "./hcl-parser.ts";

const recordSchema = z.object({
  backend: z.object({ type: z.string(), config: z.record(z.string(), z.unknown()) }).nullish(),
});

export async function recordedBackend(
  files: RunFiles,
  dataDir: string,
): Promise<z.output<typeof recordSchema>["backend"]> {
  const text = await files.read(resolve(dataDir, "terraform.tfstate"));
  return text === null
    ? null
    : recordSchema.parse(JSON.parse(boundedJson("The record of the backend", text))).backend;
}

/** The file that has this workspace's state, or null if `init` recorded a backend that is not `local`. */
export async function localStatePath(
  files: RunFiles,
  projectDir: string,
  workspace: string,
  dataDir: string,
): Promise<string | null> {
  const backend = await recordedBackend(files, dataDir);
  if (backend && backend.type !== "local") return null;
  const setting = (name: string): string => z.string().catch("").parse(backend?.config[name]);
  return workspace === DEFAULT_WORKSPACE
    ? resolve(projectDir, setting("path") || "terraform.tfstate")
    : resolve(projectDir, setting("workspace_dir") || "terraform.tfstate.d", workspace, "terraform.tfstate");
}

export function backendInJson(type: string, body: unknown): Backend {
  const settingsOf = (value: unknown, prefix: string): [string, string][] =>
    jsonObjects
      .parse(value)
      .flatMap((object) => Object.entries(object))
      .flatMap(([name, inner]): [string, string][] => {
        if (typeof inner !== "string") return prefix === "" ? settingsOf(inner, `${name}.`) : [];
        return inner.includes("${") ? [] : [[prefix + name, inner]];
      });
  return { type, settings: Object.fromEntries(settingsOf(body, "")) };
}

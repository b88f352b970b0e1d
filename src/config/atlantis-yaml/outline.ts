import { z } from "zod";
import { parseYamlFile } from "../common/yaml-file.ts";

/** Enough to tell atlantis.yaml from repos.yaml, and to find the workflows that the server must have. */
export interface Outline {
  hasVersion: boolean;
  hasRepos: boolean;
  workflows: string[];
}

const outlineSchema = z
  .looseObject({
    projects: z
      .array(z.object({ workflow: z.string() }).catch({ workflow: "default" }))
      .optional()
      .catch([]),
  })
  .catch({});

export function parseOutline(name: string, content: Buffer): Outline {
  const file = parseYamlFile(name, content, outlineSchema);
  return {
    hasVersion: "version" in file,
    hasRepos: "repos" in file,
    workflows: [...new Set(file.projects?.map(({ workflow }) => workflow))],
  };
}

import { join } from "node:path";
import { namesIn } from "../../system/files.ts";
import type { RunFiles } from "../../system/run-files.ts";

export const MAX_SOURCE_BYTES = 16 * 1024 * 1024;

export interface Block {
  type: string;
  labels: string[];
  /** Only those whose value is a literal or a list of literals. Each is given as a list of texts. */
  attributes: Map<string, string[]>;
  /** Of all its attributes, whatever their values. */
  attributeNames: string[];
  blocks: Block[];
}

/** Reads the blocks of HCL. It passes over mistakes, which Terraform explains better. */
export interface HclReader {
  /** In either syntax, as the file's name says. With `types`, only the blocks of those types. */
  blocksOfFile(name: string, source: string, types?: string[]): Promise<Block[]>;
}

/** Empty unless it is an ordinary file within the limit. */
export async function readSource(files: RunFiles, path: string): Promise<string> {
  return (await files.read(path, MAX_SOURCE_BYTES)) ?? "";
}

/** The Terraform and OpenTofu files of these directories. */
export async function* sourcesIn(
  files: RunFiles,
  dirs: string[],
): AsyncIterable<{ name: string; text: string }> {
  for (const dir of dirs) {
    for (const name of namesIn(dir))
      if (/\.(tf|tofu)(\.json)?$/.test(name)) yield { name, text: await readSource(files, join(dir, name)) };
  }
}

import { rm } from "node:fs/promises";
import { join, posix } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { create, extract } from "tar";
import { z } from "zod";
import { DISTRIBUTIONS } from "../core/project.ts";
import { UserError } from "../core/user-error.ts";
import type { Checkout } from "./checkout/checkout.ts";
import { savedVariableSchema } from "./terraform/plan-variables.ts";

const MAX_BUNDLE_BYTES = 100 * 1024 * 1024;
const LENGTH_BYTES = 4;

const manifestSchema = z.object({
  /** The commit that was planned, which fixes the head, the base and the tree. */
  commit: z.string(),
  distribution: z.enum(DISTRIBUTIONS),
  toolVersion: z.string(),
  /** False if the plan ran whatever was on PATH. Nobody asked for that version, so no worker downloads it. */
  versionWasRequested: z.boolean(),
  /** The plan holds these, and its apply can print them after they have been rotated. */
  injectedSecrets: z.array(z.string()),
  savedVariables: z.array(savedVariableSchema),
  /** The workspace that was selected when the plan was made. */
  workspace: z.string(),
  /** Where the checkout was, if the plan depends on that. */
  boundToPath: z.string().nullable(),
  /** Files and directories of the repository that the plan was made from. */
  inputs: z.array(z.string()),
  deleted: z.array(z.string()),
  /** Directories whose providers were left out and must be installed again. */
  needProviders: z.array(z.string()),
});

export type Manifest = z.output<typeof manifestSchema>;

export interface Bundle {
  manifest: Manifest;
  archive: Buffer;
}

/** Packs all that the plan stage wrote, as: the manifest's length, the manifest in JSON, a gzipped tar. */
export async function packBundle(
  checkout: Checkout,
  facts: Omit<Manifest, "commit" | "deleted" | "needProviders">,
): Promise<Buffer> {
  const { written, deleted } = await checkout.differences();
  const needProviders: string[] = [];
  const isCarried = (path: string): boolean => {
    const normal = posix.normalize(path).replace(/\/$/, "");
    if (!/(^|\/)\.terraform\/providers$/.test(normal))
      return !/(^|\/)\.terraform\/modules\/.*\/\.git$/.test(normal);
    needProviders.push(posix.join(normal, "../.."));
    return false;
  };
  // tar gives a name that starts with @ a meaning of its own.
  const paths = written.map((path) => `./${path}`);
  const chunks: Buffer[] = [];
  let size = 0;
  for await (const chunk of paths.length > 0
    ? create({ cwd: checkout.root, gzip: true, filter: isCarried }, paths)
    : []) {
    size += chunk.length;
    if (size > MAX_BUNDLE_BYTES) {
      throw new UserError(
        `The plan, its modules and the files it made exceed the limit of ${MAX_BUNDLE_BYTES / 1024 / 1024} MB.`,
      );
    }
    chunks.push(chunk);
  }
  const manifest: Manifest = { ...facts, commit: checkout.commit, deleted, needProviders };
  const json = Buffer.from(JSON.stringify(manifest));
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(json.length);
  return Buffer.concat([length, json, ...chunks]);
}

export function readBundle(packed: Buffer): Bundle {
  const end = LENGTH_BYTES + packed.readUInt32BE();
  return {
    manifest: manifestSchema.parse(JSON.parse(packed.subarray(LENGTH_BYTES, end).toString())),
    archive: packed.subarray(end),
  };
}

export async function unpackBundle({ manifest, archive }: Bundle, root: string): Promise<void> {
  await Promise.all(manifest.deleted.map((path) => rm(join(root, path), { force: true })));
  if (archive.length === 0) return;
  // Links that the stage made must come back as they were, wherever they point.
  await pipeline(
    Readable.from([archive]),
    extract({
      cwd: root,
      strict: true,
      preservePaths: true,
      preserveOwner: false,
      chmod: true,
      processUmask: 0,
    }),
  );
}

import { rm } from "node:fs/promises";
import { join, posix } from "node:path";
import { Readable } from "node:stream";
import { pipeline } from "node:stream/promises";
import { create, extract } from "tar";
import { z } from "zod";
import { UserError } from "../core/user-error.ts";
import type { Checkout, Differences } from "./checkout/checkout.ts";

const LENGTH_BYTES = 4;
const PROVIDERS = /(^|\/)\.terraform\/providers$/;
const HISTORY_OF_A_MODULE = /(^|\/)(\.terraform\/modules|\.terragrunt-cache)\/.*\/\.git$/;

/** What every bundle's manifest says. */
export const contentsSchema = z.object({
  /** The commit that was checked out, which fixes the head, the base and the tree. */
  commit: z.string(),
  deleted: z.array(z.string()),
  /** Directories whose providers were left out and must be installed again. */
  needProviders: z.array(z.string()),
});

export type Contents = z.output<typeof contentsSchema>;

export interface Bundle<Manifest extends Contents = Contents> {
  manifest: Manifest;
  archive: Buffer;
}

export interface Packing {
  /** Names what is packed, for an error. */
  title: string;
  maxMegabytes: number;
  facts?: object;
  isLeftOut?(path: string): boolean;
}

/** Packs all that was written in a checkout, as: the manifest's length, the manifest in JSON, a gzipped tar. */
export async function packBundle(
  checkout: Checkout,
  { written, deleted }: Differences,
  { title, maxMegabytes, facts, isLeftOut }: Packing,
): Promise<Buffer> {
  const needProviders: string[] = [];
  const isCarried = (path: string): boolean => {
    const normal = posix.normalize(path).replace(/\/$/, "");
    if (isLeftOut?.(normal)) return false;
    if (!PROVIDERS.test(normal)) return !HISTORY_OF_A_MODULE.test(normal);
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
    if (size > maxMegabytes * 1024 * 1024)
      throw new UserError(`${title} exceed the ${maxMegabytes} MB of --max-plan-size.`);
    chunks.push(chunk);
  }
  const contents: Contents = { commit: checkout.commit, deleted, needProviders };
  const json = Buffer.from(JSON.stringify({ ...facts, ...contents }));
  const length = Buffer.alloc(LENGTH_BYTES);
  length.writeUInt32BE(json.length);
  return Buffer.concat([length, json, ...chunks]);
}

export function readBundle<Manifest extends Contents>(
  packed: Buffer,
  schema: z.ZodType<Manifest>,
): Bundle<Manifest> {
  const end = LENGTH_BYTES + packed.readUInt32BE();
  return {
    manifest: schema.parse(JSON.parse(packed.subarray(LENGTH_BYTES, end).toString())),
    archive: packed.subarray(end),
  };
}

export function isEmpty({ manifest, archive }: Bundle): boolean {
  return archive.length === 0 && manifest.deleted.length === 0;
}

export async function unpackBundle({ manifest, archive }: Bundle, root: string): Promise<void> {
  await Promise.all(manifest.deleted.map((path) => rm(join(root, path), { force: true, recursive: true })));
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

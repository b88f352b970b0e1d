import { type FileHandle, open, rm, writeFile } from "node:fs/promises";
import { join, relative } from "node:path";
import { z } from "zod";
import { DISTRIBUTIONS } from "../core/projects/project.ts";
import { UserError } from "../core/user-error.ts";
import type { RunLease } from "../runs/lease.ts";
import { storedSize } from "../system/chunking.ts";
import { literally, type Move } from "../system/run-files.ts";
import type { RunContext } from "./context.ts";
import type { Checkout } from "./git/checkout.ts";
import type { Differences } from "./git/work-tree.ts";
import { movesBetween, recordDirs, recordedDirsSchema } from "./run-dirs.ts";
import { unsavedVariablesSchema } from "./steps/unsaved-variables.ts";
import { savedVariableSchema } from "./steps/variables.ts";
import { installedProviderSchema } from "./terraform/providers.ts";

/** It is stored in one piece. */
const MAX_MANIFEST_BYTES = 8 * 1024 * 1024;
const LENGTH_BYTES = 4;
const HASH_BYTES = 32;
/** An archive up to this size travels with its manifest, and costs no request to a server. */
const INLINE_BYTES = 256 * 1024;
const PROVIDERS = /\/\.terraform\/providers$/;
const HISTORY_OF_A_MODULE = /\/(\.terraform\/modules|\.terragrunt-cache)\/.*\/\.git$/;

/** What every bundle's manifest says. Bundles are stored, so the names of these fields must never change. */
const contentsSchema = z.object({
  /** The commit that was checked out, which fixes the head, the base and the tree. */
  commit: z.string(),
  deleted: z.array(z.string()),
  /** Directories whose providers were left out, and are known only from their lock files. */
  needProviders: z.array(z.string()),
  /** Where the run's directories were. Absolute paths in the bundle are read against these. */
  dirs: recordedDirsSchema.default([]),
  /** What follows the manifest: the archive, the hashes of its chunks, or the gzipped tar of an earlier release. */
  body: z.enum(["archive", "hashes", "tar"]).default("tar"),
});

/** The defaults are what a plan of format 1 means. */
const manifestSchema = contentsSchema.extend({
  checkoutName: z
    .string()
    .refine((path) => !path.split("/").includes(".."))
    .default(""),
  distribution: z.enum(DISTRIBUTIONS),
  toolVersion: z.string(),
  /** False if the plan ran whatever was on PATH. Nobody asked for that version, so no worker downloads it. */
  versionWasRequested: z.boolean(),
  providers: z.array(installedProviderSchema).default([]),
  /** In a plan that has `needProviders`: what its steps set that installing them may need. */
  initVariables: z.record(z.string(), z.string()).optional(),
  /** The plan holds these, and its apply can print them after they have been rotated. */
  injectedSecrets: z.array(z.string()),
  savedVariables: z.array(savedVariableSchema),
  unsavedVariables: unsavedVariablesSchema.prefault({}),
  byTerragrunt: z.boolean().default(false),
  /** The workspace that was selected when the plan was made. */
  workspace: z.string(),
  /** Where the checkout was, if the plan depends on that. */
  boundToPath: z.string().nullable(),
  /** Files and directories of the repository that the plan was made from, besides the inputs that its project has. */
  inputs: z.array(z.string()),
  /** Its project's. */
  digest: z.string().optional(),
});

type Contents = z.output<typeof contentsSchema>;
export type Manifest = z.output<typeof manifestSchema>;
export type PlanDescription = Omit<Manifest, keyof Contents>;

/** The plan can never be applied; only a new one helps. */
export class StalePlan extends UserError {}

export interface Bundle<Described extends Contents = Manifest> {
  id: string;
  manifest: Described;
  body: Buffer;
}

/** A checkout, and how its files differ from its commit. */
type ChangedFiles = Pick<Checkout, "root" | "commit"> & Differences;

type Context = Pick<
  RunContext,
  "job" | "root" | "dirs" | "executor" | "commands" | "readPlan" | "transfer" | "signal"
>;

interface PackOptions {
  /** Names what is packed, for an error. */
  title: string;
  description?: PlanDescription;
  /** Paths in the run's other directories that are packed too. */
  outside?: string[];
  /** Absolute paths, or patterns for them. */
  leftOut: (string | RegExp)[];
}

export async function loadPlan(planId: string, readPlan: RunLease["readPlan"]): Promise<Bundle | null> {
  const packed = await readPlan(planId);
  return packed && { id: planId, ...readBundle(packed, manifestSchema) };
}

/** The files that the pre-workflow hooks wrote or deleted, if there are any. */
export async function packHookFiles(files: ChangedFiles, context: Context): Promise<Buffer | undefined> {
  const title = "The files that the pre-workflow hooks wrote";
  const packed = await packBundle(files, context, { title, leftOut: [PROVIDERS] });
  const { manifest, body } = readBundle(packed, contentsSchema);
  return body.length === 0 && manifest.deleted.length === 0 ? undefined : packed;
}

/** Makes a checkout as the command's pre-workflow hooks left theirs. Returns the directories that lack their providers. */
export async function restoreHookFiles(id: string | undefined, context: Context): Promise<string[]> {
  if (id === undefined) return [];
  const packed = await context.readPlan(id);
  if (!packed) throw new UserError("The files that the pre-workflow hooks wrote are no longer stored.");
  const bundle = { id, ...readBundle(packed, contentsSchema) };
  await unpackBundle(bundle, context);
  return bundle.manifest.needProviders.map((dir) => join(context.root, dir));
}

/** Returns the moves from the directories of the bundle's run to those of this one. */
export async function unpackBundle(bundle: Bundle<Contents>, context: Context): Promise<Move[]> {
  const { manifest, body } = bundle;
  const { root, dirs, executor } = context;
  const moves = movesBetween(manifest.dirs, dirs);
  await Promise.all(manifest.deleted.map((path) => executor.files.remove(join(root, path))));
  if (body.length === 0) return moves;
  await withArchiveFile(context, async (archive, file) => {
    await writeFile(file, manifest.body === "hashes" ? download(bundle, context) : body);
    await executor.files.unpack({ archive, isTar: manifest.body === "tar", root, moves });
  });
  return moves;
}

/**
 * Packs all that was written in a checkout, as: the manifest's length, the manifest in JSON, and a body.
 * The servers have a large archive when this returns, so no later step can alter it.
 */
export async function packBundle(
  { root, commit, written, deleted }: ChangedFiles,
  context: Context,
  { title, description, outside = [], leftOut }: PackOptions,
): Promise<Buffer> {
  const { job, dirs, executor } = context;
  const maxBytes = job.maxPlanSize * 1024 * 1024;
  const paths = [...written, ...outside];
  const exclude = [HISTORY_OF_A_MODULE, ...leftOut].map((path) =>
    typeof path === "string" ? new RegExp(`^${literally(path)}$`) : path,
  );
  return withArchiveFile(context, async (archive, file) => {
    const packed = await executor.files.pack({ archive, root, paths, exclude, maxBytes });
    // A run can take over the process that packs.
    if (!packed || packed.chunks.reduce((sum, length) => sum + storedSize(length), 0) > maxBytes)
      throw new UserError(`${title} exceed the ${job.maxPlanSize} MB of --max-plan-size.`);
    const needProviders = packed.excluded
      .filter((path) => PROVIDERS.test(path))
      .map((path) => relative(root, join(path, "../..")) || ".");
    const { kind, bytes } = await bodyOf(file, packed.chunks, context);
    const contents: Contents = { commit, deleted, needProviders, dirs: recordDirs(dirs), body: kind };
    const json = Buffer.from(JSON.stringify({ ...description, ...contents }));
    if (json.length > MAX_MANIFEST_BYTES)
      throw new UserError(
        `${title} take over ${MAX_MANIFEST_BYTES / 1024 / 1024} MB to describe, with the variables and the deleted files.`,
      );
    const length = Buffer.alloc(LENGTH_BYTES);
    length.writeUInt32BE(json.length);
    return Buffer.concat([length, json, bytes]);
  });
}

async function bodyOf(
  file: FileHandle,
  lengths: number[],
  { transfer, signal }: Context,
): Promise<{ kind: Contents["body"]; bytes: Buffer }> {
  const size = lengths.reduce((sum, length) => sum + length, 0);
  if (size <= INLINE_BYTES) return { kind: "archive", bytes: await readNext(file, size) };
  async function* chunks(): AsyncGenerator<Buffer> {
    for (const length of lengths) yield readNext(file, length);
  }
  return { kind: "hashes", bytes: Buffer.from((await transfer.upload(chunks(), signal)).join(""), "hex") };
}

async function readNext(file: FileHandle, length: number): Promise<Buffer> {
  const { buffer, bytesRead } = await file.read(Buffer.allocUnsafe(length), 0, length);
  if (bytesRead < length) throw new UserError("The run changed the archive of its files while it was read.");
  return buffer;
}

async function* download(
  { id, body }: Bundle<Contents>,
  { transfer, signal }: Context,
): AsyncGenerator<Buffer> {
  const hashes = Array.from({ length: body.length / HASH_BYTES }, (_, index) =>
    body.toString("hex", index * HASH_BYTES, (index + 1) * HASH_BYTES),
  );
  for await (const chunk of transfer.download(id, hashes, signal)) {
    if (!chunk) throw new StalePlan("A part of the stored files is missing from Redis, or is damaged.");
    yield chunk;
  }
}

/** The worker keeps to the file that it has made, since the run could put a link in its place. */
async function withArchiveFile<T>(
  { commands }: Context,
  work: (path: string, file: FileHandle) => Promise<T>,
): Promise<T> {
  const path = commands.newFile();
  const file = await open(path, "wx+", 0o600);
  try {
    return await work(path, file);
  } finally {
    await Promise.all([file.close(), rm(path, { force: true })]);
  }
}

function readBundle<Described extends Contents>(
  packed: Buffer,
  schema: z.ZodType<Described>,
): Omit<Bundle<Described>, "id"> {
  const end = LENGTH_BYTES + packed.readUInt32BE();
  return {
    manifest: schema.parse(JSON.parse(packed.subarray(LENGTH_BYTES, end).toString())),
    body: packed.subarray(end),
  };
}

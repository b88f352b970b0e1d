import { join, posix } from "node:path";
import { z } from "zod";
import { withoutLogin } from "../../core/git-address.ts";
import type { GitLogin, RepositoryAccess } from "../../core/jobs.ts";
import { shortList } from "../../core/text/message.ts";
import { UserError } from "../../core/user-error.ts";
import { GitFailed, readConfigBlob, splitAtNul } from "./git.ts";
import { LFS_PATH, lfsObjectSchema } from "./lfs-store.ts";
import { explainFetch, type WorkTree } from "./work-tree.ts";

const MAX_POINTER_BYTES = 1024;
const FILES_NAMED = 5;

const pointerSchema = lfsObjectSchema.extend({ name: z.string() });
const listSchema = z.object({ files: z.array(pointerSchema).nullable() });
type Pointer = z.output<typeof pointerSchema>;

/** Where a repository's LFS objects are: in allowed repositories, tried in order, or at an address that gets no token. */
export type LfsSource = GitLogin[] | Extract<RepositoryAccess, { outcome: "no-token" }>;

/** Replaces each LFS pointer with its content, or fails. */
export async function checkOutLfsFiles(tree: WorkTree, source: LfsSource): Promise<void> {
  if (![...tree.files.keys()].some((path) => path.endsWith(".gitattributes"))) return;
  const tracked = new Set(splitAtNul(await tree.git(["ls-files", "-z", "--", ":(attr:filter=lfs)"])));
  if (tracked.size === 0) return;

  // With the filter in the repository's own config, `git status` is clean for a step.
  const all = await tree
    .git(["lfs", "install", "--local", "--skip-repo"])
    .then(() => listPointers(tree, tracked, []))
    .catch((error: unknown) => {
      if (!(error instanceof GitFailed)) throw error;
      const reason = `The worker needs git-lfs 3.3 or later on its PATH.\n${error.message}`;
      throw cannotFetch(tree, [...tracked], reason);
    });
  const config = await readLfsConfig(tree);
  const filters = ["include", "exclude"].flatMap((kind) => {
    const patterns = config.get(`lfs.fetch${kind}`);
    return patterns ? `--${kind}=${patterns}` : [];
  });
  const wanted = filters.length === 0 ? all : await listPointers(tree, tracked, filters);
  const names = new Set(namesOf(wanted));

  if (wanted.length > 0) {
    await fetchObjects(tree, wanted, source, config.get("lfs.url") || config.get("remote.origin.lfsurl"));
    await tree.git(["lfs", "checkout"], {
      GIT_ALTERNATE_OBJECT_DIRECTORIES: join(tree.mirror.dir, "objects"),
    });
    // git-lfs passes over an object that it lacks, and still succeeds.
    const left = await stillPointers(tree, wanted);
    if (left.length > 0)
      throw cannotFetch(tree, namesOf(left), "git-lfs left a pointer in place of the content.");
  }
  await tree.leaveOut(namesOf(all).filter((name) => !names.has(name)));
  tree.hasLfsFiles = true;
}

/** As in a clone, a pointer counts only where .gitattributes gives it the filter. */
async function listPointers(tree: WorkTree, tracked: Set<string>, filters: string[]): Promise<Pointer[]> {
  const listed = await tree.git(["lfs", "ls-files", "--json", ...filters, tree.commit]);
  return (listSchema.parse(JSON.parse(listed)).files ?? []).filter(({ name }) => tracked.has(name));
}

async function readLfsConfig({ files, git }: WorkTree): Promise<Map<string, string>> {
  const file = files.get(".lfsconfig");
  return file ? readConfigBlob(git, file.blob) : new Map();
}

/** `server` is the one that .lfsconfig names. */
async function fetchObjects(
  tree: WorkTree,
  wanted: Pointer[],
  own: LfsSource,
  server?: string,
): Promise<void> {
  const source = server ? await sourceAt(tree, wanted, server, own) : own;
  if (!Array.isArray(source)) {
    const address = server || tree.address;
    await tree.gitAsStep(address, ["lfs", "fetch", "origin", tree.commit]).catch((error: unknown) => {
      const reason = explainFetch(error, source.reason);
      const named = wanted.filter(({ oid }) => reason.includes(oid));
      throw cannotFetch(tree, namesOf(named.length > 0 ? named : wanted), reason, address);
    });
    return;
  }
  let missing = wanted;
  let failures = new Map<string, string>();
  for (const login of source) {
    failures = await tree.mirror.remotes.fetchLfsObjects(login, missing);
    missing = missing.filter(({ oid }) => failures.has(oid));
  }
  if (missing[0])
    throw cannotFetch(
      tree,
      namesOf(missing),
      `The cause: ${failures.get(missing[0].oid)}.`,
      source.at(-1)?.url,
    );
}

async function sourceAt(
  tree: WorkTree,
  wanted: Pointer[],
  server: string,
  own: LfsSource,
): Promise<LfsSource> {
  const access = await tree.mirror.remotes.lookUp(server.replace(new RegExp(`${LFS_PATH}/*$`), ""));
  if (access.outcome === "unknown")
    throw cannotFetch(
      tree,
      namesOf(wanted),
      `Landfall could not tell whether it is allowed: ${access.reason}`,
      server,
    );
  if (access.outcome === "no-token") return access;
  // A repository that names its own server still has the objects of a fork's pull request in that fork.
  return Array.isArray(own) && own[0]?.url === access.url ? own : [access];
}

/** No content can hold its own hash. */
async function stillPointers({ dir, target }: WorkTree, pointers: Pointer[]): Promise<Pointer[]> {
  const left: Pointer[] = [];
  for (const pointer of pointers) {
    const text = await target.executor.files.read(join(dir, pointer.name), MAX_POINTER_BYTES);
    if (text?.includes(pointer.oid)) left.push(pointer);
  }
  return left;
}

function namesOf(pointers: Pointer[]): string[] {
  return pointers.map(({ name }) => name);
}

function cannotFetch({ path }: WorkTree, names: string[], reason: string, address?: string): UserError {
  const named = names.map((name) => posix.join(path, name));
  const from = address ? ` from ${withoutLogin(address)}` : "";
  const files = names.length === 1 ? "file" : "files";
  return new UserError(
    `The LFS ${files} ${shortList(named, FILES_NAMED)} could not be fetched${from}. ${reason}`,
  );
}

import { FileTooLarge, TooMuchToRead, type Tree } from "../git/tree.ts";

/** What the worker holds at once for a parser. It is above the limit of any one file. */
const MAX_READ_BYTES = 32 * 2 ** 20;

type Read = { contents: Map<string, Buffer> } | { tooLarge: string } | { tooMuch: true };

/** How a parser's process reads trees. Git stays in the worker, which has its tokens and its mirrors. */
export type TreeCallbacks<Name extends string> = {
  list(tree: Name): Promise<Pick<Tree, "files" | "submodules"> & { ids?: (string | undefined)[] }>;
  links(tree: Name): Promise<Map<string, string>>;
  read(tree: Name, paths: string[], maxBytes: number): Promise<Read>;
};

/** The worker's end. */
export function serveTrees<Name extends string>(
  treeOf: (name: Name) => Tree | Promise<Tree>,
): TreeCallbacks<Name> {
  return {
    async list(name) {
      const { files, submodules, idOf } = await treeOf(name);
      return { files, submodules, ids: idOf && files.map((path) => idOf(path)) };
    },
    links: async (name) => (await treeOf(name)).links(),
    async read(name, paths, maxBytes) {
      try {
        return { contents: await (await treeOf(name)).read(paths, maxBytes, MAX_READ_BYTES) };
      } catch (error) {
        if (error instanceof FileTooLarge) return { tooLarge: error.path };
        if (error instanceof TooMuchToRead && paths.length > 1) return { tooMuch: true };
        throw error;
      }
    },
  };
}

/** The parser's end. */
export async function remoteTree<Name extends string>(
  worker: TreeCallbacks<Name>,
  name: Name,
): Promise<Tree> {
  const { files, submodules, ids } = await worker.list(name);
  const idByPath = ids && new Map(files.map((path, index) => [path, ids[index]]));
  const read = async (paths: string[], maxBytes: number): Promise<Map<string, Buffer>> => {
    const answer = await worker.read(name, paths, maxBytes);
    if ("tooLarge" in answer) throw new FileTooLarge(answer.tooLarge, maxBytes);
    if ("contents" in answer) return answer.contents;
    const half = paths.length >> 1;
    return new Map([
      ...(await read(paths.slice(0, half), maxBytes)),
      ...(await read(paths.slice(half), maxBytes)),
    ]);
  };
  return {
    files,
    submodules,
    links: () => worker.links(name),
    read,
    ...(idByPath && { idOf: (path: string) => idByPath.get(path) }),
  };
}

import { posix } from "node:path";
import type { Sources } from "../../core/graph/sources.ts";
import { addTo } from "../../core/group-by.ts";
import { addressOf, type Backend, mentions, pointsAtState } from "../../core/projects/backends.ts";
import { PROJECT_FILE } from "../../core/projects/layout.ts";
import { type Message, say } from "../../core/text/message.ts";
import { FileTooLarge, layoutOf, readThroughLinks, type Tree } from "../git/tree.ts";
import { type Block, MAX_SOURCE_BYTES } from "../terraform/hcl.ts";
import type { HclParser } from "../terraform/hcl-parser.ts";
import { SourceLoader } from "./source-loader.ts";

/** Where a backend's settings may be written down, for Terraform or for what calls it. */
const SETTINGS_FILE =
  /\.(tf|tofu|tfvars|tfbackend|backend|hcl|conf|config|cfg|ini|env|json|ya?ml|toml|sh)$|(^|\/)Makefile$/;
const IMPORT_BLOCK = /^\s*import\s*\{|"import"\s*:/m;

/** Looks in a tree for whatever may go on using a deleted project's state or resources. */
export class StateUsers {
  readonly backends: Map<string, Backend[]>;
  readonly #changed: [path: string, text: string][];

  static async in(tree: Tree, changedFiles: string[], hcl: HclParser): Promise<StateUsers> {
    const layout = await layoutOf(tree);
    const { sources } = await SourceLoader.open(tree, layout, hcl);
    const edited = new Set(changedFiles);
    const linked = [...layout.links.targets.keys()].filter((link) => edited.has(layout.links.realPath(link)));
    const changed = await readThroughLinks(
      tree,
      layout,
      [...changedFiles, ...linked].filter(
        (path) => SETTINGS_FILE.test(path) && layout.dirs.has(posix.dirname(path)),
      ),
      MAX_SOURCE_BYTES,
    );
    return new StateUsers(await declaredBackends(sources, hcl), changed);
  }

  private constructor(backends: Map<string, Backend[]>, changed: Map<string, Buffer>) {
    this.backends = backends;
    this.#changed = [...changed].map(([path, content]) => [path, content.toString()]);
  }

  /** Why something else may use this state, to end a sentence. The directories that are `gone` do not count. */
  find(address: Backend, gone: string[]): Message | null {
    for (const [dir, backends] of this.backends) {
      if (!gone.includes(dir) && backends.some((backend) => pointsAtState(backend, address)))
        return say`${dir} has the same backend settings`;
    }
    for (const [path, text] of this.#changed) {
      if (mentions(text, address)) return say`${path} names its state`;
      if (!PROJECT_FILE.test(path)) continue;
      if (IMPORT_BLOCK.test(text)) return say`${path} imports resources, which may be its own`;
      const dir = posix.dirname(path);
      const isIncomplete = (backend: Backend): boolean =>
        !addressOf(backend, true) && !addressOf(backend, false);
      if (path.endsWith(".hcl") || this.backends.get(dir)?.some(isIncomplete))
        return say`${dir} has changed too, and its backend cannot be compared`;
    }
    return null;
  }
}

/** The `backend` and `cloud` blocks of each directory that has any, overridden ones included. Only literals count. */
async function declaredBackends(sources: Sources, hcl: HclParser): Promise<Map<string, Backend[]>> {
  const backends = new Map<string, Backend[]>();
  for (const dir of sources.layout.projectFiles.keys()) {
    for (const { path, file } of sources.terraformFilesIn(dir)) {
      if (!file) throw new FileTooLarge(path, MAX_SOURCE_BYTES);
      if (!/backend|cloud/.test(file.text)) continue;
      for (const backend of inBlocks(await hcl.blocksOfFile(path, file.text))) addTo(backends, dir, backend);
    }
  }
  return backends;
}

function inBlocks(blocks: Block[]): Backend[] {
  const settingsOf = (block: Block, prefix: string): [string, string][] => [
    ...[...block.attributes].map(([name, values]): [string, string] => [prefix + name, values.join()]),
    ...block.blocks.flatMap((inner) => settingsOf(inner, `${inner.type}.`)),
  ];
  return blocks
    .filter(({ type }) => type === "terraform")
    .flatMap((block) => block.blocks)
    .filter(({ type }) => type === "backend" || type === "cloud")
    .map((block) => ({
      type: block.labels[0] ?? block.type,
      settings: Object.fromEntries(settingsOf(block, "")),
    }));
}

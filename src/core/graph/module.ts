import { posix } from "node:path";
import { groupBy } from "../group-by.ts";
import { memoize } from "../memoize.ts";
import { attributeOf, attributesOf, type Scope } from "./evaluate.ts";
import { fileFunctions } from "./file-functions.ts";
import { traceFile } from "./file-reads.ts";
import { scopeWithin } from "./instances.ts";
import { addLocalModule, checkSource } from "./module-sources.ts";
import { absolute, locate, type Provenance, type Reads } from "./reads.ts";
import { MAY_HAVE_REFERENCES } from "./references.ts";
import { leadsElsewhere, traceCommand } from "./scripts.ts";
import { outputsRead, type Source } from "./sources.ts";
import { type BackendConfig, stateNames } from "./states.ts";
import { type Block, blocksIn } from "./syntax.ts";
import {
  get,
  INVALID,
  type Lazy,
  lazy,
  type Namespace,
  objectOf,
  oneOf,
  optionsOf,
  orElse,
  textsIn,
  textsOf,
  UNKNOWN,
  type Value,
} from "./values.ts";
import { converted } from "./variables.ts";

/** Calls can multiply at each level. Past this many, a module is read once more with unknown variables. */
const MAX_CALLS = 500;
const STATE_READERS = ["terraform_remote_state", "tfe_outputs"];
const WORDS = {
  locals: /locals/,
  variable: /variable/,
  output: /output/,
  resource: /resource/,
  data: /data/,
  module: /\bmodule\b(?!\.)/,
  terraform: /backend|cloud/,
};

/** What all the modules of one project share. */
export interface RootContext {
  reads: Reads;
  /** Where Terraform runs. */
  dir: string;
  /** The unit whose files Terragrunt copies there, if any. */
  unitDir?: string;
  workspace: Value;
  /** How often each directory has been called. */
  calls: Map<string, number>;
}

/** One call of a Terraform module, or a root module. */
export class Module {
  readonly #root: RootContext;
  readonly #dir: string;
  readonly #files: Source[];
  readonly #given: Namespace;
  readonly #scope: Scope;
  readonly #names = new Map<string, Value>();
  readonly #blocks = new Map<string, Map<string, Block[]>>();
  readonly #children = new Map<Block, Module[]>();

  /** `given` has the variables that are set, and is invalid for the others. */
  constructor(root: RootContext, dir: string, files: Source[], given: Namespace) {
    this.#root = root;
    this.#dir = dir;
    this.#files = files;
    this.#given = given;
    this.#scope = {
      lookUp: (name) => memoize(this.#names, name, () => this.#lookUp(name)),
      functions: [fileFunctions(root.reads, root.dir, root.unitDir !== undefined)],
      takeSteps: root.reads.takeSteps,
    };
  }

  /** Adds what it reads, and what its modules do, to the project's inputs and upstreams. */
  trace(provenance: Provenance): void {
    const { reads, dir } = this.#root;
    const isLocalCall = (block: Block | undefined): boolean =>
      block?.type === "module" && this.#pathsOf(block).length > 0;
    for (const source of this.#files.filter(({ file }) => file?.mentions(MAY_HAVE_REFERENCES) !== false)) {
      traceFile(source, { reads, scope: this.#scope, dir, provenance, isLocalCall });
      const file = reads.parse(source);
      for (const block of [...(file?.blocks ?? []), ...blocksIn(file ? [file] : [], "check", "data")]) {
        const [type] = block.labels;
        if (block.type === "module") this.#traceCall(block, source);
        else if (block.type === "data" && STATE_READERS.includes(type ?? "")) this.#traceRemoteState(block);
        else if (block.type === "data" && type === "external") this.#traceProgram(block, source);
        else if (blocksIn([block], "provisioner").length > 0) reads.runsScripts = true;
      }
    }
  }

  /** The last one, which is an override file's if there is one. */
  backend(): BackendConfig | undefined {
    const blocks = blocksIn(this.#root.reads.parseMentioning(WORDS.terraform, this.#files), "terraform");
    const block = blocks
      .flatMap((one) => one.blocks)
      .findLast(({ type }) => type === "backend" || type === "cloud");
    if (!block) return undefined;
    const workspaces = (): Value => attributesOf(blocksIn([block], "workspaces"), this.#scope);
    return {
      type: block.labels[0] ?? block.type,
      config: attributesOf([block], this.#scope).set("workspaces", workspaces),
    };
  }

  #lookUp(name: string): Value {
    const { reads, dir, workspace } = this.#root;
    switch (name) {
      case "path":
        return objectOf({
          module: posix.relative(`/${dir}`, `/${this.#dir}`) || ".",
          root: ".",
          cwd: absolute(dir),
        });
      case "terraform":
      case "tofu":
        return (key) => (key === "workspace" ? workspace : UNKNOWN);
      case "local": {
        const locals = attributesOf(
          blocksIn(reads.parseMentioning(WORDS.locals, this.#files), "locals"),
          this.#scope,
        );
        return (key) => (locals.get(key) ?? (() => UNKNOWN))();
      }
      case "var":
        return memoized((key) => this.#variable(key));
      case "module":
        return (key) => this.#instances("module", [key], (block) => this.#outputsOf(block));
      case "data":
        return (type) => this.#resources("data", type);
      default:
        return this.#resources("resource", name);
    }
  }

  #variable(name: string): Value {
    const blocks = this.#blocksAt("variable", [name]);
    const defaults = attributesOf(blocks, this.#scope).get("default");
    const refusesNull = blocks.some((block) => attributeOf(block, "nullable", this.#scope) === false);
    const value = orElse(
      this.#given(name),
      defaults ?? (() => UNKNOWN),
      refusesNull ? [INVALID, null] : [INVALID],
    );
    const type = blocks.findLast(({ attributes }) => attributes.has("type"))?.attributes.get("type");
    return type ? converted(value, type, this.#scope) : value;
  }

  /** An argument that a block sets is known, such as an archive's `output_path`. What its provider computes is not. */
  #resources(blockType: "resource" | "data", type: string): Namespace {
    return memoized((name) =>
      this.#instances(blockType, [type, name], (block) => {
        const attributes = attributesOf([block], scopeWithin(this.#scope, block));
        return (key) => attributes.get(key)?.() ?? UNKNOWN;
      }),
    );
  }

  #instances(type: keyof typeof WORDS, labels: string[], instanceOf: (block: Block) => Namespace): Value {
    const blocks = this.#blocksAt(type, labels);
    if (blocks.length === 0) return UNKNOWN;
    return oneOf(
      blocks.map((block): Value => {
        const instance = instanceOf(block);
        return block.attributes.has("count") || block.attributes.has("for_each") ? () => instance : instance;
      }),
    );
  }

  #outputsOf(call: Block): Namespace {
    return (name) => {
      const values = this.#childrenOf(call).flatMap((child) =>
        child.#blocksAt("output", [name]).map((block) => attributeOf(block, "value", child.#scope)),
      );
      return values.length > 0 ? oneOf(values) : UNKNOWN;
    };
  }

  #blocksAt(type: keyof typeof WORDS, labels: string[]): Block[] {
    const byLabels = memoize(this.#blocks, type, () =>
      groupBy(blocksIn(this.#root.reads.parseMentioning(WORDS[type], this.#files), type), (block) =>
        block.labels.join(),
      ),
    );
    return byLabels.get(labels.join()) ?? [];
  }

  /** The paths of a call's source, if it is local. Terraform takes it for one only after `/`, `./` or `../`. */
  #pathsOf(call: Block): (string | null)[] {
    const { reads, dir, unitDir = dir } = this.#root;
    return textsOf(attributeOf(call, "source", this.#scope))
      .map((source) => source?.replaceAll("\\", "/") ?? "")
      .filter((source) => /^\.{0,2}\//.test(source))
      .flatMap((source) => {
        const copied = this.#dir === dir && source.startsWith("./") ? locate(unitDir, source) : null;
        const isCopied = copied !== null && unitDir !== dir && reads.sources.layout.hasDir(copied);
        return [locate(this.#dir, source), ...(isCopied ? [copied] : [])];
      });
  }

  #childrenOf(call: Block): Module[] {
    if (this.#children.has(call)) return this.#children.get(call) ?? [];
    // Its source may refer to its own outputs.
    this.#children.set(call, []);
    const { reads, calls } = this.#root;
    const blocks = this.#blocksAt("module", call.labels);
    const args = lazy(() => attributesOf(blocks, blocks.reduce(scopeWithin, this.#scope)));
    const children = this.#pathsOf(call).flatMap((path) => {
      const dir = path === null ? null : reads.sources.layout.links.resolve(path).real;
      const count = dir === null ? Infinity : (calls.get(dir) ?? 0) + 1;
      if (dir === null || count > MAX_CALLS) return [];
      calls.set(dir, count);
      const given = (name: string): Value => (count === MAX_CALLS ? UNKNOWN : get(args(), name));
      return new Module(this.#root, dir, reads.sources.terraformFilesIn(dir), given);
    });
    this.#children.set(call, children);
    return children;
  }

  #traceCall(call: Block, { path: file }: Source): void {
    const { reads } = this.#root;
    for (const path of this.#pathsOf(call)) addLocalModule(reads, path, { isRunByTerragrunt: false });
    const [source = null, version] = ["source", "version"].map((name) =>
      attributeOf(call, name, this.#scope),
    );
    checkSource(reads, { source, version }, `the source at ${file}:${call.line}`);
    for (const child of this.#childrenOf(call)) child.trace({ kind: "module", origin: child.#dir });
  }

  #traceProgram(block: Block, { path }: Source): void {
    const { reads, dir } = this.#root;
    reads.runsScripts = true;
    if (attributeOf(block, "count", this.#scope) === 0) return;
    const scope = scopeWithin(this.#scope, block);
    const [workingDir] = textsOf(attributeOf(block, "working_dir", scope));
    const cwd = locate(dir, workingDir ?? ".") ?? dir;
    const { mayReadMore } = traceCommand(reads, textsIn(attributeOf(block, "program", scope)), cwd);
    const query = optionsOf(attributeOf(block, "query", scope)).flatMap((one) =>
      one instanceof Map ? [...one.values()].flatMap((value) => textsIn(value())) : [],
    );
    if (mayReadMore || cwd !== dir || leadsElsewhere(query)) reads.dataScript ??= `${path}:${block.line}`;
  }

  #traceRemoteState(block: Block): void {
    const { reads, dir } = this.#root;
    if (attributeOf(block, "count", this.#scope) === 0) return;
    const [, name = ""] = block.labels;
    const outputs = outputsRead(this.#files, name);
    const scope = scopeWithin(this.#scope, block);
    const argument = (key: string): Value => attributeOf(block, key, scope);
    const backend: BackendConfig =
      block.labels[0] === "tfe_outputs"
        ? { type: "remote", config: objectOf({ organization: argument("organization") }) }
        : { type: argument("backend"), config: argument("config") };
    for (const state of stateNames(backend, argument("workspace"), dir))
      reads.upstreams.push({ block: name, outputs, target: { state } });
  }
}

function memoized(lookUp: Namespace): Namespace {
  const known = new Map<string, Lazy>();
  return (name) => memoize(known, name, () => lazy(() => lookUp(name)))();
}

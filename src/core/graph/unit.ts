import { posix } from "node:path";
import { groupBy } from "../group-by.ts";
import { memoize } from "../memoize.ts";
import { childOf, upFrom } from "../projects/links.ts";
import { attributeOf, attributesOf, type Scope } from "./evaluate.ts";
import { fileFunctions } from "./file-functions.ts";
import { addPattern, traceFile } from "./file-reads.ts";
import { FUNCTIONS, type HclFunction, ofTexts } from "./functions.ts";
import { checkSource, isRemote } from "./module-sources.ts";
import { absolute, locate, type Reads } from "./reads.ts";
import { traceCommand } from "./scripts.ts";
import { outputsRead, type Source } from "./sources.ts";
import type { BackendConfig } from "./states.ts";
import { type Block, type Body, blocksIn, type Call } from "./syntax.ts";
import {
  across,
  get,
  INVALID,
  isPrimitive,
  isUnknown,
  itemsOf,
  type Lazy,
  lazy,
  oneOf,
  optionsOf,
  partlyKnownTextsOf,
  textsIn,
  textsOf,
  UNKNOWN,
  UNKNOWN_PART,
  type Value,
} from "./values.ts";
import { lastOf, valuesIn } from "./variables.ts";
import { traceArguments, variablesIn } from "./workflow-reads.ts";

export const UNIT_FILE = "terragrunt.hcl";
export const STACK_FILE = "terragrunt.stack.hcl";
const OWN = { kind: "file" } as const;
const GENERATED_FILE = /\.(tf|tofu|auto\.tfvars)(\.json)?$|^terraform\.tfvars(\.json)?$/;
/** Such a line stands for whole blocks or arguments, and would not parse. */
const UNKNOWN_LINE = new RegExp(`^[ \\t]*(${UNKNOWN_PART})+[ \\t]*$`, "gm");

/** One file of Terragrunt's, with the scope that it has in a unit. */
interface Config {
  source: Source;
  body: Body;
  scope: Scope;
  /** How it is merged into the unit. Null for the unit's own file. */
  include: { name: string; strategy: Value } | null;
}

/** A Terragrunt file with those that it includes. `read_terragrunt_config` gives another such. */
export class Unit {
  readonly #reads: Reads;
  readonly #dir: string;
  /** The directory of the unit that is run. */
  readonly #originalDir: string;
  /** All those that the unit reads, by path. */
  readonly #others: Map<string, Unit>;
  /** The later ones override the earlier. */
  readonly #configs: Config[] = [];
  #isTraced = false;
  /** A generated file with lines that cannot be worked out. */
  #partlyGenerated: string | undefined;

  constructor(reads: Reads, path: string, parent?: Unit) {
    this.#reads = reads;
    this.#dir = posix.dirname(path);
    this.#originalDir = parent ? parent.#originalDir : this.#dir;
    this.#others = parent ? parent.#others : new Map();
    this.#others.set(path, this);
    if (parent) reads.add(OWN, path);
    const own = this.#load(path, null);
    if (!own) return;
    for (const block of blocksIn([own.body], "include")) {
      const include: Config["include"] = {
        name: block.labels[0] ?? "",
        strategy: attributeOf(block, "merge_strategy", own.scope),
      };
      for (const included of this.#pathsIn(block, "path", own)) {
        reads.add(OWN, included);
        if (included !== null) reads.includes.add(reads.sources.layout.links.realPath(included));
        const config = included === null ? null : this.#load(included, include);
        if (config) this.#configs.push(config);
      }
    }
    this.#configs.push(own);
  }

  /** The directories that its `source` may lead to: its own if it has none, and none if it is remote. */
  localSources(): (string | null)[] {
    const { block, config } =
      this.#blocks("terraform").findLast(({ block }) => block.attributes.has("source")) ?? {};
    return block && config ? this.#followSource(block, config) : [this.#dir];
  }

  /** For a stack's file, what its units and stacks are made from. */
  templates(): (string | null)[] {
    return [...this.#blocks("unit"), ...this.#blocks("stack")].flatMap(({ block, config }) =>
      this.#followSource(block, config),
    );
  }

  /** Adds what its files read, and the units that it depends on. `hasLocalSource` says that its inputs go to code that is read too. */
  trace(hasLocalSource: boolean): void {
    if (this.#isTraced) return;
    this.#isTraced = true;
    const reads = this.#reads;
    for (const config of this.#configs) {
      const { source, scope } = config;
      const onCall = (call: Call, args: Lazy[]): void => this.#traceCall(call, args, source);
      const dir = posix.dirname(source.path);
      traceFile(source, {
        reads,
        scope,
        dir,
        unitDir: this.#dir,
        provenance: OWN,
        isLocalCall: () => hasLocalSource,
        onCall,
      });
      // Teams that generate their atlantis.yaml list further files there.
      for (const locals of blocksIn([config.body], "locals"))
        for (const pattern of textsIn(attributeOf(locals, "extra_atlantis_dependencies", scope)))
          if (!isUnknown(pattern)) addPattern({ reads, dir: this.#dir, provenance: OWN }, ".", pattern);
    }
    for (const { block, config } of this.#blocks("terraform")) {
      const hooks = block.blocks.filter(({ type }) => type.endsWith("_hook"));
      if (hooks.length > 0) reads.runsScripts = true;
      const words = hooks.flatMap((hook) => textsIn(attributeOf(hook, "execute", config.scope)));
      const { openScript } = traceCommand(reads, words, this.#dir);
      reads.stepScript ??= openScript;
    }
    // Such blocks may call any module and read any file.
    if (this.#partlyGenerated && reads.hasRunCmd)
      reads.addUnknown(`the generated ${this.#partlyGenerated}, which may come from a command`);
    this.#traceDependencies();
  }

  /** Its `inputs`, which any other value of a variable overrides. */
  readonly inputs: Lazy = lazy(() => {
    const merged = this.#merged().filter(({ body }) => body.attributes.has("inputs"));
    const objects = merged.map(({ body, scope }) => lazy(() => attributeOf(body, "inputs", scope)));
    const isDeep = merged.length > 1 && merged.some(({ include }) => include?.strategy === "deep");
    if (objects.length === 1) return objects[0]?.() ?? null;
    if (!isDeep) return FUNCTIONS.merge?.(objects.map((object) => object())) ?? UNKNOWN;
    return (name) =>
      across([lastOf(objects)(name)], ([value = null]) => (isPrimitive(value) ? value : UNKNOWN));
  });

  /** Adds the files that its `extra_arguments` name, and gives the values that they set. */
  traceArguments(): { environment: Lazy[]; variables: Lazy[] } {
    const found = this.#blocks("terraform").flatMap(({ block: terraform, config }) =>
      blocksIn([terraform], "extra_arguments").map((block) => {
        const attribute = (name: string): Value => attributeOf(block, name, config.scope);
        const files = ["required_var_files", "optional_var_files"].flatMap((name) =>
          textsIn(attribute(name)),
        );
        const args = [...textsIn(attribute("arguments")), ...files.map((file) => `-var-file=${file}`)];
        if (args.some((arg) => arg.replace(/^-var-file=/, "").startsWith(UNKNOWN_PART)))
          this.#reads.addUnknown(`the arguments at ${config.source.path}:${block.line}`);
        const { variables } = traceArguments(this.#reads, args, this.#dir);
        return { variables, environment: lazy(() => variablesIn(attribute("env_vars"))) };
      }),
    );
    return {
      environment: found.map(({ environment }) => environment),
      variables: found.flatMap(({ variables }) => variables),
    };
  }

  /** The Terraform and variable files that it generates, as far as their text can be worked out. */
  generatedFiles(): Source[] {
    const settings = this.#merged().flatMap(({ body, scope }): Value[] => [
      ...blocksIn([body], "generate").map((block) => attributesOf([block], scope)),
      ...optionsOf(attributeOf(body, "generate", scope)).flatMap(
        (all): Value[] => itemsOf(all) ?? (all === null ? [] : [all]),
      ),
    ]);
    return settings.flatMap((one) => {
      const [name = ""] = partlyKnownTextsOf(get(one, "path"));
      if (!isUnknown(name) && !GENERATED_FILE.test(name)) return [];
      return partlyKnownTextsOf(get(one, "contents")).map((given) => {
        const text = given.replace(UNKNOWN_LINE, "");
        if (text !== given) {
          this.#reads.readsOutside = true;
          this.#partlyGenerated ??= isUnknown(name) ? "file" : name;
        }
        return this.#reads.sources.generated(childOf(this.#dir, name), text);
      });
    });
  }

  backend(): BackendConfig | undefined {
    const settings = this.#merged().flatMap(({ body, scope }): Value[] => [
      ...blocksIn([body], "remote_state").map((block) => attributesOf([block], scope)),
      ...optionsOf(attributeOf(body, "remote_state", scope)).filter((value) => value !== null),
    ]);
    const last = settings.at(-1);
    return last === undefined ? undefined : { type: get(last, "backend"), config: get(last, "config") };
  }

  #merged(): Config[] {
    return this.#configs.filter(({ include }) => include?.strategy !== "no_merge");
  }

  #blocks(type: string, configs = this.#merged()): { block: Block; config: Config }[] {
    return configs.flatMap((config) => blocksIn([config.body], type).map((block) => ({ block, config })));
  }

  /** From the unit's directory, whichever file has the block. Null is a path outside the repository. */
  #pathsIn(block: Block, name: string, { scope, source }: Config): (string | null)[] {
    const texts = textsIn(attributeOf(block, name, scope));
    if (texts.some(isUnknown))
      this.#reads.addUnknown(`the ${block.type} block at ${source.path}:${block.line}`);
    return texts.filter((text) => !isUnknown(text)).map((text) => locate(this.#dir, text));
  }

  #followSource(block: Block, { scope, source: { path } }: Config): (string | null)[] {
    const source = attributeOf(block, "source", scope);
    checkSource(this.#reads, { source }, `the source at ${path}:${block.line}`);
    return textsOf(source).flatMap((text) =>
      text === null || isRemote(text) ? [] : [locate(this.#dir, text.replace(/\?.*/, ""))],
    );
  }

  #traceDependencies(): void {
    const sources = [...this.#others.values()].flatMap((unit) => unit.#configs.map(({ source }) => source));
    const blocks = [...this.#blocks("dependency", this.#configs), ...this.#blocks("dependencies")];
    for (const [name, same] of groupBy(blocks, ({ block }) => block.labels[0])) {
      const valuesOf = (key: string): Value[] =>
        same.flatMap(({ block, config }) =>
          block.attributes.has(key) ? [attributeOf(block, key, config.scope)] : [],
        );
      if (valuesOf("enabled").at(-1) === false) continue;
      const outputs = name === undefined ? [] : outputsRead(sources, name);
      for (const text of textsIn(
        name === undefined ? oneOf(valuesOf("paths")) : (valuesOf("config_path").at(-1) ?? null),
      )) {
        const dir = isUnknown(text) ? null : locate(this.#dir, text.replace(/(^|\/)[^/]*\.hcl$/, "$1."));
        this.#reads.upstreams.push({ block: name, outputs, target: dir === null ? null : { dir } });
      }
    }
  }

  #traceCall({ name, line }: Call, args: Lazy[], source: Source): void {
    const reads = this.#reads;
    const texts = (): (string | null)[] => textsOf(args[0]?.() ?? UNIT_FILE);
    if (name === "get_env") reads.readsOutside = true;
    if (name === "run_cmd") {
      reads.runsScripts = true;
      reads.hasRunCmd = true;
      const words = args.flatMap((arg) => textsIn(arg()));
      // In an included file, its paths may be meant from either directory.
      const dirs = [...new Set([this.#dir, posix.dirname(source.path)])];
      const traced = dirs.map((dir) => traceCommand(reads, words, dir));
      const found = traced.filter(({ scripts }) => scripts.length > 0);
      if ((found.length > 0 ? found : traced).some(({ mayReadMore }) => mayReadMore))
        reads.dataScript ??= `${source.path}:${line}`;
    }
    // A file that is added nearer to the unit takes over.
    if (name === "find_in_parent_folders")
      for (const path of texts().flatMap((file) => (file === null ? [] : this.#searchPath(file))))
        if (!reads.sources.layout.hasDir(path)) reads.add(OWN, path);
    if (name === "read_terragrunt_config")
      for (const text of texts()) if (text !== null) this.#other(text)?.trace(false);
  }

  /** Where `find_in_parent_folders` looks, up to where it finds the file. */
  #searchPath(file: string): string[] {
    const paths = upFrom(this.#dir)
      .slice(1)
      .flatMap((dir) => locate(dir, `./${file}`) ?? []);
    const found = paths.findIndex((path) => this.#exists(path));
    return found < 0 ? paths : paths.slice(0, found + 1);
  }

  #exists(path: string): boolean {
    const { layout } = this.#reads.sources;
    return layout.isFile(path) || layout.hasDir(path);
  }

  #other(given: string): Unit | undefined {
    const found = locate(this.#dir, given);
    if (found === null || !this.#exists(found)) return undefined;
    const path = this.#reads.sources.layout.isFile(found) ? found : childOf(found, UNIT_FILE);
    return this.#others.get(path) ?? new Unit(this.#reads, path, this);
  }

  #load(path: string, include: Config["include"]): Config | null {
    const source = this.#reads.sources.at(path);
    if (source && path.endsWith(".json")) this.#reads.addUnknown(`${path} is in Terragrunt's JSON syntax`);
    const body = source && !path.endsWith(".json") && this.#reads.parse(source);
    if (!source || !body) return null;
    const names = new Map<string, Value>();
    const scope: Scope = {
      lookUp: (name) => memoize(names, name, () => this.#lookUp(name, config)),
      functions: [
        fileFunctions(this.#reads, posix.dirname(path), false),
        this.#functions(include ? path : null),
      ],
      takeSteps: this.#reads.takeSteps,
    };
    const config = { source, body, scope, include };
    return config;
  }

  #lookUp(name: string, config: Config): Value {
    if (name === "local") return attributesOf(blocksIn([config.body], "locals"), config.scope);
    if (name !== "include") return UNKNOWN;
    const exposed = (label: string): Value =>
      oneOf(this.#configs.filter(({ include }) => include?.name === label).map((one) => this.#asValue(one)));
    // An include with no label is `include` itself.
    return (key) =>
      this.#configs.some(({ include }) => include?.name === "") ? get(exposed(""), key) : exposed(key);
  }

  #asValue(config: Config): Value {
    return (key) => {
      if (key === "locals") return config.scope.lookUp("local");
      if (key === "inputs")
        return config.include ? attributeOf(config.body, key, config.scope) : this.inputs();
      const [block, another] = blocksIn([config.body], key);
      return block?.labels.length === 0 && !another ? attributesOf([block], config.scope) : UNKNOWN;
    };
  }

  /** `ownPath` is set for a file that is included. */
  #functions(ownPath: string | null): Record<string, HclFunction> {
    const dir = absolute(this.#dir);
    const between = (from: string, to: string): string => posix.relative(from, to) || ".";
    const ofInclude = (compute: (includeDir: string) => string): HclFunction =>
      ofTexts((label) => {
        const includes = this.#configs.filter(
          ({ include }) => include && (label === undefined || include.name === label),
        );
        const path = ownPath ?? includes[0]?.source.path;
        return compute(path === undefined ? dir : absolute(posix.dirname(path)));
      });
    return {
      get_terragrunt_dir: () => dir,
      get_original_terragrunt_dir: () => absolute(this.#originalDir),
      get_repo_root: () => absolute("."),
      get_path_from_repo_root: () => this.#dir,
      get_path_to_repo_root: () => between(dir, absolute(".")),
      get_parent_terragrunt_dir: ofInclude((includeDir) => includeDir),
      path_relative_to_include: ofInclude((includeDir) => between(includeDir, dir)),
      path_relative_from_include: ofInclude((includeDir) => between(dir, includeDir)),
      mark_as_read: ofTexts((path) => path),
      // It gives JSON, which `jsondecode` then leaves as it is.
      read_tfvars_file: ofTexts((path) => valuesIn(this.#reads, locate(this.#dir, path))()),
      find_in_parent_folders: ([file = UNIT_FILE, fallback = INVALID]) =>
        ofTexts((name) => {
          const last = this.#searchPath(name).at(-1);
          return last !== undefined && this.#exists(last) ? absolute(last) : fallback;
        })([file]),
      read_terragrunt_config: ([file = null, fallback = UNKNOWN]) =>
        ofTexts((given) => {
          const other = this.#other(given);
          if (!other) return locate(this.#dir, given) === null ? UNKNOWN : fallback;
          const own = other.#configs.at(-1);
          return own ? other.#asValue(own) : UNKNOWN;
        })([file]),
    };
  }
}

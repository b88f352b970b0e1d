import { isDeepStrictEqual } from "node:util";
import { UserError } from "../../core/user-error.ts";
import { LimitExceeded } from "../../system/process-pool/child.ts";
import { ProcessPool } from "../../system/process-pool/pool.ts";
import type { Block, HclReader } from "../terraform/hcl.ts";
import type { Tasks } from "./tasks.ts";

interface ParseLimits {
  parseTimeout: number;
  maxParseMemory: number;
}

/** The processes in which repositories' files are parsed and evaluated, away from leases and webhooks. */
export class Parsers extends ProcessPool {
  readonly limits: ParseLimits;

  constructor({ parseTimeout, maxParseMemory }: ParseLimits) {
    super(new URL("main.js", import.meta.url), { seconds: parseTimeout, megabytes: maxParseMemory });
    this.limits = { parseTimeout, maxParseMemory };
  }
}

/** One run's use of them. */
export class Parser implements HclReader {
  readonly #parsers: Parsers;
  readonly #signal: AbortSignal | undefined;
  /** A plan reads its lock file several times in a row. */
  #last: { file: object; blocks: Promise<Block[]> } | undefined;

  constructor(parsers: Parsers, signal?: AbortSignal) {
    this.#parsers = parsers;
    this.#signal = signal;
  }

  /** Past a limit, the error names `subject`, unless the task has named a file or project of its own. */
  async run<Name extends keyof Tasks>(
    subject: string,
    name: Name,
    ...[input, callbacks]: Parameters<Tasks[Name]>
  ): Promise<Awaited<ReturnType<Tasks[Name]>>> {
    try {
      const result = await this.#parsers.run({ name, input, callbacks }, this.#signal);
      return result as Awaited<ReturnType<Tasks[Name]>>;
    } catch (error) {
      if (!(error instanceof LimitExceeded)) throw error;
      const { parseTimeout, maxParseMemory } = this.#parsers.limits;
      const reason = {
        seconds: `parsing took more than the ${parseTimeout} s of --parse-timeout`,
        megabytes: `parsing took more than the ${maxParseMemory} MB of --max-parse-memory`,
        result: "the result is past the limit of 2,000,000 values or 32 MB",
      }[error.limit];
      throw new UserError(`Landfall stopped reading ${error.subject || subject}: ${reason}.`);
    }
  }

  blocksOfFile(name: string, source: string, types?: string[]): Promise<Block[]> {
    const file = { name, source, types };
    if (!this.#last || !isDeepStrictEqual(this.#last.file, file))
      this.#last = { file, blocks: this.run(name, "blocks", file) };
    return this.#last.blocks;
  }
}

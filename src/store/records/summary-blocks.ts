import { groupBy } from "../../core/group-by.ts";
import { type StoreContext, StorePart } from "../context.ts";
import { unlessUnreadable } from "../pool.ts";
import { hasRoom } from "../redis/database.ts";
import { fieldContext } from "../redis/keys.ts";
import type { Matcher, Summary } from "./entry-filter.ts";

/** A block is made with at least this many entries, and fewer than twice as many. */
const BLOCK_SIZE = 500;
/** It is faster to decrypt fewer entries than this than to read their block. */
const WORTH_A_BLOCK = 20;

export type Row = [position: string, summary: Summary];

/** It covers the positions after those of the block before, up to `last`. There were `count` when it was made. */
interface Block {
  field: string;
  last: string;
  count: number;
}

interface Source {
  /** The hash of the blocks. */
  key: string;
  /** The sorted set of all positions. */
  index(): string;
  /** Makes rows from the entries themselves. */
  summarise(positions: string[]): Promise<Row[]>;
}

/**
 * The summaries of a journal's entries, hundreds to an encrypted value, so that a search for part of a name can read
 * them all. They are only a cache: an entry that no block has is decrypted, so a search never depends on them.
 */
export class SummaryBlocks extends StorePart {
  readonly #source: Source;

  constructor(context: StoreContext, source: Source) {
    super(context);
    this.#source = source;
  }

  /** Gives a function that takes positions, newest first, and keeps those that match. */
  async filter(matches: Matcher): Promise<(positions: string[]) => Promise<string[]>> {
    const blocks = await this.#list();
    let open: { block?: Block | undefined; rows: Map<string, Summary> } = { rows: new Map() };
    return async (positions) => {
      let at = blocks.length;
      const blockOf = (position: string): Block | undefined => {
        while (position <= (blocks[at - 1]?.last ?? "")) at--;
        return blocks[at];
      };
      const kept: string[] = [];
      for (const [block, group] of groupBy(positions, blockOf)) {
        if (block && block !== open.block && group.length >= WORTH_A_BLOCK)
          open = { block, rows: new Map(await this.#read(block)) };
        const rows = block === open.block ? open.rows : new Map<string, Summary>();
        const missing = group.filter((position) => !rows.has(position));
        for (const [position, summary] of await this.#source.summarise(missing)) rows.set(position, summary);
        for (const position of group) {
          const summary = rows.get(position);
          if (summary && matches(summary)) kept.push(position);
        }
      }
      return kept;
    };
  }

  /** Makes blocks of new entries, and makes again those that have gained or lost some. Servers may do so at once. */
  async refresh(stopping?: AbortSignal): Promise<void> {
    const blocks = await this.#list();
    const ranges = await Promise.all(
      [...blocks, undefined].map(async (block, index) => {
        const start = index > 0 ? `(${blocks[index - 1]?.last}` : "-";
        const end = block ? `[${block.last}` : "+";
        const count = await this.database.redis.zlexcount(this.#source.index(), start, end);
        return { block, start, end, count };
      }),
    );
    for (const { block, start, end, count } of ranges) {
      if (block ? count === block.count : count < BLOCK_SIZE) continue;
      if (block) await this.database.write([["HDEL", this.#source.key, block.field]]);
      const size = Math.ceil(count / Math.max(1, Math.floor(count / BLOCK_SIZE)));
      for (let from = start, left = count; left > 0 && !stopping?.aborted; left -= size) {
        const positions = await this.database.redis.zrangebylex(
          this.#source.index(),
          from,
          end,
          "LIMIT",
          0,
          size,
        );
        if (positions.length === 0) break;
        await this.#write(positions);
        from = `(${positions.at(-1)}`;
      }
    }
  }

  /** Oldest first. */
  async #list(): Promise<Block[]> {
    return (await this.database.redis.hkeys(this.#source.key)).sort().map((field) => {
      const gap = field.lastIndexOf(" ");
      return { field, last: field.slice(0, gap), count: Number(field.slice(gap + 1)) };
    });
  }

  #read({ field }: Block): Promise<Row[]> {
    const { key } = this.#source;
    const rows = this.database.redis
      .hgetBuffer(key, field)
      .then((value) => (value ? this.cipher.decrypt<Row[]>(fieldContext(key, field), value) : []));
    return unlessUnreadable(rows, []);
  }

  async #write(positions: string[]): Promise<void> {
    const { key, summarise } = this.#source;
    const field = `${positions.at(-1)} ${positions.length}`;
    const value = this.cipher.encrypt(fieldContext(key, field), await summarise(positions));
    await this.database.transact([hasRoom("bulk", value.length)], [["HSET", key, field, value]]);
  }
}

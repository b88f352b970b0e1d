import type { Redis } from "ioredis";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { readInfo } from "./info.ts";
import { allowWhenFull } from "./room.ts";

/** Short enough for a webhook to get its 503 before the forge gives up. */
const WAIT_MS = 2_000;
/** A plain SET would fail in a full Redis. */
const SET_MARK = `${allowWhenFull("KEYS[1]")} redis.call('SET', KEYS[1], 1)`;

/** The master has the write, and may yet lose it to a failover. */
class Unreplicated extends Error {}

interface Waiting {
  send(): Promise<boolean>;
  settle(outcome: Promise<boolean>): void;
}

/**
 * Writes that count only once a replica has them. WAIT covers only its own connection and blocks it, so these
 * have a connection to themselves, and all that come in during one WAIT share the next.
 */
export class Replication {
  readonly redis: Redis;
  /** Undefined until a replica has been seen, if the number is left to Landfall. */
  #required: number | undefined;
  #waiting: Waiting[] = [];
  #isFlushing = false;

  readonly #mark: string;

  /** `mark` is the key that remembers a replica. */
  constructor(redis: Redis, required: number | undefined, mark: string) {
    this.#mark = mark;
    this.redis = redis;
    this.#required = required;
  }

  /** `send` must use this connection, and say whether it wrote. */
  write(send: () => Promise<boolean>): Promise<boolean> {
    return new Promise((settle) => {
      this.#waiting.push({ send, settle });
      if (!this.#isFlushing) void this.#flush();
    });
  }

  /** How many replicas a write needs and how many there are. Throws if this Redis does not let us wait for them. */
  async check(): Promise<{ required: number; online: number }> {
    const required = this.#required ?? ((await this.#hasHadReplica()) ? 1 : 0);
    if (required === 0) return { required, online: 0 };
    const online = await this.redis.wait(required, WAIT_MS).catch((error: unknown) => {
      throw new UserError(
        `Redis refuses WAIT (${errorMessage(error)}), without which a failover can repeat an apply. Allow it, or accept that with --redis-replicas=0.`,
      );
    });
    return { required, online };
  }

  async #flush(): Promise<void> {
    this.#isFlushing = true;
    while (this.#waiting.length > 0) {
      const batch = this.#waiting.splice(0);
      const { stream } = this.redis;
      const sent = batch.map(({ send, settle }) => ({ settle, wrote: send() }));
      const confirmed = Promise.allSettled(sent.map(({ wrote }) => wrote)).then(() => this.#confirm(stream));
      for (const { settle, wrote } of sent) settle(wrote.then((did) => did && confirmed.then(() => true)));
      await confirmed.catch(() => undefined);
    }
    this.#isFlushing = false;
  }

  async #confirm(stream: Redis["stream"]): Promise<void> {
    if (this.#required === undefined && (await this.#hasHadReplica())) {
      this.#required = 1;
      await this.redis.eval(SET_MARK, 1, this.#mark);
    }
    // On a new connection, perhaps to a new master, WAIT would have nothing to wait for.
    if (this.redis.stream !== stream) throw new Unreplicated("the connection to Redis was lost");
    if (!this.#required) return;
    const reached = await this.redis.wait(this.#required, WAIT_MS);
    if (reached < this.#required) {
      throw new Unreplicated(
        `${reached} of the ${this.#required} Redis replicas needed confirmed a write. Bring a replica back, or lower --redis-replicas`,
      );
    }
  }

  /** A master that has been cut off sees no replica either, so one that was ever seen is remembered with the data. */
  async #hasHadReplica(): Promise<boolean> {
    const [info, mark] = await Promise.all([readInfo(this.redis, "replication"), this.redis.get(this.#mark)]);
    // A backup tool also connects as a replica, but never comes online.
    return mark !== null || [...info.values()].some((value) => value.includes("state=online"));
  }
}

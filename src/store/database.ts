import { Redis, type RedisOptions } from "ioredis";
import { errorMessage, UserError } from "../core/user-error.ts";
import type { Logger } from "../system/logger.ts";
import type { Trust } from "../system/trust.ts";
import { keys } from "./keys.ts";

type Argument = string | number | Buffer;

/** A Redis command. The extra `RPUSHTIMED key value` puts Redis's time in ms and a colon before the value. */
export type Write = Argument[];

/** A read and the answer that it must give; null stands for a missing value. */
export interface Guard {
  read: Argument[];
  equals: Argument | null;
}

const TRANSACT = `
local at = 1
local function take() at = at + 1 return ARGV[at - 1] end
local function takeCommand()
  local command = {}
  for index = 1, tonumber(take()) do command[index] = take() end
  return command
end
for _ = 1, tonumber(take()) do
  local answer = redis.call(unpack(takeCommand()))
  if tostring(answer or '') ~= take() then return 0 end
end
while at <= #ARGV do
  local command = takeCommand()
  if command[1] == 'RPUSHTIMED' then
    local time = redis.call('TIME')
    redis.call('RPUSH', command[2], string.format('%s%03d:', time[1], math.floor(time[2] / 1000)) .. command[3])
  else
    redis.call(unpack(command))
  end
end
return 1`;

export type RedisAddress = { url: string; trust: Trust; skipVerify?: boolean } | { socket: string };

export class Database {
  readonly redis: Redis;
  readonly #address: RedisAddress;
  readonly #anchor: string;
  #lastError = "not connected yet";

  /** `anchor` is the key that each transaction declares, which an ACL must let it write. */
  constructor(address: RedisAddress, log: Logger, anchor: string = keys.meta) {
    this.#anchor = anchor;
    this.#address = address;
    // A command fails at once while Redis is away, and is never sent a second time.
    this.redis = this.connect({ enableOfflineQueue: false, maxRetriesPerRequest: 0, commandTimeout: 30_000 });
    this.redis.defineCommand("transact", { lua: TRANSACT, numberOfKeys: 1 });
    this.redis.on("error", (error) => {
      if (errorMessage(error) !== this.#lastError)
        log.warn({ reason: errorMessage(error) }, "Cannot reach Redis");
      this.#lastError = errorMessage(error);
    });
    this.redis.on("ready", () => {
      this.#lastError = "the connection was closed";
    });
  }

  /** Why Redis is not answering, while it is not. */
  get lastError(): string {
    return this.#lastError;
  }

  connect(options: RedisOptions): Redis {
    const all = { ...options, retryStrategy: (attempt: number): number => Math.min(attempt * 50, 1000) };
    if ("socket" in this.#address) return new Redis(this.#address.socket, all);
    const { url, trust, skipVerify } = this.#address;
    const { protocol, hostname } = new URL(url);
    // Hosted services pick their certificate by the name that is asked for; an address cannot be one.
    const servername = /^[\d.]+$|:/.test(hostname) ? undefined : hostname;
    if (protocol !== "rediss:") return new Redis(url, all);
    const tls = { secureContext: trust.secureContext, servername, rejectUnauthorized: !skipVerify };
    return new Redis(url, { ...all, tls });
  }

  /** ioredis goes on in database 0 if the one that it asks for is refused. */
  async checkSelected(): Promise<void> {
    const { db } = this.redis.options;
    if (!db) return;
    await this.redis.select(db).catch((error: unknown) => {
      throw new UserError(`Redis refuses database ${db} (${errorMessage(error)}). Name another.`);
    });
  }

  /** Makes all the writes if every guard holds, and otherwise none. Says which. */
  async transact(guards: Guard[], writes: Write[]): Promise<boolean> {
    const args = [
      this.#anchor,
      guards.length,
      ...guards.flatMap(({ read, equals }) => [read.length, ...read, equals ?? ""]),
      ...writes.flatMap((write) => [write.length, ...write]),
    ];
    const scripted = this.redis as Redis & { transact(args: Argument[]): Promise<number> };
    return (await scripted.transact(args)) === 1;
  }

  /** The one clock that every server and worker shares. */
  async now(): Promise<number> {
    const [seconds, micros] = await this.redis.time();
    return Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
  }
}

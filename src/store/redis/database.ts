import { Redis, type RedisOptions } from "ioredis";
import type { Logger } from "pino";
import type { Sentinels } from "../../config/settings/redis.ts";
import { errorCode, errorMessage, UserError } from "../../core/user-error.ts";
import type { Trust } from "../../system/trust.ts";
import { readInfo, refuseUnfit, replyCode, risksOf, versionOf } from "./info.ts";
import { keys } from "./keys.ts";
import { Replication } from "./replication.ts";
import { allowScriptsWhenFull, allowWhenFull, HAS_ROOM, RESERVE_LEFT_BY, RedisFull } from "./room.ts";

type Argument = string | number | Buffer;

/**
 * A command of Redis 6.0, or one of these:
 *   RPUSHTIMED key value     Puts Redis's time in ms and a colon before the value
 *   ZADDLT key score member  Adds the member or lowers its score, as `ZADD LT` does from 6.2 on
 */
export type Write = Argument[];

/** A read and the answer that it must give; null stands for a missing value. */
export interface Guard {
  read: Argument[];
  equals: Argument | null;
}

/** The one guard that cannot fail on a key of the wrong type. */
export function exists(key: string, equals: number): Guard {
  return { read: ["EXISTS", key], equals };
}

/**
 * If this guard fails, the transaction throws `RedisFull`. A transaction takes one at most. `bytes` must fit as
 * well, for a write that could use up the reserve by itself.
 */
export function hasRoom(kind: keyof typeof RESERVE_LEFT_BY, bytes = 0): Guard {
  return { read: ["ROOM", RESERVE_LEFT_BY[kind], bytes], equals: null };
}

const FULL = -1;
const WARN_MS = 60_000;
/** Redis 6.0 lacks CLIENT SETINFO, and judges the HELLO of protocol 3 by the default user's rights. */
const HANDSHAKE = { protocol: 2, disableClientInfo: true } as const;

const TRANSACT = `${HAS_ROOM}
local at = 1
local function take() at = at + 1 return ARGV[at - 1] end
local function takeCommand()
  local command = {}
  for index = 1, tonumber(take()) do command[index] = take() end
  return command
end
for _ = 1, tonumber(take()) do
  local read, expected = takeCommand(), take()
  if read[1] == 'ROOM' then
    if not hasRoom(tonumber(read[2]), tonumber(read[3])) then return ${FULL} end
  elseif tostring(redis.call(unpack(read)) or '') ~= expected then
    return 0
  end
end
if at <= #ARGV then ${allowWhenFull("KEYS[1]")} end
while at <= #ARGV do
  local command = takeCommand()
  if command[1] == 'RPUSHTIMED' then
    local time = redis.call('TIME')
    redis.call('RPUSH', command[2], string.format('%s%03d:', time[1], math.floor(time[2] / 1000)) .. command[3])
  elseif command[1] == 'ZADDLT' then
    local score = tonumber(redis.call('ZSCORE', command[2], command[4]))
    if not score or tonumber(command[3]) < score then redis.call('ZADD', unpack(command, 2)) end
  else
    redis.call(unpack(command))
  end
end
return 1`;

/** With `sentinels`, the URL's host is the name by which they know the master. */
export type RedisAddress =
  | { url: string; trust: Trust; skipVerify?: boolean; sentinels?: Sentinels; replicas?: number }
  | { socket: string; password: string };

export interface RedisStatus {
  version: string;
  /** How many must have a durable write. */
  replicas: number;
  risks: string[];
}

export class Database {
  readonly redis: Redis;
  readonly #address: RedisAddress;
  readonly #replication: Replication | null;
  readonly #declaredKey: string;
  readonly #log: Logger;
  #warnedAt = 0;
  #lastError = "not connected yet";
  #isRefused = false;

  /** `declaredKey` is the key that each transaction declares, which an ACL must let it write. */
  constructor(address: RedisAddress, log: Logger, declaredKey: string = keys.meta) {
    this.#declaredKey = declaredKey;
    this.#address = address;
    this.#log = log;
    this.redis = this.#connectForCommands();
    this.redis.on("error", (error) => {
      // The delay that ioredis names would make each try look like a new fault.
      const reason = errorMessage(error).replace(/ Retrying from scratch after \d+ms\./, "");
      if (reason !== this.#lastError) log.warn({ reason }, "Cannot reach Redis");
      this.#lastError = reason;
      this.#isRefused = /^(WRONGPASS|NOAUTH)$|CERT|VERIFY_LEAF/.test(
        replyCode(error) ?? errorCode(error) ?? "",
      );
    });
    this.redis.on("ready", () => {
      this.#lastError = "the connection was closed";
    });
    // Sentinel is there to fail over, so a master without a replica may be the one that was left behind.
    const replicas = "socket" in address ? 0 : (address.replicas ?? (address.sentinels && 1));
    this.#replication =
      replicas === 0
        ? null
        : new Replication(this.#connectForCommands(), replicas, `${declaredKey}:replicated`);
    this.#replication?.redis.on("error", (error) => log.debug({ err: error }, "Cannot reach Redis"));
  }

  /** Why Redis is not answering, while it is not. */
  get lastError(): string {
    return this.#lastError;
  }

  /** Whether the last try failed on the password or the certificate, which waiting does not mend. */
  get isRefused(): boolean {
    return this.#isRefused;
  }

  get isConnected(): boolean {
    return [this.redis, this.#replication?.redis ?? this.redis].every(({ status }) => status === "ready");
  }

  connect(options: RedisOptions): Redis {
    const redis = this.#open(options);
    redis.on("error", () => absorbErrors(redis));
    allowScriptsWhenFull(redis, this.#declaredKey);
    return redis;
  }

  #open(options: RedisOptions): Redis {
    const retryStrategy = (attempt: number): number => Math.min(attempt * 50, 1000);
    // After a failover the old master stays up as a replica, and its name or the Sentinels lead to the new one.
    // Redis before 7 puts these codes inside the text of a script's error.
    const reconnectOnError = ({ message }: Error): boolean => /READONLY|UNBLOCKED/.test(message);
    const all = { ...options, ...HANDSHAKE, retryStrategy, reconnectOnError };
    if ("socket" in this.#address)
      return new Redis(this.#address.socket, { ...all, password: this.#address.password });
    const { url, trust, skipVerify, sentinels } = this.#address;
    const { protocol, hostname } = new URL(url);
    // Hosted services pick their certificate by the name that is asked for; an address cannot be one.
    const servername = sentinels || /^[\d.]+$|:/.test(hostname) ? undefined : hostname;
    const tls =
      protocol === "rediss:"
        ? { secureContext: trust.secureContext, servername, rejectUnauthorized: !skipVerify }
        : undefined;
    if (!sentinels) return new Redis(url, { ...all, tls });
    return new Redis(url, {
      ...all,
      tls,
      name: hostname,
      sentinels: sentinels.addresses.map((address) => ({ ...address })),
      sentinelUsername: sentinels.username,
      sentinelPassword: sentinels.password,
      sentinelTLS: tls,
      enableTLSForSentinelMode: tls !== undefined,
      sentinelRetryStrategy: retryStrategy,
      sentinelReconnectStrategy: retryStrategy,
      sentinelCommandTimeout: 3_000,
      connectTimeout: 3_000,
      // A master that hangs or is cut off closes no connection.
      failoverDetector: true,
    });
  }

  /** A command fails at once while Redis is down, and is never sent a second time. */
  #connectForCommands(): Redis {
    const limits = { commandTimeout: 30_000, socketTimeout: 30_000 };
    const scripts = { transact: { lua: TRANSACT, numberOfKeys: 1 } };
    const redis = this.connect({ enableOfflineQueue: false, maxRetriesPerRequest: 0, ...limits, scripts });
    const send = redis.sendCommand.bind(redis);
    redis.sendCommand = (...command) => {
      sendTogether(redis);
      return send(...command);
    };
    return redis;
  }

  close(): void {
    for (const redis of [this.redis, this.#replication?.redis ?? []].flat()) {
      absorbErrors(redis);
      redis.disconnect();
    }
  }

  /** Throws if Landfall cannot work with this Redis. It writes nothing. */
  async inspect(): Promise<RedisStatus> {
    const info = await readInfo(this.redis);
    refuseUnfit(info);
    await this.#checkSelected();
    const { required = 0, online = 0 } = (await this.#replication?.check()) ?? {};
    const risks = risksOf(info);
    if (online < required) {
      risks.push(
        `Redis has ${online} of the ${required} replicas needed, so webhooks get a 503 and nothing is applied. Bring a replica back, or lower --redis-replicas.`,
      );
    }
    return { version: versionOf(info), replicas: required, risks };
  }

  /** ioredis goes on in database 0 if the one that it asks for is refused. */
  async #checkSelected(): Promise<void> {
    const { db } = this.redis.options;
    if (!db) return;
    await this.redis.select(db).catch((error: unknown) => {
      throw new UserError(`Redis refuses database ${db} (${errorMessage(error)}). Name another.`);
    });
  }

  /**
   * Makes all the writes if every guard holds, and otherwise none. Says which. If it throws, either may be so.
   * A `durable` one says true only once the replicas have it, and with it all that was written before.
   * Only a `hasRoom` guard keeps it from writing to a full Redis.
   */
  async transact(guards: Guard[], writes: Write[], { durable = false } = {}): Promise<boolean> {
    const args = [
      this.#declaredKey,
      guards.length,
      ...guards.flatMap(({ read, equals }) => [read.length, ...read, equals ?? ""]),
      ...writes.flatMap((write) => [write.length, ...write]),
    ];
    const send = async (redis: Redis): Promise<boolean> => {
      const answer = await (redis as Redis & { transact(args: Argument[]): Promise<number> }).transact(args);
      if (answer === FULL) this.#refuse();
      return answer === 1;
    };
    const replication = durable ? this.#replication : null;
    return replication ? replication.write(() => send(replication.redis)) : send(this.redis);
  }

  #refuse(): never {
    if (Date.now() - this.#warnedAt > WARN_MS) {
      this.#warnedAt = Date.now();
      this.#log.warn("Redis is full, so plans fail and logs are cut. Raise its maxmemory");
    }
    throw new RedisFull();
  }

  /** Infinity if Redis has no limit, or does not tell. */
  async maxMemory(): Promise<number> {
    return Number((await readInfo(this.redis, "memory")).get("maxmemory")) || Number.POSITIVE_INFINITY;
  }

  /** A transaction that has no guards. Unlike a plain command, it works in a full Redis. */
  async write(writes: Write[]): Promise<void> {
    await this.transact([], writes);
  }

  /** The one clock that every server and worker shares. */
  async now(): Promise<number> {
    const [seconds, micros] = await this.redis.time();
    return Number(seconds) * 1000 + Math.floor(Number(micros) / 1000);
  }
}

/** ioredis hears only a socket's first error. A TLS handshake that is cut short raises a second, which would be fatal. */
function absorbErrors({ stream }: Partial<Redis>): void {
  if (stream && !stream.listeners("error").includes(ignore)) stream.on("error", ignore);
}

function ignore(): undefined {
  return undefined;
}

/** The commands of this turn of the event loop leave in one write, and Redis syncs its file once for them all. */
function sendTogether({ status, stream }: Redis): void {
  if (status !== "ready" || stream.writableCorked > 0) return;
  stream.cork();
  setImmediate(() => stream.uncork());
}

import { once } from "node:events";
import type { Redis } from "ioredis";
import type { Logger } from "pino";
import { z } from "zod";
import type { Slot, Slots } from "../../system/slots.ts";
import { pause, type Stop } from "../../system/waiting.ts";
import type { Database } from "../redis/database.ts";
import { poolKeys } from "../redis/keys.ts";

const BLOCK_MS = 5_000;
const RETRY_MS = 500;

/** Each pool has two: one for the runs of projects, and one for discoveries and hooks. */
export type RunQueueName = `discover-${string}` | `runs-${string}`;

/** A run, with what decides its turn. The pool can read all of it, so `repo` and `subject` are keyed hashes. */
export interface RunEntry {
  queue: RunQueueName;
  id: string;
  priority: "high" | "normal" | "background";
  repo: string;
  subject: string;
}

/**
 * Under a queue's key:
 *   :<priority>                The repositories that have runs waiting, scored by their last turn
 *   :<priority>:served         The last turns of the latest 1,000 repositories
 *   :<priority>:<repo>         Its runs, scored by round. A subject has one run in each round
 *   :<priority>:<repo>:rounds  Each subject's last round
 *   :overtaken                 By priority, how many runs in a row have overtaken it
 *   :added                     A stream with the latest addition, which wakes every worker
 */
const SHARED = `
local queue = KEYS[1]
local function now()
  local time = redis.call('TIME')
  return time[1] * 1000 + time[2] / 1000
end
local function dropIfEmpty(repos, repo)
  if redis.call('EXISTS', repos .. ':' .. repo) == 1 then return end
  redis.call('ZREM', repos, repo)
  redis.call('DEL', repos .. ':' .. repo .. ':rounds')
end`;

const ADD = `${SHARED}
local repos, repo, id, subject = queue .. ':' .. ARGV[1], ARGV[2], ARGV[3], ARGV[4]
local runs = repos .. ':' .. repo
local rounds = runs .. ':rounds'
-- A fraction that keeps equals in their order of arrival.
local arrival = now() / 1e13
local isNew = not redis.call('ZSCORE', runs, id)
if isNew then
  local current = math.floor(redis.call('ZRANGE', runs, 0, 0, 'WITHSCORES')[2] or 0)
  redis.call('ZREMRANGEBYSCORE', rounds, '-inf', current)
  local round = (redis.call('ZSCORE', rounds, subject) or current) + 1
  redis.call('ZADD', rounds, round, subject)
  redis.call('ZADD', runs, round + arrival, id)
end
redis.call('ZADD', repos, 'NX', redis.call('ZSCORE', repos .. ':served', repo) or arrival, repo)
if isNew then redis.call('XADD', queue .. ':added', 'MAXLEN', 1, '*', 'run', id) end`;

const REMOVE = `${SHARED}
local repos, repo, id = queue .. ':' .. ARGV[1], ARGV[2], ARGV[3]
redis.call('ZREM', repos .. ':' .. repo, id)
dropIfEmpty(repos, repo)`;

const TAKE = `${SHARED}
local limit, inProgress, inTurn = tonumber(ARGV[1]), cjson.decode(ARGV[2]), cjson.decode(ARGV[3])
local busy = 0
for _ in pairs(inProgress) do busy = busy + 1 end
local maxOvertaken = { normal = 4, background = 100 }

-- For each priority, the repository with the least in progress on this worker. Among equals, one whose turn there
-- is not over, or else the longest wait.
local candidates = {}
for _, priority in ipairs({ 'high', 'normal', 'background' }) do
  local repos, best, least = queue .. ':' .. priority, nil, limit
  for _, list in ipairs({ inTurn, redis.call('ZRANGE', repos, 0, busy) }) do
    for _, repo in ipairs(list) do
      local count = inProgress[repo] or 0
      if count < least and redis.call('ZSCORE', repos, repo) then best, least = repo, count end
    end
  end
  if best then
    local overtaken = tonumber(redis.call('HGET', queue .. ':overtaken', priority)) or 0
    table.insert(candidates, { priority = priority, repo = best, overtaken = overtaken })
  end
end
if #candidates == 0 then return nil end

local chosen = 1
while chosen < #candidates do
  local lower = candidates[chosen + 1]
  if lower.overtaken < maxOvertaken[lower.priority] then break end
  chosen = chosen + 1
end
local repos, repo = queue .. ':' .. candidates[chosen].priority, candidates[chosen].repo
-- The first write frees memory, so a full Redis lets the rest through.
local id = redis.call('ZPOPMIN', repos .. ':' .. repo)[1]
redis.call('DEL', queue .. ':overtaken')
for at = chosen + 1, #candidates do
  redis.call('HSET', queue .. ':overtaken', candidates[at].priority, candidates[at].overtaken + 1)
end
redis.call('ZADD', repos, now(), repo)
redis.call('ZADD', repos .. ':served', now(), repo)
redis.call('ZREMRANGEBYRANK', repos .. ':served', 0, -1001)
dropIfEmpty(repos, repo)
return id and { repo, id }`;

const SCRIPTS = { addRun: ADD, removeRun: REMOVE, takeRun: TAKE };
type Scripts = Record<keyof typeof SCRIPTS, (key: string, ...args: (string | number)[]) => Promise<unknown>>;

const takenSchema = z.tuple([z.string(), z.string()]).nullable();

/**
 * The pools' queues, in which repositories take turns, and so do the subjects of one repository. BullMQ can
 * neither order jobs so, nor pass over a repository. An entry is only a wake-up: one that is lost is added again,
 * and a run that is handed out twice is still taken once.
 */
export class RunQueues {
  readonly #database: Database;
  readonly #scripts: Scripts;
  readonly #log: Logger;

  constructor(database: Database, log: Logger) {
    for (const [name, lua] of Object.entries(SCRIPTS))
      database.redis.defineCommand(name, { lua, numberOfKeys: 1 });
    this.#database = database;
    this.#scripts = database.redis as Redis & Scripts;
    this.#log = log;
  }

  /** A run that is there already keeps its place. */
  async add({ queue, priority, repo, id, subject }: RunEntry): Promise<void> {
    await this.#scripts.addRun(keyOf(queue), priority, repo, id, subject);
  }

  async remove({ queue, priority, repo, id }: RunEntry): Promise<void> {
    await this.#scripts.removeRun(keyOf(queue), priority, repo, id);
  }

  /**
   * Takes a run only when it has a slot for it, so the rest stay there for other workers. For `turnMs` after a
   * repository's turn has begun, its next run goes before those of its equals.
   */
  consume(
    queue: RunQueueName,
    slots: Slots,
    handle: (id: string, slot: Slot) => Promise<void>,
    turnMs = 0,
  ): Stop {
    const turnEnds = new Map<string, number>();
    const stopping = new AbortController();
    const inProgress = new Set<Promise<void>>();
    let wake = (): void => undefined;
    slots.on("room", () => wake());
    const stopWatching = this.#watch(queue, () => wake());

    const startNext = async (): Promise<boolean> => {
      if (slots.groupLimit === 0) return false;
      for (const [repo, end] of turnEnds) if (end <= performance.now()) turnEnds.delete(repo);
      const here = [Object.fromEntries(slots.inProgress), [...turnEnds.keys()]].map((one) =>
        JSON.stringify(one),
      );
      const taken = takenSchema.parse(await this.#scripts.takeRun(keyOf(queue), slots.groupLimit, ...here));
      if (!taken) return false;
      const [repo, id] = taken;
      if (!turnEnds.has(repo)) turnEnds.set(repo, performance.now() + turnMs);
      const slot = await slots.acquire(repo, stopping.signal);
      const work: Promise<void> = handle(id, slot)
        .catch((error: unknown) =>
          this.#log.error({ err: error, queue, id }, "Work failed; it will be tried again"),
        )
        .finally(() => {
          inProgress.delete(work);
          slot.release();
        });
      inProgress.add(work);
      return true;
    };
    const loop = async (): Promise<void> => {
      while (!stopping.signal.aborted) {
        const woken = new Promise<void>((resolve) => {
          wake = resolve;
        });
        try {
          if (!(await startNext())) await woken;
        } catch (error) {
          this.#log.debug({ err: error, queue }, "Could not take a run");
          await pause(RETRY_MS, stopping.signal);
        }
      }
    };
    const looping = loop();
    return async () => {
      stopping.abort();
      wake();
      await Promise.all([looping, stopWatching()]);
      await Promise.all(inProgress);
    };
  }

  /** Calls `onAdded` when a run is added, and every few seconds in case that was missed. */
  #watch(queue: RunQueueName, onAdded: () => void): Stop {
    const connection = this.#database.connect({
      maxRetriesPerRequest: 0,
      enableOfflineQueue: false,
      socketTimeout: 3 * BLOCK_MS,
    });
    const stopping = new AbortController();
    const onError = (error: unknown): void => this.#log.debug({ err: error, queue }, "Queue error");
    connection.on("error", onError);
    const watch = async (): Promise<void> => {
      await once(connection, "ready", { signal: stopping.signal }).catch(onError);
      let lastSeen = "0";
      while (!stopping.signal.aborted) {
        try {
          const read = await connection.xread(
            "BLOCK",
            BLOCK_MS,
            "STREAMS",
            `${keyOf(queue)}:added`,
            lastSeen,
          );
          lastSeen = read?.[0]?.[1].at(-1)?.[0] ?? lastSeen;
        } catch (error) {
          onError(error);
          await pause(RETRY_MS, stopping.signal);
        }
        onAdded();
      }
    };
    const watching = watch();
    return () => {
      stopping.abort();
      connection.disconnect();
      return watching;
    };
  }
}

function keyOf(queue: RunQueueName): string {
  const dash = queue.indexOf("-");
  return poolKeys(queue.slice(dash + 1)).queue(queue.slice(0, dash));
}

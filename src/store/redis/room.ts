import type { Redis } from "ioredis";
import { UserError } from "../../core/user-error.ts";

/** The reserve below `maxmemory` is a quarter of it, and at most this. */
const MAX_RESERVE_BYTES = 64 * 1024 * 1024;

/**
 * How much of the reserve each kind of write must leave free. A write of no kind finishes work that was accepted
 * before, such as a lease, a result or a report, and is never refused.
 */
export const RESERVE_LEFT_BY = {
  /** Plans and logs. */
  bulk: 1,
  /** What is in Redis only for a moment. So a plan can still be applied, which frees its room. */
  transfer: 0.5,
  /** Events from outside. */
  "new-work": 0,
} as const;

/** A transaction was not made, for want of room. */
export class RedisFull extends UserError {
  constructor() {
    super("Redis is full. Apply or discard some plans, or raise its maxmemory, and then try again.");
  }
}

/**
 * Redis refuses a script for want of memory only at its first write, and never refuses DEL. So all that follows
 * this line is carried out. No key has the name that it deletes.
 */
export function allowWhenFull(keyInLua: string): string {
  return `redis.call('DEL', ${keyInLua} .. ':none')`;
}

/** Lets BullMQ's scripts pass wake-ups on in a full Redis. Without them, no result would be reported. */
export function allowScriptsWhenFull(redis: Redis, key: string): void {
  const define = redis.defineCommand.bind(redis);
  redis.defineCommand = (name, script) =>
    define(name, { ...script, lua: `${allowWhenFull(JSON.stringify(key))}\n${script.lua}` });
}

/**
 * A Lua function that says whether this share of the reserve is free. For a user who may not call INFO there is only
 * Redis's own answer to a SET that changes nothing. That is a write, so it must be the script's first.
 */
export const HAS_ROOM = `
local function hasRoom(share, needed)
  local set = redis.pcall('SET', KEYS[1] .. ':none', '', 'XX')
  if type(set) == 'table' and string.find(set.err or '', 'OOM', 1, true) then return false end
  local info = share > 0 and redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then return true end
  local function bytes(name) return tonumber(string.match(info, '\\n' .. name .. ':(%d+)')) or 0 end
  local limit = bytes('maxmemory')
  local free = limit - bytes('used_memory') + bytes('mem_not_counted_for_evict')
  return limit == 0 or free - needed >= share * math.min(limit / 4, ${MAX_RESERVE_BYTES})
end`;

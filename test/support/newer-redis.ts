import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import type { Database } from "../../src/store/redis/database.ts";

/** What the tests' Valkey has and Redis 6.0 lacks. */
export const NEWER_COMMANDS = `
  blmove blmpop bzmpop clusterscan commandlog copy delifeq eval_ro evalsha_ro expiretime failover fcall fcall_ro
  function geosearch geosearchstore getdel getex hexpire hexpireat hexpiretime hgetdel hgetex hpersist hpexpire
  hpexpireat hpexpiretime hpttl hrandfield hsetex httl lcs lmove lmpop msetex pexpiretime reset sintercard smismember
  sort_ro spublish ssubscribe sunsubscribe waitaof xautoclaim zdiff zdiffstore zinter zintercard zmpop zmscore
  zrandmember zrangestore zunion`
  .trim()
  .split(/\s+/);

/** No server can be told to refuse these. They match a command's words, joined by spaces. */
const NEWER_OPTIONS = [
  /^zadd \S+ ((nx|xx|ch|incr) )*(gt|lt) /,
  /^set \S+ \S+ (.+ )?(get|exat|pxat|ifeq)( |$)/,
  /^(p?expire(at)?|z(rev)?rank) \S+ \S+ ./,
  /^([lr]pop|info) \S+ ./,
  /^zrange \S+ .+ (byscore|bylex|rev|limit)( |$)/,
  /^[hz]scan \S+ .+ (novalues|noscores)( |$)/,
  /^x(add|trim) \S+ (nomkstream|minid|maxlen ([=~] )?\d+ limit) /,
  /^xadd \S+ .*\d-\* /,
  /^x((rev)?range|pending) \S+ (.+ )?(\(|idle )/,
  /^bit(count|pos) .+ (bit|byte)$/,
  /^client (info|setinfo|capa|no-evict|no-touch|maint_notifications)( |$)/,
  /^eval #!/,
];

export function hasNewerOption(command: unknown[]) {
  const words = command.map((word) => (Buffer.isBuffer(word) ? "_" : String(word).slice(0, 40) || "_"));
  const line = words.map((word) => word.replace(/\s/g, "_").toLowerCase()).join(" ");
  return NEWER_OPTIONS.some((option) => option.test(line));
}

/** Fails each transaction that Redis 6.0 would fail. */
export function refuseNewerOptions(database: Database) {
  const transact = database.transact.bind(database);
  database.transact = async (guards, writes, options) => {
    const newer = [...guards.map(({ read }) => read), ...writes].find(hasNewerOption);
    assert(!newer, `Redis 6.0 lacks an option of this ${newer?.[0]}`);
    return transact(guards, writes, options);
  };
}

/** Sees every command that a server carries out, those of scripts included. */
export async function watchCommands(url: string) {
  const client = new Redis(url, { protocol: 2, disableClientInfo: true });
  const monitor = await client.monitor();
  const names = new Set<string>();
  const newer = new Set<string>();
  let lastEcho = "";
  monitor.on("monitor", (_time, command: string[]) => {
    const [name = "", first = ""] = command;
    names.add(name.toLowerCase());
    if (name === "echo") lastEcho = first;
    if (hasNewerOption(command)) newer.add(command.slice(0, 3).join(" "));
  });
  return {
    async seen() {
      const mark = await client.echo(randomUUID());
      await waitFor("MONITOR to catch up", () => lastEcho === mark);
      return { names: [...names], newer: [...newer] };
    },
    stop: () => [monitor.disconnect(), client.disconnect()],
  };
}

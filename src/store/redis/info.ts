import type { Redis } from "ioredis";
import { UserError } from "../../core/user-error.ts";

const OLDEST_MAJOR = 6;

export type Info = Map<string, string>;

/** Hosted services forbid CONFIG, but not INFO. It is empty for a user who may not ask. */
export async function readInfo(redis: Redis, section = "default"): Promise<Info> {
  const text = await redis.info(section).catch((error: unknown) => {
    if (replyCode(error) === "NOPERM") return "";
    throw error;
  });
  return new Map([...text.matchAll(/^(\w+):(.*)$/gm)].map(([, name = "", value = ""]) => [name, value]));
}

/** A version that is not known passes. */
export function refuseOld(name: string, version = ""): void {
  if (Number.parseInt(version, 10) < OLDEST_MAJOR) {
    throw new UserError(
      `${name} is version ${version}, and Landfall needs ${OLDEST_MAJOR}.0 or later, or Valkey. Upgrade it, or name another Redis in --redis-url.`,
    );
  }
}

export function refuseUnfit(info: Info): void {
  // Valkey has this field too. A user who may not ask has an ACL, and those came with 6.0.
  refuseOld("This Redis", info.get("redis_version"));
  if (info.get("cluster_enabled") === "1") {
    throw new UserError(
      "This Redis is in cluster mode, which Landfall does not support: each decision is one transaction over many keys, so it could use only one shard. Use a Redis with cluster mode off, and replicas for failover.",
    );
  }
  if ((info.get("server_mode") ?? info.get("redis_mode")) === "sentinel") {
    throw new UserError(
      "This address is a Sentinel's. Put it in --redis-sentinel-addresses, and give the master's name as the host of --redis-url.",
    );
  }
}

/** The ways in which this Redis is set up to lose data. */
export function risksOf(info: Info): string[] {
  const policy = info.get("maxmemory_policy") ?? "noeviction";
  const risks: string[] = [];
  if (policy !== "noeviction") {
    risks.push(
      `Redis may evict keys (maxmemory-policy is ${policy}), which would lose plans and could let two applies overlap. Set it to noeviction.`,
    );
  }
  if (info.get("aof_enabled") === "0") {
    risks.push(
      "Redis keeps no append-only file, so a restart loses the locks, plans and commands since its last snapshot, if it makes any. Set appendonly to yes.",
    );
  }
  return risks;
}

export function versionOf(info: Info): string {
  const name = ["valkey", "redis"].find((product) => info.has(`${product}_version`));
  return name ? `${name} ${info.get(`${name}_version`)}` : "an unknown version";
}

/** The code of an error that Redis answered with, such as `NOPERM`. Its protocol makes that the first word. */
export function replyCode(error: unknown): string | null {
  return error instanceof Error && error.name === "ReplyError"
    ? (error.message.split(" ", 1)[0] ?? null)
    : null;
}

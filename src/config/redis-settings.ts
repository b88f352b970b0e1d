import { z } from "zod";
import { UserError } from "../core/user-error.ts";
import { KEY_SETTINGS } from "./key-settings.ts";
import { flagName, type SettingsOf, type SettingsTable, secret, toggle, wholeNumber } from "./setting.ts";

const text = z.string();
const DEFAULT_PORT = 6379;

const host = text
  .transform((name) => (/^[\da-f.]*:.*:[\da-f.]*$/i.test(name) ? `[${name}]` : name))
  .refine(
    (name) => /^([\w.-]+|\[[\da-f:.]+\])$/i.test(name) && URL.canParse(`redis://${name}`),
    "must be a host name or an address, without a scheme or port.",
  );

/** Atlantis's way to name a Redis. */
const PARTS = {
  redisHost: { help: "Host of that Redis", schema: host.optional(), worker: true },
  redisPort: {
    help: "Its port",
    schema: wholeNumber(0, 65_535).transform((port) => port || DEFAULT_PORT),
    default: String(DEFAULT_PORT),
    worker: true,
  },
  redisDb: { help: "Its database", schema: wholeNumber(0, 2 ** 31), default: "0", worker: true },
  redisUsername: { help: "Its user", schema: text.optional(), worker: true },
  redisPassword: { ...secret("Its password"), worker: true },
  redisTlsEnabled: { ...toggle(false, "Reach it over TLS"), worker: true },
} as const satisfies SettingsTable;

export const REDIS_SETTINGS = {
  redisUrl: {
    help: "External Redis; without it the server starts its own",
    schema: text
      .refine(
        (url) => /^rediss?:\/\//.test(url) && URL.canParse(url),
        "must look like redis://user:password@host:6379/0, or rediss:// for TLS.",
      )
      .optional(),
    secret: true,
    worker: true,
  },
  ...KEY_SETTINGS,
  lockingDbType: {
    help: "Without --redis-url: boltdb for the embedded Redis, or redis for the one at --redis-host",
    schema: z.enum(["boltdb", "redis"], "must be boltdb or redis."),
    default: "boltdb",
    worker: true,
  },
  ...PARTS,
  redisInsecureSkipVerify: { ...toggle(false, "Do not check an external Redis's certificate"), worker: true },
} as const satisfies SettingsTable;

type RedisSettings = SettingsOf<typeof REDIS_SETTINGS>;

export interface ExternalRedis {
  url: string;
  skipVerify: boolean;
  encryptionKey: string;
}

/** Null if the server is to start its own. */
export function externalRedis(settings: RedisSettings): ExternalRedis | null {
  const { redisUrl, lockingDbType, encryptionKey, redisInsecureSkipVerify: skipVerify } = settings;
  if (!redisUrl && lockingDbType !== "redis") return null;
  const url = redisUrl ?? urlFromParts(settings);
  if (encryptionKey) return { url, skipVerify, encryptionKey };
  throw new UserError(
    redisUrl
      ? "--encryption-key is required with --redis-url. Make one with: openssl rand -hex 32"
      : "--encryption-key is required with --locking-db-type=redis, because Landfall keeps plans and logs there, encrypted. Make one with `openssl rand -hex 32`, keep it with your secrets, and add it as LANDFALL_ENCRYPTION_KEY. Atlantis's keys in that Redis are left alone.",
  );
}

function urlFromParts(settings: RedisSettings): string {
  const { redisHost, redisPort, redisDb, redisUsername = "", redisPassword = "", redisTlsEnabled } = settings;
  if (!redisHost) throw new UserError("--locking-db-type is redis, but --redis-host is not set. Set it.");
  const login =
    redisUsername || redisPassword
      ? `${[redisUsername, redisPassword].map(encodeURIComponent).join(":")}@`
      : "";
  return `${redisTlsEnabled ? "rediss" : "redis"}://${login}${redisHost}:${redisPort}/${redisDb}`;
}

/** A warning for each part of an address that was given and is not used. */
export function unusedRedisParts(settings: RedisSettings, isChanged: (key: string) => boolean): string[] {
  if (!settings.redisUrl && settings.lockingDbType === "redis") return [];
  const why = settings.redisUrl ? "--redis-url is the whole address" : "--locking-db-type is not redis";
  return Object.keys(PARTS)
    .filter(isChanged)
    .map((key) => `--${flagName(key)} has no effect, because ${why}.`);
}

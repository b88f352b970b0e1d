import { randomBytes } from "node:crypto";
import { mkdir, readFile, rename, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { type DataDir, isListening } from "../../system/data-dir.ts";
import { readTextIfExists } from "../../system/files.ts";
import { findProgram, outputOf } from "../../system/programs.ts";
import { supervise } from "../../system/supervisor.ts";
import { pollUntil } from "../../system/waiting.ts";
import { refuseOld } from "./info.ts";

const START_MS = 30_000;
const KEY_FILE = "encryption-key";
const SOCKET = "redis/redis.sock";
const CONFIG_FILE = "redis/redis.conf";

export interface EmbeddedRedis {
  address: { socket: string; password: string };
  /** Resolves with the end of its log if it stops. */
  stopped: Promise<string>;
  stop(): Promise<void>;
}

/** Starts a private Redis. Its supervisor shuts it down cleanly even if this process is killed. */
export async function startEmbeddedRedis(dataDir: DataDir, path: string | undefined): Promise<EmbeddedRedis> {
  const program = await findRedisProgram(path);
  const dir = join(dataDir.path, "redis");
  const socket = join(dataDir.socketPath, SOCKET);
  if (!(await pollUntil(START_MS, async () => !(await isListening(socket))))) {
    throw new UserError(
      `A Redis from an earlier start still answers on ${socket}. Stop it, then start again.`,
    );
  }
  const logDir = join(dir, "log");
  const logFile = join(logDir, `${Date.now()}.log`);
  await mkdir(logDir, { recursive: true, mode: 0o700 });

  // On most kernels a confined run can connect to the socket and read any command line, but not this file.
  const password = randomBytes(32).toString("hex");
  const configFile = join(dataDir.path, CONFIG_FILE);
  await rm(configFile, { force: true });
  await writeFile(configFile, `requirepass ${password}\n`, { mode: 0o600 });

  const options = {
    port: "0",
    unixsocket: "redis.sock",
    unixsocketperm: "600",
    appendonly: "yes",
    appendfsync: "always",
    save: "",
    loglevel: "warning",
  };
  const flags = Object.entries(options).flatMap(([name, value]) => [`--${name}`, value]);
  const redis = supervise({ argv: [program, configFile, ...flags], cwd: dir, env: {}, logFile });
  let lastLogLine: string | undefined;
  const stopped = redis.exited.then(async () => {
    lastLogLine = (await readFile(logFile, "utf8").catch(() => "")).trim().split("\n").at(-1) ?? "";
    return lastLogLine;
  });
  const stop = async (): Promise<void> => {
    redis.interrupt();
    await stopped;
    await redis.dispose();
    await rm(logDir, { recursive: true, force: true });
  };

  await pollUntil(START_MS, async () => lastLogLine !== undefined || isListening(socket));
  if (await isListening(socket)) return { address: { socket, password }, stopped, stop };
  await stop();
  throw new UserError(`The embedded Redis did not start (${lastLogLine}). Check ${dir}, or set --redis-url.`);
}

/** That of the server that runs in this data directory, or null if none does. */
export async function findEmbeddedRedis(dataDir: string): Promise<EmbeddedRedis["address"] | null> {
  const socket = join(dataDir, SOCKET);
  const password = (await readTextIfExists(join(dataDir, CONFIG_FILE)))?.trim().split(" ")[1];
  return password && (await isListening(socket)) ? { socket, password } : null;
}

export async function findRedisProgram(path: string | undefined): Promise<string> {
  const program = findProgram(["valkey-server", "redis-server"], path);
  if (!program) {
    throw new UserError(
      "--redis-url is not set and neither valkey-server nor redis-server is on PATH. Install one (apt install redis-server, dnf install valkey, or brew install valkey), or set --redis-url.",
    );
  }
  // If it cannot run at all, starting it says why.
  const banner = await outputOf({ argv: [program, "--version"], env: {}, timeoutMs: START_MS }).catch(
    () => "",
  );
  refuseOld(program, / v=(\S+)/.exec(banner)?.[1]);
  return program;
}

/** The key that is kept beside the embedded Redis, made on first use. */
export async function embeddedKey(dataDir: DataDir): Promise<string> {
  const kept = await readEmbeddedKey(dataDir.path);
  if (kept) return kept;
  const file = join(dataDir.path, KEY_FILE);
  const key = randomBytes(32).toString("hex");
  await writeFile(`${file}.new`, `${key}\n`, { mode: 0o600, flush: true });
  await rename(`${file}.new`, file);
  return key;
}

/** Null if no server has made one. It needs no claim on the directory, so it works beside a server. */
export async function readEmbeddedKey(dataDir: string): Promise<string | null> {
  const file = join(dataDir, KEY_FILE);
  const kept = await readTextIfExists(file).catch((error: unknown) => {
    throw new UserError(`${file} cannot be read (${errorMessage(error)}). Run this as the user who owns it.`);
  });
  if (kept === null) return null;
  if (/^[0-9a-f]{64}$/i.test(kept.trim())) return kept.trim();
  throw new UserError(`${file} does not hold 64 hex digits. Restore it, or set --encryption-key.`);
}

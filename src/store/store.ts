import { errorMessage, UserError } from "../core/user-error.ts";
import type { Logger } from "../system/logger.ts";
import { pollUntil, withDeadline } from "../system/waiting.ts";
import { ApplyLock } from "./apply-lock.ts";
import { AuditTrail } from "./audit-trail.ts";
import { Chores } from "./chores.ts";
import { Database, type RedisAddress, type Survey } from "./database.ts";
import { DriftResults } from "./drift.ts";
import { DriftSchedules } from "./drift-schedules.ts";
import { Findings } from "./findings.ts";
import { History } from "./history.ts";
import { Inboxes } from "./inboxes.ts";
import { keys } from "./keys.ts";
import { Letters } from "./letters.ts";
import { Logs } from "./logs.ts";
import { Outboxes } from "./outboxes.ts";
import { Pulls } from "./pulls.ts";
import { Queues } from "./queues.ts";
import { Replies } from "./replies.ts";
import { Runs } from "./runs.ts";
import { Sessions } from "./sessions.ts";
import { Vault } from "./vault.ts";
import { Workers } from "./workers.ts";

const FORMAT_VERSION = "1";
const CONNECT_MS = 10_000;

export interface Store {
  queues: Queues;
  inboxes: Inboxes;
  pulls: Pulls;
  runs: Runs;
  outboxes: Outboxes;
  letters: Letters;
  findings: Findings;
  logs: Logs;
  replies: Replies;
  applyLock: ApplyLock;
  drift: DriftResults;
  driftSchedules: DriftSchedules;
  history: History;
  audit: AuditTrail;
  workers: Workers;
  sessions: Sessions;
  chores: Chores;
  now(): Promise<number>;
  /** Null if events can be stored, and otherwise why not. */
  whyUnready(): Promise<string | null>;
  close(): void;
}

export async function openStore(address: RedisAddress, encryptionKey: string, log: Logger): Promise<Store> {
  const database = new Database(address, log);
  const vault = new Vault(encryptionKey);
  try {
    for (const risk of (await waitForRedis(database)).risks) log.warn(risk);
    await stamp(database, vault);
    await checkFormat(database, vault);
  } catch (error) {
    database.close();
    throw error;
  }
  const queues = new Queues(database, log);
  const backend = { database, vault, queues };
  const inboxes = new Inboxes(backend);
  const outboxes = new Outboxes(backend);
  const findings = new Findings(backend);
  const runs = new Runs(backend, inboxes);
  const replies = new Replies(backend);
  const history = new History(backend);
  const logs = new Logs(backend, (runId) => history.forget(runId));
  const audit = new AuditTrail(backend);
  return {
    queues,
    replies,
    findings,
    applyLock: new ApplyLock(backend, audit),
    history,
    audit,
    workers: new Workers(backend),
    sessions: new Sessions(backend),
    chores: new Chores(database),
    inboxes,
    outboxes,
    runs,
    logs,
    drift: new DriftResults(backend, logs),
    driftSchedules: new DriftSchedules(backend),
    pulls: new Pulls(backend, { inboxes, outboxes, runs, replies, history, audit, findings }),
    letters: new Letters(backend),
    now: () => database.now(),
    // It must be a write, because a full or read-only Redis still answers PING.
    whyUnready: () =>
      withDeadline(3_000, stamp(database, vault, { durable: true })).then(
        () => null,
        (error: unknown) => (database.redis.status === "ready" ? errorMessage(error) : database.lastError),
      ),
    close: () => database.close(),
  };
}

/** Throws what `openStore` would, but writes nothing. */
export async function inspectStore(
  address: RedisAddress,
  encryptionKey: string,
  log: Logger,
): Promise<Survey> {
  const database = new Database(address, log);
  try {
    const survey = await waitForRedis(database);
    if (await database.redis.exists(keys.meta)) await checkFormat(database, new Vault(encryptionKey));
    return survey;
  } finally {
    database.close();
  }
}

async function waitForRedis(database: Database): Promise<Survey> {
  const connected = (): boolean => database.isConnected;
  await pollUntil(
    CONNECT_MS,
    async () => connected() || /WRONGPASS|NOAUTH|certificate/.test(database.lastError),
  );
  // A Redis that is loading its data accepts the connection, and may need much longer.
  await pollUntil(10 * CONNECT_MS, async () => database.redis.status !== "connect");
  if (database.redis.status === "ready") await pollUntil(CONNECT_MS, async () => connected());
  if (connected()) return database.survey();
  throw new UserError(
    `Cannot reach Redis (${database.lastError}). Check --redis-url or the other --redis settings, and that Redis is running.`,
  );
}

/** Marks an empty Redis as ours. */
function stamp(database: Database, vault: Vault, how?: { durable: boolean }): Promise<boolean> {
  return database.transact(
    [],
    [
      ["HSETNX", keys.meta, "format", FORMAT_VERSION],
      ["HSETNX", keys.meta, "key", vault.keyId],
    ],
    how,
  );
}

async function checkFormat(database: Database, vault: Vault): Promise<void> {
  const [format, keyId] = await database.redis.hmget(keys.meta, "format", "key");
  if (format !== FORMAT_VERSION) {
    throw new UserError(
      `Redis holds data in format ${format}, and this Landfall reads format ${FORMAT_VERSION}. Upgrade Landfall.`,
    );
  }
  if (keyId !== vault.keyId) {
    throw new UserError(
      "--encryption-key is not the key that the data in Redis was written with. Use that key.",
    );
  }
}

import { createHmac } from "node:crypto";
import type { Logger } from "pino";
import type { Stop } from "../system/waiting.ts";
import { StorePart } from "./context.ts";
import { Cipher, hashingKey, type KeyRing } from "./crypto/cipher.ts";
import { rotateKeys } from "./crypto/rotation.ts";
import { checkData, markInUse } from "./format.ts";
import { Inboxes } from "./mailbox/inboxes.ts";
import { Notifications } from "./mailbox/notifications.ts";
import { Outboxes } from "./mailbox/outboxes.ts";
import { Queues } from "./mailbox/queues.ts";
import { Replies } from "./mailbox/replies.ts";
import { ApplyLock } from "./records/apply-lock.ts";
import { AuditTrail } from "./records/audit-trail.ts";
import { Deployments } from "./records/deployments.ts";
import { DriftResults } from "./records/drift.ts";
import { DriftSchedules } from "./records/drift-schedules.ts";
import { Findings } from "./records/findings.ts";
import { HeadInputsStore } from "./records/head-inputs.ts";
import { History } from "./records/history.ts";
import { Locks } from "./records/locks.ts";
import { Logs } from "./records/logs.ts";
import { Outages } from "./records/outages.ts";
import { PeriodicJobs } from "./records/periodic-jobs.ts";
import { PlanChunks } from "./records/plan-chunks.ts";
import { ReloadFailures } from "./records/reload-failures.ts";
import { RescuedStates } from "./records/rescued-states.ts";
import { Sessions } from "./records/sessions.ts";
import { SigningKeys } from "./records/signing-keys.ts";
import { States } from "./records/states.ts";
import { RecentWebhooks } from "./records/webhooks.ts";
import { Workers } from "./records/workers.ts";
import { connectTo, whyUnready } from "./redis/connect.ts";
import { Database, hasRoom, type RedisAddress, type RedisStatus } from "./redis/database.ts";
import { keys } from "./redis/keys.ts";

/** What servers have. Workers have a `PoolStore`. */
export class Store extends StorePart {
  readonly inboxes = new Inboxes(this);
  readonly outboxes = new Outboxes(this);
  readonly notifications = new Notifications(this);
  readonly replies = new Replies(this);
  readonly states = new States(this);
  readonly locks = new Locks(this);
  readonly history = new History(this);
  readonly logs = new Logs(this, (runId) => this.history.forget(runId));
  readonly planChunks = new PlanChunks(this);
  readonly audit = new AuditTrail(this);
  readonly applyLock = new ApplyLock(this);
  readonly rescuedStates = new RescuedStates(this);
  readonly deployments = new Deployments(this);
  readonly headInputs = new HeadInputsStore(this);
  readonly findings = new Findings(this);
  readonly drift = new DriftResults(this, this.logs);
  readonly driftSchedules = new DriftSchedules(this);
  readonly workers = new Workers(this);
  readonly webhooks = new RecentWebhooks(this);
  readonly reloadFailures = new ReloadFailures(this);
  readonly signingKeys = new SigningKeys(this);
  readonly sessions = new Sessions(this);
  readonly periodicJobs = new PeriodicJobs(this);
  readonly outages = new Outages(this);
  readonly #hashKey: Buffer;

  constructor(database: Database, cipher: Cipher, hashKey: Buffer, log: Logger) {
    const keyedHash = (text: string): string =>
      createHmac("sha256", hashKey).update(text).digest("base64url");
    super({ database, cipher, queues: new Queues(database, log), keyedHash });
    this.#hashKey = hashKey;
  }

  /** Encrypts old values with the present key, once no server uses the previous keys. */
  rotateKeys(log: Logger): Stop {
    return rotateKeys(this, () => markInUse(this.database, this.cipher, this.#hashKey), log);
  }

  now(): Promise<number> {
    return this.database.now();
  }

  /** Null if events can be stored, and otherwise why not. */
  whyUnready(): Promise<string | null> {
    const { database, cipher } = this;
    const probe = (): Promise<boolean> =>
      database.transact([hasRoom("new-work")], [["SET", keys.probe, 1, "PX", 1_000]], { durable: true });
    return whyUnready(database, markInUse(database, cipher, this.#hashKey).then(probe));
  }

  close(): void {
    this.database.close();
  }
}

export function openStore(address: RedisAddress, ring: KeyRing, log: Logger): Promise<Store> {
  const database = new Database(address, log);
  const cipher = new Cipher(ring);
  return connectTo(database, async ({ risks }) => {
    for (const risk of risks) log.warn(risk);
    for (;;) {
      const key = (await checkData(database, cipher)) ?? hashingKey(ring[0]);
      if (await markInUse(database, cipher, key)) return new Store(database, cipher, key, log);
    }
  });
}

/** Throws what `openStore` would, but writes nothing. `read` must not either. */
export function inspectStore<T>(
  address: RedisAddress,
  ring: KeyRing,
  log: Logger,
  read: (status: RedisStatus, store: Store) => T | Promise<T>,
): Promise<T> {
  const database = new Database(address, log);
  return connectTo(database, async (status) => {
    const cipher = new Cipher(ring);
    const hashKey = (await checkData(database, cipher)) ?? hashingKey(ring[0]);
    const found = await read(status, new Store(database, cipher, hashKey, log));
    database.close();
    return found;
  });
}

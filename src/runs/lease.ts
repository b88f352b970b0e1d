import { randomUUID } from "node:crypto";
import { hostname } from "node:os";
import { changesState } from "../core/commands/action.ts";
import type { IssuedToken, Job, RepositoryAccess } from "../core/jobs.ts";
import { lockKey } from "../core/projects/project.ts";
import type { Run, RunOutput, RunResult, RunStart, StopMode } from "../core/runs.ts";
import { UserError } from "../core/user-error.ts";
import type { PoolStore } from "../store/pool-store.ts";
import { splitLog } from "../store/records/logs.ts";
import { exists, type Guard, hasRoom, type Write } from "../store/redis/database.ts";
import { type PoolKeys, RETENTION_SECONDS } from "../store/redis/keys.ts";
import { KeyedMutex } from "../system/keyed-mutex.ts";
import { GRACE_SECONDS } from "../system/supervisor.ts";
import { pause } from "../system/waiting.ts";
import type { LookupAnswer } from "./lookups.ts";
import type { TokenAnswer } from "./tokens.ts";
import { inputsOf, Transfer } from "./transfer.ts";

/** A worker that has not renewed a run for this long counts as lost. */
export const LEASE_MS = 15_000;
/** The Terraform of a lost worker may go on stopping for this long. */
export const APPLY_LEASE_MS = LEASE_MS + GRACE_SECONDS * 1000;
const ANSWER_MS = 90_000;
const NO_ANSWER = `no server answered within ${ANSWER_MS / 1000} seconds`;
/** A server may have been lost with the question. */
const ASK_AGAIN_MS = 10_000;
const POLL_MS = 20;

/** One worker's hold on a run that is allowed to start. Once the run has ended, nothing more is stored for it. */
export type RunLease = TakenRun & { job: Job };

/** The lock key of the directory and workspace whose state the run changes, if it changes any. */
export function lockKeyChangedBy(run: Run): string | null {
  return "project" in run && changesState(run.kind) ? lockKey(run.subject.repo, run.project) : null;
}

/** A run as the worker that owns it sees it. It touches no key outside its pool's. */
export class TakenRun {
  readonly transfer: Transfer;
  readonly #store: PoolStore;
  readonly #id: string;
  readonly #parts: ReturnType<PoolKeys["run"]>;
  readonly #owner = randomUUID();
  readonly #questions = new KeyedMutex();
  /** The key of the lease on the directory and workspace whose state it changes. */
  #targetLease: string | null = null;
  #hasClaimed = false;
  /** The plans that it may ask a server for. */
  #onRequest: string[] = [];

  constructor(store: PoolStore, runId: string) {
    this.#store = store;
    this.#id = runId;
    this.#parts = store.keys.run(runId);
    this.transfer = new Transfer(store, this.#parts.transfer, (guards, writes) =>
      store.database.transact([...this.#owned(), ...guards], [...writes, ...this.#wakeServer()]),
    );
  }

  /** Makes this worker the run's owner, and asks the servers for permission to start. It succeeds once per run. */
  async take(): Promise<boolean> {
    const { queued, job, owner, stop, start } = this.#parts;
    const started: RunStart = { at: await this.#store.database.now(), worker: hostname() };
    return this.#store.database.transact(
      // Format 1 wrote `job` when it queued a run. It is deleted, or it would look like permission to start.
      [{ read: ["EXISTS", queued, job], equals: 1 }, exists(owner, 0), exists(stop, 0)],
      [
        ["DEL", job],
        ["SET", queued, 1],
        ["SET", owner, this.#owner],
        this.#put(start, started),
        this.#renewal(),
        ...this.#wakeServer(),
      ],
    );
  }

  /** Renews the lease of a run that waits to start. A server may have been lost with its request. */
  async askAgain(): Promise<void> {
    await this.#write([this.#renewal(), ...this.#wakeServer()]);
  }

  /** Throws `Unreadable` if the job is damaged. */
  async readAnswer(): Promise<RunLease | "waiting" | "ended"> {
    const { database, cipher, keys } = this.#store;
    const [encrypted, owner] = await database.redis.mgetBuffer(this.#parts.job, this.#parts.owner);
    if (String(owner) !== this.#owner) return "ended";
    if (!encrypted) return "waiting";
    const job = cipher.decrypt<Job>(this.#parts.job, encrypted);
    const target = lockKeyChangedBy(job.run);
    this.#targetLease = target && keys.applying(target);
    this.#onRequest = inputsOf(job.run).onRequest;
    return Object.assign(this, { job });
  }

  /** Says "lost" once the run has been ended without this worker. */
  async renew(): Promise<"held" | "lost" | StopMode> {
    await this.#changeTargetLease("PEXPIRE", APPLY_LEASE_MS);
    if (!(await this.#write([this.#renewal()], this.#hasClaimed))) return "lost";
    return ((await this.#store.database.redis.get(this.#parts.stop)) as StopMode | null) ?? "held";
  }

  /** A plan, the hook files or the rescued state that the run was given. Null if the server no longer had it. */
  async readPlan(planId: string, signal?: AbortSignal): Promise<Buffer | null> {
    if (this.#onRequest.includes(planId)) return this.transfer.copy(planId, signal);
    const { database, cipher, keys } = this.#store;
    const key = keys.input(this.#id, planId);
    const encrypted = await database.redis.getBuffer(key);
    return encrypted && cipher.decryptBytes(key, encrypted);
  }

  /** Asks a server whether the run may fetch from this git address with the forge's token. */
  async lookUpRepository(address: string, signal?: AbortSignal): Promise<RepositoryAccess> {
    const { lookup, lookupAnswer } = this.#parts;
    const isAnswer = (answer: LookupAnswer): boolean => answer.address === address;
    const answer = await this.#ask(lookup, address, lookupAnswer, isAnswer, signal);
    return answer?.access ?? { outcome: "unknown", reason: NO_ANSWER };
  }

  /** New tokens from a server, one for each of the job's identities. */
  async requestTokens(signal?: AbortSignal): Promise<IssuedToken[]> {
    const { tokenRequest, tokens } = this.#parts;
    const id = randomUUID();
    const answer = await this.#ask(
      tokenRequest,
      id,
      tokens,
      ({ request }: TokenAnswer) => request === id,
      signal,
    );
    if (answer && "tokens" in answer) return answer.tokens;
    throw new UserError(answer?.refusal ?? `The run has ended, or ${NO_ANSWER}.`);
  }

  /**
   * Deletes the run's copy of the plan, and takes the lease on its directory and workspace.
   * Only the caller that gets "claimed" may change state. Only an apply has a plan.
   * If it throws, the claim may have been made but not replicated, and can be asked for again.
   */
  async claimPlan(planId: string | null): Promise<"claimed" | "stopped" | "gone" | "busy"> {
    const { database, keys } = this.#store;
    const lease = this.#targetLease;
    if (!lease) throw new Error("Only a change of state makes a claim");
    const plans = planId === null ? [] : [keys.input(this.#id, planId)];
    const stored = plans.map((key) => exists(key, 1));
    // A failover may have lost the server's permission, and the job with it.
    const wanted = [...this.#owned(), exists(this.#parts.job, 1), exists(this.#parts.stop, 0)];
    const free = [exists(lease, 0), exists(this.#parts.busy, 0)];
    const claim: Write[] = [
      ...plans.map((key) => ["UNLINK", key]),
      ["SET", lease, this.#owner, "PX", APPLY_LEASE_MS],
      this.#renewal(),
    ];
    const mine: Guard = { read: ["GET", lease], equals: this.#owner };
    this.#hasClaimed =
      (await database.transact([...wanted, ...stored, ...free], claim, { durable: true })) ||
      (await database.transact([...wanted, mine], [this.#renewal()], { durable: true }));
    if (this.#hasClaimed) return "claimed";
    if (!(await database.transact(wanted, []))) return "stopped";
    return (await database.transact(stored, [])) ? "busy" : "gone";
  }

  /** Throws `RedisFull`, unless the text is the short end of a log that had to be cut. */
  async appendLog(text: string, { isShortEnd = false } = {}): Promise<void> {
    const { log } = this.#parts;
    const encrypt = (chunk: string): Buffer => this.#store.cipher.encryptBytes(log, Buffer.from(chunk));
    await this.#store.database.transact(
      [...this.#owned(), ...(isShortEnd ? [] : [hasRoom("bulk")])],
      [...splitLog(text)].map((chunk) => ["RPUSH", log, encrypt(chunk)]),
    );
  }

  async saveOutput(output: RunOutput): Promise<void> {
    await this.#write([this.#put(this.#parts.output, output)]);
  }

  /** Reports the result, with the plan that it made. False if the run had been ended already. */
  async finish(result: RunResult, plan?: Buffer): Promise<boolean> {
    const parts = this.#parts;
    // While a state is only on this worker's disk, nothing else may keep the next apply from starting.
    const { files, receipt } = this.#store.keys.stateUpload(this.#id);
    const isUnsent = result.leftState && !(await this.#store.database.redis.exists(files, receipt));
    if (!isUnsent) await this.#changeTargetLease("DEL");
    const planWrites = plan ? [["SET", parts.plan, this.#store.cipher.encryptBytes(parts.plan, plan)]] : [];
    const { uploadedCount } = this.transfer;
    const chunks = plan && uploadedCount > 0 ? [this.#put(parts.chunkCount, uploadedCount)] : [];
    return this.#write(
      [...planWrites, ...chunks, this.#put(parts.result, result), ...this.#wakeServer()],
      this.#hasClaimed,
    );
  }

  /** Puts a question to the servers. Null if none answers in time, or the run has ended. */
  #ask<Answer>(
    key: string,
    question: string,
    answerKey: string,
    isAnswer: (answer: Answer) => boolean,
    signal: AbortSignal | undefined,
  ): Promise<Answer | null> {
    const { database, cipher } = this.#store;
    return this.#questions.runExclusive(key, async () => {
      const deadline = Date.now() + ANSWER_MS;
      for (let askedAt = 0; Date.now() < deadline; await pause(POLL_MS, signal)) {
        signal?.throwIfAborted();
        if (Date.now() - askedAt > ASK_AGAIN_MS) {
          askedAt = Date.now();
          if (!(await this.#write([["DEL", answerKey], this.#put(key, question), ...this.#wakeServer()])))
            break;
        }
        const encrypted = await database.redis.getBuffer(answerKey);
        const answer = encrypted && cipher.decrypt<Answer>(answerKey, encrypted);
        if (answer && isAnswer(answer)) return answer;
      }
      return null;
    });
  }

  /** After a claim, writes wait for a replica. So a stale master cannot keep alive an apply that the new master ended. */
  #write(writes: Write[], durable = false): Promise<boolean> {
    return this.#store.database.transact(this.#owned(), writes, { durable });
  }

  /** That lease outlives a run that a server has ended. Only its own worker, or time, ends it. */
  async #changeTargetLease(command: string, ...args: number[]): Promise<void> {
    const lease = this.#targetLease;
    if (lease)
      await this.#store.database.transact(
        [{ read: ["GET", lease], equals: this.#owner }],
        [[command, lease, ...args]],
      );
  }

  #owned(): Guard[] {
    return [{ read: ["GET", this.#parts.owner], equals: this.#owner }, exists(this.#parts.result, 0)];
  }

  #renewal(): Write {
    return ["SET", this.#parts.alive, 1, "PX", LEASE_MS];
  }

  #wakeServer(): Write[] {
    const { wakeUps } = this.#store.keys;
    return [
      ["RPUSH", wakeUps, this.#id],
      ["EXPIRE", wakeUps, RETENTION_SECONDS],
    ];
  }

  #put(key: string, value: unknown): Write {
    return ["SET", key, this.#store.cipher.encrypt(key, value)];
  }
}

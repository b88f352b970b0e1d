/** The braces keep every key in one Redis Cluster slot, as the transactions need. */
export const PREFIX = "{landfall}";

/** The servers' keys. No worker needs any of them. The key strings are part of the stored format, so some use older words. */
export const keys = {
  /** Hash: the format version, the ids of the encryption keys in use, and the encrypted key that hashes names. */
  meta: `${PREFIX}:meta`,
  /** Written only to see that writes work. */
  probe: `${PREFIX}:probe`,
  /** Sorted set of `queue id`, scored by when to look at it again. */
  pending: `${PREFIX}:pending`,
  /** Hash: lock key to lock. */
  locks: `${PREFIX}:locks`,
  /** Sorted set of run ids that have a log, oldest first, and the bytes that they hold. */
  logIndex: `${PREFIX}:logs`,
  logSizes: `${PREFIX}:log-sizes`,
  delivery: (subject: string, id: string): string => `${PREFIX}:delivery:${subject}:${id}`,
  /** List of a subject's events that are yet to be handled. */
  inbox: (subject: string): string => `${PREFIX}:inbox:${subject}`,
  /** How often the event that arrived at this time has failed. */
  failures: (subject: string, at: number): string => `${PREFIX}:failures:${subject}:${at}`,
  /** Lists of the latest webhooks, and of what came of those that were queued. */
  webhooks: (list: string): string => `${PREFIX}:webhooks:${list}`,
  /** List of the latest events that could not be handled. */
  setAside: `${PREFIX}:set-aside`,
  /** List: the fields of a repository that transactions have lately changed in that hash, with a version after each transaction. */
  changes: (hash: string, repo: string): string => `${hash}:changes:${repo}`,
  /** List: a subject's state and then its changes, each followed by a version. Earlier releases stored one string. */
  state: (subject: string): string => `${PREFIX}:state:${subject}`,
  /** Hash of reports that are yet to be delivered. */
  outbox: (subject: string): string => `${PREFIX}:outbox:${subject}`,
  /** The lease of the one server that is delivering an outbox. */
  reporting: (subject: string): string => `${PREFIX}:reporting:${subject}`,
  /** When a server last worked on a periodic job. */
  periodicJob: (name: string): string => `${PREFIX}:chore:${name}`,
  /** Hash: `seenAt`, when a server last ran, and `outageAt`, a time within the latest outage. */
  outages: `${PREFIX}:outages`,
  /** Hash of the notifications that are yet to be sent to one destination. */
  notifications: (to: string): string => `${PREFIX}:letters:${to}`,
  /** Hash of the comments that have been posted. */
  comments: (subject: string): string => `${PREFIX}:comments:${subject}`,
  /** Hash: `job`, `pool` and `start`, until the run has ended. */
  run: (id: string): string => `${PREFIX}:run:${id}`,
  /** Hash: the `pool` and `run` that were last sent to change the state of a directory and workspace. */
  target: (lock: string): string => `${PREFIX}:place:${lock}`,
  /** Sorted set of `kind id`: the runs on a directory and workspace, scored by until when they may hold its backend's lock. */
  stateLockUsers: (lock: string): string => `${PREFIX}:state-lock-users:${lock}`,
  /** Set once a pull request has been told that a pool has no worker. */
  noWorkerNotice: (subject: string, pool: string): string => `${PREFIX}:unserved:${subject}:${pool}`,
  /** The answer to an API run, until its caller takes it. */
  reply: (id: string): string => `${PREFIX}:reply:${id}`,
  /** Hash: a server's id to why its last reload failed. */
  reloadFailures: `${PREFIX}:reload-failures`,
  /** The token issuer's keys. */
  signingKeys: `${PREFIX}:signing-keys`,
  /** Set while all applies are stopped. */
  applyLock: `${PREFIX}:apply-lock`,
  /** The drift result of one repository and ref, and a sorted set of those, oldest first. */
  drift: (name: string): string => `${PREFIX}:drift-result:${name}`,
  driftIndex: `${PREFIX}:drift-results`,
  /** Hashes: the drift schedules, and the repositories that webhooks and API runs have shown. */
  driftSchedules: `${PREFIX}:drift-schedules`,
  repos: `${PREFIX}:repos`,
  /** Hash: project id to its latest policy verdicts. The index holds these keys, scored by when they were written. */
  findings: (origin: string): string => `${PREFIX}:findings:${origin}`,
  findingsIndex: `${PREFIX}:findings`,
  /** Sorted set of the repositories that the forge does not show, scored by when it was last asked. */
  hiddenRepos: `${PREFIX}:hidden-repos`,
  /** Hash: `bundle`, `chunks` if it has any, and `lentTo` while an apply has a copy that it can claim. */
  plan: (id: string): string => `${PREFIX}:plan:${id}`,
  /** Hash: the ids of a large plan's chunks, each under a keyed hash. */
  planChunks: (id: string): string => `${PREFIX}:plan-chunks:${id}`,
  /** Set of the runs that have a copy of a large plan. */
  planReaders: (id: string): string => `${PREFIX}:plan-readers:${id}`,
  /** Sorted set of the plans that hold chunks, scored by when to see whether they still need them. */
  chunkedPlans: `${PREFIX}:chunked-plans`,
  /** One chunk, and the set of the plans that hold it. */
  chunk: (id: string): string => `${PREFIX}:chunk:${id}`,
  chunkHolders: (id: string): string => `${PREFIX}:chunk-holders:${id}`,
  /** Hash: the diff of one head of a pull request, and the version of each project there. */
  headInputs: (subject: string, head: string): string => `${PREFIX}:head-inputs:${subject}:${head}`,
  /** Hash: a keyed hash of a repository and project, to what is deployed of it. */
  deployments: `${PREFIX}:deployments`,
  /** Hash: a repository's key to the records of its rescued states. */
  rescuedStates: `${PREFIX}:rescued-states`,
  /** Hash: the files of one run's rescued state, each under a keyed hash of its path. A large one is in parts. */
  rescuedFiles: (id: string): string => `${PREFIX}:rescued-files:${id}`,
  /** Says which pool may upload a run's state. */
  uploadPermit: (id: string): string => `${PREFIX}:upload-permit:${id}`,
  /** List of an ended run's log chunks. */
  log: (id: string): string => `${PREFIX}:log:${id}`,
  /** Hash: id to entry, of the runs' history or of the audit trail. */
  journal: (name: string): string => `${PREFIX}:journal:${name}`,
  /** Sorted set of the entries that have one term. */
  journalIndex: (name: string, term: string): string => `${PREFIX}:journal:${name}:${term}`,
  /** Hash: the entries' summaries, in blocks that are named by their last position and their size. */
  journalSummaries: (name: string): string => `${PREFIX}:journal-summaries:${name}`,
  /** Hash: what has become known of a run since it was queued. It goes into the history when the run ends. */
  runNotes: (id: string): string => `${PREFIX}:run-notes:${id}`,
  session: (id: string): string => `${PREFIX}:session:${id}`,
  output: (id: string): string => `${PREFIX}:output:${id}`,
} as const;

/** All that a pool has of one run. */
const RUN_PARTS = [
  /** Set while the run is there to be taken, and kept by the worker that takes it. */
  "queued",
  /** Set when the run is allowed to start. */
  "job",
  /** Set if another run may still be changing the state that this run is to change. */
  "busy",
  /** Set once the run is asked to stop. */
  "stop",
  "owner",
  "start",
  /** Expires unless the run's worker renews it. */
  "alive",
  /** A git address that the worker has asked about, and the server's answer. */
  "lookup",
  "lookupAnswer",
  /** The id of the worker's request for the run's tokens, and the server's answer. */
  "tokenRequest",
  "tokens",
  /** Hash: the worker's `request` or a server's `answer`, with a few chunks of a plan under their numbers. */
  "transfer",
  /** List of chunks. One that has moved to the servers is left empty. */
  "log",
  "output",
  "plan",
  /** How many different chunks the servers have taken for that plan. */
  "chunkCount",
  "result",
] as const;

/** All that a pool's workers read or write. */
export interface PoolKeys {
  prefix: string;
  /** JSON: the format version, and the ids of the pool's keys. */
  meta: string;
  /** List of the runs that need a server: they ask to start, or have a result. */
  wakeUps: string;
  /** The start of the keys of one of its two queues, which mailbox/run-queues.ts lists. */
  queue(name: string): string;
  /** Expires unless some worker renews it. */
  hasWorker: string;
  /** Takes the writes that show whether Redis takes any. */
  probe: string;
  /** A worker's last heartbeat. */
  worker(id: string): string;
  run(id: string): Record<(typeof RUN_PARTS)[number], string>;
  /** One run's copy of a plan, or of hook files. */
  input(runId: string, planId: string): string;
  /** The lease on a directory and workspace while an apply may be changing its state. */
  applying(lock: string): string;
  /** Set of the runs whose state files wait for a server. */
  stateUploads: string;
  /** A run's state files on their way to the servers, a hash of the large ones' parts, and a server's answer. All may come after its end. */
  stateUpload(runId: string): { files: string; parts: string; receipt: string };
}

export function poolKeys(pool: string): PoolKeys {
  const prefix = `${PREFIX}:pool:${pool}`;
  return {
    prefix,
    meta: `${prefix}:meta`,
    wakeUps: `${prefix}:bell`,
    queue: (name) => `${prefix}:queue:${name}`,
    hasWorker: `${prefix}:staffed`,
    probe: `${prefix}:probe`,
    worker: (id) => `${prefix}:worker:${id}`,
    run: (id) =>
      Object.fromEntries(RUN_PARTS.map((part) => [part, `${prefix}:run:${id}:${part}`])) as ReturnType<
        PoolKeys["run"]
      >,
    input: (runId, planId) => `${prefix}:run:${runId}:input:${planId}`,
    applying: (lock) => `${prefix}:applying:${lock}`,
    stateUploads: `${prefix}:state-uploads`,
    stateUpload: (runId) => ({
      files: `${prefix}:state-upload:${runId}`,
      parts: `${prefix}:state-parts:${runId}`,
      receipt: `${prefix}:state-receipt:${runId}`,
    }),
  };
}

/** Null for a key of the servers'. */
export function poolOfKey(key: string): string | null {
  const [, space, pool] = key.split(":");
  return space === "pool" ? (pool ?? null) : null;
}

/** What a value is bound to if it must stay in its own field of a hash. */
export function fieldContext(key: string, field: string): string {
  return `${key} ${field}`;
}

/** How long plans, logs, delivery ids and idle pull requests are kept. */
export const RETENTION_SECONDS = 30 * 24 * 60 * 60;

/** The braces keep every key in one Redis Cluster slot, as the transactions need. */
export const PREFIX = "{landfall}";

export const keys = {
  /** Hash: the format version and the id of the encryption key. */
  meta: `${PREFIX}:meta`,
  /** Sorted set of `queue id`, scored by when to look at it again. */
  pending: `${PREFIX}:pending`,
  /** Hash: lock key to JSON. */
  locks: `${PREFIX}:locks`,
  /** Sorted set of run ids that have a log, oldest first, and the bytes that they hold. */
  logIndex: `${PREFIX}:logs`,
  logSizes: `${PREFIX}:log-sizes`,
  delivery: (pull: string, id: string): string => `${PREFIX}:delivery:${pull}:${id}`,
  /** List of a pull request's events that are yet to be handled. */
  inbox: (pull: string): string => `${PREFIX}:inbox:${pull}`,
  state: (pull: string): string => `${PREFIX}:state:${pull}`,
  /** Hash of reports that are yet to be delivered. */
  outbox: (pull: string): string => `${PREFIX}:outbox:${pull}`,
  /** The lease of the one server that is delivering an outbox. */
  reporting: (pull: string): string => `${PREFIX}:reporting:${pull}`,
  /** When a server last worked on a periodic chore. */
  chore: (name: string): string => `${PREFIX}:chore:${name}`,
  /** Hash of the notifications that are yet to be sent to one destination. */
  letters: (to: string): string => `${PREFIX}:letters:${to}`,
  /** Hash of the comments that have been posted. */
  comments: (pull: string): string => `${PREFIX}:comments:${pull}`,
  /** Hash: `job`, and `owner`, `worker` and `startedAt` once it has started. */
  run: (id: string): string => `${PREFIX}:run:${id}`,
  /** Expires unless the run's worker renews it. */
  alive: (id: string): string => `${PREFIX}:alive:${id}`,
  /** Set once a run is asked to stop. */
  stop: (id: string): string => `${PREFIX}:stop:${id}`,
  /** The lease on a directory and workspace while an apply may be changing its state. */
  applying: (lock: string): string => `${PREFIX}:applying:${lock}`,
  /** The answer to an API call, until its caller takes it. */
  reply: (id: string): string => `${PREFIX}:reply:${id}`,
  /** Set while all applies are stopped. */
  applyLock: `${PREFIX}:apply-lock`,
  /** The drift result of one repository and ref, and a sorted set of those, oldest first. */
  drift: (name: string): string => `${PREFIX}:drift-result:${name}`,
  driftIndex: `${PREFIX}:drift-results`,
  /** Hashes: the drift schedules, and the repositories that webhooks and calls have shown. */
  driftSchedules: `${PREFIX}:drift-schedules`,
  repos: `${PREFIX}:repos`,
  /** Hash: project id to its latest policy verdicts. The index holds these keys, scored by when they were written. */
  findings: (origin: string): string => `${PREFIX}:findings:${origin}`,
  findingsIndex: `${PREFIX}:findings`,
  plan: (id: string): string => `${PREFIX}:plan:${id}`,
  /** List of a run's log chunks. */
  log: (id: string): string => `${PREFIX}:log:${id}`,
  /** Hash: id to entry, of the runs' history or of the audit trail. */
  journal: (name: string): string => `${PREFIX}:journal:${name}`,
  /** Sorted set of the entries that have one term. */
  journalIndex: (name: string, term: string): string => `${PREFIX}:journal:${name}:${term}`,
  /** A worker's last heartbeat. */
  worker: (pool: string, id: string): string => `${PREFIX}:worker:${pool}:${id}`,
  session: (id: string): string => `${PREFIX}:session:${id}`,
  output: (id: string): string => `${PREFIX}:output:${id}`,
} as const;

/** How long plans, logs, delivery ids and idle pull requests are kept. */
export const RETENTION_SECONDS = 30 * 24 * 60 * 60;

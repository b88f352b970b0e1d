/** What one task may use. */
export interface Limits {
  /** Of processor time, so that neither a busy machine nor waiting for a callback counts. */
  seconds: number;
  /** By which the child may grow, with WebAssembly's memory and buffers. What it has cached does not count. */
  megabytes: number;
}

/** Functions that stay in the parent, and that a task may call. */
export type Callbacks = Record<string, (...args: never[]) => Promise<unknown>>;

export interface Failure {
  message: string;
  stack?: string;
  isUserError: boolean;
  /** Set if a callback threw it. The parent then throws the original. */
  callId?: number;
}

export type ToChild =
  | { type: "task"; name: string; input: unknown; callbacks: string[] }
  | { type: "return"; callId: number; value?: unknown; failure?: Failure };

export type ToParent =
  | { type: "ready" }
  | { type: "call"; callId: number; name: string; args: unknown[] }
  | { type: "end"; value?: unknown; failure?: Failure; isTooLarge?: true; residentBytes: number };

/** What the watchdog writes to the parent, as a line of JSON. */
export interface Report {
  /** The file or project that the task is at. Empty if it has named none. */
  subject: string;
  exceeded?: keyof Limits;
}

export const REPORTS_FD = 3;

/** What a child's two threads share. */
export interface Progress {
  /** The number of the task under way, or 0. */
  task: Int32Array;
  /** In UTF-8, up to a NUL. */
  subject: Uint8Array;
}

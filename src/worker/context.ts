import type { Logger } from "pino";
import type { RunResult } from "../core/runs.ts";
import type { RunLease } from "../runs/lease.ts";
import type { HttpClient } from "../system/http-client.ts";
import type { KeyedMutex } from "../system/keyed-mutex.ts";
import type { WaitFor } from "../system/slots.ts";
import type { Commands } from "./executor/commands.ts";
import type { Executor } from "./executor/executor.ts";
import type { Executors } from "./executor/executors.ts";
import type { Transcript } from "./executor/transcript.ts";
import type { CachedCheckouts } from "./git/cached-checkouts.ts";
import type { MirrorRequest, Mirrors } from "./git/mirrors.ts";
import type { Parser, Parsers } from "./parser/parser.ts";
import type { RunDirs } from "./run-dirs.ts";
import type { ProviderStore } from "./terraform/provider-store.ts";
import type { ToolInstaller } from "./terraform/tool-installer.ts";

/** What all the runs of one worker share, with the settings as they were when one began. */
export interface WorkerContext {
  http: HttpClient;
  dataDir: string;
  /** What runs inherit, but for the variables that hold one of `secrets`. It has none of Landfall's own settings. */
  environment: Record<string, string>;
  /** Landfall's own secrets. No run inherits them, and they are masked if one prints them. */
  secrets: string[];
  /** Tells of the secrets that a reload brings, until the returned function is called. */
  onNewSecrets(listener: (secrets: readonly string[]) => void): () => void;
  executors: Executors;
  mirrors: Mirrors;
  cachedCheckouts: CachedCheckouts;
  /** Keyed by a checkout's folder. */
  checkoutMutex: KeyedMutex;
  tools: ToolInstaller;
  providers: ProviderStore;
  parsers: Parsers;
  runTimeoutMs: number;
  minFreeBytes: number;
  log: Logger;
}

/** What one run with a checkout has to itself. */
export interface RunContext extends MirrorRequest {
  signal: AbortSignal;
  /** Aborts once its work is over, however that ended. */
  ended: AbortSignal;
  waitFor: WaitFor;
  /** The path of its checkout. */
  root: string;
  /** For files that are no part of the checkout. It is removed when the run ends. */
  scratchDir: string;
  dirs: RunDirs;
  environment: Record<string, string>;
  /** The secrets among `environment`. Those of a plan must still be masked at its apply. */
  injectedSecrets: string[];
  /** Whether a text holds one of the run's own tokens, which no plan may keep. */
  holdsToken(text: string): boolean;
  executor: Executor;
  commands: Commands;
  parser: Parser;
  transcript: Transcript;
  readPlan: RunLease["readPlan"];
  transfer: RunLease["transfer"];
  /** Uses up the plan, if any, and takes the lease on the state. Only after null may the run change state. */
  claim(planId: string | null): Promise<RunResult | null>;
}

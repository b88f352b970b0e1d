import type { Logger } from "pino";
import { QuotingError } from "../config/common/yaml-file.ts";
import { SETTINGS, type Settings } from "../config/settings/settings.ts";
import type { SettingSources } from "../config/settings/sources.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { findWriter, hasChangedSince, stampOf } from "../system/file-changes.ts";
import { KeyedMutex } from "../system/keyed-mutex.ts";
import type { Metrics } from "../system/metrics.ts";
import type { Secrets } from "../system/secrets.ts";
import { repeat, type Stop } from "../system/waiting.ts";

const POLL_MS = 500;
/** Files are read once they have been left alone for this many polls, since one may be written in several steps. */
const QUIET_POLLS = 4;
const MAX_REASON_LENGTH = 1_000;

/** The settings at one time. */
export interface Loaded {
  sources: SettingSources;
  settings: Settings;
}

/** Reads the settings' files again, on SIGHUP and when they change. A reload takes effect whole, or not at all. */
export class Reloader {
  readonly #secrets: Secrets;
  readonly #log: Logger;
  /** Each builds its next value, and returns the function that puts it in use. */
  readonly #followers: ((next: Loaded) => () => void)[] = [];
  readonly #reloads = new KeyedMutex();
  /** Every file that the settings have named. The list only grows, and its holders see that. */
  readonly files: string[];
  #loaded: Loaded;
  /** Of the files when they were last read; null if they are to be read in any case. */
  #stamp: string | null;
  #succeededAt = Date.now();
  #failure: { reason: string; since: number } | null = null;

  constructor(loaded: Loaded, secrets: Secrets, metrics: Metrics, log: Logger) {
    this.#loaded = loaded;
    this.#secrets = secrets;
    this.#log = log;
    this.files = loaded.sources.secretFiles();
    this.#stamp = stampOf(this.files);
    // Some were read before that stamp was taken.
    if (hasChangedSince(this.files, performance.timeOrigin)) this.#stamp = null;
    const gauge = (name: string, help: string, read: () => number): void =>
      metrics.gauge(`config_last_reload_${name}`, help, [], async () => [[{}, read()]]);
    gauge("successful", "1 if the last reload worked, and 0 if it failed", () => (this.#failure ? 0 : 1));
    gauge("success_timestamp_seconds", "When the config was last loaded", () => this.#succeededAt / 1000);
  }

  /** Null if the last reload worked. */
  get failure(): { reason: string; since: number } | null {
    return this.#failure;
  }

  /** Builds a value now and at each reload, which fails if `build` throws. Returns the getter of the value in use. */
  follow<T>(build: (loaded: Loaded, previous?: T) => T): () => T {
    let value = build(this.#loaded);
    this.#followers.push((loaded) => {
      const next = build(loaded, value);
      return () => {
        value = next;
      };
    });
    return () => value;
  }

  start(): Stop {
    const reload = (): Promise<void> => this.#reloads.runExclusive("reload", () => this.#reload());
    process.on("SIGHUP", reload);
    let [seen, quietPolls] = [this.#stamp, 0];
    const stopPolling = repeat(POLL_MS, async () => {
      const stamp = stampOf(this.files);
      [seen, quietPolls] = [stamp, stamp === seen ? quietPolls + 1 : 0];
      if (stamp === this.#stamp || quietPolls < QUIET_POLLS) return;
      quietPolls = 0;
      await reload();
    });
    return () => {
      process.off("SIGHUP", reload);
      return stopPolling();
    };
  }

  async #reload(): Promise<void> {
    const watched = [...this.files];
    const stamp = stampOf(watched);
    // Closing a file changes nothing that a poll could see.
    this.#stamp = null;
    try {
      const writer = await findWriter(watched);
      if (writer) throw new UserError(`${writer.path} is still being written, by process ${writer.pid}.`);
      this.#stamp = stamp;
      const commit = this.#prepare();
      // What was read may be part old and part new. The polls will see the change.
      if (stampOf(watched) === stamp) commit();
    } catch (error) {
      this.#fail(error);
    }
  }

  #prepare(): () => void {
    const old = this.#loaded.sources;
    // A file that is read at every use takes effect even if this reload fails.
    this.#secrets.addReloaded(old.secrets());
    const sources = old.readAgain();
    this.#secrets.addReloaded(sources.secrets());
    this.files.push(...sources.secretFiles().filter((path) => !this.files.includes(path)));
    // A value that has to wait for a restart must not stop that restart.
    sources.read(SETTINGS);
    const needRestart = sources.keepUnreloadable(old);
    const loaded = { sources, settings: sources.read(SETTINGS) };
    const swaps = this.#followers.map((prepare) => prepare(loaded));
    const changed = sources.changesSince(old);
    const warnings = sources.warnings().filter((warning) => !old.warnings().includes(warning));
    return () => {
      for (const swap of swaps) swap();
      this.#loaded = loaded;
      this.#succeededAt = Date.now();
      this.#failure = null;
      for (const warning of warnings) this.#log.warn(warning);
      if (needRestart.length > 0)
        this.#log.warn(
          { settings: needRestart },
          "These have changed, but keep their old values until a restart",
        );
      this.#log.info({ changed }, "Reloaded the config");
    };
  }

  #fail(error: unknown): void {
    const message = error instanceof QuotingError ? error.withoutQuote : errorMessage(error);
    const reason = this.#secrets.maskStart(message, MAX_REASON_LENGTH);
    const isRepeat = this.#stamp === null && reason === this.#failure?.reason;
    this.#failure = { reason, since: this.#failure?.since ?? Date.now() };
    const fields = { reason, ...(!(error instanceof UserError) && { err: error }) };
    if (!isRepeat) this.#log.error(fields, "Could not reload the config; the old one stays in use");
  }
}

import type { RunOutput } from "../../core/runs.ts";
import { Masker, withoutControlCodes } from "../../core/text/masker.ts";
import type { Message } from "../../core/text/message.ts";
import { omissionLine } from "../../core/text/omission.ts";
import type { RunLease } from "../../runs/lease.ts";
import { splitLog } from "../../store/records/logs.ts";
import { RedisFull } from "../../store/redis/room.ts";
import { KeyedMutex } from "../../system/keyed-mutex.ts";
import { repeat } from "../../system/waiting.ts";
import type { PlanSummary } from "../plan/summary.ts";

const FLUSH_MS = 500;
const FLUSH_LENGTH = 256 * 1024;
/** No more of the log waits in memory for Redis to take it. */
const MAX_UNSENT = 2 * 1024 * 1024;
/** This much of a log's end is stored even in a full Redis. */
const SHORT_END = 4 * 1024;
const NOT_STORED = "\n[A part of the log is left out here, since Redis was full or out of reach]\n";
const KEPT_START = 256 * 1024;
const KEPT_END = 64 * 1024;
const MAX_RESOURCES = 2_000;
const MAX_ADDRESS_LENGTH = 500;

type Logs = Pick<RunLease, "appendLog" | "saveOutput">;

/**
 * The one way for text to leave a run: its log, and what its comment shows. All of it is masked here, and then
 * loses its control codes. Only the log keeps colours.
 */
export class Transcript {
  /** Whether the comment is to show the whole log. */
  readonly isVerbose: boolean;
  readonly #logs: Logs;
  readonly #masker: Masker;
  readonly #log: Excerpt;
  readonly #shown = new Excerpt(KEPT_START);
  readonly #details: Omit<RunOutput, "text"> = { destroyed: [], replaced: [], notes: [] };
  readonly #stopFlushing: () => Promise<void>;
  readonly #flushes = new KeyedMutex();
  #unsent = "";
  /** False while Redis refuses the log. A command's output is then read without waiting for it. */
  #isStoring = true;

  constructor(
    logs: Logs,
    secrets: readonly string[],
    { isVerbose, maxLogSize }: { isVerbose: boolean; maxLogSize: number },
  ) {
    this.isVerbose = isVerbose;
    this.#log = new Excerpt(maxLogSize * 1024 * 1024);
    this.#logs = logs;
    this.#masker = new Masker(secrets);
    // What a flush could not send goes with the next.
    this.#stopFlushing = repeat(FLUSH_MS, () => this.#flush());
  }

  addSecrets(...secrets: Parameters<Masker["add"]>): void {
    this.#masker.add(...secrets);
  }

  mask(text: string): string {
    return withoutControlCodes(this.#masker.mask(text));
  }

  /** Logs a command and its output, and returns the output. */
  async record(heading: string, output: AsyncIterable<string>): Promise<string> {
    const excerpt = new Excerpt(KEPT_START);
    const add = (masked: string): void => {
      const text = withoutControlCodes(masked, { keepsColours: true });
      this.#log.add(text);
      excerpt.add(text);
    };
    this.#log.add(`$ ${this.mask(heading)}\n`);
    let sinceFlush = 0;
    for await (const chunk of output) {
      add(this.#masker.write(chunk));
      sinceFlush += chunk.length;
      if (sinceFlush < FLUSH_LENGTH) continue;
      // A flood waits in its file on disk, not in memory.
      sinceFlush = 0;
      if (this.#isStoring) await this.#flush().catch(() => undefined);
      else this.#queue(this.#log.takeStart());
    }
    add(this.#masker.end());
    this.#log.add("\n");
    return excerpt.takeRest();
  }

  /** Logs a line of Landfall's own. */
  log(line: string): void {
    this.#log.add(`${this.mask(line)}\n`);
  }

  /** Puts output that `record` returned into the comment. */
  show(recorded: string): void {
    this.#shown.add(recorded.endsWith("\n") || recorded === "" ? recorded : `${recorded}\n`);
  }

  note(message: Message): void {
    this.#details.notes.push(
      message.map((part) =>
        typeof part === "object" && "code" in part ? { code: this.mask(part.code) } : part,
      ),
    );
  }

  setResources({ destroyed, replaced, resources }: PlanSummary, diffDigest: string): void {
    this.#details.diffDigest = diffDigest;
    this.#details.destroyed = destroyed.map((address) => this.mask(address));
    this.#details.replaced = replaced.map((address) => this.mask(address));
    const listed = resources
      .slice(0, MAX_RESOURCES)
      .map(({ action, address }) => ({ action, address: this.mask(address).slice(0, MAX_ADDRESS_LENGTH) }));
    this.#details.resources = { listed, total: resources.length };
  }

  /** Ends the log. Returns the function that stores what is left, which may be tried more than once. */
  async close(lastLine: string): Promise<() => Promise<void>> {
    await this.#stopFlushing();
    this.#log.add(this.mask(lastLine));
    this.#queue(this.#log.takeRest());
    const output = { ...this.#details, text: withoutControlCodes(this.#shown.takeRest()) };
    return async () => {
      await Promise.all([this.#flushLast(), this.#logs.saveOutput(output)]);
    };
  }

  #flush(): Promise<void> {
    return this.#flushes.runExclusive("log", async () => {
      this.#queue(this.#log.takeStart());
      while (this.#unsent !== "") {
        // After a refusal, a short piece shows whether Redis takes any.
        const [piece = ""] = splitLog(this.#unsent, this.#isStoring ? 2 * FLUSH_LENGTH : SHORT_END);
        this.#unsent = this.#unsent.slice(piece.length);
        await this.#logs.appendLog(piece).catch((error: unknown) => {
          this.#unsent = piece + this.#unsent;
          this.#isStoring = false;
          throw error;
        });
        this.#isStoring = true;
      }
    });
  }

  async #flushLast(): Promise<void> {
    await this.#flush().catch(async (error: unknown) => {
      if (!(error instanceof RedisFull)) throw error;
      if (this.#unsent.length > SHORT_END) this.#unsent = NOT_STORED + this.#unsent.slice(-SHORT_END);
      await this.#logs.appendLog(this.#unsent, { isShortEnd: true });
      this.#unsent = "";
    });
  }

  #queue(text: string): void {
    this.#unsent += text;
    if (this.#unsent.length > MAX_UNSENT) this.#unsent = NOT_STORED + this.#unsent.slice(-KEPT_END);
  }
}

/** Text of bounded size that keeps its start and its end, and says so if the middle is gone. */
class Excerpt {
  #start = "";
  /** Left in pieces, since joining them at each addition would copy the whole output. */
  readonly #end: string[] = [];
  #endLength = 0;
  #pastStart = 0;
  #room: number;

  constructor(startLength: number) {
    this.#room = startLength;
  }

  add(text: string): void {
    const fits = text.slice(0, this.#room);
    this.#room -= fits.length;
    this.#start += fits;
    const rest = text.slice(fits.length);
    if (rest === "") return;
    this.#end.push(rest);
    this.#endLength += rest.length;
    this.#pastStart += rest.length;
    while (this.#endLength - (this.#end[0]?.length ?? 0) >= KEPT_END)
      this.#endLength -= this.#end.shift()?.length ?? 0;
  }

  /** Hands over the start so far, and forgets it. */
  takeStart(): string {
    const start = this.#start;
    this.#start = "";
    return start;
  }

  takeRest(): string {
    const dropped = this.#pastStart - KEPT_END;
    const gap = dropped > 0 ? `\n${omissionLine(dropped)}\n` : "";
    return this.takeStart() + gap + this.#end.join("").slice(-KEPT_END);
  }
}

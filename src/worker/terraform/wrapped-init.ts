import { randomUUID } from "node:crypto";
import { join as joinWords, quote } from "shlex";
import type { Variables } from "../../core/variables.ts";
import { type LineConnection, serveLines } from "../../system/line-server.ts";
import type { RunFiles } from "../../system/run-files.ts";
import { sameSecret } from "../../system/same-secret.ts";
import type { RunContext } from "../context.ts";
import type { Program } from "./tool.ts";

const MAX_OUTPUT_BYTES = 4 * 1024 * 1024;
/** An `init` needs little memory, and by Go's default spends a tenth of its time on collecting that. */
const GOGC_DEFAULT = `GOGC=\${GOGC:-300}`;

/**
 * Takes the wrappers' calls until `until` aborts, and returns the part of a wrapper that makes one. That part runs
 * what the worker sends it, and goes on to the next line only if the worker never tells it to exit.
 * Other runs can reach the port, or take it over once it is closed, so each side gives a secret.
 */
export async function serveWrappers(
  serve: (recordName: string, connection: LineConnection) => Promise<void>,
  until: AbortSignal,
): Promise<string> {
  const [wrapperSecret, workerSecret] = [randomUUID(), randomUUID()];
  const port = await serveLines(async (connection) => {
    const [, secret = "", recordName = ""] =
      /^(\S+) ([\d-]+)$/.exec((await connection.nextLine()) ?? "") ?? [];
    if (!sameSecret(secret, wrapperSecret)) return;
    connection.send(`${workerSecret}\n`);
    await serve(recordName, connection);
  }, until);
  return `landfall_show() {
      for landfall_fd in \${landfall_held:+1 2}; do
        IFS= read -rd '' landfall_text <"$landfall_held.$landfall_fd"
        printf %s "$landfall_text" >&$landfall_fd
      done
    }
    if { command exec 9<>/dev/tcp/127.0.0.1/${port}; } 2>/dev/null; then
      trap 'landfall_show; exit 130' INT
      echo "${wrapperSecret} \${landfall_record##*/}" >&9
      read -r landfall_text <&9
      [[ $landfall_text == ${workerSecret} ]] && while IFS= read -rd '' landfall_code <&9; do
        eval "$landfall_code" 9>&-
        echo $? >&9
      done
      exec 9>&-
    fi`;
}

/** An `init` whose wrapper waits for the worker. All runs in the wrapper, with the script's directory and variables. */
export class WrappedInit {
  readonly #connection: LineConnection;
  readonly #tool: string;
  readonly #files: RunFiles;
  /** With `.1` and `.2`, the files that hold back stdout and stderr. */
  readonly #held: string;
  readonly #signal: AbortSignal;

  constructor(connection: LineConnection, { path }: Program, { executor, commands, signal }: RunContext) {
    this.#connection = connection;
    this.#tool = quote(path);
    this.#files = executor.files;
    this.#held = commands.newFile();
    this.#signal = signal;
  }

  /** Runs the `init` and returns its exit code. */
  run(env: Variables, addedArgs: string[]): Promise<number> {
    return this.#evaluate(`landfall_held=; ${this.#init(env, addedArgs)}`);
  }

  /** Runs the `init` without its stdin. If it fails, its output is returned instead of printed. */
  async attempt(env: Variables, addedArgs: string[]): Promise<{ succeeded: boolean; output: string }> {
    const command = `${this.#holdingOutput(this.#init(env, addedArgs))} && { landfall_show; landfall_held=; }`;
    if ((await this.#evaluate(command)) === 0) return { succeeded: true, output: "" };
    const streams = [1, 2].map((fd) => this.#files.read(`${this.#held}.${fd}`, MAX_OUTPUT_BYTES));
    return { succeeded: false, output: (await Promise.all(streams)).join("\n") };
  }

  /** Runs another command of the tool, without a word. */
  async succeeds(args: string[]): Promise<boolean> {
    return (await this.#evaluate(this.#holdingOutput(`${this.#tool} ${joinWords(args)}`))) === 0;
  }

  exit(code: number, error: string | null): void {
    this.#connection.send(`${error ? `echo ${quote(error)} >&2; ` : ""}exit ${code}\0`);
  }

  #init(env: Variables, addedArgs: string[]): string {
    const assignments = Object.entries(env).map(([name, value]) => `${name}=${quote(value)}`);
    return `${GOGC_DEFAULT} ${assignments.join(" ")} ${this.#tool} "$@" ${joinWords(addedArgs)}`;
  }

  #holdingOutput(command: string): string {
    return `landfall_held=${quote(this.#held)}; ${command} </dev/null >"$landfall_held.1" 2>"$landfall_held.2"`;
  }

  async #evaluate(code: string): Promise<number> {
    // A wrapper in the background ignores SIGINT, and no second one would come for what it starts now.
    if (this.#signal.aborted) {
      this.exit(130, null);
      throw new WrapperGone();
    }
    this.#connection.send(`${code}\0`);
    const status = await this.#connection.nextLine();
    if (status === null) throw new WrapperGone();
    return /^\d{1,3}$/.test(status) ? Number(status) : 1;
  }
}

/** It was interrupted, or its run has ended. */
export class WrapperGone extends Error {}

import { outputOf, type ShortCommand } from "../../system/programs.ts";
import { localFiles, type RunFiles } from "../../system/run-files.ts";
import { type Supervised, type SupervisedCommand, supervise } from "../../system/supervisor.ts";

/** Starts every process of a run and handles the files that it controls, so that one place decides what it reaches. */
export interface Executor {
  /** Gets ready for the first command, in the background. The checkout's directory must not be replaced afterwards. */
  prepare(): void;
  /** For Terraform, steps and hooks. The output goes to a file, and an interrupt leaves time to save state. */
  start(command: SupervisedCommand): Supervised;
  /** For a short command whose stdout is an answer. The answer never touches the disk or the log. */
  outputOf(command: ShortCommand): Promise<string>;
  files: RunFiles;
  /** What the sandbox denied, if the output of a command that failed in `cwd` shows that it did. */
  explainDenial(output: string, cwd: string): string | null;
  /** Whether `killAll` finds even a process that has left its group. */
  killsDaemons: boolean;
  /** Kills what the run left in the background. False if a process may have got away from the sandbox's launcher. */
  killAll(): Promise<boolean>;
  /** After `killAll`, leaves the sandbox to the next run in the same cached checkout. It takes the run's directories. */
  keep(): Promise<void>;
  /** Like `killAll`, and ends the sandbox too, unless that was kept. */
  end(): Promise<boolean>;
}

/** For `--sandbox=off`: runs processes with all the rights of the worker's user. */
export function localExecutor(): Executor {
  const started: Supervised[] = [];
  const end = async (): Promise<boolean> => {
    await Promise.all(started.splice(0).map((child) => child.dispose()));
    return true;
  };
  return {
    prepare: () => undefined,
    start(command) {
      const child = supervise(command);
      started.push(child);
      return child;
    },
    outputOf,
    files: localFiles,
    explainDenial: () => null,
    killsDaemons: false,
    killAll: end,
    keep: async () => undefined,
    end,
  };
}

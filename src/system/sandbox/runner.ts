// The first program in a sandbox. It starts a run's commands and handles its files, as the worker asks.
// All of them are in one sandbox, so a step can stop what an earlier step left in the background.
import { errorCode, errorMessage } from "../../core/user-error.ts";
import { outputOf, ProgramFailed, type ShortCommand } from "../programs.ts";
import { localFiles } from "../run-files.ts";
import { type Supervised, type SupervisedCommand, supervise } from "../supervisor.ts";
import { forbidTracing } from "./linux.ts";
import { receive, send } from "./messages.ts";

const started = new Map<string, Supervised>();
const disconnected = new AbortController();

const operations = {
  ...localFiles,
  outputOf: (command: ShortCommand) => outputOf({ ...command, signal: disconnected.signal }),
  async run(command: SupervisedCommand): Promise<number | null> {
    const child = supervise(command);
    started.set(command.logFile, child);
    // This process is idle while a command runs, and most runs end by packing files.
    import("tar").catch(() => undefined);
    return child.exited;
  },
  interrupt: async (logFile: string) => started.get(logFile)?.interrupt(),
  dispose: async (logFile: string) => started.get(logFile)?.dispose(),
  async disposeAll(): Promise<void> {
    await Promise.all([...started.values()].map((child) => child.dispose()));
    started.clear();
  },
};

export type Operations = typeof operations;

interface Request {
  id: number;
  name: keyof Operations;
  args: unknown[];
}

async function answer({ id, name, args }: Request): Promise<void> {
  try {
    send(process.stdout, { id, value: await Reflect.apply(operations[name], null, args) });
  } catch (error) {
    const program =
      error instanceof ProgramFailed ? { exitCode: error.exitCode, stderr: error.stderr } : undefined;
    send(process.stdout, { id, error: { message: errorMessage(error), code: errorCode(error), program } });
  }
}

// It may serve a later run, so this run must not read or alter it.
forbidTracing();
// A step that stops every Node program must not end the run. SIGUSR1 would open Node's inspector.
for (const signal of ["SIGINT", "SIGTERM", "SIGHUP", "SIGUSR1"]) process.on(signal, () => undefined);
process.stdout.on("error", () => undefined);
try {
  for await (const request of receive(process.stdin)) void answer(request as Request);
} finally {
  // The worker is gone.
  disconnected.abort();
  for (const child of started.values()) child.interrupt();
  await Promise.allSettled([...started.values()].map(({ exited }) => exited));
  process.exit(0);
}

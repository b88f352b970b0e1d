import { z } from "zod";
import { commaList, forWorkers, type SettingsTable, toggle, wholeNumber } from "./setting.ts";

export const DEFAULT_POOL = "default";

export const poolName = z.string().regex(/^[\w-]{1,63}$/, "must be made of letters, digits, - and _.");

/** Workers, and how they run a plan or an apply. */
export const RUN_SETTINGS = {
  ...forWorkers({
    workers: {
      help: "Runs at once in this process; 0 runs none",
      schema: wholeNumber(0, 1_000),
      default: "4",
    },
    pool: {
      help: "The pool whose runs this process takes",
      schema: poolName,
      default: DEFAULT_POOL,
    },
    runTimeout: {
      help: "Seconds after which a run is interrupted",
      schema: wholeNumber(1, 604_800),
      default: "14400",
    },
    parseTimeout: {
      help: "Seconds of processor time for choosing a command's projects, or for parsing one file of a run",
      schema: wholeNumber(1, 3_600),
      default: "120",
    },
    maxParseMemory: {
      help: "Megabytes of memory for the same",
      schema: wholeNumber(256, 65_536),
      default: "1024",
    },
    shutdownTimeout: {
      help: "Seconds that runs get to finish after SIGTERM before they are interrupted",
      schema: wholeNumber(0, 604_800),
      default: "20",
    },
    sandbox: {
      help: "on confines each run to what is its own; off lets it reach all that the worker's user can",
      schema: z.enum(["on", "off"], "must be on or off."),
      default: "on",
    },
    sandboxWritable: {
      help: "Paths that every run may write too, comma-separated",
      schema: commaList
        .refine(
          (paths) => paths.every((path) => /^(\/|~\/|~$)/.test(path)),
          "takes paths that start with / or ~/.",
        )
        .default([]),
    },
  }),
  parallelPlan: {
    ...toggle(true, "Run a command's plans side by side, unless atlantis.yaml says otherwise"),
    inJob: true,
  },
  parallelApply: {
    ...toggle(false, "Run a command's applies side by side, unless atlantis.yaml says otherwise"),
    inJob: true,
  },
  parallelPoolSize: {
    help: "Projects of one command that may run at once",
    schema: wholeNumber(0, 10_000).transform((size) => size || 15),
    default: "15",
  },
  checkoutStrategy: {
    help: "merge plans the head merged into the target branch; branch plans the head alone",
    schema: z.enum(["merge", "branch"], "must be merge or branch."),
    default: "merge",
    inJob: true,
  },
  writeGitCreds: toggle(
    false,
    "Let runs fetch private modules from the forge, by giving their git Landfall's token",
  ),
  failOnPreWorkflowHookError: {
    ...toggle(false, "Stop a command if one of its pre-workflow hooks fails"),
    inJob: true,
  },
  maxLogSize: {
    help: "Megabytes of a run's log to keep; after them the cut is marked and only the last 64 KB follow",
    schema: wholeNumber(1, 1_000),
    default: "20",
    inJob: true,
  },
  maxPlanSize: {
    help: "Megabytes, compressed, of a plan with its modules and the files that it made; a larger one fails",
    schema: wholeNumber(1, 500),
    default: "100",
    inJob: true,
  },
} as const satisfies SettingsTable;

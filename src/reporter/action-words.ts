import type { Action } from "../core/action.ts";

interface ActionWords {
  title: string;
  /** Follows "the". */
  noun: string;
  /** For the table: it did its work, or was stopped before it began. */
  done: string;
  notDone: string;
  /** Heads the error of a command that never got to a project. */
  neverStarted: string;
  /** Ends "so there is…". */
  nothingToDo: string;
}

export const ACTION_WORDS: Record<Action, ActionWords> = {
  plan: {
    title: "Plan",
    noun: "plan",
    done: "Planned",
    notDone: "Stopped",
    neverStarted: "No project could be planned.",
    nothingToDo: "nothing to plan",
  },
  apply: {
    title: "Apply",
    noun: "apply",
    done: "Applied",
    notDone: "Not applied",
    neverStarted: "Nothing was applied.",
    nothingToDo: "nothing to apply",
  },
  import: {
    title: "Import",
    noun: "import",
    done: "Imported",
    notDone: "Not imported",
    neverStarted: "Nothing was imported.",
    nothingToDo: "nothing to import into",
  },
  state_rm: {
    title: "State removal",
    noun: "removal",
    done: "Done",
    notDone: "Not removed",
    neverStarted: "Nothing was removed.",
    nothingToDo: "no state to remove from",
  },
  version: {
    title: "Version",
    noun: "run",
    done: "Done",
    notDone: "Stopped",
    neverStarted: "No version could be shown.",
    nothingToDo: "no version to show",
  },
};

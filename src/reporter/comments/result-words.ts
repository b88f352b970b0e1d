import { type Action, changesState } from "../../core/commands/action.ts";
import { type Row, showsPlan, succeeded } from "../../core/reports.ts";
import { explainRescue } from "../../core/rescued-states.ts";
import { comment, listOf, type Message, say } from "../../core/text/message.ts";
import type { Style } from "./markdown.ts";
import { commandsFor, labelsOf } from "./project-lists.ts";
import { type Group, groupsOf } from "./sharing.ts";

/** Whether something went wrong with the project itself, as against one before it. */
export function hasProblem({ result, rescued }: Row): boolean {
  if (rescued) return true;
  return !!result && !succeeded(result) && result.outcome !== "deferred" && result.outcome !== "skipped";
}

/** A row's result in a word or two, for the table. */
export function resultWord(
  stage: Action,
  { result, runId, changes, partial, destroys, discardedBy, isKept }: Row,
): string {
  if (discardedBy) return "Discarded";
  const suffix = (partial ? " (partial)" : "") + (isKept ? " (kept)" : "");
  switch (result?.outcome) {
    case undefined:
      return runId ? "In progress" : "Queued";
    case "planned":
      if (destroys) return changes?.any === false ? "Nothing to destroy" : `Destroy planned${suffix}`;
      return (changes?.any === false ? "No changes" : "Planned") + suffix;
    case "applied":
      return (destroys ? "Destroyed" : "Applied") + suffix;
    case "done":
      return ACTION_WORDS[stage].done;
    case "deferred":
      return "Waiting for an earlier stage";
    case "replanned":
      if (result.changes?.any === false) return "No changes";
      return result.isFirst ? "Planned, not applied" : "Plan changed, not applied";
    case "skipped":
      return "Skipped";
    case "waiting":
      return "Waiting for a lock";
    case "cancelled":
      return ACTION_WORDS[stage].notDone;
    case "blocked":
    case "refused":
      return "Refused";
    case "failed":
      return "Failed";
    case "interrupted":
      return "Interrupted";
  }
}

/** What happened and what to do, where the result is not simply a plan or an apply. */
export function explanation(stage: Action, rows: Group<Row>, style: Style): Message | null {
  const { result, stopped, discardedBy, rescued, isReplanning } = rows[0];
  // A plan would not know what a rescued state records, so none is advised.
  const planAgain = (purpose: Message): Message =>
    rescued ? [] : say` Comment ${commandsFor("plan", rows, style)} ${purpose}.`;
  if (discardedBy) return say`**${discardedBy} discarded this plan.**${planAgain(say`for a new one`)}`;
  switch (result?.outcome) {
    case "done":
      if (stage === "state_unlock") return rescued ? null : planAgain(say`to go on`);
      return changesState(stage)
        ? say`Earlier plans of this project are discarded.${planAgain(say`for a new one`)}`
        : null;
    case "waiting":
      if (stage !== "plan") return say`**Nothing was run.** ${{ link: result.holder }} holds the lock.`;
      return say`${{ link: result.holder }} holds the lock. This pull request is ${queuePositions(rows, style)}, and is planned automatically when it gets the lock.`;
    case "blocked":
      return say`**Nothing was run.** These are not met:\n${result.reasons.flatMap((reason) => say`\n- ${reason}`)}`;
    case "deferred":
      return say`It cannot be planned yet, as shown above. ${comment("apply")} plans it after ${listOf(result.on)}, and stops to show that plan.`;
    case "replanned": {
      if (result.changes?.any === false) return say`It was planned again, and has nothing to apply.`;
      const news = result.isFirst
        ? say`**It had no plan to review until now.**`
        : say`**Its plan is no longer the one that was reviewed.**`;
      const next = style.allowCommands.includes("apply")
        ? say` Read it, then comment ${comment("apply")} to go on.`
        : say` This server takes no ${"apply"}, so comment ${comment("unlock")}, and merge another pull request that plans it.`;
      return say`${news} It was not applied.${rescued ? [] : next}`;
    }
    case "skipped":
      return say`**Nothing was run**, because ${result.because}.`;
    case "cancelled":
      return stopped ? say`Stopped because ${stopped}.` : say`Stopped.`;
    case "refused":
      return say`**Nothing was changed.**${result.stale ? planAgain(say`for a new plan`) : []}`;
    case "failed":
      return isReplanning ? say`**Nothing was applied.** Planning it again for this apply failed.` : null;
    case "interrupted": {
      if (!changesState(stage) || isReplanning)
        return say`Comment ${commandsFor(stage, rows, style)} to try again.`;
      const why = stopped ? say` Stopped because ${stopped}.` : [];
      return say`**The ${[ACTION_WORDS[stage].noun]} was interrupted, and is not retried.**${why} Check that the state is not left locked.`;
    }
    default:
      return null;
  }
}

function queuePositions(rows: Row[], style: Style): Message {
  const positionOf = ({ result }: Row): number => (result?.outcome === "waiting" ? result.position : 0);
  const positions = groupsOf(rows, positionOf);
  return positions.flatMap((group, index) => {
    const whose = positions.length > 1 ? say` for ${labelsOf(group, style)}` : [];
    return say`${index > 0 ? say`; ` : []}number ${positionOf(group[0])} in line${whose}`;
  });
}

/** A refusal has said it already. */
export function rescueRemark(stage: Action, { rescued, result }: Row): Message | null {
  if (!rescued || stage === "version" || (changesState(stage) && result?.outcome === "blocked")) return null;
  const lead = showsPlan(result) ? say`This plan cannot be applied.` : say`A state is not saved.`;
  return say`**${lead}** ${explainRescue(rescued)}`;
}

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
  state_push: {
    title: "State push",
    noun: "push",
    done: "Pushed",
    notDone: "Not pushed",
    neverStarted: "Nothing was pushed.",
    nothingToDo: "no state to push",
  },
  state_unlock: {
    title: "State unlock",
    noun: "unlock",
    done: "Unlocked",
    notDone: "Not unlocked",
    neverStarted: "Nothing was unlocked.",
    nothingToDo: "no state to unlock",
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

import { memoize } from "../memoize.ts";
import type { ProjectName } from "../projects/project.ts";
import { ProjectIndex } from "../projects/project-index.ts";
import type { Facts, Settings } from "./events.ts";
import type { Plan, ProjectState, SubjectState, Task } from "./state.ts";

/** All that it takes, besides the state, to say how a subject stands. */
export interface ViewFacts extends Pick<Facts, "rescuedStates"> {
  settings: Pick<Settings, "appliesOnMerge" | "policyRules">;
}

/** Looks things up in a subject's state, without a search through all its projects for each. */
export class StateView<Known extends ViewFacts = ViewFacts> {
  readonly state: SubjectState;
  readonly facts: Known;
  #entries: ProjectIndex<ProjectState> | undefined;
  readonly #applies = new Map<Task[], Map<string, Task>>();

  constructor(state: SubjectState, facts: Known) {
    this.state = state;
    this.facts = facts;
  }

  /** Only a merge into the default branch is applied, since others are seldom protected. */
  get appliesOnMerge(): boolean {
    const { defaultBranch, revision } = this.state;
    return (
      this.facts.settings.appliesOnMerge &&
      defaultBranch !== undefined &&
      defaultBranch === revision?.baseBranch
    );
  }

  entryOf(project: ProjectName): ProjectState | undefined {
    const { projects } = this.state;
    if (this.#entries?.items !== projects) this.#entries = new ProjectIndex(projects, (one) => one.project);
    return this.#entries.find(project);
  }

  /** The plan that awaits an apply, or is in one. */
  livePlan({ current }: ProjectState): Plan | null {
    if (current.phase === "planned") return current.plan;
    if (current.phase !== "applying") return null;
    for (const { kind, tasks } of this.state.commands) {
      // An apply has all its tasks from the start.
      if (kind !== "apply") continue;
      const byId = memoize(this.#applies, tasks, () => new Map(tasks.map((task) => [task.id, task])));
      const task = byId.get(current.taskId);
      if (task) return task.plan;
    }
    return null;
  }
}

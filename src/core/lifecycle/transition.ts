import { type Deployment, newDeployment } from "../deployments.ts";
import { memoize } from "../memoize.ts";
import { nameOf, type ProjectName, projectId } from "../projects/project.ts";
import { type AuditedAction, type CommentContent, destinationOf, type Report } from "../reports.ts";
import { rulesOf, type SubjectRules } from "../subject.ts";
import type { Message } from "../text/message.ts";
import type { Effect, Facts } from "./events.ts";
import type { Lock, Locks, SubjectState } from "./state.ts";
import { StateView } from "./state-view.ts";

/** A subject's move from one state to the next, with its effects. It works on copies, so `decide` stays pure. */
export class Transition extends StateView<Facts> {
  /** The locks that it has copied in order to change them. */
  readonly changedLocks: Locks = {};
  readonly effects: Effect[] = [];
  readonly #locks: Locks;
  readonly #deployments = new Map<string, { deployment: Deployment; before: string }>();
  #ids = 0;

  constructor(state: SubjectState, locks: Locks, facts: Facts) {
    super(copyOf(state), facts);
    this.#locks = locks;
  }

  get rules(): SubjectRules {
    return rulesOf(this.state.subject);
  }

  /** With a subject its plans and locks end too. */
  endSubject(): void {
    this.state.revision = null;
    this.state.projects = [];
  }

  newId(): string {
    return `${this.facts.eventId}-${this.#ids++}`;
  }

  /** To read. A change goes to a copy, in `changedLocks`. */
  lockOf(key: string): Lock | null {
    const changed = this.changedLocks[key];
    const lock = changed === undefined ? this.#locks[key] : changed;
    if (lock === undefined) throw new Error(`The lock ${key} was not loaded`);
    return lock;
  }

  /** A project's record, to read or change. */
  deploymentOf(project: ProjectName): Deployment {
    return memoize(this.#deployments, projectId(project), () => {
      const before = JSON.stringify(this.readDeployment(project));
      return { deployment: JSON.parse(before) as Deployment, before };
    }).deployment;
  }

  /** The same without the cost of a copy. */
  readDeployment(project: ProjectName): Readonly<Deployment> {
    const id = projectId(project);
    const found = this.#deployments.get(id)?.deployment ?? this.facts.deployments[id];
    if (found === undefined) throw new Error(`The record of ${id} was not loaded`);
    return found ?? newDeployment(this.state.subject.repo, nameOf(project));
  }

  saveDeployments(): void {
    for (const { deployment, before } of this.#deployments.values()) {
      if (JSON.stringify(deployment) !== before)
        this.effects.push({
          type: "deployment",
          deployment: { ...deployment, repo: this.state.subject.repo },
        });
    }
  }

  notify(mismatch: Omit<Report & { kind: "mismatch" }, "kind" | "id">): void {
    if (this.facts.settings.notifies) this.report({ kind: "mismatch", id: this.newId(), ...mismatch });
  }

  postComment(answer: CommentContent, id: string = this.newId()): void {
    this.report({ kind: "comment", id, answer });
  }

  report(report: Report): void {
    if (this.rules.reportsTo.includes(destinationOf(report))) this.effects.push({ type: "report", report });
  }

  audit(
    user: string,
    action: AuditedAction["action"],
    more: Partial<AuditedAction> = {},
    revision = this.state.revision,
  ): void {
    const commit = revision?.head || null;
    const entry = { user, action, commit, project: null, result: "done", detail: "", runId: null, ...more };
    this.effects.push({ type: "audit", url: revision?.url ?? "", branch: revision?.headBranch, entry });
  }

  notice(message: Message): void {
    this.postComment({ type: "notice", message });
  }
}

/**
 * Copies what a decision changes in place. All else is shared, and is replaced in order to change it.
 * So the copy is cheap, and the store sees at a glance what is as it was.
 */
function copyOf(state: SubjectState): SubjectState {
  return {
    ...state,
    projects: state.projects.map((entry) => ({ ...entry })),
    commands: state.commands.map((command) => ({
      ...command,
      discovery: command.discovery && { ...command.discovery },
      notes: [...command.notes],
      tasks: command.tasks.map((task) => (task.status === "done" ? task : { ...task })),
    })),
    postHooks: [...state.postHooks],
    locks: [...state.locks],
  };
}

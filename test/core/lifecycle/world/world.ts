import assert from "node:assert/strict";
import { commentOn } from "../../../../src/core/lifecycle/answers.ts";
import { decide, locksInvolved, needsForge } from "../../../../src/core/lifecycle/decide.ts";
import { deploymentsInvolved } from "../../../../src/core/lifecycle/deployments.ts";
import { gatesInvolved } from "../../../../src/core/lifecycle/gates.ts";
import { newSubjectState } from "../../../../src/core/lifecycle/state.ts";
import { StateView } from "../../../../src/core/lifecycle/state-view.ts";
import { projectId } from "../../../../src/core/projects/project.ts";
import { gateKey } from "../../../../src/core/requirements/gates.ts";
import { afterDismissal } from "../../../../src/core/rescued-states.ts";
import { Forge } from "./forge.ts";
import { LockReasons } from "./lock-reasons.ts";
import { Progress } from "./progress.ts";
import { REPO } from "./repository.ts";
import { Safety } from "./safety.ts";
import { Workers } from "./workers.ts";

export const SETTINGS = {
  disableAutoplan: false,
  allowForkPrs: false,
  allowDraftPrs: false,
  silenceForkPrErrors: false,
  parallelPoolSize: 15,
  maxProjectsPerCommand: 1000,
  maxCommandsPerMinute: 30,
  allowCommands: ["plan", "apply"],
  servesBranch: () => true,
  hooks: { pre: [], post: [] },
  policyRules: {
    enablePolicyChecks: false,
    policies: { sets: [] },
    projectSettings: {},
    allowedOverrides: [],
  },
};
const MAX_ROUNDS = 200;
/** Stands in for a pull request's number where an API run names only a branch. */
export const BRANCH = 0;

/** Stands in for the store and the coordinator. `Safety`, `Progress` and `LockReasons` watch every decision. */
export class World {
  states = new Map();
  locks = new Map();
  inboxes = new Map();
  deployments = new Map();
  /** Every run that was ever started. */
  runs = [];
  delivered = [];
  audit = [];
  calls = 0;
  replies = [];
  findings = [];
  rescuedStates = [];
  #now = 0;

  constructor({ tellsTime = true, config = {}, ...settings } = {}) {
    this.settings = { ...SETTINGS, ...settings };
    this.forge = new Forge(tellsTime);
    this.workers = new Workers(this, config);
    this.safety = new Safety(this);
    this.progress = new Progress(this);
    this.lockReasons = new LockReasons(this);
  }

  comment(number, request) {
    this.forge.comment(number, request, this.#tick());
  }

  merge(number) {
    this.forge.merge(number, this.#tick());
  }

  /** Each delivery of a comment has a user of its own, by which its runs can be traced to it. */
  deliver(webhook) {
    this.forge.forget(webhook);
    this.delivered.push(webhook);
    this.#append(webhook.number, { user: `reviewer-${this.delivered.length}`, ...webhook.event });
  }

  /** An event that comes from no webhook. */
  send(number, event) {
    this.#append(number, event);
  }

  call(number, { kind, selection }) {
    const { headBranch: ref, baseBranch } = this.forge.pulls.get(number);
    const apiRun = { id: `call${this.calls++}`, thenApply: kind === "apply", answers: [] };
    this.send(number, { type: "api-run", kind: "plan", apiRun, selection, ref, baseBranch });
  }

  /** A worker takes the run and asks for permission to start it. */
  take(job) {
    if (job.taken || job.stop) return;
    job.taken = true;
    this.#append(job.run.subject.number, { type: "start-requested", runId: job.run.id });
  }

  /** Handles the run's inbox as far as the answer to its worker. */
  awaitLeave(job) {
    this.take(job);
    const number = job.run.subject.number;
    const isRequest = ({ event }) => event.type === "start-requested" && event.runId === job.run.id;
    while (this.inboxes.get(number).some(isRequest)) this.handleNext(number);
  }

  end(job, fate) {
    this.workers.advance(job);
    // A refused start has ended it.
    if (this.workers.jobs.includes(job)) this.#finish(job, this.workers.end(job, fate));
  }

  #finish(job, result) {
    this.#append(job.run.subject.number, { type: "run-ended", runId: job.run.id, result });
    this.safety.sawEnd(job, result, this.#now);
    this.progress.sawEnd(job.run, result);
  }

  /** A worker's state file reaches the store after its run has ended. */
  rescue(run, file = { path: "errored.tfstate" }) {
    const { id: runId, subject, project } = run;
    this.rescuedStates.push({ runId, subject, project, at: this.#tick(), files: [{ bytes: 1, ...file }] });
    this.send(subject.number, { type: "state-rescued", runId });
  }

  dismissRescues() {
    for (const state of this.rescuedStates.filter(({ dismissed }) => !dismissed))
      this.rescuedStates = afterDismissal(this.rescuedStates, state, { at: this.#tick(), user: "olga" });
  }

  /** What stands in a gate's way. A test may replace it. */
  unmet(_gate) {
    return [];
  }

  /** Why an event's user may not have what it asks for. A test may replace it. */
  forbidden(_event) {
    return null;
  }

  busyPulls() {
    return [...this.inboxes].filter(([, events]) => events.length > 0).map(([number]) => number);
  }

  handleNext(number) {
    const { event, receivedAt } = this.inboxes.get(number).shift();
    const starting = this.workers.jobs.find(({ run, stop }) => run.id === event.runId && !stop);
    if (event.type === "start-requested" && !starting) return;
    const subject = { kind: number === BRANCH ? "ref" : "pull", repo: REPO, number };
    const state = this.states.get(number) ?? newSubjectState(subject);
    const forge = needsForge(state, event, this.settings) ? this.forge.answer(number) : null;
    const loaded = Object.fromEntries(
      locksInvolved(state, event).map((key) => [key, this.locks.get(key) ?? null]),
    );
    const gates = Object.fromEntries(
      gatesInvolved(state, event).map((gate) => [gateKey(gate), this.unmet(gate)]),
    );
    const facts = {
      eventId: `event${receivedAt}`,
      receivedAt,
      forge,
      forbidden: this.forbidden(event),
      gates,
      rescuedStates: structuredClone(this.rescuedStates),
      deployments: Object.fromEntries(
        deploymentsInvolved(state, event, forge)
          .map(projectId)
          .map((id) => [id, frozen(this.deployments.get(id) ?? null)]),
      ),
      defaultBranch: forge?.pull ? "main" : undefined,
      settings: this.settings,
    };
    const decision = decide(frozen(state), frozen(loaded), event, facts);

    keep(this.states, number, decision.state);
    for (const [key, lock] of Object.entries(decision.locks)) keep(this.locks, key, lock);
    const effects = decision.effects.map((effect) => this.#withProgress(number, effect));
    for (const effect of effects) this.#perform(number, effect);
    const keepsLocks = facts.forbidden || forge?.pull?.labels.includes(this.settings.disableUnlockLabel);
    const unlocks = event.request?.kind === "unlock" && !event.request.only && !keepsLocks;
    const handled = { number, event, unlocks, receivedAt, forge, loaded, effects };
    this.safety.sawDecision(handled);
    this.progress.sawDecision(handled);
    this.lockReasons.sawDecision(handled);
  }

  /** Delivers every webhook and handles every event. No run moves. */
  catchUp() {
    for (const webhook of this.forge.webhooks) this.deliver(webhook);
    for (let round = 0; this.busyPulls().length > 0; round++) {
      assert(round < MAX_ROUNDS, "events keep causing events");
      for (const number of this.busyPulls()) this.handleNext(number);
    }
  }

  /** Goes on until nothing is left to do. */
  settle(fateOf = () => "succeeds") {
    this.catchUp();
    for (let round = 0; this.workers.jobs.length > 0; round++) {
      assert(round < MAX_ROUNDS, "runs keep causing runs");
      for (const job of this.workers.jobs) this.end(job, fateOf(job.run));
      this.catchUp();
    }
    this.progress.checkAtRest();
    this.lockReasons.checkAtRest();
  }

  #perform(number, effect) {
    if (effect.type === "dispatch-run") {
      this.runs.push(effect.run);
      this.workers.create(effect.run);
    } else if (effect.type === "allow-start") this.workers.jobOf(effect.runId).begun = true;
    else if (effect.type === "refuse-start")
      this.#finish(this.workers.remove(effect.runId), { outcome: "blocked", reasons: effect.reasons });
    else if (effect.type === "stop-run") this.workers.requestStop(effect.runId, effect.mode);
    else if (effect.type === "drop-plan") this.workers.storedPlans.delete(effect.planId);
    else if (effect.type === "report") this.forge.show(number, effect.report);
    else if (effect.type === "audit") this.audit.push(effect.entry);
    else if (effect.type === "deployment")
      this.deployments.set(projectId(effect.deployment.project), effect.deployment);
    else if (["head-inputs", "unstarted-run", "deferred-run"].includes(effect.type)) return;
    else if (effect.type === "reply") this.replies.push(effect.reply);
    else if (effect.type === "findings") this.findings.push(effect.update);
    else this.#append(effect.subject.number, effect.event);
  }

  /** As the reporter does when an edit is due. */
  #withProgress(number, effect) {
    const { report } = effect;
    if (report?.kind !== "progress") return effect;
    const view = new StateView(this.states.get(number), this);
    const command = view.state.commands.find(({ id }) => id === report.id);
    return { ...effect, report: { kind: "comment", id: report.id, answer: commentOn(view, command) } };
  }

  #append(number, event) {
    if (!this.inboxes.has(number)) this.inboxes.set(number, []);
    this.inboxes.get(number).push({ event, receivedAt: this.#tick() });
  }

  #tick() {
    this.#now += 1000;
    return this.#now;
  }
}

function keep(map, key, value) {
  if (value) map.set(key, value);
  else map.delete(key);
}

/** A decision shares parts of the state that it is given, and must change none of it. */
function frozen(value) {
  if (typeof value === "object" && value !== null && !Object.isFrozen(value))
    Object.values(Object.freeze(value)).forEach(frozen);
  return value;
}

import assert from "node:assert/strict";
import { randomUUID } from "node:crypto";
import { pino } from "pino";
import { parseReposFile } from "../../src/config/repos-yaml/parse.ts";
import { commitEffects } from "../../src/coordinator/commit.ts";
import { loadRecords } from "../../src/coordinator/records.ts";
import { decide, needsForge } from "../../src/core/lifecycle/decide.ts";
import { gatesInvolved } from "../../src/core/lifecycle/gates.ts";
import { newSubjectState } from "../../src/core/lifecycle/state.ts";
import { projectId } from "../../src/core/projects/project.ts";
import { gateKey } from "../../src/core/requirements/gates.ts";
import { subjectKey } from "../../src/core/subject.ts";
import { TakenRun } from "../../src/runs/lease.ts";
import { reconcileRun } from "../../src/runs/reconcile.ts";
import { allowStart, awaitingStart } from "../../src/runs/start.ts";
import { poolRing } from "../../src/store/crypto/cipher.ts";
import { openPoolStore } from "../../src/store/pool-store.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { openStore } from "../../src/store/store.ts";
import { Trust } from "../../src/system/trust.ts";
import { SETTINGS } from "../core/lifecycle/world/world.ts";
import { refuseNewerOptions } from "./newer-redis.ts";
import { encryptionKey } from "./redis.ts";

export const quiet = pino({ enabled: false });
export const addressOf = (url: string) => ({ url, trust: new Trust(undefined, {}) });
export const newSubject = (uid: string = randomUUID(), number = 1) => ({
  kind: "pull",
  repo: { forge: "any", uid, id: "host/a/b", owner: "a", name: "b" },
  number,
});

const rules = parseReposFile("", Buffer.from(""))("");
const pull = {
  url: "https://host/a/b/pulls/1",
  author: "ann",
  open: true,
  draft: false,
  fork: false,
  labels: [],
  head: "1".repeat(40),
  headBranch: "change",
  baseBranch: "main",
  headRepo: { owner: "a", name: "b" },
};
const project = {
  dir: "app",
  workspace: "default",
  name: null,
  whenModified: ["app/**"],
  workflow: rules.workflows.default,
};

/** What a worker finds in a pull request that changes one project. */
export const discovery = (changes = {}) => ({
  outcome: "discovered",
  head: pull.head,
  baseCommit: "2".repeat(40),
  choice: {
    selected: [{ ...project, ...changes }],
    changed: [projectId(project)],
    required: [projectId(project)],
    removed: [],
  },
  parallelism: { parallelPlan: true, parallelApply: false },
});

/** The real store and protocol, driven step by step: the test takes the parts of the coordinator and of the workers. */
export async function openHarness(url: string, ring = [encryptionKey]) {
  const store = await openStore(addressOf(url), ring, quiet);
  refuseNewerOptions(store.database);
  const pools = new Map();
  const openPool = async (name: string) => {
    const opened = await openPoolStore(addressOf(url), name, poolRing(ring, name), quiet);
    refuseNewerOptions(opened.database);
    return opened;
  };
  const pool = (name: string) => {
    if (!pools.has(name)) pools.set(name, openPool(name));
    return pools.get(name);
  };
  const inPool = (name: string) => {
    const access = { ...rules.server.access, pool: { plan: name, apply: name } };
    return { store, rulesFor: () => ({ ...rules, pool: name, server: { access } }) };
  };

  async function nextEvent(subject) {
    const entry = await store.inboxes.oldest(subjectKey(subject));
    return entry && store.inboxes.read(entry);
  }

  /** Reads an event as the coordinator does, and returns the function that commits a decision on it. */
  async function beginDecision(lockKeys: string[] = []) {
    const subject = newSubject();
    await store.inboxes.deliver(subject, { type: "lock-granted" }, "delivery");
    const received = await nextEvent(subject);
    const loaded = await store.locks.load(subject, lockKeys);
    return (effects, locks = {}, poolName = "default") => {
      const changes = [store.inboxes.remove(received), loaded.save(locks)];
      return commitEffects(inPool(poolName), subject, effects, changes);
    };
  }

  async function createRun({ pool: poolName = "default", ...fields } = {}) {
    const run = {
      id: randomUUID(),
      kind: "apply",
      planId: "none",
      subject: newSubject(),
      revision: pull,
      project,
      ...fields,
    };
    await (await beginDecision())([{ type: "dispatch-run", run }], {}, poolName);
    return run;
  }

  /** Takes a run as a worker of its pool, and has a server put its request to start into the inbox. */
  async function take(runId: string, poolName = "default") {
    const taken = new TakenRun(await pool(poolName), runId);
    if (!(await taken.take())) return null;
    await reconcileRun(store, runId);
    return taken;
  }

  /** Says yes to a run's request without a decision, and takes the request out of the inbox. */
  async function allow({ id, subject }, access = {}) {
    const waiting = await awaitingStart(store, id);
    const change = await allowStart(store, waiting, { run: waiting.run, rules: waiting.rules, access });
    const removal = { writes: [["RPOP", keys.inbox(subjectKey(subject))]] };
    assert(await store.queues.commit(change, removal));
  }

  async function begin(run, poolName = "default") {
    const taken = await take(run.id, poolName);
    if (!taken) return null;
    await allow(run);
    return taken.readAnswer();
  }

  async function startRun(fields = {}) {
    const run = await createRun(fields);
    return { ...run, lease: await begin(run, fields.pool) };
  }

  /** Has a server look at the run, and returns the result that then waits in its inbox. */
  async function resultOf({ id, subject }) {
    await reconcileRun(store, id);
    const events = (await store.inboxes.readAll(subjectKey(subject))).map(({ event }) => event);
    return events.find(({ type, runId }) => type === "run-ended" && runId === id)?.result;
  }

  /** Decides on all of a subject's events with every gate open, and returns the runs that this dispatches. */
  async function handleEvents(subject, { open = true } = {}) {
    const dispatched = [];
    for (let next = await nextEvent(subject); next; next = await nextEvent(subject)) {
      const { id: eventId, event, receivedAt } = next;
      const loaded = await store.states.load(subject);
      const state = loaded.state ?? newSubjectState(subject);
      const answer = { status: "found", pull: { ...pull, open }, forgeTime: null, clockOffset: null };
      const forge = needsForge(state, event, SETTINGS) ? answer : null;
      const records = await loadRecords(store, state, event, forge);
      const gates = Object.fromEntries(gatesInvolved(state, event).map((gate) => [gateKey(gate), []]));
      const facts = {
        eventId,
        receivedAt,
        forge,
        forbidden: null,
        gates,
        deployments: records.deployments,
        rescuedStates: (await store.rescuedStates.load(subject.repo)).states,
        settings: SETTINGS,
      };
      const decision = decide(state, records.locks, event, facts);
      const waiting = event.type === "start-requested" ? await awaitingStart(store, event.runId) : null;
      const changes = [store.inboxes.remove(next), loaded.save(decision.state), records.save(decision)];
      if (decision.effects.some(({ type }) => type === "allow-start"))
        changes.push(
          await allowStart(store, waiting, { run: waiting.run, rules: waiting.rules, access: {} }),
        );
      await commitEffects(inPool("default"), subject, decision.effects, changes);
      dispatched.push(...decision.effects.flatMap(({ run }) => run ?? []));
    }
    return dispatched;
  }

  return {
    store,
    pool,
    nextEvent,
    beginDecision,
    createRun,
    take,
    allow,
    begin,
    startRun,
    resultOf,
    handleEvents,
    /** Takes a run that a decision has dispatched, and has another decision answer its request. */
    async startDispatched({ id, subject }) {
      const taken = await take(id);
      await handleEvents(subject);
      return taken.readAnswer();
    },
    async storePlan(poolName = "default") {
      const run = await startRun({ kind: "plan", pool: poolName });
      await run.lease.finish({ outcome: "planned", changes: null }, Buffer.from("plan"));
      await resultOf(run);
      return run.id;
    },
    async stop() {
      store.close();
      for (const opened of pools.values()) (await opened).close();
    },
  };
}

export type StoreHarness = Awaited<ReturnType<typeof openHarness>>;

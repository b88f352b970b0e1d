import { expect, test } from "vitest";
import { parseReposFile } from "../../src/config/repos-yaml/parse.ts";
import { hasChanged, updated, verdictOf } from "../../src/core/drift.ts";
import { decide } from "../../src/core/lifecycle/decide.ts";
import { deploymentsInvolved } from "../../src/core/lifecycle/deployments.ts";
import { gatesInvolved } from "../../src/core/lifecycle/gates.ts";
import { newSubjectState } from "../../src/core/lifecycle/state.ts";
import { projectId } from "../../src/core/projects/project.ts";
import { gateKey } from "../../src/core/requirements/gates.ts";

const CHANGES = { add: 1, change: 0, destroy: 0, import: 0, forget: 0, any: true };
const named = (dir) => ({ dir, workspace: "default", name: dir });
const clean = (dir) => ({ project: named(dir), verdict: "clean" });
const failed = (dir, error = "no") => ({ project: named(dir), verdict: "error", error });
const drifted = (dir, address = "a.b") => ({
  project: named(dir),
  verdict: "drifted",
  changes: CHANGES,
  resources: address && { listed: [{ action: "create", address }], total: 1 },
});
const moving = (move) => ({ ...drifted("a"), changes: { ...CHANGES, move } });
const record = (projects, error = null) => ({ projects, error }) as never;

test.each([
  ["a first clean check", null, [clean("a")], false],
  ["a first drift", null, [drifted("a")], true],
  ["the same drift beside a new project", [drifted("a")], [clean("b"), drifted("a")], false],
  ["drift in another resource", [drifted("a")], [drifted("a", "c.d")], true],
  ["drift in another project", [drifted("a"), clean("b")], [clean("a"), drifted("b")], true],
  ["the same drift, whose log is gone", [drifted("a")], [drifted("a", null)], false],
  ["the same drift, whose moves were not counted before", [drifted("a")], [moving(1)], false],
  ["another move", [moving(1)], [moving(2)], true],
  ["the end of drift", [drifted("a")], [clean("a")], true],
  ["a failure in place of drift", [drifted("a")], [failed("a")], true],
  ["a failure in other words", [failed("a")], [failed("a", "request 7")], false],
])("%s is news or not", (_name, before, after, expected) => {
  expect(hasChanged(before && record(before), record(after))).toBe(expected);
});

test("only a whole check that chose its projects forgets the others", () => {
  const before = record([drifted("a"), clean("b")]);
  expect(updated(before, record([clean("a")]), true).projects).toEqual([clean("a")]);
  expect(updated(before, record([clean("a")]), false).projects).toEqual([clean("a"), clean("b")]);
  const broken = updated(before, record([], "bad config"), true);
  expect(broken).toEqual(record([drifted("a"), clean("b")], "bad config"));
  expect(hasChanged(before, broken)).toBe(true);
});

test.each([{ outcome: "planned", changes: null }, { outcome: "cancelled" }])("%j is an error", (result) => {
  expect(verdictOf({ result } as never, null).verdict).toBe("error");
});

test.each([
  [
    "Terraform's first error",
    "Refreshing\n╷\n│ Error: No role\n│ \n│ Ask for one.\n╵\n",
    "Error: No role\n\nAsk for one.",
  ],
  [
    "Terraform's error under Terragrunt",
    ["Error: No role", ...Array(8).fill("Detail")]
      .map((line) => `10:11:12.123 STDERR tofu: │ ${line}\n`)
      .join(""),
    expect.stringMatching(/^Error: No role\nDetail/),
  ],
  [
    "at the end of a long error",
    `Error: The program failed\n${"Working\n".repeat(40)}No quota\n`,
    expect.stringMatching(/^Error: The program failed.*No quota$/s),
  ],
  ["the end of a script's output", "1\n2\n3\n4\n5\n6\n7\n8\n9\n", "4\n5\n6\n7\n8\n9"],
  ["absent without output", "", undefined],
])("the cause of a failure is %s", (_name, text, cause) => {
  const row = { result: { outcome: "failed", reason: "no" } };
  expect(verdictOf(row as never, { text } as never)).toEqual({ verdict: "error", error: "no", cause });
});

test("a check of some projects does not make the others current", () => {
  const before = { projects: [clean("a"), clean("b")], error: null, missed: "The forge is down." } as never;
  expect(updated(before, record([clean("a")]), false).missed).toBe("The forge is down.");
  expect(updated(before, record([clean("a")]), true).missed).toBeUndefined();
});

const load = (text) => parseReposFile("repos.yaml", Buffer.from(text));

test.each([
  ['{schedule: "61 6 * * *"}', "is not a cron expression"],
  ['{schedule: "0 6"}', "five fields"],
  ['{schedule: "H 6 * * *"}', "H is not supported"],
  ['{schedule: "0 6 30 2 *"}', "is not a cron expression"],
  ['{schedule: "@daily", timezone: Oslo}', "must be a time zone"],
])("drift: %s is an error with its line", (drift, words) => {
  expect(() => load(`repos:\n- id: /.*/\n  drift: ${drift}\n`)).toThrow(
    new RegExp(`repos.yaml\\D+3\\b.*${words}`),
  );
});

test("the last entry with a schedule wins, and never lifts it", () => {
  const rules = load(`repos:
- {id: /.*/, drift: {schedule: "@daily"}}
- {id: h/o/own, drift: {schedule: "0 6 * * *", timezone: Asia/Tokyo}}
- {id: h/o/none, drift: {schedule: never}}
- {id: /.*/, pool: other}`);
  expect(["any", "own", "none"].map((name) => rules(`h/o/${name}`).server.drift)).toEqual([
    { entry: "/.*/", cron: "@daily", timezone: "UTC" },
    { entry: "h/o/own", cron: "0 6 * * *", timezone: "Asia/Tokyo" },
    undefined,
  ]);
});

/** A check of three projects, each of which follows the one before, up to the start of its first plans. */
const check = (id) => ({
  type: "drift-check",
  id,
  ref: "main",
  baseBranch: "main",
  selection: { by: "all" },
});

function startCheck(isDefaultBranch = true) {
  const repo = { forge: "gitea", uid: "1", id: "h/o/r", owner: "o", name: "r" };
  let state = newSubjectState({ kind: "drift", repo, cloneUrl: "url", isScheduled: true, isDefaultBranch });
  const effects = [];
  const of = (type) => effects.filter((effect) => effect.type === type);
  const send = (event) => {
    const gates = Object.fromEntries(gatesInvolved(state, event).map((gate) => [gateKey(gate), []]));
    const settings = {
      policyRules: load("")(repo.id),
      parallelPoolSize: 15,
      maxProjectsPerCommand: 1,
      hooks: { pre: [], post: [{ command: "true" }] },
    };
    const facts = {
      eventId: `e${effects.length}`,
      receivedAt: 5,
      forge: null,
      gates,
      settings,
      rescuedStates: [],
      deployments: Object.fromEntries(
        deploymentsInvolved(state, event, null).map((project) => [projectId(project), null]),
      ),
    };
    // No lock is loaded, so asking for one would throw.
    const decision = decide(state, {}, event, facts as never);
    state = decision.state;
    effects.push(...decision.effects);
  };
  const runs = () => of("dispatch-run").map(({ run }) => run);
  const end = (index, result) => send({ type: "run-ended", runId: runs()[index].id, result });
  send(check("first"));
  const selected = ["a", "b", "c"].map((dir, orderGroup) => ({
    ...named(dir),
    orderGroup,
    dependsOn: orderGroup > 0 ? ["a"] : [],
    workflow: { plan: [] },
  }));
  const choice = { selected, changed: [], required: [], removed: [] };
  end(0, {
    outcome: "discovered",
    head: "c0",
    choice,
    parallelism: { parallelPlan: true, abortOnFailure: true },
  });
  return { send, end, runs, of, state: () => state };
}

const verdicts = [{ set: "tags", result: "passed" }];
const PLANNED = { outcome: "planned", changes: CHANGES, verdicts };

test("a check plans two at a time in no order, refuses a second, and never goes on to apply", () => {
  const { send, end, runs, of, state } = startCheck();
  expect(runs()).toHaveLength(3);
  send(check("second"));
  expect(of("reply")).toMatchObject([{ apiRunId: "second", reply: { answers: [] } }]);
  for (const index of [1, 2, 3]) end(index, PLANNED);
  expect(runs().map(({ kind }) => kind)).toEqual(["discover", "plan", "plan", "plan"]);
  expect(of("send")).toEqual([]);
  expect(state()).toBeNull();
  expect(of("findings")).toMatchObject([
    { update: { origin: "drift", isWhole: true, projects: Array(3).fill({ commit: "c0", verdicts }) } },
  ]);
});

test("a failure is not deferred, holds nothing back, and is reported as not checked", () => {
  const { end, of } = startCheck();
  end(2, { outcome: "failed", reason: "no", missing: [{ what: "state" }] });
  for (const index of [1, 3]) end(index, PLANNED);
  const [{ report }] = of("report");
  expect(report.answer.rows.map(({ result }) => result.outcome)).toEqual(["planned", "failed", "planned"]);
  expect(of("findings")[0].update).toMatchObject({
    isWhole: true,
    projects: [{ verdicts }, { verdicts: [], noPlan: "plan-failed" }, { verdicts }],
  });
});

test("another branch's verdicts stay out of the report on policies", () => {
  const { end, of } = startCheck(false);
  for (const index of [1, 2, 3]) end(index, PLANNED);
  expect([of("report").length, of("findings").length]).toEqual([1, 0]);
});

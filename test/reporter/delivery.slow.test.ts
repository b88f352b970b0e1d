import { statSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, isFinal, planned, statusBecomes } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import type { Fault, SeenRequest } from "../support/forges/common/traffic.ts";
import { type Installation, install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

const scratch = new Scratch();
let forge: BitbucketForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  // Too long a path for a unix socket.
  landfall = await install(scratch, forge, { dataDir: scratch.path("d".repeat(100)) });
});
afterAll(() => scratch.stop());

function failing(matches: (request: SeenRequest) => boolean, fault: Fault, times = Number.POSITIVE_INFINITY) {
  let count = 0;
  const undo = forge.intercept((request) => (matches(request) && count++ < times ? fault : undefined));
  onTestFinished(undo);
  return { undo, happened: (least: number) => waitFor("the fault", () => count >= least) };
}

const isNewComment = ({ method, path }: SeenRequest) => method === "POST" && path.endsWith("/comments");

test("a pull request opened while the forge's API is down is planned once it is back", async () => {
  const outage = failing(({ path }) => path.includes("/rest/"), { status: 503 });
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).source("x") });
  await outage.happened(2);
  outage.undo();
  expect(await planned(pull)).toContain("[Planned]");
});

test("a comment that the forge took, but did not acknowledge, is not posted twice", async () => {
  const pull = await landfall.openPull({ "README.md": "text" });
  failing(isNewComment, { status: 504, afterEffect: true }, 1);
  await pull.comment("help");
  await pull.comment("atlantis halp");
  await commentWith(pull, "There is no command");
  expect((await pull.botComments()).map(({ text }) => text.slice(0, 13))).toEqual([
    "Landfall runs",
    "There is no c",
  ]);
});

test("cancel is not held up by a push that waits for the forge, nor its answer lost to a brief 404", async () => {
  const [project, gate] = [createProject(scratch), createGate(scratch)];
  const pull = await landfall.openPull({ "main.tf": project.sourceThen("x", gate.command) });
  await planned(pull);
  const appliedHead = pull.head();
  await pull.comment("apply");
  await gate.reached();
  const reads = failing(({ method, path }) => method === "GET" && /pull-requests\/\d+$/.test(path), {
    status: 503,
  });
  const writes = failing(({ method, path }) => method !== "GET" && path.includes("/rest/"), { status: 404 });
  await pull.push({ "README.md": "text" });
  await pull.comment("cancel");
  await waitFor("the apply to stop", () => landfall.server().output().includes('"outcome":"interrupted"'));
  await writes.happened(4);
  writes.undo();
  await commentWith(pull, "The apply was interrupted");
  await statusBecomes(pull, "apply", "failure", appliedHead);
  reads.undo();
  await planned(pull);
});

test("a report that the forge never takes does not hold up the others", async () => {
  failing(isNewComment, { status: 500 });
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).source("x") });
  await statusBecomes(pull, "plan", "success");
  expect(await pull.botComments()).toEqual([]);
});

test("an apply is refused when the forge will not show the pull request", async () => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  failing(({ method, path }) => method === "GET" && /pull-requests\/\d+$/.test(path), { status: 403 });
  expect(await ask(pull, "apply")).toMatch(/could not be asked.*answered 403/);
  expect(project.applied()).toEqual([]);
});

test("a plan too large for the forge is cut, and cut shorter if the forge still refuses it", async () => {
  const resources = `resource "terraform_data" "many" {\n  count = 150\n  input = "${"x".repeat(300)}"\n}\n`;
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).backend + resources });
  const plan = await planned(pull);
  expect(plan.length).toBeGreaterThan(30_000);
  const whole = /\[Read the whole output\]\((.+?)\)/.exec(plan)?.[1] ?? "";
  expect(await landfall.page(whole)).toContain("terraform_data.many[149] will be created");

  const writes = ({ method, path }: SeenRequest) => method !== "GET" && path.includes("/comments");
  const gate = createGate(scratch);
  await pull.push({
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: ["init", "plan", { run: gate.command }] } }),
  });
  await waitFor("a comment in progress", async () =>
    (await pull.botComments()).some((comment) => !isFinal(comment)),
  );
  await gate.reached();
  failing(writes, { status: 413 }, 1);
  gate.open();
  const shorter = await planned(pull);
  expect(shorter).toContain("Read the whole output");
  expect(shorter.length).toBeLessThan(6_000);
});

test("a slow command's comment appears early, and is edited as projects finish", async () => {
  const gate = createGate(scratch);
  const config = {
    version: 3,
    projects: [{ dir: "quick" }, { dir: "slow", workflow: "slow" }],
    workflows: { slow: { plan: { steps: [{ run: gate.command }, "init", "plan"] } } },
  };
  const pull = await landfall.openPull({
    "atlantis.yaml": JSON.stringify(config),
    "quick/main.tf": createProject(scratch).source("x"),
    "slow/main.tf": createProject(scratch).source("y"),
  });
  const early = await waitFor("the early comment", async () =>
    (await pull.botComments()).find(({ text }) => text.includes("[Planned]")),
  );
  expect(early.text).toMatch(/`slow`.*\[In progress\]/);
  gate.open();
  await planned(pull);
  const comments = await pull.botComments();
  expect(comments.map(({ id }) => id)).toEqual([early.id]);
  expect(comments[0]?.text).toMatch(/`slow`.*\[Planned\]/);
});

test("after kill -9 the embedded Redis still has the plan, the lock and the unanswered command", async () => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  const outage = failing(({ path }) => path.includes("/rest/"), {
    status: 429,
    headers: { "retry-after": "1" },
  });
  await pull.comment("apply");
  await outage.happened(1);
  await landfall.server().stop("SIGKILL");
  outage.undo();

  await landfall.startAgain();
  await statusBecomes(pull, "apply", "success");
  expect(project.applied()).toEqual(["x"]);
  expect(statSync(`${landfall.dataDir}/encryption-key`).mode & 0o777).toBe(0o600);
});

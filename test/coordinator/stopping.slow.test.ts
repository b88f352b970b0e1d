import { expect, onTestFinished, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { asOperator, OPERATOR_ARGS } from "../support/busy-slot.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startGithubForge } from "../support/forges/github/forge.ts";
import { install } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject } from "../support/terraform-projects.ts";

async function start(...args: string[]) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const landfall = await install(scratch, forge, { args: [...OPERATOR_ARGS, ...args], env: redis.env });
  return { scratch, forge, redis, landfall, operator: asOperator(landfall.url) };
}

/** Three applies, of which the first is under way. The forge hangs, and a `plan` comment waits for it. */
async function applyWhileForgeHangs(...args: string[]) {
  const { scratch, forge, landfall, operator } = await start(...args);
  const gate = createGate(scratch);
  const projects = [1, 2, 3].map(() => createProject(scratch));
  const pull = await landfall.openPull(
    Object.fromEntries(
      projects.map((project, index) => [`${index}/main.tf`, project.sourceThen("x", gate.command)]),
    ),
  );
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  const { id } = await operator.runIn("running", "apply");
  const hang = forge.hang();
  onTestFinished(hang.resume);
  await pull.comment("plan -d 0");
  const isInterrupted = () =>
    waitFor(
      "the run to be interrupted",
      async () => (await operator.json(`/runs/${id}`)).run.state === "interrupted",
    );
  return { pull, projects, gate, id, operator, hang, isInterrupted };
}

test("a cancel on the dashboard stops an apply, and its page says so, while the forge hangs", async () => {
  const { pull, projects, gate, id, operator, hang, isInterrupted } = await applyWhileForgeHangs();
  await operator.send("POST", `/jobs/${id}/cancel`);
  await isInterrupted();
  expect(gate.arrivals()).toBe(1);

  gate.open();
  hang.resume();
  expect(await commentWith(pull, "### Apply at")).toContain("Stopped because `atlantis` cancelled it");
  expect(projects.map((project) => project.applied())).toEqual([["x"], ["x"], ["x"]]);
});

test.each([[[]], [["--team-allowlist=*:plan,*:apply,platform:cancel"]]])(
  "whoever asked for an apply stops all of it by comment while the forge hangs, with %j",
  async (args) => {
    const { pull, projects, operator, hang, isInterrupted } = await applyWhileForgeHangs(...args);
    await pull.comment("cancel");
    await isInterrupted();

    hang.resume();
    expect(await commentWith(pull, "### Apply at")).toMatch(
      /`0`.*cancelled it.*`1`, `2` have the same result.*cancelled it/s,
    );
    expect(projects.map((project) => project.applied())).toEqual([["x"], [], []]);
    expect((await operator.json("/audit?action=cancel")).entries).toHaveLength(1);
  },
);

test("a cancel from someone who may not write stops nothing, whether or not the forge hangs", async () => {
  const { pull, gate, hang } = await applyWhileForgeHangs();
  const asked = hang.count();
  await pull.comment("cancel", "reader");
  await waitFor("the forge to be asked about the reader", () => hang.count() > asked + 1);
  hang.resume();
  await commentWith(pull, "does not have write access");
  gate.open();
  expect((await commentWith(pull, "### Apply at")).match(/\[Applied\]/g)).toHaveLength(3);
});

test("events of a forge that is no longer configured are set aside, and the close behind them frees the lock", async () => {
  const { scratch, forge, redis, landfall } = await start();
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).source("x") });
  await planned(pull);
  onTestFinished(forge.hang().resume);
  await pull.comment("plan");
  await pull.close();
  await landfall.server().stop("SIGKILL");

  const github = await scratch.own(startGithubForge());
  const next = await install(scratch, github, { args: OPERATOR_ARGS, env: redis.env });
  const { json } = asOperator(next.url);
  await expect.poll(async () => (await json("/locks")).locks).toEqual([]);
  expect((await json("/audit?action=set_aside")).entries).toMatchObject([
    {
      user: forge.users.author,
      detail: expect.stringMatching(/^plan: .* this server is not configured for/),
    },
  ]);
  expect(next.server().output()).toContain("Set an event aside");
  expect(await redis.use((client) => client.llen(keys.setAside))).toBe(1);
});

test("an event that cannot be read is set aside, and the next is handled", async () => {
  const { scratch, redis, landfall } = await start();
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  await redis.use(async (client) => {
    const [state] = await client.keys(keys.state("*"));
    await client.rpush(state.replace(":state:", ":inbox:"), "1:damaged");
  });
  expect(await ask(pull, "apply")).toContain("Apply complete!");
  expect(await redis.use((client) => client.llen(keys.setAside))).toBe(1);
});

test("a command on a state that cannot be read is answered", async () => {
  const { scratch, redis, landfall } = await start();
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).source("x") });
  await planned(pull);
  await redis.use(async (client) => client.set((await client.keys(keys.state("*")))[0], "damaged"));
  expect(await ask(pull, "apply")).toContain("The event `apply` could not be handled, and was set aside");
});

test("a lock that is freed on the dashboard says who discarded its plan, and leaves what was applied", async () => {
  const { scratch, landfall, operator } = await start();
  const files = {
    "a/main.tf": createProject(scratch).source("a"),
    "b/main.tf": createProject(scratch).source("b"),
  };
  const pull = await landfall.openPull(files);
  expect(await planned(pull)).toContain("Comment `apply`");
  const free = async (dir) => {
    const { id } = (await operator.json("/locks")).locks.find((lock) => lock.dir === dir);
    await operator.send("DELETE", `/locks?id=${encodeURIComponent(id)}`);
    await commentWith(pull, `freed the lock on \`${dir}\``);
  };

  await free("a");
  expect((await statusBecomes(pull, "plan", "failure")).description).toBe("1/2 plans discarded by atlantis.");
  expect((await statusBecomes(pull, "plan: a/default", "failure")).description).toBe(
    "Plan discarded by atlantis.",
  );
  const edited = await commentWith(pull, "`atlantis` discarded this plan");
  expect(edited).not.toContain("apply -d a");
  expect(edited).toContain("apply -d b");
  await free("b");
  expect(await commentWith(pull, /Discarded.*Discarded/s)).not.toContain("`apply");

  await ask(pull, "plan");
  await ask(pull, "apply");
  await free("a");
  await commentWith(pull, "What was applied stays applied.");
  expect((await pull.statuses())["atlantis/apply"]).toMatchObject({ state: "success" });
  expect((await operator.json("/locks")).locks.map(({ dir }) => dir)).toEqual(["b"]);
});

test("a slow team_authz still decides on a cancel", async () => {
  const authz = { team_authz: { command: `sh -c '[ "$0" = cancel ] && sleep 1.5 || echo pass'` } };
  const { scratch, landfall } = await start(`--repo-config-json=${JSON.stringify(authz)}`);
  const gate = createGate(scratch);
  const pull = await landfall.openPull({ "main.tf": createProject(scratch).sourceThen("x", gate.command) });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  await pull.comment("cancel");
  await commentWith(pull, /does not let .* run `cancel`/);
  gate.open();
  await statusBecomes(pull, "apply", "success");
});

test("a queued plan of one's own is no right to stop another's apply unchecked", async () => {
  const { scratch, forge, landfall } = await start();
  const gate = createGate(scratch);
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({
    files: { "main.tf": createProject(scratch).sourceThen("x", gate.command) },
  });
  await planned(pull);
  await pull.comment("apply", "maintainer");
  await gate.reached();
  await pull.comment("plan");
  await statusBecomes(pull, "plan", "pending");
  forge.revokeWrite(repo, "author");
  await pull.comment("cancel");
  await commentWith(pull, "does not have write access");
  gate.open();
  expect(await commentWith(pull, "### Apply at")).toContain("[Applied]");
});

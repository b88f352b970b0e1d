import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

const scratch = new Scratch();
let forge: BitbucketForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  landfall = await install(scratch, forge);
});
afterAll(() => scratch.stop());

const resource = (name: string) => `resource "terraform_data" "${name}" {}\n`;

test("blocked pull requests wait in line, and each is planned when it gets the lock", async () => {
  const repo = await landfall.createRepo({ "app/main.tf": createProject(scratch).backend });
  const first = await repo.openPull({ files: { "app/first.tf": resource("first") } });
  await planned(first);
  const second = await repo.openPull({ files: { "app/second.tf": resource("second") } });
  expect(await commentWith(second, "number 1 in line")).toContain(
    `[#${first.number}](${first.url}) holds the lock`,
  );
  const third = await repo.openPull({ files: { "app/third.tf": resource("third") } });
  await commentWith(third, "number 2 in line");
  expect((await statusBecomes(third, "plan", "pending")).state).toBe("pending");
  expect(await ask(second, "apply")).toContain("it is waiting for a lock");
  expect((await landfall.locksOf(repo))[0]?.match(/(?<!&)#\d+/g)).toEqual(
    [first, second, third].map(({ number }) => `#${number}`),
  );

  await ask(first, "apply");
  await first.merge();
  // Its branch is behind, yet the plan must not undo what has just been merged.
  const plan = await planned(second);
  expect(plan).toContain("This pull request now has the lock");
  expect(plan).toContain("| `app` | 1 | 0 | 0 |");
  await commentWith(third, "number 1 in line");
  expect(await third.botComments()).toHaveLength(1);

  await ask(second, "unlock");
  expect(await planned(third)).toContain("terraform_data.third will be created");
  expect(await ask(second, "apply")).toContain("There is no such plan");
  await forge.deletePull(third);
  await waitFor("the lock to be freed", async () => (await landfall.locksOf(repo)).length === 0);
});

test("a holder whose close was never heard of gives way as soon as someone waits for it", async () => {
  const repo = await landfall.createRepo({ "main.tf": createProject(scratch).backend });
  const forgotten = await repo.openPull({ files: { "one.tf": resource("one") } });
  await planned(forgotten);
  await repo.dropWebhooks(() => forgotten.close());
  const next = await repo.openPull({ files: { "two.tf": resource("two") } });
  expect(await planned(next)).toContain("terraform_data.two will be created");
});

test("two pull requests that wait on each other are both told", async () => {
  const repo = await landfall.createRepo({
    "a/main.tf": createProject(scratch).backend,
    "b/main.tf": createProject(scratch).backend,
  });
  const one = await repo.openPull({ files: { "a/one.tf": resource("one") } });
  const two = await repo.openPull({ files: { "b/two.tf": resource("two") } });
  await Promise.all([planned(one), planned(two)]);
  await one.push({ "b/one.tf": resource("one") });
  await two.push({ "a/two.tf": resource("two") });

  await commentWith(one, `[#${two.number}](${two.url}) are waiting on each other`);
  await commentWith(two, `[#${one.number}](${one.url}) are waiting on each other`);
  await two.comment("unlock");
  expect((await statusBecomes(one, "plan", "success")).description).toBe(
    "2/2 projects planned successfully.",
  );
});

test("closing during an apply lets it finish, and only then passes the lock on", async () => {
  const [project, gate] = [createProject(scratch), createGate(scratch)];
  const repo = await landfall.createRepo();
  const applying = await repo.openPull({ files: { "main.tf": project.sourceThen("x", gate.command) } });
  await planned(applying);
  const waiting = await repo.openPull({ files: { "main.tf": project.source("y") } });
  await commentWith(waiting, "in line");
  await applying.comment("apply");
  await gate.reached();

  await applying.comment("unlock");
  await commentWith(applying, "is kept until its apply ends");
  await applying.close();
  await applying.comment("plan");
  await commentWith(applying, "This pull request is closed");
  expect(await waiting.botComments()).toHaveLength(1);

  gate.open();
  await commentWith(applying, "Apply complete! Resources: 2 added");
  await planned(waiting);
  await statusBecomes(applying, "apply: ./default", "success");
  expect(Object.values(await applying.statuses()).filter(({ state }) => state === "pending")).toEqual([]);
});

test("cancel interrupts Terraform, which saves what it had made", async () => {
  const [project, gate] = [createProject(scratch), createGate(scratch)];
  const pull = await landfall.openPull({ "main.tf": project.sourceThen("x", gate.command) });
  await planned(pull);
  await pull.comment("apply");
  await gate.reached();
  await pull.comment("cancel");

  const answer = await commentWith(pull, "The apply was interrupted");
  expect(answer).toContain("Interrupt received");
  expect(answer).toContain("`developer` cancelled it");
  expect(project.state()).toContain('"name": "main"');
  await statusBecomes(pull, "apply", "failure");
  expect(await ask(pull, "apply")).toContain("used up");
  expect(await ask(pull, "plan")).not.toContain("null_resource.main");
});

test("a newer commit stops the older plan, and leaves none of its statuses pending", async () => {
  const [project, gate] = [createProject(scratch), createGate(scratch)];
  const pull = await landfall.openPull({
    "main.tf": project.source("old"),
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run: gate.command }, "init", "plan"] } }),
  });
  const oldHead = pull.head();
  await gate.reached();
  await pull.push({ "main.tf": project.source("newer"), "atlantis.yaml": null });
  await pull.push({ "main.tf": project.source("newest") });

  await planned(pull);
  await commentWith(pull, '"newest"');
  await commentWith(pull, /Outdated[\s\S]*Stopped because the head moved/);
  for (const name of ["plan", "apply", "plan: ./default"])
    await statusBecomes(pull, name, "failure", oldHead);
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["newest"]);
});

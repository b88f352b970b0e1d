import { writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type GiteaForge, startGiteaForge } from "../support/forges/gitea.ts";
import { type Installation, install } from "../support/installation.ts";
import { startReceiver } from "../support/receivers.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject, withWorkflow } from "../support/terraform-projects.ts";

const scratch = new Scratch();
let forge: GiteaForge;
let site: Installation;
let receiver: Awaited<ReturnType<typeof startReceiver>>;
beforeAll(async () => {
  forge = await scratch.own(startGiteaForge());
  receiver = await scratch.own(startReceiver());
  const config = scratch.path("config.yaml");
  writeFileSync(
    config,
    JSON.stringify({ webhooks: [{ event: "mismatch", kind: "http", url: receiver.url }] }),
  );
  site = await install(scratch, forge, { env: { ATLANTIS_CONFIG: config } });
});
afterAll(() => scratch.stop());

const resource = (name, input = "x") => `resource "terraform_data" "${name}" { input = "${input}" }\n`;

test("a pull request that closes with changes live is told, and so is the next plan", async () => {
  const { backend } = createProject(scratch);
  const repo = await site.createRepo();
  const first = await repo.openPull({ files: { "app/main.tf": backend + resource("old") } });
  await planned(first);
  await ask(first, "apply");
  await first.merge();

  const renamed = `${resource("new")}moved {\n from = terraform_data.old\n to = terraform_data.new\n}\n`;
  const moving = await repo.openPull({ files: { "app/main.tf": backend + renamed } });
  await planned(moving);
  await ask(moving, "apply");
  await moving.close();
  expect(await commentWith(moving, "Closed with changes live")).toContain("`app` was applied");
  await expect.poll(() => notificationsOn(moving)).toMatchObject([{ reason: "closed-with-changes-live" }]);
  expect(await projectsOf(repo)).toMatchObject([
    {
      applied: { commit: moving.head(), user: forge.users.author, pull: { number: moving.number } },
      onDefaultBranch: false,
      attention: ["closed-with-changes-live"],
    },
  ]);

  const next = await repo.openPull({ files: { "app/versions.tf": "terraform {}\n" } });
  const comment = await planned(next);
  expect(comment).toContain(
    `last applied from [#${moving.number}](${moving.url}), which was closed without being merged`,
  );
  expect(comment).toContain("terraform_data.new");
  await ask(next, "apply");
  await next.merge();

  const later = await repo.openPull({ files: { "app/more.tf": resource("more") } });
  expect(await planned(later)).not.toMatch(/last applied|not applied/);
  await expect.poll(() => projectsOf(repo)).toMatchObject([{ onDefaultBranch: true, attention: [] }]);
  for (const pull of [first, next]) expect(await pull.botComments()).toHaveLength(2);
});

test.for(["merge", "squash", "rebase"])("an applied pull request counts as merged by %s", async (method) => {
  const { backend } = createProject(scratch);
  const repo = await site.createRepo();
  const pull = await repo.openPull({ files: { "app/main.tf": backend + resource("one") } });
  await pull.push({ "app/two.tf": resource("two") });
  await planned(pull);
  await ask(pull, "apply");
  await repo.push("main", { "elsewhere.txt": "landed meanwhile\n" });
  await pull.merge(method, { deleteBranch: true });
  await expect
    .poll(async () => (await pull.statuses())["atlantis/apply"].description)
    .toContain("nothing left");
  expect(await ask(pull, "plan")).toContain("**Nothing of this merge is left to apply**");
  expect(await site.locksOf(repo)).toEqual([]);
});

test("changes that reached the branch by hand are not taken for lost at the close", async () => {
  const files = { "app/main.tf": createProject(scratch).backend + resource("one") };
  const repo = await site.createRepo();
  const pull = await repo.openPull({ files });
  await planned(pull);
  await ask(pull, "apply");
  await repo.push("main", { ...files, "notes.txt": "picked\n" });
  await pull.close();
  await expect.poll(() => projectsOf(repo)).toMatchObject([{ onDefaultBranch: true, attention: [] }]);
  expect(await pull.botComments()).toHaveLength(2);
});

test("a change of the workflow alone is told as live at the close", async () => {
  const config = (value) =>
    withWorkflow(
      { dir: "app" },
      { plan: { steps: ["init", { plan: { extra_args: [`-var=v=${value}`] } }] } },
    );
  const source = `${createProject(scratch).backend}variable "v" {}\nresource "terraform_data" "one" { input = var.v }\n`;
  const repo = await site.createRepo({ "atlantis.yaml": config("a"), "app/main.tf": source });
  const pull = await repo.openPull({ files: { "atlantis.yaml": config("b") } });
  await planned(pull);
  await ask(pull, "plan -d app");
  await ask(pull, "apply");
  await pull.close();
  await commentWith(pull, "Closed with changes live");
});

test("a pull request that is merged with a project unapplied is told, and plan and apply then work on the branch's head", async () => {
  const [a, b, other] = [1, 2, 3].map(() => createProject(scratch));
  const repo = await site.createRepo({ "other/main.tf": other.source("other") });
  const pull = await repo.openPull({
    files: { "a/main.tf": a.source("a"), "b/main.tf": b.source("merged") },
  });
  await planned(pull);
  await ask(pull, "apply -d a");
  await pull.merge("squash", { deleteBranch: true });
  expect(await commentWith(pull, "Merged but not applied")).toContain("not applied:** `b`.");
  await statusBecomes(pull, "apply", "failure");
  expect(await site.locksOf(repo)).toEqual([]);
  expect(await projectsOf(repo)).toMatchObject([
    { dir: "b", applied: null, status: "unknown", attention: ["merged-but-not-applied"] },
    { dir: "a", onDefaultBranch: true },
  ]);
  expect(await ask(pull, "apply")).toContain("Nothing was applied");
  expect(await ask(pull, "plan -d other")).toContain(
    "**Not changed by this pull request**, which is merged: `other`",
  );

  const holder = await repo.openPull({ files: { "b/more.tf": resource("more") } });
  expect(await planned(holder)).toContain(`[#${pull.number}](${pull.url}), which was merged and not applied`);
  await repo.push("main", { "b/main.tf": b.source("later") });
  expect(await ask(pull, "plan")).toContain("Waiting for a lock");
  await holder.close();
  await commentWith(pull, /now has the lock.*later/s);

  await repo.push("main", { "b/main.tf": b.source("latest") });
  expect(await ask(pull, "apply")).toContain("main has changed b/main.tf");
  await ask(pull, "plan");
  await ask(pull, "apply");
  expect([a.applied(), b.applied(), other.applied()]).toEqual([["a"], ["latest"], []]);
  await statusBecomes(pull, "apply", "success");
  expect(await site.locksOf(repo)).toEqual([]);

  await repo.redeliverLastClose();
  expect(await ask(pull, "plan")).toContain("Nothing of this merge is left");
  const told = (await pull.botComments()).filter(({ text }) => text.includes("Merged but not applied"));
  expect(told).toHaveLength(1);
  expect(notificationsOn(pull)).toMatchObject([{ reason: "merged-but-not-applied" }]);
});

test("a plan without changes yields to a hotfix, whose holder and waiters are then kept informed", async () => {
  const { backend } = createProject(scratch);
  const repo = await site.createRepo({ "app/main.tf": backend });
  const bump = await repo.openPull({ files: { "app/versions.tf": "terraform {}\n" } });
  await planned(bump);
  const hotfix = await repo.openPull({ files: { "app/fix.tf": resource("fix") } });
  await planned(hotfix);
  await commentWith(bump, "The lock on `app` has gone to a pull request that was waiting");

  const waiters = [];
  for (const name of ["first", "second"]) {
    waiters.push(await repo.openPull({ files: { [`app/${name}.tf`]: resource(name) } }));
    await commentWith(waiters.at(-1), `number ${waiters.length} in line`);
  }
  const links = waiters.map(({ number, url }) => `[#${number}](${url})`);
  await commentWith(hotfix, `\`app\`: ${links.join(", ")}`);
  await hotfix.close();
  expect(await commentWith(waiters[1], "number 1 in line")).toContain(`${links[0]} holds the lock`);
  expect(await waiters[1].botComments()).toHaveLength(1);
});

function notificationsOn({ url }) {
  return receiver.posts.map(({ body }) => body).filter((body) => JSON.stringify(body).includes(`"${url}"`));
}

async function projectsOf(repo) {
  const { projects } = JSON.parse(await site.page("/api/v1/projects"));
  return projects.filter(({ repository }) => repository === repo.id);
}

import { afterAll, expect, test } from "vitest";
import { as } from "../forges/contract/setup.ts";
import { ask, planned } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startGiteaForge } from "../support/forges/gitea.ts";
import { install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("the exported trail alone says who approved and who applied each change, and at which commit", async () => {
  const forge = await scratch.own(startGiteaForge());
  const rules = { repos: [{ id: "/.*/", allowed_overrides: ["apply_requirements"] }] };
  const site = await install(scratch, forge, { env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules) } });
  const { author, maintainer, reader } = forge.users;
  const [prod, dev, old] = [1, 2, 3].map(() => createProject(scratch));
  const config = (...more) =>
    JSON.stringify({
      version: 3,
      projects: [{ dir: "prod", apply_requirements: ["approved"] }, { dir: "dev" }, ...more],
    });
  const repo = await site.createRepo({ "atlantis.yaml": config({ dir: "old" }) });

  const files = {
    "prod/main.tf": prod.source("one"),
    "dev/main.tf": dev.source("one"),
    "old/main.tf": old.source("one"),
  };
  const pull = await repo.openPull({ files });
  await planned(pull);
  const first = pull.head();
  const reviewedFrom = Math.floor(Date.now() / 1000) * 1000;
  await pull.review("maintainer", "approve");
  const reviewedBy = Date.now();
  const second = await pull.push({ "prod/main.tf": prod.source("two") });
  await planned(pull);
  await ask(as("reader", pull), "apply");
  expect(await ask(pull, "apply")).toContain(
    `\`${maintainer}\` approved \`${first.slice(0, 8)}\`, but \`prod/main.tf\` changed`,
  );
  expect([prod.applied(), dev.applied()]).toEqual([[], ["one"]]);
  await pull.review("maintainer", "approve");
  await pull.review("reader", "approve");
  await ask(as("maintainer", pull), "apply");
  const merged = await pull.merge();

  const removal = await repo.openPull({ files: { "old/main.tf": null, "atlantis.yaml": config() } });
  await planned(removal);
  await ask(removal, "apply -d old --destroy");
  await ask(removal, "plan -d dev -- -destroy");
  await ask(removal, "apply -d dev");
  await removal.close();

  const exported = async () =>
    (await site.page("/audit.jsonl"))
      .trim()
      .split("\n")
      .map((line) => JSON.parse(line))
      .reverse();
  await expect.poll(async () => (await exported()).at(-1).action).toBe("close");
  const trail = await exported();
  const changes = trail
    .filter(({ result }) => result === "applied")
    .map(({ action, project, commit, user, changes, approvals }) => [
      `${user}: ${action} ${project.dir} +${changes.add} -${changes.destroy} at ${commit}`,
      ...approvals.map((one) => `${one.user} at ${one.commit}${one.counts ? "" : ", not counting"}`),
    ]);
  expect(changes).toEqual([
    [`${author}: apply dev +1 -0 at ${second}`, `${maintainer} at ${first}`],
    [`${author}: apply old +1 -0 at ${second}`, `${maintainer} at ${first}`],
    [
      `${maintainer}: apply prod +1 -0 at ${second}`,
      `${maintainer} at ${second}`,
      `${reader} at ${second}, not counting`,
    ],
    [`${author}: destroy old +0 -1 at ${removal.head()}`],
    [`${author}: destroy dev +0 -1 at ${removal.head()}`],
  ]);

  const approvals = trail.filter(({ action }) => action === "approve");
  expect(approvals.map(({ user, commit, commitSource }) => [user, commit, commitSource]).sort()).toEqual(
    [
      [maintainer, first, "forge"],
      [maintainer, second, "forge"],
      [reader, second, "forge"],
    ].sort(),
  );
  const { at } = approvals.find(({ commit }) => commit === first);
  expect([at >= reviewedFrom, at <= reviewedBy]).toEqual([true, true]);
  expect(trail.filter(({ result }) => ["refused", "blocked"].includes(result))).toMatchObject([
    { user: reader, action: "apply", result: "refused", detail: expect.stringContaining("write access") },
    { user: author, action: "apply", result: "blocked", project: { dir: "prod" } },
  ]);
  expect(trail.filter(({ action }) => ["merge", "close"].includes(action))).toMatchObject([
    { action: "merge", user: author, commit: second, detail: `as ${merged} on main` },
    { action: "close", user: author, pull: { number: removal.number } },
  ]);
}, 300_000);

test("a merge's approvals are recorded even if the forge will not name the default branch", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const site = await install(scratch, forge);
  const pull = await site.openPull({ "main.tf": "" });
  await planned(pull);
  await pull.review("maintainer", "approve");
  forge.intercept(({ path }) => (path.endsWith("/default-branch") ? { status: 403 } : undefined));
  await pull.merge();
  await expect.poll(() => site.page("/audit.jsonl")).toContain('"action":"merge"');
  expect(await site.page("/audit.jsonl")).toContain('"action":"approve"');
});

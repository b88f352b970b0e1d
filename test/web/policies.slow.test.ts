import { mkdirSync, writeFileSync } from "node:fs";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { ask, commentWith, planned } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import type { TestPull, TestRepo } from "../support/forges/types.ts";
import { type Installation, install } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { reloadWith } from "../support/reload.ts";
import { Scratch } from "../support/scratch.ts";
import { connectStore, sampleLink, write } from "../support/seed.ts";
import { createProject } from "../support/terraform-projects.ts";

const SECRET = "the-api-secret";
const RULE = `package main
deny_many contains sprintf("finding %d", [n]) if {
  some change in input.resource_changes
  some n in numbers.range(1, change.change.after.input)
}
`;

describe.skipIf(skipsBrowser)("the Policies page, in Chromium", () => {
  const scratch = new Scratch();
  const [rulesFile, path] = [scratch.path("repos.yaml"), scratch.path("policy")];
  const tags = { name: "tags", path, mode: "audit" };
  let browser: Browser;
  let page: Page;
  let faults: string[];
  let forge: BitbucketForge;
  let landfall: Installation;
  let stored: Awaited<ReturnType<typeof connectStore>>;
  let pull: TestPull;

  const source = (findings: number) =>
    `${createProject(scratch).backend}resource "terraform_data" "a" { input = ${findings} }\n`;
  const rules = (sets: object[], repo = {}) => ({
    repos: [{ id: "/.*/", ...repo }],
    policies: { owners: { teams: [forge.team] }, policy_sets: sets },
  });
  const serve = (sets: object[], repo = {}) => reloadWith(landfall.server(), rulesFile, rules(sets, repo));

  async function text(query = "") {
    await page.goto(`${landfall.url}/policies${query}`);
    return (await page.innerText("main")).replace(/\s+/g, " ");
  }
  const shows = (wanted: RegExp) => expect.poll(text, { timeout: 15_000, interval: 300 }).toMatch(wanted);
  const forgets = (unwanted: string) =>
    expect.poll(text, { timeout: 15_000, interval: 300 }).not.toContain(unwanted);

  const detect = (repo: TestRepo) =>
    fetch(`${landfall.url}/api/drift/detect`, {
      method: "POST",
      body: JSON.stringify({ repository: repo.fullName, type: "BitbucketDC" }),
      headers: { "X-Atlantis-Token": SECRET },
    });

  beforeAll(async () => {
    mkdirSync(path);
    writeFileSync(`${path}/policy.rego`, RULE);
    browser = await launchChromium();
    forge = await scratch.own(startBitbucketForge());
    const redis = await scratch.own(startRedis(scratch.path("redis")));
    writeFileSync(rulesFile, JSON.stringify(rules([])));
    landfall = await install(scratch, forge, {
      args: ["--enable-policy-checks", "--enable-drift-detection", "--lock-sweep-interval=1"],
      env: {
        ...redis.env,
        LANDFALL_API_SECRET: SECRET,
        LANDFALL_REPO_CONFIG_JSON: "",
        LANDFALL_REPO_CONFIG: rulesFile,
      },
    });
    stored = await scratch.own(connectStore(redis.url));
    ({ page, faults } = await openTab(browser, { extraHTTPHeaders: { "X-Atlantis-Token": SECRET } }));
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
    expect(faults).toEqual([]);
  });

  test("a pull request that was planned before the first set is listed as not checked", async () => {
    expect(await text()).toContain("mode: audit");
    await expectAccessible(page);
    pull = await landfall.openPull({ "early/main.tf": source(45) });
    await planned(pull);
    await serve([tags]);
    const listed = /Not checked: 1 project .*early .*Planned without this set/;
    await shows(listed);
    await expectAccessible(page);
    // An earlier release kept no record of such a pull request.
    await stored.redis.del(keys.findingsIndex, ...(await stored.redis.zrange(keys.findingsIndex, 0, -1)));
    await shows(listed);
  });

  test("findings that were cut are counted, and the run's log has them", async () => {
    await ask(pull, "plan");
    await shows(/main.deny_many fails 1 project .*15 more findings of this set/);
    await expectAccessible(page);
    await page.getByRole("link", { name: "the run's log" }).click();
    expect((await page.innerText("#log")).match(/finding \d+/g)).toHaveLength(45);
  });

  test("the mode and the approvals are judged by the present rules", async () => {
    await serve([{ ...tags, mode: "enforce" }]);
    await shows(/tags Enforce 0 1 0 0 0 .*It blocks 1 project in open/);
    await pull.comment("approve_policies", "maintainer");
    await commentWith(pull, "(1 of 1)");
    await shows(/tags Enforce 0 0 1 0 0/);
    await serve([{ ...tags, mode: "enforce", approve_count: 2 }]);
    await shows(/tags Enforce 0 1 0 0 0/);
    await expectAccessible(page);
  });

  test("a removed set, and a repository whose checks are off, are not counted", async () => {
    await serve([{ ...tags, name: "newer" }]);
    await forgets("tags");
    await shows(/newer Audit 0 0 0 0 1/);
    expect(await text("?set=tags")).toContain("repos.yaml has no set");
    await serve([tags], { policy_check: false });
    await shows(/tags Audit 0 0 0 0 0 .*checks are off for 1 project/);
    await expectAccessible(page);
  });

  test("a verdict does not outlast its plan, nor its pull request if that closes while there is no set", async () => {
    await serve([tags]);
    await pull.push({ "early/main.tf": `${source(1)}output "a" { value = var.absent }\n` });
    await shows(/tags Audit 0 0 0 0 1 .*early .*Its plan failed/);
    await serve([]);
    await pull.close();
    await expect.poll(() => stored.store.locks.list(), { timeout: 15_000 }).toEqual([]);
    await serve([tags]);
    await shows(/tags Audit 0 0 0 0 0/);
  });

  test("a pull request that was never planned is listed, until it closes, even without a webhook", async () => {
    const repo = await landfall.createRepo();
    const draft = await repo.openPull({ files: { "a/main.tf": source(1) }, draft: true });
    await shows(new RegExp(`Not checked: 1 pull request .*#${draft.number} .*Not planned`));
    await expectAccessible(page);
    await repo.dropWebhooks(() => draft.close());
    await forgets(repo.id);
  });

  test("a pull request that is deleted without a webhook leaves the list", async () => {
    const repo = await landfall.createRepo();
    const draft = await repo.openPull({ files: { "a/main.tf": source(1) }, draft: true });
    await shows(new RegExp(`Not checked: 1 pull request .*#${draft.number} .*Not planned`));
    await repo.dropWebhooks(() => forge.deletePull(draft));
    await forgets(repo.id);
  });

  test("pull requests are left out while the forge does not show their repository, and then come back", async () => {
    const repo = await landfall.createRepo();
    await planned(await repo.openPull({ files: { "locked/main.tf": source(1) } }));
    const draft = await repo.openPull({ files: { "a/main.tf": source(1) }, draft: true });
    const both = new RegExp(`#${draft.number} .*Not planned.*main.deny_many fails 1 project`);
    await shows(both);
    const { repositories } = forge.instance;
    const hidden = forge.repositoryOf(repo);
    // It goes after the sweep has seen it, and before the sweep asks about the draft.
    const undo = forge.intercept(({ path }) => {
      if (!path.endsWith(`/${hidden.slug}/pull-requests/${draft.number}`)) return;
      undo();
      repositories.splice(repositories.indexOf(hidden), 1);
    });
    await forgets(repo.id);
    repositories.push(hidden);
    await shows(both);
    repositories.pop();
    await forgets(repo.id);
  });

  test("a default branch's projects leave once they are deleted, as do a deleted repository's", async () => {
    await serve([tags]);
    const repo = await landfall.createRepo({
      "first/main.tf": source(2),
      "second/main.tf": source(2),
      "third/main.tf": source(2),
    });
    await detect(repo);
    await shows(/main.deny_many fails 3 projects/);
    await repo.push("main", {
      "first/main.tf": null,
      "broken/main.tf": 'output "a" { value = var.absent }\n',
    });
    await detect(repo);
    await shows(/Not checked: 1 project .*broken .*Its plan failed.*main.deny_many fails 2 projects/);

    const deletion = await repo.openPull({ files: { "second/main.tf": null } });
    await commentWith(deletion, "second");
    await deletion.merge();
    await forgets("second");

    const { repositories } = forge.instance;
    repositories.splice(repositories.indexOf(forge.repositoryOf(repo)), 1);
    await forgets(repo.id);
  });

  test("with 2,000 projects, each list says what it leaves out and leads to the rest", async () => {
    const writes = Array.from({ length: 2_000 }, (_, n) => {
      const { subject, url } = sampleLink(n % 200);
      const repo = { ...subject.repo, id: `127.0.0.1/platform/${subject.repo.name}` };
      const findings = ["all", n % 25].map((rule) => ({
        rule: `main.deny_${rule}`,
        message: "It has no owner",
      }));
      const verdicts = [{ set: "tags", mode: "audit", result: "failed", findings, count: 2, items: [] }];
      const project = { dir: `service-${n}`, workspace: "default", name: null };
      const projects = [{ project, commit: "5e".repeat(20), checkedAt: Date.now() - n * 1000, verdicts }];
      const update = { origin: "pull", url, at: Date.now(), projects, isWhole: false };
      return stored.store.findings.put({ ...subject, repo }, update as never);
    });
    await write(stored.redis, writes.flat());
    await shows(/26 rules fail.*main.deny_all fails 2,000 projects/);
    expect(await page.locator("tbody tr").count()).toBeLessThan(60);
    await expectAccessible(page);
    await page.getByRole("link", { name: "Show all 2,000" }).click();
    await page.getByRole("link", { name: "Next" }).click();
    await page.getByText("service-50", { exact: true }).waitFor();
    expect(await page.innerText("main")).toContain("51 to 100 of 2,000");
    await expectAccessible(page);
  });
});

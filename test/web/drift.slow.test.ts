import { writeFileSync } from "node:fs";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { git } from "../../scripts/lib/git.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { commentWith } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import type { TestRepo } from "../support/forges/types.ts";
import { type Installation, install } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { reloadWith } from "../support/reload.ts";
import { Scratch } from "../support/scratch.ts";
import { connectStore, sampleDrift, write } from "../support/seed.ts";
import { createProject } from "../support/terraform-projects.ts";

const headers = { "X-Atlantis-Token": "the-api-secret" };
const SOON = { timeout: 15_000, interval: 300 };

describe.skipIf(skipsBrowser)("the Drift page, in Chromium", () => {
  const scratch = new Scratch();
  const rulesFile = scratch.path("repos.yaml");
  let browser: Browser;
  let page: Page;
  let faults: string[];
  let forge: BitbucketForge;
  let landfall: Installation;
  let stored: Awaited<ReturnType<typeof connectStore>>;
  let repo: TestRepo;

  const source = () => `${createProject(scratch).backend}resource "terraform_data" "a" {}\n`;
  const serve = (...repos: object[]) => reloadWith(landfall.server(), rulesFile, { repos });
  const target = (more = {}) => ({ repository: repo.fullName, type: "BitbucketDC", ...more });
  const get = async (path: string) => (await fetch(landfall.url + path, { headers })).json();
  const status = async (more = {}) =>
    (await get(`/api/drift/status?${new URLSearchParams(target(more))}`)).data;
  const detect = (more = {}) =>
    fetch(`${landfall.url}/api/drift/detect`, {
      method: "POST",
      body: JSON.stringify(target(more)),
      headers,
    });
  const driftOnProjects = async () =>
    (await get("/api/v1/projects")).projects.flatMap(({ drift }) => drift ?? []);

  async function text() {
    await page.goto(`${landfall.url}/drift`);
    return (await page.innerText("main")).replace(/\s+/g, " ");
  }
  const shows = (wanted: RegExp) => expect.poll(text, SOON).toMatch(wanted);

  beforeAll(async () => {
    browser = await launchChromium();
    forge = await scratch.own(startBitbucketForge());
    const redis = await scratch.own(startRedis(scratch.path("redis")));
    writeFileSync(rulesFile, "repos: []");
    landfall = await install(scratch, forge, {
      args: ["--enable-drift-detection", "--lock-sweep-interval=1", "--fail-on-pre-workflow-hook-error"],
      env: {
        ...redis.env,
        LANDFALL_API_SECRET: headers["X-Atlantis-Token"],
        LANDFALL_REPO_CONFIG_JSON: "",
        LANDFALL_REPO_CONFIG: rulesFile,
      },
    });
    stored = await scratch.own(connectStore(redis.url));
    ({ page, faults } = await openTab(browser, { extraHTTPHeaders: headers }));
    repo = await landfall.createRepo({
      "net/main.tf": source(),
      "broken/main.tf": `${source()}output "a" { value = var.absent }\n`,
    });
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
    expect(faults).toEqual([]);
  });

  test("a failed plan shows Terraform's error, on the page and in the API", async () => {
    expect(await text()).toContain("No drift check has ended yet");
    await expectAccessible(page);
    await detect();
    expect(await text()).toMatch(/net Drifted.*broken Error .*Reference to undeclared input variable/);
    await expectAccessible(page);
    expect((await status({ path: "broken" })).projects[0].error).toContain("undeclared input variable");
  });

  test("a result links to its run only while that is kept", async () => {
    await page.getByRole("link", { name: "net", exact: true }).click();
    expect(await page.innerText("#log")).toContain("will be created");
    await stored.store.logs.prune(0);
    expect(await text()).toMatch(/No log is kept.*undeclared input variable/);
    expect(await page.locator("main a[href*='/jobs/']").count()).toBe(0);
    expect(await driftOnProjects()).toMatchObject([{ runId: null }, { runId: null }]);
    await expectAccessible(page);
  });

  test("a check that chooses no projects says why, and marks the earlier results", async () => {
    await serve({
      id: "/.*/",
      pre_workflow_hooks: [{ run: "echo The vault is $((6 * 7)) days old; exit 3" }],
    });
    expect((await detect()).status).toBe(500);
    expect(await text()).toMatch(/The last check failed.*The vault is 42 days old.*net .*Was drifted/);
    await expectAccessible(page);
    expect((await status()).error).toContain("exited with code 3");
  });

  test("a project that a merge has deleted is no longer listed", async () => {
    await serve();
    await detect();
    const deletion = await repo.openPull({ files: { "broken/main.tf": null } });
    await commentWith(deletion, "broken");
    await deletion.merge();
    await expect.poll(text, SOON).not.toContain("broken");
    expect((await status()).projects).toMatchObject([{ directory: "net" }]);
    expect(await driftOnProjects()).toMatchObject([{ verdict: "drifted" }]);
  });

  test("a deleted branch is marked, and leaves the API", async () => {
    await repo.push("release", { "notes.txt": "x" });
    await repo.push("release-2", { "notes.txt": "x" });
    await detect({ ref: "release" });
    expect((await status({ ref: "release" })).projects).toHaveLength(1);
    await git(forge.repositoryOf(repo).gitDir, "branch", "-D", "release");
    await shows(/main .*net Drifted.*release .*no longer has this branch or tag.*net Was drifted/);
    await expectAccessible(page);
    expect((await status()).projects).toMatchObject([{ ref: "main" }]);
  });

  test("a schedule is shown by the present rules, and so is a check that it could not start", async () => {
    expect(await text()).toContain("No schedule");
    const endRefusal = forge.intercept(({ path }) => (path.includes("/rest/") ? { status: 403 } : undefined));
    await serve({ id: repo.id, drift: { schedule: "* * * * * *" } });
    await shows(/A scheduled check could not start.*403.*net Was drifted/);
    await expectAccessible(page);
    expect(await driftOnProjects()).toMatchObject([{ error: expect.stringContaining("could not start") }]);
    await serve({ id: repo.id, drift: { schedule: "@yearly" } });
    await shows(/@yearly/);
    endRefusal();
    await detect();
    await shows(/Next check .*net Drifted/);
  });

  test("a result from before an apply is marked, unless that apply failed", async () => {
    const body = JSON.stringify(target({ ref: "main", paths: [{ directory: "net" }] }));
    const apply = () => fetch(`${landfall.url}/api/apply`, { method: "POST", body, headers });
    const workflows = { default: { apply: { steps: [{ run: "exit 3" }] } } };
    await reloadWith(landfall.server(), rulesFile, { repos: [], workflows });
    expect((await apply()).status).toBe(500);
    expect(await text()).toMatch(/1 drifted.*net Drifted/);
    await serve();
    expect((await apply()).status).toBe(200);
    expect(await text()).toMatch(/0 drifted, 0 failed, 0 clean, 1 applied since.*net Was drifted Applied/);
    await expectAccessible(page);
    expect((await status()).projects).toMatchObject([{ applied_since_check: true }]);
  });

  test("a deleted repository is marked, and leaves the projects, until the forge shows it again", async () => {
    const { repositories } = forge.instance;
    const deleted = repositories.splice(repositories.indexOf(forge.repositoryOf(repo)), 1);
    await shows(/main .*no longer shows this repository.*net Was drifted/);
    await expectAccessible(page);
    expect(await driftOnProjects()).toEqual([]);
    repositories.push(...deleted);
    await shows(/main 1 project: .*release .*no longer has this branch/);
  });

  test("with 2,000 projects, each list says what it leaves out and leads to the rest", async () => {
    const checks = Array.from({ length: 20 }, (_, n) => {
      const projects = Array.from({ length: 100 }, (_one, index) => [
        { dir: `service-${n}-${index}`, workspace: "default", name: null },
        index % 10 ? "clean" : "drifted",
      ]);
      return stored.store.drift.put(sampleDrift(n, projects as never, Date.now()));
    });
    await write(stored.redis, checks.flat());
    await shows(/2,001 projects: 200 drifted.*Results 1 to 10 of 22/);
    expect(await page.locator("tbody tr").count()).toBeLessThan(60);
    await expectAccessible(page);
    await page.getByRole("link", { name: "Show all 100" }).first().click();
    await page.getByRole("link", { name: "Next" }).click();
    await page.getByText("51 to 100 of 100").waitFor();
    await page.getByRole("searchbox").fill("service-7-42");
    await page.keyboard.press("Enter");
    await page.getByText("service-7-42").waitFor();
    expect(await page.locator("[data-label=Project]").count()).toBe(1);
    await expectAccessible(page);
  });
});

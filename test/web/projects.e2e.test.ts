import { afterAll, beforeAll, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { lockKey } from "../../src/core/projects/project.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { connectStore, sampleDeployment, sampleDrift, sampleLink, write } from "../support/seed.ts";
import { createProject } from "../support/terraform-projects.ts";

const MARKUP = "<img/src=x/onerror=alert(1)>";
const headers = { "x-atlantis-token": "the-api-secret" };
const scratch = new Scratch();
const NOW = Date.now();
const HOUR = 3_600_000;
let landfall: Installation;
let connection: Awaited<ReturnType<typeof connectStore>>;

const json = async (query = "") =>
  (await fetch(`${landfall.url}/api/v1/projects?${query}`, { headers })).json();
const dirs = async (query: string) => (await json(query)).projects.map(({ dir }) => dir);
const named = (dir: string, name = null, workspace = "default") => ({ dir, workspace, name });

/** A record of stack-1, merged and applied, but for `changes`. */
function record(dir: string, { applied = {}, defaultBranch = {}, ...rest }) {
  const sample = sampleDeployment(1, NOW - 2 * HOUR);
  return {
    ...sample,
    project: named(dir),
    applied: applied && { ...sample.applied, ...applied },
    defaultBranch: defaultBranch && { ...sample.defaultBranch, ...defaultBranch },
    ...rest,
  };
}

const [other, gone] = [{ inputs: "other" }, { inputs: null }];
const unapplied = { ...sampleLink(51), branch: "main", at: NOW };
const apiRun = {
  subject: { kind: "ref", repo: sampleLink(1).subject.repo, id: "x", cloneUrl: "" },
  url: "",
  user: "@api",
  pull: null,
};
const DIFFERS = "differs-from-default-branch";

/** By directory: the record, then its status, its attention and the page's words. */
const CASES = {
  merged: [{}, "matches", [], "Yes Matches main"],
  "no-apply": [{ applied: null }, "unknown", [], "Unknown"],
  unread: [{ defaultBranch: null }, "unknown", [], "Unknown Merged into main"],
  open: [{ applied: { pull: "open" }, defaultBranch: other }, "not-merged", [], "No Not merged yet"],
  "open-new": [{ applied: { pull: "open" }, defaultBranch: gone }, "not-merged", [], "No Not merged yet"],
  closed: [
    { applied: { pull: "closed" }, defaultBranch: gone },
    "closed",
    ["closed-with-changes-live"],
    "No Closed without merging",
  ],
  "closed-but-same": [{ applied: { pull: "closed" } }, "matches", [], "Yes Matches main"],
  release: [
    { applied: { branch: MARKUP, user: MARKUP }, defaultBranch: gone },
    "other-branch",
    [DIFFERS],
    `No Merged into ${MARKUP}, and differs from main`,
  ],
  tag: [
    { applied: { ...apiRun, branch: "refs/tags/v1" }, defaultBranch: other },
    "other-branch",
    [DIFFERS],
    "No Applied from refs/tags/v1, and differs from main",
  ],
  pushed: [
    { applied: { ...apiRun, branch: "refs/heads/main" }, defaultBranch: other },
    "differs",
    [DIFFERS],
    "No main has other inputs",
  ],
  removed: [
    { applied: { ...apiRun, branch: "main" }, defaultBranch: gone },
    "removed",
    [DIFFERS],
    "No Removed from main, and not destroyed",
  ],
  deleted: [
    { applied: { result: "destroyed", inputs: null }, defaultBranch: gone },
    "destroyed",
    [],
    "Yes Destroyed, and main does not have it",
  ],
  destroyed: [
    { applied: { result: "destroyed", inputs: null } },
    "destroyed",
    [DIFFERS],
    "No Destroyed, but main still has it",
  ],
  behind: [
    { defaultBranch: other, unapplied },
    "behind",
    ["merged-but-not-applied"],
    "No main has changes that are not applied",
  ],
  failed: [
    { applied: { result: "failed" } },
    "incomplete",
    ["apply-failed"],
    "No main is not applied in full",
  ],
  partial: [
    { applied: { result: "partial" } },
    "incomplete",
    ["applied-in-part"],
    "No main is not applied in full",
  ],
} as const;

beforeAll(async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  connection = await scratch.own(connectStore(redis.url));
  const { store, redis: client } = connection;
  const repoOf = (n: number) => sampleLink(n).subject.repo;
  const lock = (n: number, dir: string, project = null, repo = repoOf(n)) => {
    const link = sampleLink(n);
    const holder = { ...link, subject: { ...link.subject, repo }, user: "holder", project, since: NOW };
    const one = { dir, workspace: "default", holder, queue: [{ ...holder, ...sampleLink(n + 50) }] };
    return store.locks.put(lockKey(repo, one), one);
  };
  const rescued = (dir: string, more = {}) => ({
    ...sampleLink(3),
    ...{ runId: `rescued-${dir}`, project: named(dir), user: "developer", at: NOW },
    ...{ hasLocalState: false, files: [], digest: "", ...more },
  });
  const check = (n: number, verdicts, more = {}) =>
    store.drift.put({ ...sampleDrift(n, verdicts, NOW - 3 * HOUR), ...more });
  const rescues = await store.rescuedStates.load(repoOf(3));
  await write(client, [
    ...Object.entries(CASES).map(([dir, [changes]]) => store.deployments.put(record(dir, changes))),

    // Two projects in one directory and workspace, and one in another workspace.
    ...[named("app", "Blue"), named("app", "green"), named("app", null, "staging")].map((project) =>
      store.deployments.put({ ...sampleDeployment(2, NOW - 2 * HOUR), project }),
    ),
    lock(2, "app", "Blue"),
    // From before results said whether their ref is the default branch.
    ...check(2, [[named("app", "Blue"), "drifted"]], { isDefaultBranch: undefined }),

    lock(3, "locked"),
    ...check(3, [
      [named("drifted"), "drifted"],
      [named("clean"), "clean"],
      [named("broken"), "error"],
    ]),
    ...check(3, [[named("clean"), "drifted"]], { ref: "feature", isDefaultBranch: false, checkedAt: NOW }),
    ...check(3, [[named("clean"), "drifted"]], { ref: "master", checkedAt: NOW - 9 * HOUR }),
    ...(rescues.replaceWith([
      rescued("rescued"),
      rescued("dismissed", { dismissed: { at: NOW, user: "op" } }),
    ]).writes ?? []),

    store.deployments.put({ ...sampleDeployment(4, NOW - 2 * HOUR), project: named("net") }),
    ...check(4, [[named("net"), "clean"]], { error: "atlantis.yaml is not valid." }),
    lock(4, "dns", null, { ...repoOf(4), id: "git.example.com/platform/renamed" }),
  ]);
  landfall = await install(scratch, await scratch.own(startBitbucketForge()), {
    // The forge does not have these repositories, so a sweep would mark their drift results.
    args: ["--api-secret=the-api-secret", "--enable-drift-detection", "--lock-sweep-interval=0"],
    env: redis.env,
  });
});
afterAll(() => scratch.stop());

test("the JSON has the documented keys, and no others", async () => {
  const { applied, defaultBranch } = sampleDeployment(2, NOW - 2 * HOUR);
  const pull = { number: 3, url: "https://git.example.com/platform/stack-2/pulls/3" };
  expect(await json("q=blue")).toEqual({
    total: 1,
    needingAttention: 1,
    projects: [
      {
        repository: "git.example.com/platform/stack-2",
        name: "Blue",
        dir: "app",
        workspace: "default",
        attention: ["drifted"],
        applied: {
          result: "applied",
          commit: applied.commit,
          inputs: applied.inputs,
          interrupted: false,
          headBranch: null,
          approvals: null,
          branch: "main",
          pull: { ...pull, state: "merged" },
          user: "user-2",
          at: NOW - 2 * HOUR,
          runId: applied.runId,
        },
        onDefaultBranch: true,
        status: "matches",
        defaultBranch: {
          name: "main",
          commit: defaultBranch.commit,
          hasProject: true,
          inputs: applied.inputs,
          readAt: defaultBranch.readAt,
        },
        unapplied: null,
        lock: { id: expect.any(String), pull, user: "holder", since: NOW, waiting: 1 },
        drift: {
          verdict: "drifted",
          commit: defaultBranch.commit,
          checkedAt: NOW - 3 * HOUR,
          runId: null,
          error: null,
        },
        rescuedState: null,
      },
    ],
  });
  expect((await json("q=behind")).projects[0].unapplied).toEqual({
    pull: { number: 52, url: unapplied.url },
    branch: "main",
  });
});

test("each record has its status and its attention", async () => {
  const { projects } = await json("q=stack-1");
  expect(
    Object.fromEntries(projects.map(({ dir, status, attention }) => [dir, [status, attention]])),
  ).toEqual(Object.fromEntries(Object.entries(CASES).map(([dir, one]) => [dir, one.slice(1, 3)])));
});

test("a lock, a drift result or a rescued state makes a project known, and drift is the default branch's", async () => {
  const { projects } = await json("q=stack-3");
  expect(projects).toMatchObject([
    { dir: "broken", attention: ["drift-check-failed"], drift: { error: "It exited with code 1." } },
    { dir: "drifted", attention: ["drifted"] },
    { dir: "rescued", attention: ["rescued-state"], rescuedState: { runId: "rescued-rescued", at: NOW } },
    { dir: "clean", attention: [], drift: { verdict: "clean" } },
    { dir: "locked", attention: [], lock: { user: "holder" }, drift: null },
  ]);
  for (const one of projects)
    expect(one).toMatchObject({ applied: null, onDefaultBranch: null, status: "unknown" });
});

test("a lock covers the projects of its directory and workspace", async () => {
  const { projects } = await json("q=stack-2");
  expect(projects.map(({ name, lock }) => [name, lock !== null])).toEqual([
    ["Blue", true],
    ["green", true],
    [null, false],
  ]);
});

test("a repository has its latest name, and a check that failed as a whole outdates a clean result", async () => {
  expect((await json("q=renamed")).projects).toMatchObject([
    { dir: "net", attention: ["drift-check-failed"], drift: { error: "atlantis.yaml is not valid." } },
    { dir: "dns" },
  ]);
});

test("the list is searched, filtered and paged, with those that need attention first", async () => {
  expect(await dirs("q=ack-1+OSE")).toEqual(["closed", "closed-but-same"]);
  expect(await dirs("q=stack-3&attention=true")).toEqual(["broken", "drifted", "rescued"]);
  expect(await dirs("q=stack-3&limit=2&offset=2")).toEqual(["rescued", "clean"]);
  expect(await json("q=stack-3&limit=1")).toMatchObject({ total: 5, needingAttention: 3 });
  const needs = (await json()).projects.map(({ attention }) => attention.length > 0);
  expect(needs.indexOf(false)).toBe(needs.lastIndexOf(true) + 1);
  for (const name of ["attention", "offset", "limit"])
    expect(await json(`${name}=-1`)).toEqual({ error: expect.stringContaining(name) });
});

test.skipIf(skipsBrowser)(
  "in Chromium each case is put in words, and every tab shows on a phone",
  async () => {
    const browser = await launchChromium();
    try {
      const { page, faults } = await openTab(browser, { extraHTTPHeaders: headers });
      const cell = (dir: string, column: string) =>
        page.locator(`tr:has(strong:text-is("${dir}")) [data-label="${column}"]`);
      await page.goto(`${landfall.url}/projects`);
      for (const [dir, [, , , words]] of Object.entries(CASES))
        expect(
          (await cell(dir, "On default branch").innerText())
            .replace(/^(Yes|No|Unknown)\s+/, "$1 ")
            .split("\n")[0],
        ).toBe(words);
      expect(await cell("merged", "On default branch").textContent()).toContain("As of 1 h ago");
      expect(await cell("merged", "Deployed").innerText()).toBe("5e5e5e5e #2\nApplied 2 h ago by user-1");
      expect(await cell("merged", "Deployed").getByText("#2").getAttribute("href")).toBe(sampleLink(1).url);
      expect(await cell("behind", "Attention").innerText()).toBe("Merged but not applied\n#52 into main");
      expect(await cell("Blue", "Drift").textContent()).toContain("Before the last apply");
      for (const dir of ["no-apply", "locked"])
        expect(await cell(dir, "Deployed").innerText()).toMatch(/^Unknown/);
      expect(await page.locator("main img").count()).toBe(0);
      await expectAccessible(page);
      await page.setViewportSize({ width: 375, height: 800 });
      const tabs = await page.locator("header nav a").all();
      const edges = await Promise.all(
        tabs.map((tab) => tab.evaluate((one) => one.getBoundingClientRect().right)),
      );
      expect([tabs.length > 7, Math.max(...edges) <= 375]).toEqual([true, true]);

      await cell("Blue", "Lock").getByText("Locked").click();
      await page.getByRole("heading", { name: "Lock on Blue" }).waitFor();
      await page.goBack();
      await cell("merged", "Deployed").getByText("Applied").click();
      await page.getByText("Old runs and their logs are dropped").waitFor();

      await page.getByRole("link", { name: "Projects" }).click();
      await page.getByRole("searchbox").fill("stack-3");
      await page.getByRole("combobox").selectOption("Needing attention");
      await page.getByRole("button", { name: "Search" }).click();
      await page.getByText("3 projects, 3 needing attention").waitFor();
      await page.goto(`${page.url()}&limit=2`);
      await page.getByRole("link", { name: "Next" }).click();
      await page.getByRole("link", { name: "Previous" }).waitFor();
      expect(await page.locator("tbody strong").allTextContents()).toEqual(["rescued"]);
      expect(faults).toEqual([]);
    } finally {
      await browser.close();
    }
  },
);

test("a record that changes is listed as it now is", async () => {
  for (const at of [NOW - HOUR, NOW]) {
    await write(connection.redis, [connection.store.deployments.put(sampleDeployment(5, at))]);
    expect((await json("q=stack-5")).projects).toMatchObject([{ applied: { at } }]);
  }
});

test("a real check shows as drift only if it is of the default branch", async () => {
  const repo = await landfall.createRepo({ "real/main.tf": createProject(scratch).source("x") });
  const { branch } = await repo.openPull({ files: { "README.md": "Changed\n" } });
  const driftAfterCheckOf = async (ref: string) => {
    const body = JSON.stringify({ repository: repo.fullName, type: "BitbucketDC", ref });
    await fetch(`${landfall.url}/api/drift/detect`, { method: "POST", headers, body });
    return (await json("q=real")).projects.map(({ drift }) => drift?.verdict);
  };
  expect(await driftAfterCheckOf(branch)).toEqual([undefined]);
  expect(await driftAfterCheckOf("main")).toEqual(["drifted"]);
});

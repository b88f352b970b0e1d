import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { newSubjectState } from "../../src/core/lifecycle/state.ts";
import { lockKey } from "../../src/core/projects/project.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { planned } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { basicAuth, type Installation, install } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import {
  beginPlan,
  connectStore,
  sampleDeployment,
  sampleDrift,
  sampleLink,
  write,
} from "../support/seed.ts";
import { createGate, createProject } from "../support/terraform-projects.ts";

const MARKUP = "<img/src=x/onerror=alert(1)>";
const NOW = Date.now();
const HOUR = 3_600_000;
const named = (dir: string, name = null, workspace = "default") => ({ dir, workspace, name });
const repoOf = (n: number) => sampleLink(n).subject.repo;

describe.skipIf(skipsBrowser)("the overview, a project's page and a lock's, in Chromium", () => {
  const scratch = new Scratch();
  let browser: Browser;
  let landfall: Installation;
  let connection: Awaited<ReturnType<typeof connectStore>>;
  let page: Page;
  let faults: string[];

  const open = (path: string) => page.goto(landfall.url + path);
  const json = async (path: string) => JSON.parse(await landfall.page(`/api/v1${path}`));
  const sees = (text: string | RegExp, where = "main") => page.locator(where, { hasText: text }).waitFor();
  const texts = async (where: string) =>
    (await page.locator(where).allTextContents()).map((text) => text.replace(/\s+/g, " ").trim());
  const projectPath = (repository: string, dir: string) =>
    `/project?${new URLSearchParams({ repository, dir })}`;
  const put = (...writes) => write(connection.redis, writes.flat());

  function record(n: number, project, { applied = {}, defaultBranch = {}, ...rest } = {}) {
    const sample = sampleDeployment(n, NOW - 2 * HOUR);
    return [
      connection.store.deployments.put({
        ...sample,
        project,
        applied: { ...sample.applied, ...applied },
        defaultBranch: { ...sample.defaultBranch, ...defaultBranch },
        ...rest,
      }),
    ];
  }

  /** A lock, and the state of the pull request that holds it. */
  async function lock(n: number, { name, ...target }, revision = {}, projects = []) {
    const link = sampleLink(n);
    const one = { ...target, holder: { ...link, user: "holder", project: name, since: NOW }, queue: [] };
    const { save } = await connection.store.states.load(link.subject);
    const state = {
      ...newSubjectState(link.subject),
      revision: { head: "0f".repeat(20), headBranch: "change", baseBranch: "main", ...revision },
      projects,
    };
    return [connection.store.locks.put(lockKey(repoOf(n), one), one), ...save(state).writes];
  }
  const lockPath = (n: number, dir: string) =>
    `/lock?${new URLSearchParams({ id: lockKey(repoOf(n), named(dir)) })}`;

  beforeAll(async () => {
    const redis = await scratch.own(startRedis(scratch.path("redis")));
    [browser, connection, landfall] = await Promise.all([
      launchChromium(),
      scratch.own(connectStore(redis.url)),
      install(scratch, await scratch.own(startBitbucketForge()), {
        args: ["--web-public", "--lock-sweep-interval=0"],
        env: redis.env,
      }),
    ]);
    const extraHTTPHeaders = basicAuth(await landfall.server().password());
    ({ page, faults } = await openTab(browser, { extraHTTPHeaders }));
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
    expect(faults).toEqual([]);
  });

  test("with nothing wrong, the first page says so in one line", async () => {
    await open("/");
    await sees("Nothing needs attention", "#attention");
    await sees("No project is locked");
    expect(await json("/attention")).toMatchObject({ total: 0, items: [] });
    await expectAccessible(page);
    await open("/attention");
    await sees("Nothing needs attention");
    await expectAccessible(page);
  });

  test("a real apply shows on its lock, and its merge records what is deployed, who approved, and the graph", async () => {
    const [network, gate] = [createProject(scratch), createGate(scratch)];
    const repo = await landfall.createRepo({
      "network/main.tf": network.backend,
      "app/main.tf": `data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "${network.path}/default.tfstate" }
}
`,
      "dns/main.tf": 'resource "terraform_data" "zone" {}\n',
      "account/main.tf": 'resource "terraform_data" "account" {}\n',
      "atlantis.yaml": JSON.stringify({
        version: 3,
        projects: [
          { name: "account", dir: "account" },
          { name: "network", dir: "network", depends_on: ["account"] },
          { name: "dns", dir: "dns", depends_on: ["network"] },
          { dir: "app" },
        ],
      }),
    });
    const pull = await repo.openPull({ files: { "network/main.tf": network.sourceThen("x", gate.command) } });
    await planned(pull);
    await open(`/?q=${pull.head().slice(0, 7)}`);
    await page.getByRole("link", { name: "network", exact: true }).click();
    await sees("Landfall has seen no apply");
    await sees("has not read this project's dependencies", "#dependencies");
    await expectAccessible(page);
    const projectUrl = page.url();

    await page.getByRole("link", { name: "Unlock…" }).click();
    await sees("Discard the plan and unlock");
    expect(await page.locator("main .banner:visible").count()).toBe(0);
    await pull.review("maintainer", "approve");
    await pull.comment("apply");
    await sees("is changing this project's state now", "#unlock");
    gate.open();
    await sees(/has applied this project.*may undo/s, "#unlock");
    await expectAccessible(page);
    await open(`/?q=${encodeURIComponent(pull.branch)}`);
    expect(await texts("tbody .badge")).toEqual(["Has applied"]);

    await page.goto(projectUrl);
    expect(await texts("#upstreams li")).toEqual(["account Known only from an apply"]);
    expect(await texts("#dependents li")).toEqual([]);
    await pull.merge();
    await sees("Matches main", "#deployed");
    expect(await texts("#upstreams li")).toEqual(["account"]);
    expect(await texts("#dependents li")).toEqual(["app", "dns"]);
    const deployed = await page.locator("#deployed").innerText();
    for (const fact of [pull.head().slice(0, 7), `#${pull.number}`]) expect(deployed).toContain(fact);
    expect(deployed).toMatch(/Applied by\s+developer\s+Approved by\s+maintainer/);
    expect(await texts("#runs .kind")).toEqual(["Apply", "Plan"]);
    await sees("Approved by maintainer", "#audit");
    await expectAccessible(page);

    await page.locator("#dependents").getByRole("link", { name: "app" }).click();
    await page.getByRole("heading", { name: "app", exact: true }).waitFor();
    expect(await texts("#upstreams li")).toEqual(["network"]);
    expect((await json(`/projects?q=${encodeURIComponent(pull.branch)}`)).total).toBe(1);
  });

  test("a lock says what its holder has changed, and its page follows it until it is freed", async () => {
    const unmerged = { pull: "open" };
    await put(
      await lock(10, named("whole")),
      record(10, named("whole"), { applied: unmerged }),
      await lock(60, named("failed")),
      record(60, named("failed"), { applied: { ...unmerged, result: "failed" } }),
      await lock(110, named("imported"), {}, [
        { project: named("imported"), applyStarted: true, current: {} },
      ]),
      await lock(160, named("planned")),
      record(10, named("planned")),
    );
    await open("/?q=stack-10");
    expect(await texts("[data-label='Held by'] .badge")).toEqual([
      "Apply failed",
      "May have changed state",
      "Has applied",
    ]);
    await open(lockPath(10, "planned"));
    await sees("Discard the plan and unlock");
    await put(await lock(210, named("planned")));
    await sees("#211", "#holder");
    await sees("The lock has changed hands", "#unlock");
    expect(await page.locator("#unlock form").count()).toBe(0);
    const { store } = connection;
    const { save } = await store.locks.load(sampleLink(10).subject, [lockKey(repoOf(10), named("planned"))]);
    await put(save({ [lockKey(repoOf(10), named("planned"))]: null }).writes);
    await sees("It may have been freed");
    expect(await page.locator("#offline").isHidden()).toBe(true);
  });

  test.each(["/", "/projects"])("the search of %s finds what people type", async (path) => {
    const repo = { ...repoOf(11), id: "git.example.com/scm/stack-11", owner: "Payments" };
    const [wanted, other] = [named("envs/ledger", "books-eu", "staging"), named("envs/other")];
    const [head, headBranch] = ["c0ffee12".repeat(5), "feature/Rotate-keys"];
    const holder = { ...sampleLink(11), user: "holder", project: wanted.name, since: NOW };
    const own = { ...wanted, holder: { ...holder, subject: { ...holder.subject, repo } }, queue: [] };
    await put(await lock(11, wanted, { head, headBranch }), await lock(12, other));
    await put([connection.store.locks.put(lockKey(repo, own), own)]);
    await open(path);
    await page.getByRole("searchbox").fill("C0FFEE1");
    await Promise.all([page.waitForURL(/q=/), page.keyboard.press("Enter")]);
    expect(await texts("tbody a.name")).toEqual([expect.stringContaining("books-eu")]);
    await expectAccessible(page);
    const total = async (q: string) =>
      (await json(`${path === "/" ? "/locks" : path}?q=${encodeURIComponent(q)}`)).total;
    for (const q of ["ooks", "payments/stack-11", "staging", "rotate", headBranch, head, "ledg #12"])
      expect(await total(q), q).toBe(1);
    for (const q of ["ffee12", "ledg #1"]) expect(await total(q), q).toBe(0);
  });

  test("a project is found by the branch and commit that it was applied from", async () => {
    await put(record(13, named("live"), { applied: { commit: "ab12".repeat(10), headBranch: "bump/dns" } }));
    for (const q of ["ab12ab1", "bump/", "stack-13+main"])
      expect((await json(`/projects?q=${q}`)).projects, q).toMatchObject([{ dir: "live" }]);
  });

  test("on a phone every tab shows whole, and a long name breaks only between its words", async () => {
    const dir = "environments/production/europe_west/customer_database/replicas";
    await put(await lock(14, named(dir)));
    await page.setViewportSize({ width: 375, height: 800 });
    for (const path of [
      "/?q=replicas",
      lockPath(14, dir),
      "/projects?q=replicas",
      projectPath(repoOf(14).id, dir),
    ]) {
      await open(path);
      expect(await page.evaluate(BROKEN_WORDS), path).toEqual([]);
      await sees(dir);
    }
    for (const tab of await page.locator("header nav a").all()) {
      const { x, width } = await tab.boundingBox();
      expect(x + width).toBeLessThanOrEqual(375);
    }
    await expectAccessible(page);
  });

  test("the reason for stopping applies is required, and is neither blank nor cut", async () => {
    await open("/");
    await page.getByText("Stop all applies…").click();
    const reason = page.getByLabel("Reason");
    const isValid = async (text: string) => {
      await reason.fill(text);
      return reason.evaluate((input) => input.checkValidity());
    };
    const longest = `${"word ".repeat(99)}last.`;
    for (const text of ["", "   ", "\u00a0\t", `${longest}!`]) expect(await isValid(text), text).toBe(false);
    for (const text of ["x", ` ${longest} `]) expect(await isValid(text), text).toBe(true);
    await expectAccessible(page);
    await page.getByRole("button", { name: "Stop applies" }).click();
    await sees(longest, "#apply-stop");
    await page.getByRole("button", { name: "Allow applies" }).click();
    await sees("Stop all applies");
  });

  test("the graph goes by the later of two records, says what it cannot tell, and stays short", async () => {
    const edges = (upstreams: string[], dependents: string[], more = {}) => ({
      upstreams: upstreams.map((dir) => named(dir)),
      dependents: dependents.map((dir) => named(dir)),
      ...more,
    });
    const read = (hoursAgo: number, found) => ({
      defaultBranch: { readAt: NOW - hoursAgo * HOUR, edges: found },
    });
    const many = Array.from({ length: 30 }, (_, n) => `service-${n + 10}`);
    const hub = edges([MARKUP], ["kept", "left", "deleted", ...many], { hasUnknownUpstream: true });
    await put(
      record(15, named("hub"), read(2, hub)),
      record(15, named("kept"), read(3, edges([], []))),
      record(15, named("left"), read(1, edges([], []))),
      record(15, named("joined"), read(1, edges(["hub"], []))),
      record(15, named("earlier"), read(3, edges(["hub"], []))),
      record(15, named("deleted"), { defaultBranch: { readAt: NOW, inputs: null } }),
      record(16, named("elsewhere"), read(1, edges(["hub"], []))),
    );
    const path = projectPath(repoOf(15).id, "hub");
    expect((await json(path)).dependencies.dependents.map(({ dir }) => dir)).toEqual([
      "joined",
      "kept",
      ...many,
    ]);
    await open(path);
    expect(await texts("#upstreams li")).toEqual([MARKUP]);
    await sees("reads a state that Landfall cannot identify", "#dependencies");
    expect(await page.locator("#dependents li").count()).toBe(9);
    await expectAccessible(page);
    await page.getByRole("link", { name: "Show all 32" }).click();
    await sees("service-39", "#dependents");
    expect(await json(projectPath(repoOf(15).id, "never"))).toEqual({
      error: expect.stringContaining("no record"),
    });
  });

  test("the first page leads with what needs attention, stays short, and shows a guest none of it", async () => {
    const { store } = connection;
    const interrupted = { result: "failed", isInterrupted: true, runId: "cut-short", user: MARKUP };
    const drifted = Array.from({ length: 300 }, (_, n) => [named(`drifted-${n}`), "drifted"]);
    const rescued = { ...sampleLink(20), runId: "rescued-run", project: named("unsaved"), user: "developer" };
    await put(
      record(20, named("halfway"), { applied: interrupted }),
      record(20, named("behind"), { unapplied: { ...sampleLink(70), branch: "main", at: NOW } }),
      store.drift.put(sampleDrift(20, drifted, NOW - HOUR)),
      (await store.rescuedStates.load(repoOf(20))).replaceWith([
        { ...rescued, at: NOW, hasLocalState: false, files: [], digest: "" },
      ]).writes,
      beginPlan(store, "stuck", "secure"),
    );
    await open("/");
    const link = (kind: string, name: string) =>
      page.locator(`#${kind}`).getByRole("link", { name }).first().getAttribute("href");
    expect(await texts("#attention h3")).toEqual([
      "1 rescued state",
      "1 interrupted apply",
      "1 pool with no worker",
      "1 failed or partial apply",
      "1 project that differs from the default branch",
      "300 projects with drift or a failed check",
    ]);
    expect(await link("rescued-state", "Push or dismiss")).toBe("/jobs/rescued-run");
    expect(await link("interrupted-apply", "interrupted")).toBe("/jobs/cut-short");
    expect(await link("differs", "#71")).toBe(sampleLink(70).url);
    expect(await link("no-worker", "secure")).toBe("/workers");
    expect(await link("drift", "drifted-")).toContain("/project?");
    await sees("1 run is waiting", "#no-worker");
    await expectAccessible(page);
    expect((await page.getByRole("heading", { name: "Locks", exact: true }).boundingBox()).y).toBeLessThan(
      750,
    );
    expect(await page.locator("main img").count()).toBe(0);

    await page.locator("#drift").getByRole("link", { name: "Show all" }).click();
    await page.getByRole("link", { name: "Next" }).waitFor();
    expect(await page.locator("#drift li").count()).toBe(50);
    await expectAccessible(page);
    expect(await json("/attention?kind=interrupted-apply")).toMatchObject({
      total: 1,
      counts: { drift: 300 },
      items: [{ kind: "interrupted-apply", project: { dir: "halfway", applied: { interrupted: true } } }],
    });

    for (const path of ["/", "/api/v1/locks"]) {
      const text = await (await fetch(landfall.url + path)).text();
      expect(text).toContain("books-eu");
      expect(text).not.toMatch(/attention|halfway|unsaved|drifted-|secure|rescued-run|apply-\d|\/project\?/);
    }
    for (const path of ["/attention", projectPath(repoOf(20).id, "halfway")])
      for (const prefix of ["", "/api/v1"])
        expect((await fetch(landfall.url + prefix + path)).status, prefix + path).toBe(401);
    expect(await (await fetch(`${landfall.url}/api/v1/locks?q=rotate`)).json()).toMatchObject({ total: 0 });
    expect(Object.keys(await json("/locks"))).toEqual(["total", "waiting", "locks", "applyLock"]);

    await open("/");
    const { defaultBranch } = sampleDeployment(20, NOW);
    await put(record(20, named("halfway"), { applied: interrupted, unchanged: [defaultBranch] }));
    await page.locator("#interrupted-apply").waitFor({ state: "detached" });
  });

  test("a drift result that may be out of date is not green, and a failed one has its cause", async () => {
    const [old, broken] = [named("old"), named("broken")];
    const failing = sampleDrift(22, [[broken, "error"]], NOW);
    failing.projects[0].cause = "Error: No valid credentials";
    await put(
      connection.store.drift.put({ ...sampleDrift(21, [[old, "clean"]], NOW), error: "It is not valid." }),
      connection.store.drift.put(failing),
    );
    for (const path of ["/drift?q=stack-21", "/projects?q=stack-21", projectPath(repoOf(21).id, "old")]) {
      await open(path);
      expect(await texts(".badge"), path).toContain("Was clean");
    }
    await open("/attention?kind=drift");
    await page.locator("li", { hasText: "stack-22" }).getByRole("link", { name: "See why" }).click();
    expect(await page.innerText("#drift")).toContain("No valid credentials");
    await page.getByRole("heading", { name: "broken", exact: true }).waitFor();
  });

  test("the audit trail does not give a failed apply's counts as done", async () => {
    const changes = { any: true, add: 3, change: 0, destroy: 0, import: 0, forget: 0, move: 0 };
    const entry = { at: NOW, user: "counter", action: "apply", detail: "", commit: null, changes };
    const where = { repository: repoOf(24).id, pull: null, project: named("counted") };
    for (const result of ["applied", "refused", "failed"])
      await put(connection.store.audit.record({ ...entry, ...where, result }));
    await open("/audit?q=counted");
    expect((await texts("[data-label=Result]")).sort()).toEqual([
      "Applied3 to add",
      "Failed3 to add Perhaps applied in part",
      "Refused3 to add Planned, not applied",
    ]);
  });

  test("a confirmation is on the screen, and a refresh keeps it and what is typed or focused", async () => {
    const { store } = connection;
    const rescue = async (digest: string) => {
      const files = [{ path: "errored.tfstate", bytes: 100, version: null }];
      const state = { ...sampleLink(23), runId: "held", project: named("held"), user: "developer", at: NOW };
      const { replaceWith } = await store.rescuedStates.load(repoOf(23));
      await put(replaceWith([{ ...state, hasLocalState: false, files, digest }]).writes);
    };
    await rescue("seen");
    await open("/states");
    await expectAccessible(page);
    await page.getByRole("link", { name: "held" }).click();
    await page.getByText("Dismiss…").click();
    const dismiss = page.getByRole("button", { name: "Dismiss this state" });
    expect((await dismiss.boundingBox()).x).toBeGreaterThan(0);
    await expectAccessible(page);
    await rescue("unseen");
    await put(store.logs.keepOutput("held", { text: "", resources: { listed: [], total: 7 } }));
    await sees("7 more", "#resources");
    expect(await dismiss.isVisible()).toBe(true);
    expect(await page.locator(".ask form").getAttribute("action")).toContain("digest=seen");

    await put(record(23, named("focused")));
    await open("/projects?q=focused");
    await page.getByRole("searchbox").fill("half a wo");
    await page.getByRole("link", { name: "Applied 2 h ago" }).focus();
    await put(record(23, named("focused"), { applied: { at: NOW - 3 * HOUR } }));
    await sees("Applied 3 h ago");
    expect(await texts(":focus")).toEqual(["Applied 3 h ago"]);
    expect(await page.getByRole("searchbox").inputValue()).toBe("half a wo");
  });
});

/** The words of a page that are spread over two lines. */
const BROKEN_WORDS = `(() => {
  const broken = [];
  const nodes = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT);
  while (nodes.nextNode()) {
    for (const { 0: word, index } of nodes.currentNode.data.matchAll(/[a-z0-9]+/gi)) {
      const range = new Range();
      range.setStart(nodes.currentNode, index);
      range.setEnd(nodes.currentNode, index + word.length);
      if (new Set([...range.getClientRects()].map(({ top }) => top)).size > 1) broken.push(word);
    }
  }
  return broken;
})()`;

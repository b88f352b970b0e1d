import { readFileSync } from "node:fs";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { poolKeys } from "../../src/store/redis/keys.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { asOperator, OPERATOR_ARGS } from "../support/busy-slot.ts";
import { ask, commentWith, planned } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import type { TestForge, TestPull, TestRepo } from "../support/forges/types.ts";
import { basicAuth, type Installation, install, startWorker } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

const API_SECRET = "the-api-secret";
const DAY_MS = 24 * 60 * 60 * 1000;

describe.skipIf(skipsBrowser)("runs, the audit trail and workers, in Chromium", () => {
  const scratch = new Scratch();
  let browser: Browser;
  let page: Page;
  let faults: string[];
  let forge: TestForge;
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let landfall: Installation;
  let worker: Awaited<ReturnType<typeof startWorker>>;
  let operator: ReturnType<typeof asOperator>;
  let repo: TestRepo;
  /** Has `envs/prod`, and `production-db`, whose apply fails. */
  let pull: TestPull;

  const open = (path: string) => page.goto(landfall.url + path);
  const sees = (text: string, where = "main") => page.locator(where, { hasText: text }).waitFor();
  const press = (name: string) => page.getByText(name, { exact: true }).click();
  const column = async (name: string) =>
    (await page.locator(`[data-label="${name}"]`).allInnerTexts()).map((text) => text.replace(/\s+/g, " "));
  const source = (command = "true") => `${createProject(scratch).backend}
resource "terraform_data" "main" {
  provisioner "local-exec" { command = "${command}" }
}
`;

  beforeAll(async () => {
    [browser, forge, redis] = await Promise.all([
      launchChromium(),
      scratch.own(startBitbucketForge()),
      scratch.own(startRedis(scratch.path("redis"))),
    ]);
    const args = [...OPERATOR_ARGS, "--workers=0", `--api-secret=${API_SECRET}`, "--enable-drift-detection"];
    [landfall, worker] = await Promise.all([
      install(scratch, forge, { env: redis.env, args }),
      startWorker(scratch, redis.env),
    ]);
    operator = asOperator(landfall.url);
    ({ page, faults } = await openTab(browser, { extraHTTPHeaders: basicAuth("open-sesame") }));
    repo = await landfall.createRepo({ "live/main.tf": source() });
    const projects = [{ dir: "envs/prod" }, { name: "production-db", dir: "db", workspace: "blue" }];
    pull = await repo.openPull({
      branch: "Feature/Resize",
      files: {
        "atlantis.yaml": JSON.stringify({ version: 3, projects }),
        "envs/prod/main.tf": source(),
        "db/main.tf": source("seq 60; echo '<b>quota</b> exceeded'; exit 3"),
      },
    });
    await planned(pull);
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
    expect(faults).toEqual([]);
  });

  test("the form of the global lock needs a reason, and the pull request gets all of it", async () => {
    await open("/");
    await press("Stop all applies…");
    const token = await page.locator("form[action$='/apply/lock'] [name=token]").inputValue();
    for (const reason of ["   ", ""]) {
      const answer = await page.request.post(`${landfall.url}/apply/lock`, { form: { token, reason } });
      expect([answer.status(), await answer.text()]).toEqual([400, expect.stringContaining("Give a reason")]);
    }
    const reason = `${"The freeze goes on. ".repeat(24)}Ask the on-call now.`;
    await page.getByLabel("Reason").fill(reason);
    await press("Stop applies");
    await sees(reason);
    await expectAccessible(page);
    expect(await ask(pull, "apply -d envs/prod")).toContain(reason);
  });

  test("an apply that the global lock refuses is listed, and its resources were only planned", async () => {
    await operator.send("POST", "/apply/lock");
    await ask(pull, "apply -p production-db");
    await operator.send("DELETE", "/apply/unlock");
    await open("/runs?state=refused&q=production-db");
    expect(await column("State")).toEqual([expect.stringMatching(/^Refused.*stopped all applies/)]);
    expect(await column("Changes")).toEqual(["1 to add Planned, not applied"]);
    await expectAccessible(page);
    await page.getByRole("link", { name: "Apply production-db" }).click();
    await sees("atlantis has stopped all applies", "#summary");
    await sees("only planned. Nothing was changed", "#resources");
    await sees("terraform_data.main", "#resources");
    await expectAccessible(page);
  });

  test("an apply has its counts, and says who approved it", async () => {
    await pull.review("maintainer", "approve");
    await ask(pull, "apply -d envs/prod");
    await open("/runs?state=applied");
    expect(await column("Changes")).toEqual(["1 to add"]);
    await page.getByRole("link", { name: "Apply envs/prod" }).click();
    await sees(`Approved by ${forge.users.maintainer} at ${pull.head().slice(0, 7)}`, "#summary");
    expect(await page.locator("#resources").innerText()).not.toContain("only planned");
    await expectAccessible(page);
  });

  test("a failed apply leads with its error, also on a phone, and does not list its plan as done", async () => {
    await ask(pull, "apply -p production-db");
    await page.setViewportSize({ width: 375, height: 667 });
    await open(`/jobs/${(await operator.runIn("failed", "apply")).id}`);
    const banner = page.locator("#summary .banner").first();
    expect(await banner.innerText()).toMatch(/^Error: local-exec provisioner error.*<b>quota<\/b> exceeded/s);
    expect((await banner.boundingBox())?.y).toBeLessThan(400);
    expect(await banner.evaluate((node) => node.scrollWidth <= node.clientWidth)).toBe(true);
    await sees("exited with code 1", "#summary");
    await sees("only planned. Some may have been made", "#resources");
    await expectAccessible(page);
  });

  test("search finds parts of names, repositories, workspaces, branches, users, numbers and commits", async () => {
    const other = await repo.openPull({ files: { "staging/main.tf": source() } });
    await planned(other);
    const both = ["envs/prod", "production-db"];
    for (const [path, heading, name] of [
      ["/runs?kind=plan", "Run", /^Plan (\S+)/],
      ["/audit?action=plan", "What", /^(\S+)/],
    ] as const) {
      await open(path);
      for (const [words, expected] of [
        ["PROD", both],
        [repo.fullName, [...both, "staging"]],
        ["blue", ["production-db"]],
        ["feature/resize", both],
        [`${forge.users.author} stag`, ["staging"]],
        [`#${other.number}`, ["staging"]],
        [pull.head(), both],
        [`${pull.head().slice(0, 7)} envs`, ["envs/prod"]],
        ["prod staging", []],
      ] as const) {
        await page.getByRole("searchbox").fill(words);
        await Promise.all([page.waitForEvent("load"), page.keyboard.press("Enter")]);
        const found = (await column(heading)).map((text) => name.exec(text)?.[1]);
        expect(found.sort(), `${path} ${words}`).toEqual(expected);
      }
      await sees("Nothing matches");
      await expectAccessible(page);
      await open(`${path}&${new URLSearchParams({ repository: repo.id, dir: "db", workspace: "blue" })}`);
      await press("Search");
      await expect.poll(() => column(heading)).toEqual([expect.stringContaining("production-db")]);
    }
  });

  test("the trail, its JSON and its export take a range of dates, and can leave drift out", async () => {
    const check = await fetch(`${landfall.url}/api/drift/detect`, {
      method: "POST",
      headers: { "x-atlantis-token": API_SECRET },
      body: JSON.stringify({ repository: repo.fullName, type: "bitbucket-dc" }),
    });
    expect(check.status).toBe(200);
    const { entries } = await operator.json("/audit");
    const day = (at: number) => new Date(at).toISOString().slice(0, 10);
    const [first, last] = [entries.at(-1).at, entries[0].at];
    const ids = (list) => list.map(({ id }) => id);
    const byPeople = ids(entries.filter(({ user }) => user !== "@drift"));
    expect(byPeople.length).toBeLessThan(entries.length);

    await open("/audit");
    for (const [from, to, expected] of [
      [day(last + DAY_MS), "", []],
      ["", day(first - DAY_MS), []],
      [day(first), day(last), byPeople],
    ] as const) {
      await page.getByLabel("From").fill(from);
      await page.getByLabel("To", { exact: true }).fill(to);
      await page.getByLabel("drift").selectOption("Without drift");
      await Promise.all([page.waitForEvent("load"), press("Search")]);
      expect(await column("Who")).toHaveLength(expected.length);
      expect(ids((await operator.json(`/audit${new URL(page.url()).search}`)).entries)).toEqual(expected);
      const link = (await page.getByText("Export JSON Lines").getAttribute("href")) ?? "";
      const exported = await (await operator.send("GET", link)).text();
      expect(ids(exported.match(/.+/g)?.map((line) => JSON.parse(line)) ?? [])).toEqual(expected);
    }
    await expectAccessible(page);
    for (const query of ["from=yesterday", "to=2026-02-30", "from=2026-02-02&to=2026-02-01", "dir=db"])
      expect((await operator.send("GET", `/audit.jsonl?${query}`)).status, query).toBe(400);
  });

  test("a cancel shows at once and by whom, and the rest of its command can be cancelled too", async () => {
    const [first, second] = [createGate(scratch), createGate(scratch)];
    const interrupts = scratch.path("interrupts");
    const interrupted = (times: number) =>
      expect.poll(() => readFileSync(interrupts, "utf8")).toHaveLength(times);
    // Each goes on after the interrupt, as a Terraform that is saving its state does for a while.
    const workflow = (gate) => ({
      apply: { steps: [{ run: `trap 'printf x >> ${interrupts}' INT; ${gate.command}` }, "apply"] },
    });
    const dirs = ["one", "two", "three"];
    const config = {
      version: 3,
      projects: dirs.map((dir, n) => ({ dir, workflow: n ? "second" : "first" })),
      workflows: { first: workflow(first), second: workflow(second) },
    };
    const three = await landfall.openPull({
      "atlantis.yaml": JSON.stringify(config),
      ...Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, source()])),
    });
    await planned(three);
    await three.comment("apply");
    await first.reached();
    await open(`/jobs/${(await operator.runIn("running", "apply")).id}`);
    await press("Cancel…");
    await sees("2 other projects", "#cancel");
    await expectAccessible(page);
    await Promise.all([page.waitForEvent("load"), press("Cancel this run")]);
    await sees("Cancelling", "#heading");
    await sees("atlantis cancelled it", "#summary");
    await expectAccessible(page);

    await interrupted(1);
    first.open();
    await second.reached();
    await sees("Interrupted", "#heading");
    await sees("only planned", "#resources");
    await sees("2 other projects of this command are not cancelled");
    await Promise.all([page.waitForEvent("load"), press("Cancel the whole command")]);
    await open("/runs?state=running");
    expect(await column("State")).toEqual(["Cancelling By atlantis"]);
    await interrupted(2);
    second.open();
    expect(await commentWith(three, "`atlantis` cancelled it")).toContain("Not applied");
    await open("/runs?state=cancelled");
    expect(await column("State")).toEqual([
      "Cancelled By atlantis",
      "Interrupted Cancelled by atlantis",
      "Interrupted Cancelled by atlantis",
    ]);
    await open("/runs?state=interrupted");
    expect(await column("State")).toHaveLength(2);
  });

  test("a plan that waits for an earlier stage is not shown as failed, nor its skipped apply as a plan", async () => {
    const network = createProject(scratch);
    const staged = await landfall.openPull({
      "network/main.tf": `${network.backend}output "id" { value = "n-1" }\n`,
      "cluster/main.tf": `data "terraform_remote_state" "network" {
  backend = "local"
  config  = { path = "${network.path}/default.tfstate" }
}
`,
    });
    await commentWith(staged, "Waiting for an earlier stage");
    await open("/runs?q=cluster&limit=1");
    expect(await column("State")).toEqual([expect.stringMatching(/^Deferred .* network/)]);
    await page.getByRole("link", { name: "Plan cluster" }).click();
    await sees("cannot be planned until network is applied", "#summary");
    await expectAccessible(page);

    await operator.send("POST", "/apply/lock");
    await ask(staged, "apply");
    await operator.send("DELETE", "/apply/unlock");
    await open("/runs?q=cluster&limit=1");
    expect(await column("Run")).toEqual([expect.stringMatching(/^Apply cluster/)]);
  });

  test("after a worker's crash its plan links to the retry, and the worker is listed once", async () => {
    const gate = createGate(scratch);
    await landfall.openPull({
      "main.tf": "",
      "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run: gate.command }] } }),
    });
    await gate.reached();
    const { id } = await operator.runIn("running", "plan");
    const [crashed] = (await operator.json("/workers")).workers;
    await open(`/jobs/${id}`);
    await worker.stop("SIGKILL");
    // Its lease would take 15 seconds to lapse.
    await redis.use((client) => client.del(poolKeys("default").run(id).alive));
    await startWorker(scratch, redis.env, { dataDir: worker.dataDir });
    await gate.reached(2);
    gate.open();

    await expect
      .poll(async () => (await operator.json("/workers")).workers.some((one) => one.id !== crashed.id))
      .toBe(true);
    expect.soft((await operator.json("/workers")).workers).toHaveLength(1);
    await page.getByRole("link", { name: "See the retry" }).click();
    await sees("Planned", "#heading");
    await page.getByRole("link", { name: "The earlier try" }).click();
    await sees("Its worker was lost", "#summary");
    await expectAccessible(page);
    await open("/workers");
    expect(await column("Worker")).toHaveLength(1);
    await expectAccessible(page);
  });
});

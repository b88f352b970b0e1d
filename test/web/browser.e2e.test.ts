import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { startBalancer } from "../support/balancer.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../support/installation.ts";
import { createPki } from "../support/network/pki.ts";
import { startOpenIdProvider } from "../support/openid.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../support/terraform-projects.ts";

const MARKUP = "<img/src=x/onerror=alert(1)>";

describe.skipIf(skipsBrowser)("in Chromium, with two servers behind a balancer and under a base path", () => {
  const scratch = new Scratch();
  let browser: Browser;
  let landfall: Installation;
  let balancer: Awaited<ReturnType<typeof startBalancer>>;
  let page: Page;
  let faults: string[];

  async function signIn(account: string, path = "/") {
    const tab = await openTab(browser, { ignoreHTTPSErrors: true });
    await tab.page.goto(balancer.url + path);
    await tab.page.fill("[name=account]", account);
    await tab.page.keyboard.press("Enter");
    await tab.page.waitForURL(`${balancer.url}/**`);
    return tab;
  }
  const sees = (text: string, where = "main", tab = page) => tab.locator(where, { hasText: text }).waitFor();
  const press = (name: string, tab = page) => tab.getByText(name, { exact: true }).press("Enter");

  async function openRunning(steps: unknown[], dir = ".", branch?: string) {
    const repo = await landfall.createRepo();
    const files = {
      [`${dir}/main.tf`.replace("./", "")]: createProject(scratch).source("x"),
      "atlantis.yaml": withWorkflow({ dir }, { plan: { steps } }),
    };
    const pull = await repo.openPull({ files, branch });
    const { url } = await waitFor(
      "the run's status",
      async () =>
        Object.entries(await pull.statuses()).find(([name]) => name.startsWith("atlantis/plan: "))?.[1],
    );
    await page.goto(url);
    return { repo, pull, url };
  }

  beforeAll(async () => {
    browser = await launchChromium();
    balancer = await scratch.own(startBalancer("/tools/landfall"));
    const [forge, redis, provider] = await Promise.all([
      scratch.own(startBitbucketForge()),
      scratch.own(startRedis(scratch.path("redis"))),
      scratch.own(startOpenIdProvider(balancer.url, createPki(scratch.path("pki")))),
    ]);
    const env = {
      ...redis.env,
      ...provider.env,
      LANDFALL_ATLANTIS_URL: balancer.url,
      DEPLOY_TOKEN: "hunter2-hunter2",
    };
    const servers = await Promise.all(
      [[], ["--workers=0"]].map((args) => install(scratch, forge, { env, args })),
    );
    [landfall] = servers;
    balancer.servers = servers.map(({ url }) => url);
    ({ page, faults } = await signIn("operator", "/runs?kind=plan"));
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
    expect(faults).toEqual([]);
  });

  test("sign-in leads back to the page that was asked for, and empty pages say what to do", async () => {
    expect(page.url()).toBe(`${balancer.url}/runs?kind=plan`);
    await sees("the-operator", "header");
    for (const [tab, advice] of [
      ["Overview", "Open one that changes"],
      ["Runs", "Open a pull request"],
      ["Audit trail", "Comment plan"],
      ["Projects", "A project is listed once"],
    ]) {
      await page.getByRole("link", { name: tab }).click();
      await sees(advice);
    }
    await expectAccessible(page);
  });

  test("a plan's log streams in colour, resumes after a cut, and markup in it stays text", async () => {
    const [first, second] = [createGate(scratch), createGate(scratch)];
    const coloured = String.raw`printf '\033[35mviolet\033[0m hunter2\033[1m-hun\033[0mter2 %s\n' '${MARKUP}'`;
    const dir = "<i>dir";
    const steps = [{ run: first.command }, { run: coloured }, { run: second.command }, "init", "plan"];
    const { url } = await openRunning(steps, dir, "<b>branch</b>");
    await sees("Running", "#heading");
    first.open();
    await sees(`violet *** ${MARKUP}`, "#log");
    expect(await page.locator("#log .magenta").textContent()).toBe("violet");

    balancer.streams.at(-1)?.cut();
    second.open();
    await sees("Plan: 1 to add", "#log");
    await sees("Planned", "#heading");
    await sees("null_resource.main", "#resources");
    expect(Number(balancer.streams.at(-1)?.resumesAt)).toBeGreaterThan(0);
    expect(await page.locator("#log .green").first().textContent()).toContain("+ create");
    const raw = await (await page.request.get(`${url}/raw`)).text();
    const shown = await page.locator("#log").textContent();
    expect(raw).toContain("\x1b[35mviolet");
    expect(shown).toBe(raw.replace(new RegExp(`${"\x1b"}\\[\\d+m`, "g"), ""));

    for (const [address, texts] of [
      [url, [dir, "<b>branch</b>", MARKUP]],
      [`${balancer.url}/`, [dir]],
      [`${balancer.url}/projects`, [dir, "Landfall has seen no apply", "Locked"]],
      [`${balancer.url}/runs`, [dir, "<b>branch</b>"]],
      [`${balancer.url}/audit`, [dir]],
      [`${balancer.url}/workers`, ["of 4"]],
      [`${balancer.url}/webhooks`, ["Led to a run"]],
    ] as const) {
      await page.goto(address);
      for (const text of texts) await sees(text);
      expect(await page.locator("main :is(img, b, i)").count()).toBe(0);
      await expectAccessible(page);
    }
  });

  test("behind a proxy that holds streams back the log is polled, and the run can be cancelled", async () => {
    balancer.holdsStreams = true;
    const [first, second] = [createGate(scratch), createGate(scratch)];
    const { pull } = await openRunning([
      { run: first.command },
      { run: "echo $((6 * 7)) so far" },
      { run: second.command },
    ]);
    first.open();
    await sees("42 so far", "#log");
    balancer.holdsStreams = false;
    await press("Cancel…");
    await press("Cancel this run");
    await commentWith(pull, "`the-operator` cancelled it");
    await sees("Cancelled", "#heading");
  });

  test("a viewer cannot unlock; an operator is asked first, and the pull request is told", async () => {
    const repo = await landfall.createRepo({ "app/main.tf": createProject(scratch).backend });
    const holder = await repo.openPull({ files: { "app/a.tf": 'resource "terraform_data" "a" {}\n' } });
    await planned(holder);
    const next = await repo.openPull({ files: { "app/b.tf": "" } });
    await commentWith(next, "in line");
    await page.goto(`${balancer.url}/?q=${encodeURIComponent(repo.id)}+app`);
    await press("Unlock…");
    await sees(`#${next.number} is planned next`);
    await expectAccessible(page);
    const target = new URL((await page.locator("main form").getAttribute("action")) ?? "", balancer.url).href;

    const { page: viewer } = await signIn("viewer", page.url().slice(balancer.url.length));
    await sees("Only an operator can unlock", "main", viewer);
    expect(await viewer.locator("main form").count()).toBe(0);
    expect(await viewer.getByRole("link", { name: "Webhooks" }).count()).toBe(0);
    expect((await viewer.request.get(`${balancer.url}/api/v1/webhooks`)).status()).toBe(403);
    const form = { token: await viewer.locator("[name=token]").inputValue() };
    expect(await (await viewer.request.post(target, { form })).text()).toContain("you are a viewer");
    // Nor does an operator's cookie suffice without the operator's own form.
    expect((await page.request.post(target, { form })).status()).toBe(403);
    await commentWith(holder, "are waiting for this one's locks");
    expect(await holder.botComments()).toHaveLength(2);

    const ownForm = { token: await page.locator("main [name=token]").inputValue() };
    await press("Discard the plan and unlock");
    await commentWith(holder, "`the-operator` freed the lock");
    await statusBecomes(next, "plan", "success");
    expect((await page.request.post(target, { form: ownForm })).status()).toBe(409);

    await press("Stop all applies…");
    await page.getByLabel("Reason").fill(MARKUP);
    await press("Stop applies");
    await sees(MARKUP, "#apply-stop");
    await sees("Applies are stopped", "#apply-stop", await viewer.goto(balancer.url).then(() => viewer));
    expect(await ask(next, "apply")).toContain("the-operator");
    await press("Allow applies");
    await sees("Stop all applies");
    await page.goto(`${balancer.url}/audit?q=the-operator`);
    expect((await page.locator("[data-label=Action]").allTextContents()).slice(0, 3)).toEqual([
      "Allow applies",
      "Stop applies",
      "Unlock",
    ]);

    await viewer.goto(`${balancer.url}/webhooks`);
    await sees("Only an operator can see that", "main", viewer);
    await expectAccessible(viewer);

    const cookie = (await viewer.context().cookies()).map(({ name, value }) => `${name}=${value}`).join("; ");
    const status = async () => (await fetch(`${balancer.url}/api/v1/runs`, { headers: { cookie } })).status;
    expect(await status()).toBe(200);
    await press("Sign out", viewer);
    await sees("Your session has ended", "main", viewer);
    await expectAccessible(viewer);
    expect(await status()).toBe(401);
  });

  test("anonymous users and people in no group get nothing", async () => {
    await sees("the-outsider is in no group", "main", (await signIn("outsider")).page);
    for (const path of [
      "/",
      "/metrics",
      "/api/v1/locks",
      "/jobs/x/raw",
      "/jobs/x/stream",
      "/audit.jsonl",
      "/static/live.js",
    ])
      expect((await fetch(balancer.url + path)).status, path).toBe(401);
    expect((await fetch(`${balancer.url}/auth/callback?code=x&state=y`)).status).toBe(400);
  });
});

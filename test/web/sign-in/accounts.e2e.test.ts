import { writeFileSync } from "node:fs";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../../scripts/lib/browser.ts";
import { type RunningLandfall, startLandfall } from "../../../scripts/lib/landfall.ts";
import { freePort } from "../../../scripts/lib/ports.ts";
import { expectAccessible, openTab, skipsBrowser } from "../../support/browser.ts";
import { serverEnvironment } from "../../support/cli.ts";
import { createPki } from "../../support/network/pki.ts";
import { DENIAL, startOpenIdProvider } from "../../support/openid.ts";
import { startRedis } from "../../support/redis.ts";
import { reloadWith } from "../../support/reload.ts";
import { Scratch } from "../../support/scratch.ts";
import { connectStore } from "../../support/seed.ts";

const SETTINGS = {
  "oidc-client-id": "landfall",
  "oidc-viewer-groups": "staff",
  "oidc-operator-groups": "platform",
};

describe.skipIf(skipsBrowser)("in Chromium, with a real OpenID provider", () => {
  const scratch = new Scratch();
  const config = scratch.path("config.yaml");
  let browser: Browser;
  let server: RunningLandfall;
  let redisUrl: string;

  beforeAll(async () => {
    browser = await launchChromium();
    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const provider = await scratch.own(startOpenIdProvider(url, createPki(scratch.path("pki"))));
    const redis = await scratch.own(startRedis(scratch.path("redis")));
    redisUrl = redis.url;
    writeFileSync(config, JSON.stringify(SETTINGS));
    const env = {
      ...serverEnvironment(scratch),
      ...redis.env,
      ...provider.env,
      LANDFALL_OIDC_CLIENT_ID: "",
      LANDFALL_OIDC_VIEWER_GROUPS: "",
      LANDFALL_OIDC_OPERATOR_GROUPS: "",
    };
    const args = [`--config=${config}`, `--atlantis-url=${url}`, "--workers=0"];
    server = await scratch.own(startLandfall({ command: "server", args, port, env }));
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
  });

  async function visit(path = "/") {
    const { page } = await openTab(browser, { ignoreHTTPSErrors: true });
    page.setDefaultTimeout(15_000);
    await page.goto(server.url + path);
    return page;
  }

  async function signIn(page: Page, account: string) {
    await page.fill("[name=account]", account);
    await page.keyboard.press("Enter");
    await page.waitForURL(`${server.url}/**`);
  }

  async function answerWith(page: Page, button: string) {
    const answer = page.waitForResponse(/\/auth\/callback/);
    await page.getByRole("button", { name: button }).click();
    await page.waitForURL(`${server.url}/**`);
    return (await answer).status();
  }

  const role = (page: Page) => page.textContent(".account .tag");

  test("a refused user chooses another account, and gets the page that they asked for", async () => {
    const page = await visit("/runs?kind=plan");
    await signIn(page, "outsider");
    expect(await page.innerText("main")).toContain("the-outsider is in no group");
    await expectAccessible(page);
    await page.getByRole("link", { name: "Sign in" }).click();
    await signIn(page, "viewer");
    expect([page.url(), await role(page)]).toEqual([`${server.url}/runs?kind=plan`, "viewer"]);
  });

  test("whoever signs out is asked for an account again", async () => {
    const page = await visit();
    await signIn(page, "viewer");
    await page.getByRole("button", { name: "Sign out" }).click();
    await page.getByRole("link", { name: "Sign in again" }).click();
    await signIn(page, "operator");
    expect(await role(page)).toBe("operator");
  });

  test("cancelling at the provider is no server error, unlike a failure of the provider", async () => {
    const page = await visit("/drift");
    expect(await answerWith(page, "Cancel")).toBe(403);
    expect(await page.innerText("main")).toMatch(/You are not signed in.*cancelled/s);
    expect(await page.innerText("main")).toContain(DENIAL);
    await expectAccessible(page);
    await page.getByRole("link", { name: "Sign in" }).click();
    await signIn(page, "viewer");
    expect(page.url()).toBe(`${server.url}/drift`);
    expect(await answerWith(await visit(), "Fail")).toBe(502);
  });

  test("a session that has a role and no groups must sign in again", async () => {
    const { store } = await scratch.own(connectStore(redisUrl));
    const cookie = `landfall_session=${await store.sessions.create({ name: "olga", role: "operator" }, 60)}`;
    expect((await fetch(`${server.url}/api/v1/runs`, { headers: { cookie } })).status).toBe(401);
  });

  test("a session's role follows the present settings", async () => {
    const page = await visit();
    await signIn(page, "operator");
    const form = { token: await page.locator("header [name=token]").inputValue(), reason: "A test" };
    const statusUnder = async (settings: object) => {
      await reloadWith(server, config, { ...SETTINGS, ...settings });
      return (await page.request.get(`${server.url}/api/v1/webhooks`)).status();
    };
    expect(await statusUnder({ "oidc-operator-groups": "security" })).toBe(403);
    expect((await page.request.post(`${server.url}/apply/lock`, { form })).status()).toBe(403);
    await page.reload();
    expect(await role(page)).toBe("viewer");

    expect(await statusUnder({})).toBe(200);
    expect(await statusUnder({ "oidc-client-id": "another" })).toBe(401);
    expect(await statusUnder({ "oidc-operator-groups": "security", "oidc-viewer-groups": "sales" })).toBe(
      401,
    );
    await page.reload();
    expect(await page.innerText("main")).toContain("the-operator is in no group");
    await expectAccessible(page);
  });
});

import { writeFileSync } from "node:fs";
import type { Browser, Page } from "playwright-core";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { launchChromium } from "../../scripts/lib/browser.ts";
import { type RunningLandfall, startLandfall } from "../../scripts/lib/landfall.ts";
import { expectAccessible, openTab, skipsBrowser } from "../support/browser.ts";
import { serverEnvironment } from "../support/cli.ts";
import { basicAuth } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

describe.skipIf(skipsBrowser)("empty pages and error pages, in Chromium", () => {
  const scratch = new Scratch();
  const config = scratch.path("config.yaml");
  let browser: Browser;
  let redis: Awaited<ReturnType<typeof startRedis>>;
  let server: RunningLandfall;
  let page: Page;
  let faults: string[];

  async function expectPage(path: string, status: number, text: string) {
    expect((await page.goto(server.url + path)).status()).toBe(status);
    expect(await page.innerText(".empty")).toContain(text);
    await expectAccessible(page);
  }

  beforeAll(async () => {
    [browser, redis] = await Promise.all([launchChromium(), scratch.own(startRedis(scratch.path("redis")))]);
    writeFileSync(config, "log-level: info\n");
    const args = [`--config=${config}`, "--workers=0", "--web-basic-auth", "--web-password=open-sesame"];
    const env = { ...serverEnvironment(scratch), ...redis.env };
    server = await scratch.own(startLandfall({ command: "server", args, env }));
    ({ page, faults } = await openTab(browser, { extraHTTPHeaders: basicAuth("open-sesame") }));
  });
  afterAll(async () => {
    await browser?.close();
    await scratch.stop();
    expect(faults).toEqual([]);
  });

  test.each([
    ["/runs", 200, "Nothing has run yet"],
    ["/states", 200, "No state is waiting"],
    ["/workers", 200, "No worker is running"],
    ["/webhooks", 200, "No webhook has arrived"],
    ["/audit", 200, "Nothing has been done yet"],
    ["/nowhere", 404, "There is no page at this address"],
    ["/runs?state=other", 400, "state"],
  ])("%s answers %i, says why it shows nothing, and is accessible", expectPage);

  test("a config that could not be reloaded is named in a banner", async () => {
    writeFileSync(config, "log-level: loud\n");
    const banners = async () => {
      await page.goto(server.url);
      return page.locator(".banner:visible").allInnerTexts();
    };
    await expect.poll(banners).toEqual([expect.stringMatching(/could not be reloaded.*log-level/s)]);
    await expectAccessible(page);
  });

  test("without Redis, an open page says that it is stale, and a new one names the cause", async () => {
    await page.goto(`${server.url}/states`);
    await redis.stop();
    await page.locator("#offline").waitFor();
    await expectPage("/runs", 503, "Landfall cannot use Redis");
    await expectPage("/nowhere", 503, "Landfall cannot use Redis");
  });
});

import axe from "axe-core";
import type { Browser, Page } from "playwright-core";
import { expect } from "vitest";
import { findChromium, NO_BROWSER } from "../../scripts/lib/browser.ts";

/** In CI the tests run, and so fail, without a browser. */
export const skipsBrowser = !findChromium() && !process.env.CI;
if (skipsBrowser) console.warn(`The browser tests are skipped: ${NO_BROWSER}.`);

/** A tab of its own. `faults` collects script errors and what the content security policy refused. */
export async function openTab(browser: Browser, options: Parameters<Browser["newPage"]>[0] = {}) {
  const page = await browser.newPage(options);
  const faults: string[] = [];
  page.on("pageerror", (error) => faults.push(error.message));
  page.on("console", (line) => /Content Security Policy/.test(line.text()) && faults.push(line.text()));
  return { page, faults };
}

/** On a desktop in the light, and on a phone in the dark. */
export async function expectAccessible(page: Page) {
  await page.evaluate(axe.source);
  for (const [colorScheme, width] of [
    ["dark", 375],
    ["light", 1280],
  ] as const) {
    await page.emulateMedia({ colorScheme });
    await page.setViewportSize({ width, height: 800 });
    const { violations, passes } = await page.evaluate<axe.AxeResults>("axe.run()");
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    expect(serious.map(({ id, nodes }) => `${page.url()} ${id}: ${nodes[0]?.html}`)).toEqual([]);
    expect(passes.map(({ id }) => id)).toContain("color-contrast");
    expect(await page.evaluate("document.documentElement.scrollWidth"), page.url()).toBeLessThanOrEqual(
      width,
    );
  }
}

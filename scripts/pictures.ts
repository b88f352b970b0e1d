// `npm run pictures`: takes the README's pictures from the demo's estate and story.
import { fileURLToPath } from "node:url";
import type { Browser, Page } from "playwright-core";
import { waitForProject } from "./demo/dashboard.ts";
import { type Demo, startDemo } from "./demo/environment.ts";
import { setReplicas } from "./demo/estate.ts";
import { Lifetime } from "./demo/lifetime.ts";
import { PullRequest } from "./demo/pull-request.ts";
import { playStory } from "./demo/story.ts";
import { launchChromium } from "./lib/browser.ts";

const lifetime = new Lifetime();
try {
  const demo = await startDemo(lifetime);
  const browser = await launchChromium();
  lifetime.atEnd(() => browser.close());

  // The comment is taken at once, since the next push folds it.
  await playStory(demo, ({ name, url }) => name === "module" && captureComment(demo, browser, url));
  await closeWithChangesLive(demo);
  await addLocks(demo);
  await capturePage(demo, browser, "/", "dashboard");
  await capturePage(demo, browser, "/projects", "projects");
} finally {
  await lifetime.end();
}

/** Gives the dashboard something that needs attention. */
async function closeWithChangesLive(demo: Demo): Promise<void> {
  const pull = await PullRequest.open(demo, demo.developer, {
    branch: "traffic-spike",
    title: "Run 8 replicas in prod",
    edit: setReplicas("envs/prod", 8),
  });
  await pull.nextAnswer("atlantis/plan", "success");
  await pull.apply();
  await pull.close();
  await waitForProject(demo, "envs/prod", "closed with changes live", ({ status }) => status === "closed");
}

/** The story leaves staging locked. This locks dev too, and queues a pull request for staging. */
async function addLocks(demo: Demo): Promise<void> {
  const holder = await PullRequest.open(demo, demo.maintainer, {
    branch: "larger-dev",
    title: "Run 2 replicas in dev",
    edit: setReplicas("envs/dev", 2),
  });
  await holder.nextAnswer("atlantis/plan", "success");
  const waiter = await PullRequest.open(demo, demo.maintainer, {
    branch: "smaller-staging",
    title: "Run 1 replica in staging",
    edit: setReplicas("envs/staging", 1),
  });
  await waiter.nextAnswer("atlantis/plan", "pending");
}

async function captureComment(demo: Demo, browser: Browser, url: string): Promise<void> {
  const { account } = demo.maintainer;
  const page = await browser.newPage({ viewport: { width: 1200, height: 1400 } });
  await page.goto(`${account.url}/user/login`);
  await page.fill("#user_name", account.name);
  await page.fill("#password", account.password);
  await page.press("#password", "Enter");
  await page.waitForURL(({ pathname }) => !pathname.includes("login"));
  // Gitea would outline the comment that the address names.
  const [pullUrl = "", anchor] = url.split("#");
  await open(page, pullUrl);
  await page.locator(`#${anchor} > .content`).screenshot({ path: picture("plan-comment") });
  await page.close();
}

/** The window is low, so that the picture is as tall as the page. */
async function capturePage(demo: Demo, browser: Browser, path: string, name: string): Promise<void> {
  const viewport = { width: 1100, height: 300 };
  const page = await browser.newPage({ httpCredentials: demo.dashboardLogin, viewport });
  await open(page, demo.landfall.url + path);
  await page.screenshot({ path: picture(name), fullPage: true });
  await page.close();
}

async function open(page: Page, url: string): Promise<void> {
  const response = await page.goto(url);
  if (!response?.ok()) throw new Error(`${url} answered with ${response?.status()}.`);
}

function picture(name: string): string {
  return fileURLToPath(new URL(`../docs/pictures/${name}.png`, import.meta.url));
}

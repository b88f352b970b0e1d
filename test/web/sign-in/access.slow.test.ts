import { afterAll, expect, test } from "vitest";
import { launchChromium } from "../../../scripts/lib/browser.ts";
import { startLandfall } from "../../../scripts/lib/landfall.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { expectAccessible, openTab, skipsBrowser } from "../../support/browser.ts";
import { serverEnvironment } from "../../support/cli.ts";
import { basicAuth } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const LOCKS = ["/", "/lock?id=x", "/api/v1/locks", "/api/v1/lock?id=x", "/api/locks"];
const ONE_RUN = ["/jobs/x", "/jobs/x/raw", "/jobs/x/poll", "/jobs/x/stream", "/api/v1/runs/x"];
const METRICS = ["/metrics", "/stats"];
const LISTS = ["/projects", "/runs", "/drift", "/policies", "/workers", "/audit"].flatMap((path) => [
  path,
  `/api/v1${path}`,
]);
const READS = [...LOCKS, ...ONE_RUN, ...METRICS, ...LISTS, "/audit.jsonl", "/sign-in"];
const CHANGES = ["DELETE /locks?id=x", "POST /jobs/x/cancel", "POST /apply/lock", "DELETE /apply/unlock"];

const BASIC = ["--web-basic-auth", "--web-password=open-sesame"];
const OIDC = [
  "--oidc-issuer-url=http://127.0.0.1:1",
  "--oidc-client-id=landfall",
  "--oidc-viewer-groups=*",
  "--atlantis-url=http://127.0.0.1:1",
];

async function start(args: string[]) {
  const env = {
    ...serverEnvironment(scratch),
    LANDFALL_WORKERS: "0",
    LANDFALL_API_SECRET: "the-api-secret",
    LANDFALL_REPO_CONFIG_JSON: '{"metrics":{"prometheus":{"endpoint":"/stats"}}}',
  };
  const server = await scratch.own(startLandfall({ command: "server", args, env }));
  await waitFor("the start", () => server.output().includes("is ready"));
  return server;
}

/** The requests that get past the sign-in. Those for a lock or a run then find none. */
async function admitted(url: string, requests: string[], headers = {}) {
  const passed: string[] = [];
  for (const request of requests) {
    const [path, method = "GET"] = request.split(" ").reverse();
    const { status } = await fetch(url + path, { method, headers });
    expect([200, 401, 404], request).toContain(status);
    if (status !== 401) passed.push(request);
  }
  return passed;
}

test.each([
  [[], []],
  [BASIC, []],
  [OIDC, []],
  [["--metrics-public"], METRICS],
  [[...OIDC, "--metrics-public"], METRICS],
  [["--web-public"], [...LOCKS, ...ONE_RUN, ...METRICS]],
  [[...BASIC, "--web-public"], LOCKS],
  [[...OIDC, "--web-public"], LOCKS],
])("with %j, anyone gets the health routes and %j, and the API's secret reads all", async (args, open) => {
  const { url, stop } = await start(args);
  const health = ["/healthz", "/readyz", "/status"];
  expect(await admitted(url, [...health, ...READS, ...CHANGES])).toEqual([...health, ...open]);
  expect(await admitted(url, READS, { "x-atlantis-token": "wrong", ...basicAuth("") })).toEqual(open);
  expect(await admitted(url, READS, { "x-atlantis-token": "the-api-secret" })).toEqual(READS);
  await stop();
});

test("the generated password signs in an operator, and a refusal says how to get it", async () => {
  const { url, password } = await start([]);
  const refusal = await fetch(`${url}/api/locks`);
  expect(refusal.headers.get("www-authenticate")).toMatch(/^Basic /);
  expect(await refusal.json()).toEqual({ error: expect.stringContaining("`landfall password`") });
  const all = [...READS, ...CHANGES];
  expect(await admitted(url, all, basicAuth(await password()))).toEqual(all);
});

test.skipIf(skipsBrowser)(
  "a guest signs in by the link, and is then an operator on the public page too",
  async () => {
    const { url, password } = await start(["--web-public"]);
    const browser = await launchChromium();
    try {
      const httpCredentials = { username: "atlantis", password: await password() };
      const { page, faults } = await openTab(browser, { httpCredentials });
      await page.goto(url);
      expect(await page.textContent(".account .tag")).toBe("read-only");
      await expectAccessible(page);
      await page.getByRole("link", { name: "Sign in" }).click();
      await page.locator(".account .tag", { hasText: "operator" }).waitFor();
      expect([page.url(), faults]).toEqual([`${url}/`, []]);
    } finally {
      await browser.close();
    }
  },
);

// `npm run bench:dashboard`: times the list pages over a full store, and a 20 MB log in Chromium.
import { execFileSync } from "node:child_process";
import { cpus, loadavg } from "node:os";
import type { Redis } from "ioredis";
import { launchChromium } from "../scripts/lib/browser.ts";
import { startLandfall } from "../scripts/lib/landfall.ts";
import { toolsPath } from "../scripts/lib/tools.ts";
import type { Lock } from "../src/core/lifecycle/state.ts";
import { lockKey } from "../src/core/projects/project.ts";
import { whereOf } from "../src/store/records/journal.ts";
import { splitLog } from "../src/store/records/logs.ts";
import type { Store } from "../src/store/store.ts";
import { startRedis } from "../test/support/redis.ts";
import { Scratch } from "../test/support/scratch.ts";
import {
  beginPlan,
  connectStore,
  sampleDeployment,
  sampleDrift,
  sampleSubject,
  seedRuns,
  write,
} from "../test/support/seed.ts";
import { median, percentile } from "./figures.ts";

const LOCKS = 5_000;
const PROJECTS = 2_000;
const REPOS = 50;
const RUNS = 50_000;
const BATCH = 500;
const REQUESTS = 40;
const LIMIT_MS = 100;
/** The list of projects reads every lock and drift result too. */
const PROJECTS_LIMIT_MS = 300;
const FREEZE_MS = 500;
const login = { username: "atlantis", password: "for-the-benchmark" };
const LINE =
  '      + resource_attribute_name = "a value of an ordinary length"\n        id = (known after apply)\n';
const LOG = LINE.repeat(Math.ceil((20 * 1024 * 1024) / LINE.length));

const PATHS = [
  "/",
  "/?q=stack-7+service-4",
  "/runs",
  "/runs?q=stack-7+user-3&state=failed",
  // Two long indexes with nothing in common: the worst case.
  "/runs?kind=plan&state=applied",
  "/audit",
  "/workers",
];

const PROJECT_PATHS = [
  "/projects",
  "/projects?q=stack-7+service-4&attention=true",
  "/api/v1/projects?limit=500",
];

/** Each project has a record, a lock and a drift result. Every tenth has drifted. */
async function fillProjects(store: Store, redis: Redis): Promise<void> {
  const now = Date.now();
  const deployments = Array.from({ length: PROJECTS }, (_, n) => sampleDeployment(n, now - n * 600_000));
  const checks = Array.from({ length: REPOS }, (_, repo) => {
    const own = deployments.filter((_one, n) => n % REPOS === repo);
    return sampleDrift(
      repo,
      own.map(({ project }, n) => [project, n % 10 ? "clean" : "drifted"]),
      now,
    );
  });
  await write(redis, [
    ...deployments.map((one) => store.deployments.put(one)),
    ...checks.flatMap((one) => store.drift.put(one)),
  ]);
  await fillLocks(store, redis, PROJECTS);
}

async function fillRuns(store: Store, redis: Redis): Promise<void> {
  const now = Date.now();
  for (let first = 0; first < RUNS; first += BATCH) {
    const numbers = Array.from({ length: BATCH }, (_, index) => first + index);
    const runs = await seedRuns(store, redis, numbers, (n) => now - (RUNS - n) * 30_000);
    const entries = runs.flatMap(({ id, subject, user, revision, project }, index) => {
      const entry = {
        action: "plan",
        result: "planned",
        detail: "",
        commit: revision.head,
        runId: id,
      } as const;
      return store.audit.record({
        at: now - first - index,
        user,
        project,
        ...whereOf({ subject, url: revision.url }),
        ...entry,
      });
    });
    await write(redis, entries);
  }
}

async function fillLocks(store: Store, redis: Redis, length: number): Promise<void> {
  const now = Date.now();
  const claim = (n: number): Lock["holder"] => {
    const subject = sampleSubject(n);
    return {
      subject,
      url: `https://${subject.repo.id}/pulls/${subject.number}`,
      user: "developer",
      project: null,
      since: now,
    };
  };
  const locks = Array.from({ length }, (_, n): Lock => {
    return {
      dir: `prod/service-${n}`,
      workspace: "default",
      holder: claim(n),
      queue: n % 5 ? [] : [claim(n + 50)],
    };
  });
  await write(
    redis,
    locks.map((lock) => store.locks.put(lockKey(lock.holder.subject.repo, lock), lock)),
  );
}

async function timePage(url: string): Promise<{ median: number; p95: number }> {
  const headers = { authorization: `Basic ${btoa(`${login.username}:${login.password}`)}` };
  const times: number[] = [];
  for (let request = 0; request < REQUESTS; request++) {
    const start = performance.now();
    const response = await fetch(url, { headers });
    await response.text();
    if (!response.ok) throw new Error(`${url} answered ${response.status}`);
    times.push(Math.round(performance.now() - start));
  }
  return { median: median(times), p95: percentile(times, 0.95) };
}

/** Opens a running run's 20 MB log, and then has 20 MB more arrive. Returns the longest pause of the tab. */
async function timeLog(url: string, store: Store, redis: Redis): Promise<number> {
  const append = (text: string): Promise<void> =>
    write(redis, store.logs.keepLog("long", [...splitLog(text)]));
  await write(redis, beginPlan(store, "long"));
  await append(LOG);
  const browser = await launchChromium();
  try {
    const page = await browser.newPage({ httpCredentials: login });
    await page.goto(`${url}/workers`);
    await page.addInitScript(`window.longest = 0; new PerformanceObserver((list) => {
      for (const { duration } of list.getEntries()) longest = Math.max(longest, duration);
    }).observe({ type: "long-animation-frame", buffered: true });`);
    const start = performance.now();
    await page.goto(`${url}/jobs/long`);
    await page.evaluate("new Promise(requestAnimationFrame)");
    console.log(`A 20 MB log opens in ${Math.round(performance.now() - start)} ms`);
    await append(`${LOG}the very end\n`);
    await page.locator("#log", { hasText: "the very end" }).waitFor();
    await page.waitForTimeout(500);
    return Math.round(await page.evaluate<number>("longest"));
  } finally {
    await browser.close();
  }
}

const scratch = new Scratch();
try {
  const { url, env } = await scratch.own(startRedis(scratch.path("redis")));
  const { store, redis } = await scratch.own(connectStore(url));
  await fillRuns(store, redis);
  await fillProjects(store, redis);

  const args = [
    ...["--workers=0", "--repo-allowlist=*", "--web-basic-auth", `--web-password=${login.password}`],
    ...[
      "--gitea-base-url=http://127.0.0.1:1",
      "--gitea-user=bot",
      "--gitea-token=unused-token",
      "--allow-unsigned-webhooks",
    ],
  ];
  const start = performance.now();
  const server = await scratch.own(
    startLandfall({ command: "server", args, env: { ...env, PATH: toolsPath } }),
  );
  const readyMs = Math.round(performance.now() - start);
  const kilobytes = Number(execFileSync("ps", ["-o", "rss=", "-p", String(server.pid)]));
  console.log(`The server is ready in ${readyMs} ms, and idles at ${Math.round(kilobytes / 1024)} MB`);

  const pages: Record<string, { median: number; p95: number }> = {};
  for (const path of PROJECT_PATHS) pages[path] = await timePage(server.url + path);
  // Only now, since each further lock is a further project.
  await fillLocks(store, redis, LOCKS);
  console.log(`Redis holds ${/used_memory_human:(\S+)/.exec(await redis.info("memory"))?.[1]}`);
  for (const path of PATHS) pages[path] = await timePage(server.url + path);
  console.table(pages);
  const pause = await timeLog(server.url, store, redis);
  console.log(`The tab's longest frame took ${pause} ms (0 means under 50)`);
  console.log(`${cpus().length} cores, load ${loadavg()[0]?.toFixed(1)}, Node ${process.version}`);
  const limitOf = (path: string): number => (PROJECT_PATHS.includes(path) ? PROJECTS_LIMIT_MS : LIMIT_MS);
  if (pause > FREEZE_MS || Object.entries(pages).some(([path, page]) => page.median >= limitOf(path))) {
    console.error(
      `Too slow: the limits are ${LIMIT_MS} ms for a page's median, ${PROJECTS_LIMIT_MS} ms for that of the projects, and ${FREEZE_MS} ms for a frame.`,
    );
    process.exitCode = 1;
  }
} finally {
  await scratch.stop();
}

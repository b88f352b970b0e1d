// `npm run bench:dashboard`: times every page over a full store, and a 20 MB log in Chromium.
import { execFileSync } from "node:child_process";
import { mkdirSync } from "node:fs";
import { cpus, loadavg } from "node:os";
import type { Redis } from "ioredis";
import { launchChromium } from "../scripts/lib/browser.ts";
import { startLandfall } from "../scripts/lib/landfall.ts";
import { toolsPath } from "../scripts/lib/tools.ts";
import { type Lock, newSubjectState, type SubjectState } from "../src/core/lifecycle/state.ts";
import { lockKey, type ProjectName } from "../src/core/projects/project.ts";
import type { CheckedProject, PolicySetVerdict } from "../src/core/requirements/findings.ts";
import { whereOf } from "../src/store/records/journal.ts";
import { splitLog } from "../src/store/records/logs.ts";
import { heartbeatWrites } from "../src/store/records/workers.ts";
import { poolKeys } from "../src/store/redis/keys.ts";
import type { Store } from "../src/store/store.ts";
import { startRedis } from "../test/support/redis.ts";
import { Scratch } from "../test/support/scratch.ts";
import {
  beginPlan,
  connectStore,
  sampleCommit,
  sampleDeployment,
  sampleDrift,
  sampleLink,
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
const LIMIT_MS = 300;
const FREEZE_MS = 500;
const login = { username: "atlantis", password: "for-the-benchmark" };
const LINE =
  '      + resource_attribute_name = "a value of an ordinary length"\n        id = (known after apply)\n';
const LOG = LINE.repeat(Math.ceil((20 * 1024 * 1024) / LINE.length));

const POLICY_SETS = ["exposure", "naming", "tags"];
const RESOURCES = Array.from({ length: 50 }, (_, n) => ({
  action: "update" as const,
  address: `module.service.aws_security_group_rule.ingress["port-${n}"]`,
}));

/** The worst cases, since they read everything and find nothing. No other page may be empty. */
const NO_MATCH = ["/runs?kind=plan&state=applied", "/runs?q=prod+nothing", "/audit?q=prod+nothing"];
const SEARCHES = ["vice-107", "platform/stack-7", "change-108", sampleCommit(107).slice(0, 7)];
const searchesOf = (path: string): string[] => SEARCHES.map((q) => `${path}?q=${q}`);
const projectOf = (n: number): ProjectName => sampleDeployment(n, 0).project;

const LOCK_PATHS = [
  "/",
  ...searchesOf("/"),
  `/lock?id=${encodeURIComponent(lockKey(sampleSubject(5).repo, projectOf(5)))}`,
];

const OTHER_PATHS = [
  "/attention",
  "/projects",
  ...searchesOf("/projects"),
  "/api/v1/projects?limit=500",
  `/project?repository=${sampleSubject(7).repo.id}&dir=${projectOf(7).dir}`,
  "/runs",
  ...searchesOf("/runs"),
  "/runs?q=stack-7+user-3&state=failed",
  ...NO_MATCH,
  "/audit",
  ...searchesOf("/audit"),
  "/states",
  "/policies",
  "/drift",
  "/workers",
  "/webhooks",
];

/** Each project has a record, a drift result and policy verdicts, and depends on the first of its repository. */
async function fillProjects(store: Store, redis: Redis): Promise<void> {
  const now = Date.now();
  for (let first = 0; first < REPOS; first++) {
    const numbers = Array.from({ length: PROJECTS / REPOS }, (_, index) => first + index * REPOS);
    const records = numbers.map((n) => {
      const { applied, defaultBranch, ...rest } = sampleDeployment(n, now - 3_600_000 - n * 600_000);
      const edges =
        n === first
          ? { upstreams: [], dependents: numbers.slice(1).map(projectOf) }
          : { upstreams: [projectOf(first)], dependents: [] };
      return store.deployments.put({
        ...rest,
        applied: applied && { ...applied, ...(n % 97 === 0 && { result: "failed", isInterrupted: true }) },
        defaultBranch: defaultBranch && { ...defaultBranch, edges, ...(n % 19 === 0 && { inputs: "other" }) },
      });
    });
    const check = sampleDrift(
      first,
      numbers.map((n, index) => [projectOf(n), index % 10 ? "clean" : "drifted"]),
      now,
    );
    for (const one of check.projects)
      if (one.verdict === "drifted") one.resources = { listed: RESOURCES, total: RESOURCES.length };
    const { repo } = sampleSubject(first);
    const checked = (n: number): CheckedProject => ({
      project: projectOf(n),
      commit: sampleCommit(n),
      checkedAt: now,
      verdicts: POLICY_SETS.map((set, index) => verdictOf(set, n + index)),
    });
    const update = { at: now, isWhole: true };
    await write(redis, [
      ...records,
      ...store.drift.put(check),
      ...store.findings.put(
        { kind: "drift", repo, cloneUrl: "", isScheduled: true, isDefaultBranch: true },
        { ...update, origin: "drift", url: "", projects: numbers.map(checked) },
      ),
      ...numbers.flatMap((n) => {
        const { subject, url } = sampleLink(n);
        return store.findings.put(subject, { ...update, origin: "pull", url, projects: [checked(n)] });
      }),
    ]);
  }
}

/** Every seventh fails, with up to 30 findings. */
function verdictOf(set: string, n: number): PolicySetVerdict {
  if (n % 7) return { set, mode: "audit", result: "passed" };
  const findings = RESOURCES.slice(0, 1 + (n % 30)).map(({ address }, index) => ({
    rule: `rule-${index % 6}`,
    message: `${address} must not be open to the whole internet`,
  }));
  const items = findings.map((_, index) => sampleCommit(index));
  return { set, mode: "audit", result: "failed", findings, count: findings.length, items };
}

/** As many webhooks as are kept, a rescued state in each repository, and 20 workers. */
async function fillRest(store: Store, redis: Redis): Promise<void> {
  const at = Date.now();
  const webhooks = Array.from({ length: 1_000 }, (_, n) => {
    const { repo, number: pull } = sampleSubject(n);
    const received = { id: `webhook-${n}`, at, forge: "gitea", event: "issue_comment", user: "developer" };
    return store.webhooks.put({ ...received, repository: repo.id, pull, result: "handled" });
  });
  const workers = Array.from({ length: 20 }, (_, n) => {
    const worker = { id: `worker-${n}`, name: `worker-${n}`, pool: "default", version: "1.0.0", seenAt: at };
    return heartbeatWrites(poolKeys("default"), store.cipher.forPool("default"), {
      ...worker,
      ...{ slots: 4, running: 0, sandbox: 6 },
    });
  });
  await write(redis, [...webhooks, ...workers].flat());
  for (let n = 0; n < REPOS; n++) {
    const link = sampleLink(n);
    const state = { ...link, runId: `rescued-${n}`, project: projectOf(n), user: "developer", at };
    const { replaceWith } = await store.rescuedStates.load(link.subject.repo);
    await write(redis, replaceWith([{ ...state, hasLocalState: false, files: [], digest: "" }]).writes ?? []);
  }
}

/** Returns the id of one. */
async function fillRuns(store: Store, redis: Redis): Promise<string> {
  const now = Date.now();
  let runId = "";
  for (let first = 0; first < RUNS; first += BATCH) {
    const numbers = Array.from({ length: BATCH }, (_, index) => first + index);
    const runs = await seedRuns(store, redis, numbers, (n) => now - (RUNS - n) * 30_000, PROJECTS);
    runId = runs[0]?.id ?? "";
    const entries = runs.flatMap(({ id, subject, user, revision, project }, index) => {
      const entry = {
        action: "plan",
        result: "planned",
        detail: "",
        commit: revision.head,
        branch: revision.headBranch,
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
  // A server would have done so as they came.
  await Promise.all([store.history.refreshSummaries(), store.audit.refreshSummaries()]);
  await write(redis, store.logs.keepLog(runId, [...splitLog(LINE.repeat(3_000))]));
  return runId;
}

/** Each has a pull request of its own, which is the worst case for a search. Every fifth has another waiting. */
async function fillLocks(store: Store, redis: Redis, length: number): Promise<void> {
  const since = Date.now();
  const owner = (n: number): Lock["holder"] => ({
    ...sampleLink(n),
    user: "developer",
    project: null,
    since,
  });
  const fill = async (n: number): Promise<void> => {
    const { subject, url } = sampleLink(n);
    const { dir, workspace } = projectOf(n);
    const lock = { dir, workspace, holder: owner(n), queue: n % 5 ? [] : [owner(n + REPOS)] };
    const key = lockKey(subject.repo, lock);
    const branches = { headBranch: `change-${subject.number}`, baseBranch: "main", headRepo: subject.repo };
    const state: SubjectState = {
      ...newSubjectState(subject),
      revision: { ...branches, head: sampleCommit(n), fork: false, author: "developer", url },
      locks: [key],
    };
    const { save } = await store.states.load(subject);
    await write(redis, [store.locks.put(key, lock), ...(save(state).writes ?? [])]);
  };
  await Promise.all(Array.from({ length }, (_, n) => fill(n)));
}

/** In milliseconds. The first request fills the server's caches. */
interface Timing {
  first: number;
  median: number;
  p95: number;
}

async function timePage(url: string): Promise<Timing> {
  const headers = { authorization: `Basic ${btoa(`${login.username}:${login.password}`)}` };
  const times: number[] = [];
  for (let request = 0; request < REQUESTS; request++) {
    const start = performance.now();
    const response = await fetch(url, { headers });
    const text = await response.text();
    times.push(Math.round(performance.now() - start));
    if (!response.ok) throw new Error(`${url} answered ${response.status}`);
    if (text.includes('class="empty"') && !NO_MATCH.some((path) => url.endsWith(path)))
      throw new Error(`${url} shows nothing`);
  }
  return { first: times[0] ?? 0, median: median(times), p95: percentile(times, 0.95) };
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
  const runId = await fillRuns(store, redis);
  await fillProjects(store, redis);
  await fillLocks(store, redis, PROJECTS);
  await fillRest(store, redis);

  const path = scratch.path("policies");
  mkdirSync(path);
  const policies = { policy_sets: POLICY_SETS.map((name) => ({ name, path, mode: "audit" })) };
  const args = [
    ...["--workers=0", "--repo-allowlist=*", "--web-basic-auth", `--web-password=${login.password}`],
    ...["--enable-policy-checks", `--repo-config-json=${JSON.stringify({ policies })}`],
    // The forge is not there to be asked.
    "--lock-sweep-interval=0",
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

  const pages: Record<string, Timing> = {};
  const timePages = async (paths: string[], note = ""): Promise<void> => {
    for (const path of paths) pages[path.slice(0, 50) + note] = await timePage(server.url + path);
  };
  await timePages([...LOCK_PATHS, ...OTHER_PATHS, `/jobs/${runId}`]);
  // Only now, since each further lock is a further project.
  await fillLocks(store, redis, LOCKS);
  await timePages(LOCK_PATHS, `, ${LOCKS} locks`);
  console.log(`Redis holds ${/used_memory_human:(\S+)/.exec(await redis.info("memory"))?.[1]}`);
  console.table(pages);
  const pause = await timeLog(server.url, store, redis);
  console.log(`The tab's longest frame took ${pause} ms (0 means under 50)`);
  console.log(`${cpus().length} cores, load ${loadavg()[0]?.toFixed(1)}, Node ${process.version}`);
  const slow = Object.entries(pages).flatMap(([name, { p95 }]) => (p95 >= LIMIT_MS ? name : []));
  if (pause > FREEZE_MS) slow.push("the log");
  if (slow.length > 0) {
    console.error(
      `Too slow: ${slow.join("; ")}. The limits are ${LIMIT_MS} ms for a page's 95th percentile, and ${FREEZE_MS} ms for a frame.`,
    );
    process.exitCode = 1;
  }
} finally {
  await scratch.stop();
}

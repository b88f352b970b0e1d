import { z } from "zod";
import { enforcementOf } from "../../core/text/enforcement.ts";
import { SILENT_MS } from "../../store/records/workers.ts";
import { definePage } from "../page.ts";
import { ago, duration } from "../view/format.ts";
import { html } from "../view/html.ts";
import { aside, badge, empty, href, live, table } from "../view/parts.ts";

const SERVER_QUEUES = [
  ["events", "Pull requests with events to handle"],
  ["reports", "Pull requests with reports to send"],
  ["notifications", "Notifications to send"],
] as const;

export const workersPage = definePage({
  path: "/workers",
  api: "/workers",
  tab: "Workers",
  query: z.object({}),
  async load(store) {
    const [seen, runs, now, backlog] = await Promise.all([
      store.workers.list(),
      store.history.unfinished(),
      store.now(),
      store.queues.countPending(),
    ]);
    const workers = seen.map((worker) => ({ ...worker, isSilent: now - worker.seenAt > SILENT_MS }));
    const pools = [...new Set([...workers, ...runs].map(({ pool }) => pool))].sort().map((name) => {
      const alive = workers.filter(({ pool, isSilent }) => pool === name && !isSilent);
      const own = runs.filter(({ pool }) => pool === name);
      const queued = own.filter(({ state }) => state === "queued");
      return {
        name,
        workers: alive.length,
        slots: alive.reduce((sum, { slots }) => sum + slots, 0),
        // A run without a project, such as a discovery, takes none of these slots.
        running: own.filter(({ state, project }) => state === "running" && project).length,
        queued: queued.length,
        oldestQueuedAt: queued.at(-1)?.at ?? null,
      };
    });
    return {
      workers,
      pools,
      backlog: SERVER_QUEUES.map(([queue, name]) => ({ queue, name, depth: backlog[queue] ?? 0 })),
    };
  },
  render({ workers, pools, backlog }, view) {
    const poolTable = table(pools, {
      Pool: ({ name }) => html`<strong>${name}</strong>`,
      Workers: (pool) => (pool.workers > 0 ? pool.workers : badge("bad", "None")),
      Slots: ({ slots }) => slots,
      Running: ({ running }) => running,
      Queued: ({ queued }) =>
        queued > 0 ? html`<a href="${href(view, "/runs", { state: "queued" })}">${queued}</a>` : 0,
      "Longest wait": ({ oldestQueuedAt }) => (oldestQueuedAt ? duration(view.now - oldestQueuedAt) : ""),
    });
    const workerTable = table(workers, {
      Worker: ({ name, dataDir, id }) => [
        html`<strong>${name}</strong>`,
        dataDir && workers.some((other) => other.name === name && other.id !== id) ? aside(dataDir) : "",
      ],
      State: ({ isSilent, running }) =>
        isSilent ? badge("bad", "Silent") : running > 0 ? badge("busy", "Busy") : badge("good", "Idle"),
      Pool: ({ pool }) => pool,
      Version: ({ version }) => version,
      Sandbox: ({ sandbox }) =>
        sandbox > 0 ? enforcementOf(sandbox).summary : badge("bad", enforcementOf(sandbox).summary),
      Load: ({ running, slots, isSilent }) =>
        isSilent
          ? ""
          : html`<progress value="${running}" max="${slots}" aria-label="Load"></progress> ${running} of ${slots}`,
      Started: ({ startedAt }) => (startedAt ? ago(startedAt, view.now) : ""),
      "Last seen": ({ seenAt }) => ago(seenAt, view.now),
    });
    const nobody = empty(
      "No worker is running",
      html`Runs wait until one is. Start <code>landfall worker</code> with this server’s Redis and its pool’s key, or give the server <code>--workers</code>.`,
    );
    const serverTable = table(backlog, {
      Queue: ({ name }) => html`<strong>${name}</strong>`,
      Waiting: ({ depth }) => depth,
    });
    return {
      title: "Workers",
      content: html`<div class="title"><h1>Workers</h1></div>${live("workers", [
        workers.length > 0 ? workerTable : nobody,
        pools.length > 0 ? html`<h2>Queues of runs</h2>${poolTable}` : "",
        html`<h2>Queues of the servers</h2>${serverTable}`,
      ])}`,
    };
  },
});

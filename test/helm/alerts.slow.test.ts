import { writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { stringify } from "yaml";
import { groupBin } from "../../scripts/lib/tools.ts";
import { renderAlerts } from "../support/kube/chart.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const promtool = (...args: string[]) => execa(join(groupBin("linters"), "promtool"), args, { all: true });

function file(content: object) {
  const path = scratch.path("file");
  writeFileSync(path, stringify(content));
  return path;
}

/** The same samples, one a minute, from two servers. */
function series(name: string, labels: string, values: string, target = 'job="landfall",namespace="default"') {
  return ["a", "b"].map((pod) => ({ series: `atlantis_${name}{${target},pod="${pod}",${labels}}`, values }));
}

const queued = (values, target?) => series("runs_unfinished", 'pool="prod",state="queued"', values, target);
const hasWorker = (values) => series("pool_has_worker", 'pool="prod"', values);
const undelivered = (values) => series("oldest_undelivered_seconds", 'queue="reports"', values);
const memory = (used, max) => [
  ...series("redis_memory_used_bytes", "", `${used}x40`),
  ...series("redis_memory_max_bytes", "", `${max}x40`),
];
const rescued = (values, target?) => series("rescued_states", "", values, target);
const reloaded = (values) => series("config_last_reload_successful", "", values);
const up = (values) => series("redis_up", "", values);

const GROWING = "The pool prod has 80 runs waiting, and is not catching up.";
const UNAVAILABLE = "No server that can reach Redis is being scraped.";
const HELD = "Landfall holds Terraform states that no backend has: 1.";
const [PROD, REPORTS] = [{ pool: "prod" }, { queue: "reports" }];

test("promtool accepts the rules, also with the values at their edges", async () => {
  const edges = {
    selector: { job: 'a "b" \\ $c' },
    alerts: {
      redisFilling: { percent: 0.5, maxBytes: 2 ** 40, for: "1h30m" },
      queueGrowing: { runs: 0, for: "" },
    },
  };
  for (const values of [{}, edges]) {
    const { all } = await promtool("check", "rules", "--lint-fatal", file(await renderAlerts(values)));
    expect(all).toMatch(/SUCCESS: \d+ rules found/);
  }
});

// Each is judged after 30 minutes. With no summary, the alert must stay quiet.
test.each([
  ["QueueGrowing", "grows", queued("20+2x40"), GROWING, PROD],
  ["QueueGrowing", "stands still", queued("80x40"), GROWING, PROD],
  ["QueueGrowing", "is new", queued("_x14 80x25"), GROWING, PROD],
  ["QueueGrowing", "shrinks", queued("200-2x40")],
  ["QueueGrowing", "is long only as a sum over servers", queued("15x40")],
  ["QueueGrowing", "is a short burst", queued("0x20 80x20")],
  [
    "QueueGrowing",
    "is below a raised threshold",
    queued("80x40"),
    null,
    null,
    { alerts: { queueGrowing: { runs: 80 } } },
  ],
  [
    "PoolWithoutWorker",
    "has work",
    [...queued("1x40"), ...hasWorker("1x20 0x20")],
    "The pool prod has runs waiting, and no worker.",
    PROD,
  ],
  ["PoolWithoutWorker", "is idle", [...queued("0x40"), ...hasWorker("0x40")]],
  ["PoolWithoutWorker", "is only restarting", [...queued("1x40"), ...hasWorker("1x27 0x12")]],
  [
    "ReportsUndelivered",
    "ages",
    undelivered("0+60x40"),
    "Some reports have waited 30m 0s to be delivered.",
    REPORTS,
  ],
  ["ReportsUndelivered", "is busy but moving", undelivered("400x40")],
  ["RedisFilling", "nears maxmemory", memory(72, 100), "Redis has used 72% of its memory.", {}],
  ["RedisFilling", "has room", memory(60, 100)],
  ["RedisFilling", "has no limit", memory(72, 0)],
  [
    "RedisFilling",
    "nears maxBytes",
    memory(72, 0),
    "Redis has used 90% of its memory.",
    {},
    { alerts: { redisFilling: { maxBytes: 80 } } },
  ],
  [
    "ReloadFailed",
    "fails on one server",
    [reloaded("1x20 0x20")[0], reloaded("1x40")[1]],
    "Servers that could not reload their config, and keep the old one: 1.",
    {},
  ],
  ["ReloadFailed", "was mended", reloaded("0x20 1x20")],
  ["ReloadFailed", "has only just failed", reloaded("1x27 0x12")],
  ["StateRescued", "is held", rescued("0x20 1x20"), HELD, {}],
  ["StateRescued", "was dismissed", rescued("1x20 0x20")],
  ["StateRescued", "is another release's", rescued("1x40", 'job="other",namespace="default"')],
  ["StateRescued", "is another namespace's", rescued("1x40", 'job="landfall",namespace="other"')],
  [
    "StateRescued",
    "is scraped by hand",
    rescued("1x40", 'app="own"'),
    HELD,
    {},
    { selector: { app: "own" } },
  ],
  ["Unavailable", "has lost Redis", up("1x20 0x20"), UNAVAILABLE, {}],
  ["Unavailable", "is not scraped", [], UNAVAILABLE, {}],
  ["Unavailable", "has one server left", [up("0x40")[0], up("1x40")[1]]],
])("%s: %s", async (name, _what, input_series, summary?, labels?, values?) => {
  const rules = await renderAlerts(values);
  const alertname = `Landfall${name}`;
  const rule = rules.groups[0].rules.find(({ alert }) => alert === alertname);
  const firing = {
    exp_labels: { ...rule.labels, ...labels },
    exp_annotations: { ...rule.annotations, summary },
  };
  const alert_rule_test = [{ eval_time: "30m", alertname, exp_alerts: summary ? [firing] : [] }];
  const tests = [{ interval: "1m", input_series, alert_rule_test }];
  const { all } = await promtool("test", "rules", file({ rule_files: [file(rules)], tests }));
  expect(all).toContain("SUCCESS");
});

import { readFileSync } from "node:fs";
import { join } from "node:path";
import { expect, test } from "vitest";
import { chartDir, render, renderAlerts, valuesFile } from "../support/kube/chart.ts";

const least = valuesFile("least");
const rulesOf = async (...values) => (await renderAlerts(...values)).groups[0].rules;

test("there are no alerts unless they are asked for, and then they select the release's own Service", async () => {
  const values = { ...least, servicemonitor: { enabled: true } };
  expect((await render(values)).names("PrometheusRule")).toEqual([]);

  const prometheusRule = { enabled: true, additionalLabels: { prometheus: "main" } };
  const chart = await render({ ...values, prometheusRule }, "infra");
  const { metadata, spec } = chart.find("PrometheusRule", chart.names("Service")[0]);
  expect(metadata.labels.prometheus).toBe("main");
  const selectors = spec.groups[0].rules.flatMap(({ expr }) => expr.match(/atlantis_\w+(\{.*?\})?/g));
  for (const selector of selectors) expect(selector).toContain('{job="infra-atlantis", namespace="default"');
});

test("each alert links to its own entry in the docs", async () => {
  const page = readFileSync(join(chartDir, "../docs/operations.md"), "utf8");
  const runbookUrl = "https://git.example.com/landfall/docs/operations.md";
  const links = (await rulesOf({ runbookUrl })).map(({ alert, annotations }) => [
    alert,
    annotations.runbook_url,
  ]);
  const entries = [...page.matchAll(/^### (Landfall\w+)$/gm)].map(([, heading]) => [
    heading,
    `${runbookUrl}#${heading.toLowerCase()}`,
  ]);
  expect(links).toEqual(entries.sort());
});

test("an alert can be turned off, or given labels of its own", async () => {
  const rules = await rulesOf({
    alertLabels: { team: "platform", severity: "ticket" },
    alerts: { queueGrowing: { enabled: false }, stateRescued: { labels: { severity: "page" } } },
  });
  const labels = Object.fromEntries(rules.map(({ alert, labels }) => [alert, labels]));
  expect(labels).not.toHaveProperty("LandfallQueueGrowing");
  expect(labels.LandfallStateRescued).toMatchObject({ team: "platform", severity: "page" });
  expect(labels.LandfallRedisFilling).toMatchObject({ team: "platform", severity: "ticket" });
});

const FROM_SECRET = {
  environmentSecrets: [{ name: "ATLANTIS_STATS_NAMESPACE", secretKeyRef: { name: "a", key: "b" } }],
};

test.each([
  [{}, { config: "stats-namespace: my.infra" }],
  [{}, { extraArgs: ["--stats-namespace", "my-infra"] }],
  [{}, { server: { environment: { ATLANTIS_STATS_NAMESPACE: "my_infra" } } }],
  [
    {},
    {
      environmentRaw: [{ name: "LANDFALL_STATS_NAMESPACE", value: "my_infra" }],
      environment: { ATLANTIS_STATS_NAMESPACE: "other" },
    },
  ],
  [{ statsNamespace: "my-infra" }, FROM_SECRET],
])("the metrics' names follow %j and %j", async (rule, values) => {
  for (const { expr } of await rulesOf(rule, values)) expect(expr).toMatch(/\(my_infra_[a-z]/);
});

test.each([
  [{}, FROM_SECRET, "Set prometheusRule.statsNamespace"],
  [{}, { servicemonitor: { enabled: false } }, "Set servicemonitor.enabled"],
  [{ alerts: { queueGrowing: { runs: null } } }, {}, "prometheusRule.alerts.queueGrowing.runs is empty"],
  [{ alerts: { queueGrowing: { for: "ten minutes" } } }, {}, /queueGrowing.for/],
  [{ alerts: { redisFilling: { percent: 101 } } }, {}, /redisFilling.percent/],
  [{ alerts: null }, {}, "prometheusRule.alerts enables none"],
  [{ alerts: { redisFull: {} } }, {}, "redisFull"],
  [{ alertLabels: { "on-call": "yes" } }, {}, "on-call"],
])("%j with %j is refused", async (rule, values, message) => {
  await expect(renderAlerts(rule, values)).rejects.toThrow(message);
});

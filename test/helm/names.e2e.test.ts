import { expect, test } from "vitest";
import { render, valuesFile } from "../support/kube/chart.ts";

const least = valuesFile("least");
const x = (length: number) => "x".repeat(length);
const withPool = (name: string, pool = {}) => ({ redis: { host: "r" }, workerPools: { [name]: pool } });

test.each([
  ["a release of 53 characters", `landfall${x(45)}`, {}, /53 characters.*at most 52.*fullnameOverride/],
  ["a release that -atlantis takes to 53", x(44), {}, /x-atlantis.*at most 52/],
  ["a long fullnameOverride", "landfall", { fullnameOverride: x(70) }, "at most 52"],
  ["a long nameOverride", "infra", { nameOverride: x(47) }, "at most 52"],
  ["a release with a dot", "landfall.prod", {}, /"landfall.prod".*Service.*fullnameOverride/],
  ["a release that starts with a digit", "1-landfall", {}, /"1-landfall".*Service/],
  ["a fullnameOverride with a capital", "landfall", { fullnameOverride: "Infra" }, /"Infra".*Service/],
  ["a nameOverride that is no label", "a", { nameOverride: "a b", fullnameOverride: "a" }, /label app.*"a b/],
  ["a pool with no letter or digit", "landfall", withPool("_"), /workerPools._ needs a letter/],
  ["a pool of 64 characters", "landfall", withPool(x(64)), /workerPools|invalid propertyName/],
  ["a route with a capital", "landfall", { route: { Hooks: { enabled: true } } }, '"landfall-Hooks"'],
  ["a long service account", "landfall", { serviceAccount: { name: x(254) } }, "at most 253"],
  ["a long volume", "landfall", { serviceAccountSecrets: { [x(57)]: "e30=" } }, /volume.*at most 63/],
  ["a volume with a dot", "landfall", { serviceAccountSecrets: { "a.json": "e30=" } }, '"a.json-volume"'],
  ["a long container", "landfall", { extraContainers: [{ name: x(64) }] }, /container.*at most 63/],
  ["a long port", "landfall", { service: { portName: x(64) } }, /service.portName.*at most 63/],
  ["a long label", "landfall", { commonLabels: { team: x(64) } }, /label team.*at most 63/],
  ["a long key of a label", "landfall", { commonLabels: { [`a.io/${x(64)}`]: "a" } }, /key.*at most 63/],
  [
    "a label of a pool's pods",
    "landfall",
    { ...withPool("a", { podTemplate: { labels: { team: "a/b" } } }), test: { enabled: false } },
    /label team.*"a\/b"/,
  ],
])("%s is refused", async (_what, release, values, message) => {
  await expect(render({ ...least, ...values }, release)).rejects.toThrow(message);
});

test("the longest release works with a short fullnameOverride, and labels may be empty or have a prefix", async () => {
  const commonLabels = { "example.com/Team_1": "A.b_c", spare: "" };
  const chart = await render({ ...least, fullnameOverride: "infra", commonLabels }, `1.${x(51)}`);
  expect(chart.pods.infra.metadata.labels).toMatchObject({ ...commonLabels, release: `1.${x(51)}` });
});

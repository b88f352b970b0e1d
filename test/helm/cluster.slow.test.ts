import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { stringify } from "yaml";
import { startApiServer } from "../support/kube/api-server.ts";
import { chartDir, parseManifests, valuesFile } from "../support/kube/chart.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
let cluster: Awaited<ReturnType<typeof startApiServer>>;
beforeAll(async () => {
  cluster = await startApiServer(scratch);
});
afterAll(() => scratch.stop());

/** Helm only warns of a bad template, so each is submitted as a Pod. Returns how many there were. */
async function admitPods(namespace, release: string) {
  const texts = await Promise.all(
    ["manifest", "hooks"].map((part) => namespace.helm(["get", part, release])),
  );
  const pods = Object.values(parseManifests(texts.join("\n")).pods);
  for (const pod of pods) await namespace.admit(pod);
  return pods.length;
}

test("one pod: install, upgrade and uninstall, which leaves the volume", async () => {
  const namespace = await cluster.createNamespace("single");
  await namespace.helm(["install", "landfall", chartDir], valuesFile("least"));
  expect(await admitPods(namespace, "landfall")).toBe(2);

  await namespace.helm(["upgrade", "landfall", chartDir], { ...valuesFile("least"), logLevel: "debug" });
  const { spec } = await namespace.get("statefulsets/landfall", "apps");
  expect(spec.template.spec.containers[0].env).toContainEqual({ name: "ATLANTIS_LOG_LEVEL", value: "debug" });
  delete spec.template.spec.securityContext.seccompProfile;
  await expect(namespace.admit(spec.template)).rejects.toThrow("violates PodSecurity");

  await namespace.helm(["uninstall", "landfall"]);
  expect(await namespace.names("statefulsets", "apps")).toEqual([]);
  expect(await namespace.names("secrets")).toEqual([]);
  expect(await namespace.names("persistentvolumeclaims")).toEqual(["landfall-data"]);
});

test("pools: the generated key outlives an upgrade and an uninstall", async () => {
  const namespace = await cluster.createNamespace("pools");
  const values = valuesFile("pools");
  const key = async () =>
    atob((await namespace.get("secrets/landfall-encryption-key")).data["encryption-key"]);
  await namespace.helm(["install", "landfall", chartDir], values);
  expect(await admitPods(namespace, "landfall")).toBe(6);
  const first = await key();
  expect(first).toMatch(/^[0-9a-f]{64}$/);

  await namespace.helm(["upgrade", "landfall", chartDir], {
    ...values,
    workerPools: { default: {}, staging: {} },
  });
  expect(await namespace.names("deployments", "apps")).toEqual([
    "landfall-worker-default",
    "landfall-worker-staging",
  ]);
  expect(await key()).toBe(first);

  await namespace.helm(["uninstall", "landfall"]);
  expect(await namespace.names("deployments", "apps")).toEqual([]);
  expect(await namespace.names("secrets")).toEqual(["landfall-encryption-key"]);
  await namespace.helm(["install", "landfall", chartDir], values);
  expect(await key()).toBe(first);
});

test("one pod is upgraded to pools, and its volume stays behind", async () => {
  const namespace = await cluster.createNamespace("growing");
  await namespace.helm(["install", "landfall", chartDir], valuesFile("least"));
  await namespace.helm(["upgrade", "landfall", chartDir], valuesFile("pools"));
  expect((await namespace.get("statefulsets/landfall", "apps")).spec.replicas).toBe(2);
  expect(await namespace.names("persistentvolumeclaims")).toEqual(["landfall-data"]);
});

test("a file with every key of Atlantis's chart installs", async () => {
  const namespace = await cluster.createNamespace("every-key");
  await namespace.helm(["install", "atlantis", chartDir], valuesFile("atlantis"));
  expect(await admitPods(namespace, "atlantis")).toBe(2);
});

test("the longest names that the chart takes get their pods, and a longer one would get none", async () => {
  const controllers = await cluster.startControllers();
  onTestFinished(async () => void (await controllers.stop()));
  const namespace = await cluster.createNamespace("long-names");
  const [release, pool] = ["landfall".padEnd(52, "x"), "_Pool".padEnd(63, "y")];
  const values = {
    ...valuesFile("least"),
    redis: { host: "redis.example.com" },
    workerPools: { [pool]: {} },
    serviceAccountSecrets: { ["z".repeat(56)]: "e30=" },
  };
  await namespace.helm(["install", release, chartDir], values);
  await expect
    .poll(() => namespace.names("pods"))
    .toEqual([expect.stringContaining("-worker-pool"), `${release}-0`]);
  expect(await admitPods(namespace, release)).toBe(4);

  const { spec } = await namespace.get(`statefulsets/${release}`, "apps");
  // The revision's hash has up to 10 characters, so a name just past the limit fails only for most revisions.
  await namespace.create("statefulsets", "apps", { metadata: { name: release.padEnd(61, "x") }, spec });
  await expect
    .poll(async () => JSON.stringify(await namespace.get("events")))
    .toMatch(/metadata.labels: Invalid value[^}]*no more than 63/);
  await expect(namespace.helm(["install", `${release}y`, chartDir], valuesFile("least"))).rejects.toThrow(
    "at most 52",
  );
});

/** A chart with the names and the unchangeable fields that Atlantis's gives the release `infra`. */
function atlantisStandIn(dataStorage: string | undefined) {
  const name = "infra-atlantis";
  const labels = { app: "atlantis", release: "infra" };
  const claim = { accessModes: ["ReadWriteOnce"], resources: { requests: { storage: "5Gi" } } };
  const container = { name: "atlantis", image: "atlantis", env: [{ name: "ATLANTIS_PORT", value: "4141" }] };
  const set = {
    serviceName: name,
    selector: { matchLabels: labels },
    template: { metadata: { labels }, spec: { containers: [container] } },
    volumeClaimTemplates: dataStorage && [{ metadata: { name: "atlantis-data" }, spec: claim }],
  };
  const service = {
    type: "NodePort",
    selector: labels,
    ports: [{ name: "atlantis", port: 80, targetPort: 4141 }],
  };
  const objects = [
    { apiVersion: "apps/v1", kind: "StatefulSet", metadata: { name }, spec: set },
    { apiVersion: "v1", kind: "Service", metadata: { name }, spec: service },
    { apiVersion: "v1", kind: "ServiceAccount", metadata: { name } },
    ...(dataStorage
      ? []
      : [
          {
            apiVersion: "v1",
            kind: "PersistentVolumeClaim",
            metadata: { name: `${name}-data` },
            spec: claim,
          },
        ]),
  ];
  const dir = scratch.path("atlantis");
  mkdirSync(join(dir, "templates"), { recursive: true });
  writeFileSync(join(dir, "Chart.yaml"), "apiVersion: v1\nname: atlantis\nversion: 5.0.0\n");
  writeFileSync(join(dir, "templates/all.yaml"), objects.map((object) => stringify(object)).join("---\n"));
  return dir;
}

test.each([
  ["claim", undefined, "false"],
  ["claim-template", "5Gi", "true"],
])(
  "an Atlantis release with a %s is upgraded in place, and rolled back",
  async (name, dataStorage, serverSide) => {
    const namespace = await cluster.createNamespace(name);
    const identities = async () => {
      const lists = await Promise.all([
        namespace.get("statefulsets", "apps"),
        ...["services", "serviceaccounts", "persistentvolumeclaims"].map((kind) => namespace.get(kind)),
      ]);
      return lists.flatMap(({ items }) => items).map(({ metadata, spec }) => [metadata.uid, spec?.ports]);
    };
    const containers = async () =>
      (await namespace.get("statefulsets/infra-atlantis", "apps")).spec.template.spec.containers;
    await namespace.helm(["install", "infra", atlantisStandIn(dataStorage), `--server-side=${serverSide}`]);
    const before = await identities();

    await namespace.helm(["upgrade", "infra", chartDir], { ...valuesFile("least"), dataStorage });
    expect(await identities()).toEqual(before);
    expect(await containers()).toMatchObject([{ image: expect.stringContaining("landfall") }]);

    await namespace.helm(["rollback", "infra"]);
    expect(await identities()).toEqual(before);
    expect(await containers()).toMatchObject([{ image: "atlantis" }]);
  },
);

import { readFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { beforeAll, expect, test } from "vitest";
import { parse } from "yaml";
import { ALL_SETTINGS } from "../../src/cli/program.ts";
import { version } from "../../src/cli/version.ts";
import { flagName } from "../../src/config/settings/setting.ts";
import {
  chartDir,
  entriesOf,
  environmentOf,
  helm,
  type Manifests,
  render,
  valuesFile,
} from "../support/kube/chart.ts";

const [SERVER, DEFAULT, PROD] = ["landfall", "landfall-worker-default", "landfall-worker-prod-eu"];
const chartFile = (name: string) => parse(readFileSync(join(chartDir, name), "utf8"));
const pools = valuesFile("pools");
let fleet: Manifests;
beforeAll(async () => {
  const monitors = {
    servicemonitor: { enabled: true, auth: { basicAuth: { enabled: true } } },
    podMonitor: { enabled: true },
  };
  fleet = await render({ ...pools, ...monitors });
});

/** All that a pod can read, and the identity that it has. */
function heldBy(name: string) {
  const pod = fleet.pods[name];
  const files = pod.spec.volumes.map(({ secret }) => secret && entriesOf(fleet, "Secret", secret.secretName));
  const account = fleet.find("ServiceAccount", pod.spec.serviceAccountName);
  return JSON.stringify([environmentOf(fleet, pod), pod.spec.containers[0].args, files, account]);
}

function selectedBy(labels: Record<string, string>) {
  const fits = (name: string) =>
    Object.entries(labels).every(([key, value]) => fleet.pods[name].metadata.labels[key] === value);
  return Object.keys(fleet.pods).filter(fits).sort();
}

test("a forge and an allowlist give one pod on a volume, and the same manifests every time", async () => {
  const [chart, again] = await Promise.all([render(valuesFile("least")), render(valuesFile("least"))]);
  expect(again.objects).toEqual(chart.objects);
  expect(Object.keys(chart.pods)).toEqual([SERVER, "landfall-doctor"]);
  const { spec } = chart.pods[SERVER];
  expect(spec.volumes).toContainEqual({
    name: "atlantis-data",
    persistentVolumeClaim: { claimName: "landfall-data" },
  });
  expect(spec.securityContext).toMatchObject({
    runAsUser: 100,
    runAsGroup: 1000,
    fsGroupChangePolicy: "OnRootMismatch",
  });
  expect(spec.initContainers).toBeUndefined();
  const wait = Number(environmentOf(chart, chart.pods[SERVER]).ATLANTIS_SHUTDOWN_TIMEOUT);
  expect(spec.terminationGracePeriodSeconds - wait).toBe(330);
});

test.each([
  ...["forge-token", "hook-secret", "web-password", "slack-secret", "api-secret", "github-secret"].map(
    (text) => [text, [SERVER]],
  ),
  ...["azure-secret", "tfe-secret", "netrc-secret", "default-role"].map((text) => [text, [DEFAULT]]),
  ...["prod-secret", "pool-secret", "acl-secret", "prod-role"].map((text) => [text, [PROD]]),
  ...["redis-password", "ENCRYPTION_KEY"].map((text) => [text, [SERVER, DEFAULT]]),
  ...[
    "proxy.example.com",
    "CA_BUNDLE",
    "run-timeout: 600",
    '"--tf-download=false","--log-level","debug"',
  ].map((text) => [text, [SERVER, DEFAULT, PROD]]),
])("%s reaches only %j, and their doctors", (text, holders) => {
  const expected = holders.flatMap((name) => [name, `${name}-doctor`]).sort();
  expect(
    Object.keys(fleet.pods)
      .filter((name) => heldBy(name).includes(text))
      .sort(),
  ).toEqual(expected);
});

test("each pod has its role", () => {
  expect(environmentOf(fleet, fleet.pods[SERVER]).LANDFALL_WORKERS).toBe("0");
  expect(environmentOf(fleet, fleet.pods[PROD])).toMatchObject({
    LANDFALL_POOL: "Prod_EU",
    LANDFALL_WORKERS: "2",
    LANDFALL_POOL_KEY: "pool-secret",
  });
  expect(fleet.pods[PROD].spec.containers[0]).toMatchObject({
    resources: { requests: { cpu: 1 } },
    args: expect.arrayContaining(["worker"]),
  });
  expect(fleet.pods[SERVER].spec.automountServiceAccountToken).toBe(false);
  expect(fleet.pods[DEFAULT].spec.serviceAccountName).toBe("landfall");
  expect(fleet.names("PersistentVolumeClaim")).toEqual([]);
  expect(fleet.find("Deployment", PROD).spec.replicas).toBeUndefined();
  expect(fleet.find("HorizontalPodAutoscaler", PROD).spec).toMatchObject({
    maxReplicas: 6,
    scaleTargetRef: { name: PROD },
  });
});

test("each selector picks only its own pods", () => {
  expect(selectedBy(fleet.find("Service", SERVER).spec.selector)).toEqual([SERVER]);
  expect(selectedBy(fleet.find("Service", "landfall-workers").spec.selector)).toEqual([DEFAULT, PROD]);
  expect(selectedBy(fleet.find("PodMonitoring", "landfall-workers").spec.selector.matchLabels)).toEqual([
    DEFAULT,
    PROD,
  ]);
  for (const name of [SERVER, DEFAULT, PROD]) {
    expect(selectedBy(fleet.find("PodDisruptionBudget", name).spec.selector.matchLabels)).toEqual([name]);
    expect(selectedBy(fleet.find("NetworkPolicy", name).spec.podSelector.matchLabels)).toEqual([name]);
  }
  for (const name of [SERVER, "landfall-workers"]) {
    const { selector, endpoints } = fleet.find("ServiceMonitor", name).spec;
    expect(fleet.find("Service", name)).toMatchObject({
      metadata: { labels: selector.matchLabels },
      spec: { ports: [{ name: endpoints[0].port }] },
    });
  }
  expect(fleet.find("ServiceMonitor", SERVER).spec.endpoints[0].basicAuth.password).toEqual({
    name: "landfall-basic-auth",
    key: "password",
  });
});

const SCRAPED = { servicemonitor: { enabled: true } };

test.each([
  [{}, undefined],
  [SCRAPED, "true"],
  [{ podMonitor: { enabled: true } }, "true"],
  [{ ...SCRAPED, environment: { ATLANTIS_WEB_BASIC_AUTH: false } }, "true"],
  [{ ...SCRAPED, config: "metrics-public: false" }, undefined],
  [{ ...SCRAPED, basicAuth: { username: "ops", password: "open-sesame" } }, undefined],
  [{ ...SCRAPED, extraArgs: ["--oidc-issuer-url", "https://login.example.com"] }, undefined],
  [
    { servicemonitor: { enabled: true, auth: { externalSecret: { enabled: true, name: "own" } } } },
    undefined,
  ],
])("with %j, the chart sets --metrics-public to %s", async (values, expected) => {
  const manifests = await render({ ...valuesFile("least"), ...values });
  const { env } = manifests.pods[SERVER].spec.containers[0];
  expect(env.find(({ name }) => name === "ATLANTIS_METRICS_PUBLIC")?.value).toBe(expected);
});

test("the notes say how to get the generated password, and hold no secret", async () => {
  const notes = async (values: object) => {
    const install = ["install", "landfall", chartDir, "--namespace=tools", "--dry-run=client"];
    return (await helm(install, { ...valuesFile("least"), ...values })).split("\nNOTES:\n")[1];
  };
  expect(await notes({})).toContain(
    "as atlantis, with the password that this prints:\n\n  kubectl exec --namespace tools landfall-0 --container landfall -- landfall password",
  );
  const key = "cd".repeat(32);
  const withFlags = await notes({ config: "web-username: ops", extraArgs: ["--encryption-key", key] });
  expect(withFlags).toMatch(
    /as ops,.* landfall password --config=\/etc\/atlantis\/atlantis.yaml\n\nAdd the --encryption-key/s,
  );
  expect(withFlags).not.toContain(key);
  expect(await notes({ basicAuthSecretName: "own" })).not.toContain("landfall password");
});

test("a changed secret replaces only the pods that hold it", async () => {
  const changed = await render({ ...pools, basicAuth: { ...pools.basicAuth, username: "another" } });
  const isReplaced = (name: string) =>
    JSON.stringify(changed.pods[name]) !== JSON.stringify(fleet.pods[name]);
  expect([SERVER, DEFAULT, PROD].filter(isReplaced)).toEqual([SERVER]);
});

test("the files that a server reloads are mounted with their directories, and a change replaces no pod", async () => {
  const server = async (text: string, secretsAsFiles?: boolean) => {
    const files = {
      repoConfig: `# ${text}`,
      githubApp: { id: 1, key: text, secret: text },
      bitbucket: { ...pools.bitbucket, token: text, secret: text },
      basicAuth: { username: "admin", password: text },
      tlsSecretName: "tls",
      secretsAsFiles,
    };
    const chart = await render({ ...pools, ...files });
    return { chart, pod: chart.pods[SERVER] };
  };
  const [before, after, ...withVariables] = await Promise.all([
    server("a"),
    server("b"),
    server("a", false),
    server("b", false),
  ]);
  expect(after.chart.pods).toEqual(before.chart.pods);
  expect(withVariables[0].pod).not.toEqual(withVariables[1].pod);
  const env = environmentOf(after.chart, after.pod);
  for (const setting of [
    "REPO_CONFIG",
    "GH_APP_KEY_FILE",
    "SSL_CERT_FILE",
    "SSL_KEY_FILE",
    "CA_BUNDLE",
    "BITBUCKET_TOKEN_FILE",
    "WEB_PASSWORD_FILE",
  ]) {
    expect(after.pod.spec.containers[0].volumeMounts).toContainEqual({
      name: expect.any(String),
      mountPath: dirname(env[`ATLANTIS_${setting}`]),
      readOnly: true,
    });
  }
});

test.each([
  { extraArgs: ["--repo-config=/etc/atlantis/repos.yaml"] },
  { server: { environment: { LANDFALL_REPO_CONFIG: "/etc/atlantis/repos.yaml" } } },
])("with %j, repoConfig stays at that path, and a change replaces the pod", async (values) => {
  const [before, after] = await Promise.all(
    ["# a", "# b"].map(
      async (repoConfig) => (await render({ ...pools, ...values, repoConfig })).pods[SERVER],
    ),
  );
  expect(after.spec.containers[0].volumeMounts).toContainEqual(
    expect.objectContaining({ name: "repo-config", mountPath: "/etc/atlantis/repos.yaml" }),
  );
  expect(after.metadata.annotations).not.toEqual(before.metadata.annotations);
});

test("a setting's file form goes where the setting would, and stands in for it", async () => {
  const environment = { ATLANTIS_REDIS_URL_FILE: "/own/url", ATLANTIS_ENCRYPTION_KEY_FILE: "/own/key" };
  const chart = await render({
    ...valuesFile("least"),
    environment: { ...environment, ATLANTIS_TFE_TOKEN_FILE: "/own/tfe" },
    workerPools: { default: {} },
  });
  const [server, worker] = [SERVER, DEFAULT].map((name) => environmentOf(chart, chart.pods[name]));
  expect([server, worker]).toMatchObject([environment, environment]);
  expect([server.ATLANTIS_TFE_TOKEN_FILE, worker.ATLANTIS_TFE_TOKEN_FILE]).toEqual([undefined, "/own/tfe"]);
  expect(chart.names("Secret")).toEqual(["landfall-webhook"]);
});

test("without a pool named default, the server runs that one", async () => {
  const chart = await render({ ...pools, workerPools: { prod: null } });
  const [server, prod] = [SERVER, "landfall-worker-prod"].map((name) =>
    environmentOf(chart, chart.pods[name]),
  );
  expect(server).toHaveProperty("ARM_CLIENT_SECRET");
  expect(server).not.toHaveProperty("LANDFALL_WORKERS");
  expect(prod).not.toHaveProperty("ARM_CLIENT_SECRET");
  expect(prod.ATLANTIS_ENCRYPTION_KEY).toMatch(/^[0-9a-f]{64}$/);
});

test("the chart knows the settings that a worker uses, and no other", () => {
  const { scopes, plain, secrets } = chartFile("settings.yaml");
  const flags = (isWanted) =>
    Object.entries(ALL_SETTINGS).flatMap(([key, setting]) => (isWanted(setting) ? flagName(key) : []));
  // These describe one pod, or would let a plan sign in to the dashboard.
  const notShared = [
    "config",
    "port",
    "bind-address",
    "data-dir",
    "pool",
    "pool-key",
    "previous-pool-keys",
    "web-basic-auth",
    "web-username",
    "web-password",
  ];
  expect(Object.values(scopes).flat().sort()).toEqual(
    flags(({ worker, fileOf }) => worker && !fileOf)
      .filter((flag) => !notShared.includes(flag))
      .sort(),
  );
  const reloaded = Object.values(secrets).flatMap(({ keys }) =>
    keys.flatMap(({ setting, isReloaded }) => (setting && isReloaded ? `${setting}-file` : [])),
  );
  expect(flags(({ isSecretFile, reloads }) => isSecretFile && reloads)).toEqual(
    expect.arrayContaining(reloaded),
  );
  const fromSecrets = Object.values(secrets).flatMap(({ keys }) =>
    keys.flatMap(({ setting }) => setting ?? []),
  );
  expect(flags(() => true)).toEqual(expect.arrayContaining([...Object.values(plain), ...fromSecrets]));
});

test("the chart has the package's version, and its page names every key", () => {
  expect(chartFile("Chart.yaml")).toMatchObject({ version: version(), appVersion: version() });
  const page = readFileSync(join(chartDir, "../docs/helm-values.md"), "utf8");
  const keys = Object.keys(chartFile("values.schema.json").properties);
  expect(keys.filter((key) => !new RegExp(`\`${key}[\`.]`).test(page))).toEqual([]);
});

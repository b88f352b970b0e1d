import { readFileSync, writeFileSync } from "node:fs";
import { basename, dirname } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ALL_SETTINGS } from "../../src/cli/program.ts";
import { SettingSources } from "../../src/config/settings/sources.ts";
import {
  entriesOf,
  environmentOf,
  filesOf,
  type Manifests,
  render,
  secret,
  valuesFile,
} from "../support/kube/chart.ts";
import { Scratch } from "../support/scratch.ts";

const least = valuesFile("least");
let chart: Manifests;
beforeAll(async () => {
  chart = await render(valuesFile("atlantis"), "atlantis");
});

const scratch = new Scratch();
afterAll(() => scratch.stop());

/** What the server reads from its variables, and from the chart's Secrets that they name. */
function settingsOf(manifests: Manifests, name: string) {
  const pod = manifests.pods[name];
  const env = environmentOf(manifests, pod);
  for (const [variable, path] of Object.entries(env)) {
    if (!path.startsWith("/etc/landfall/chart-secrets/")) continue;
    const mount = pod.spec.containers[0].volumeMounts.find(({ mountPath }) => mountPath === dirname(path));
    const volume = pod.spec.volumes.find(({ name }) => name === mount.name);
    env[variable] = scratch.path("secret");
    writeFileSync(env[variable], filesOf(manifests, volume)[basename(path)]);
  }
  return new SettingSources(ALL_SETTINGS, {}, env).read(ALL_SETTINGS);
}

test("values become the settings that they were for Atlantis", () => {
  expect(settingsOf(chart, "atlantis")).toMatchObject({
    atlantisUrl: "https://atlantis.example.com",
    port: 4242,
    dataDir: "/data",
    logLevel: "debug",
    ghAppId: 123456789,
    ghAppInstallationId: 987654321,
    ghAppKeyFile: "/var/github-app/key.pem",
    ghWebhookSecret: "app-secret",
    writeGitCreds: true,
    gitlabToken: "gitlab-token",
    giteaWebhookSecret: "gitea-secret",
    bitbucketApiUser: "bot@example.com",
    bitbucketWebhookSecret: "bitbucket-secret",
    webBasicAuth: true,
    webPassword: "web-password",
    apiSecret: "api-secret",
    allowForkPrs: true,
    allowCommands: expect.not.arrayContaining(["apply"]),
    repoConfig: "/etc/landfall/repo-config/repos.yaml",
    sslKeyFile: "/etc/tls/tls.key",
    shutdownTimeout: 30,
  });
});

test("variables keep their text, and none is listed twice", () => {
  const pod = chart.pods.atlantis;
  expect(environmentOf(chart, pod)).toMatchObject({
    ATLANTIS_REPO_ALLOWLIST: "github.com/acme/*",
    TF_VAR_count: "10000000",
    TF_IN_AUTOMATION: "true",
    TF_VAR_text: 'a: b # "c"\n{{ d }}',
    ARM_CLIENT_SECRET: "azure-secret",
    PATH: expect.stringMatching(/^\/plugins:.*:\/opt\/bin$/),
  });
  const names = pod.spec.containers[0].env.map(({ name }) => name);
  expect(names).toEqual([...new Set(names)]);
});

test("files for Terraform are where Atlantis had them, and a mount of the operator's replaces the chart's", () => {
  const { args, volumeMounts } = chart.pods.atlantis.spec.containers[0];
  expect(args).toEqual(["server", "--config=/etc/atlantis/atlantis.yaml", "--disable-autoplan"]);
  expect(volumeMounts.map(({ mountPath }) => mountPath).sort()).toEqual([
    ...["/aws", "/aws/credentials", "/data", "/etc/atlantis/atlantis.yaml"],
    ...["/etc/credentials", "/etc/landfall/ca", "/etc/landfall/gitconfig", "/etc/landfall/repo-config"],
    ...["/etc/tls", "/home/atlantis"],
    ...["/home/atlantis/.netrc", "/plugins", "/tmp/", "/var/github-app", "/var/secrets/google"],
  ]);
  expect(entriesOf(chart, "ConfigMap", "atlantis-repo-config")).toEqual({
    "repos.yaml": valuesFile("atlantis").repoConfig,
  });
  expect(entriesOf(chart, "Secret", "credentials")).toEqual({ "service-account.json": "{}" });
});

test("both ingresses lead to the Service", () => {
  const backend = { service: { name: "atlantis", port: { number: 443 } } };
  expect(chart.find("Ingress", "atlantis").spec).toMatchObject({
    ingressClassName: "nginx",
    tls: [{ secretName: "ingress-tls" }],
    rules: [{ host: "atlantis.example.com", http: { paths: [{ path: "/", backend }] } }],
  });
  expect(chart.find("Ingress", "atlantis-secondary").spec.rules).toMatchObject([
    { host: "hooks.example.com", http: { paths: [{ path: "/events", backend }] } },
  ]);
});

test("existing Secrets are read by Atlantis's keys, and the chart makes none", async () => {
  const extraManifests = [
    secret("vcs", { github_token: "token", github_secret: "hook" }),
    secret("store", { auth: "password" }),
    secret("key", { "encryption-key": "ab".repeat(32) }),
  ];
  const manifests = await render({
    ...least,
    bitbucket: null,
    github: { user: "bot" },
    vcsSecretName: "vcs",
    redis: { host: "redis", port: 6380 },
    redisSecretName: "store",
    redisSecretPasswordKey: "auth",
    encryptionKeySecretName: "key",
    extraManifests,
  });
  expect(manifests.names("Secret").sort()).toEqual(["key", "store", "vcs"]);
  expect(settingsOf(manifests, "landfall")).toMatchObject({
    ghTokenFile: expect.toSatisfy((path) => readFileSync(path, "utf8") === "token"),
    ghWebhookSecret: "hook",
    lockingDbType: "redis",
    redisPort: 6380,
    redisPassword: "password",
    encryptionKey: "ab".repeat(32),
  });
});

const [TOKEN, HOOK] = ["ATLANTIS_BITBUCKET_TOKEN", "ATLANTIS_BITBUCKET_WEBHOOK_SECRET"];
const OWN_SECRET = { name: "own", key: "LANDFALL_BITBUCKET_TOKEN" };

test.each([
  [{}, []],
  [{ repoConfig: `# $${TOKEN}` }, []],
  [{ environment: { [TOKEN]: "overruled" } }, [TOKEN]],
  [{ server: { environmentSecrets: [{ name: OWN_SECRET.key, secretKeyRef: OWN_SECRET }] } }, [TOKEN], "own"],
  [{ config: "Bitbucket-Webhook-Secret: overruled" }, [HOOK]],
  [{ extraArgs: ["--bitbucket-token", "flag"], secretsAsFiles: true }, [TOKEN]],
  [{ lifecycle: { postStart: { exec: { command: ["sh", "-c", `login $${TOKEN}`] } } } }, [TOKEN]],
  [{ extraArgs: ["--allow-unsigned-webhooks"] }, [HOOK]],
  [{ extraArgs: ["--config=/own/config.yaml"] }, [TOKEN, HOOK]],
  [{ command: ["/own/start.sh"] }, [TOKEN, HOOK]],
  [{ loadEnvFromSecrets: ["own"] }, [TOKEN, HOOK], "own"],
  [{ server: { loadEnvFromSecrets: ["azure"] } }, [TOKEN, HOOK]],
  [{ loadEnvFromSecrets: ["azure"], secretsAsFiles: true }, []],
  [{ secretsAsFiles: false }, [TOKEN, HOOK]],
])("with %j, the secrets that stay variables are %j", async (values, variables, bitbucketToken = "token") => {
  const manifests = await render({ ...least, vcsSecretName: "vcs", ...values });
  const existing = [
    secret("vcs", { bitbucket_token: "token", bitbucket_secret: "hook" }),
    secret("own", { [OWN_SECRET.key]: "own" }),
    secret("azure", { ARM_CLIENT_ID: "id" }),
  ];
  manifests.objects.push(...existing);
  const env = environmentOf(manifests, manifests.pods.landfall);
  expect([TOKEN, HOOK].filter((name) => name in env)).toEqual(variables);
  expect([TOKEN, HOOK].filter((name) => !(`${name}_FILE` in env))).toEqual(variables);
  expect(settingsOf(manifests, "landfall")).toMatchObject({ bitbucketToken, bitbucketWebhookSecret: "hook" });
});

test("where webhooks may be unsigned, an existing Secret needs no webhook secret", async () => {
  const manifests = await render({
    ...least,
    vcsSecretName: "vcs",
    environment: { ATLANTIS_ALLOW_UNSIGNED_WEBHOOKS: true },
    extraManifests: [secret("vcs", { bitbucket_token: "token" })],
  });
  expect(settingsOf(manifests, "landfall")).toMatchObject({
    bitbucketToken: "token",
    bitbucketWebhookSecret: undefined,
  });
});

test("a route is made for the Gateway API", async () => {
  const main = {
    enabled: true,
    parentRefs: [{ name: "gateway" }],
    hostnames: ["{{ .Release.Name }}.example.com"],
  };
  expect((await render({ ...least, route: { main } })).find("HTTPRoute", "landfall").spec).toEqual({
    parentRefs: [{ name: "gateway" }],
    hostnames: ["landfall.example.com"],
    rules: [{ backendRefs: [{ name: "landfall", port: 80 }] }],
  });
});

test("a key that is left empty counts as unset", async () => {
  const { image, orgAllowlist, bitbucket, service, atlantisDataDirectory, ...others } =
    valuesFile("atlantis");
  const empty = Object.keys({ ...others, server: 0, workerPools: 0, networkPolicy: 0 }).map((key) => [
    key,
    null,
  ]);
  const manifests = await render({ ...Object.fromEntries(empty), ...least });
  expect(settingsOf(manifests, "landfall")).toMatchObject({ bitbucketToken: "forge-token" });
  expect(manifests.find("StatefulSet", "landfall").spec.replicas).toBe(1);
});

test.each([
  [{ orgAlowlist: "x" }, "orgAlowlist"],
  [{ bitbucket: { baseUrl: "x" } }, /bitbucket.*baseUrl/],
  [{ workerPools: { prod: { replicas: 2 } } }, /workerPools.prod.*replicas/],
  [{ image: { repository: "registry.example.com/runatlantis/atlantis" } }, "must name Landfall's image"],
  [{ azuredevops: { user: "bot" } }, "does not serve Azure DevOps"],
  [{ orgAllowlist: "<replace-me>" }, "orgAllowlist is not set"],
  [{ bitbucket: {} }, "No forge is set"],
  [{ config: "- a" }, "config is not a YAML map"],
  [{ replicaCount: 2 }, "only an external Redis"],
  [
    { workerPools: { prod: {} }, redis: { host: "r" }, lockingDbType: "boltdb" },
    "workerPools needs an external Redis",
  ],
  [{ workerPools: { a_b: {}, "a-b": {} }, redis: { host: "r" } }, "would both be named"],
  [
    { workerPools: { default: {} }, redis: { host: "r" }, loadEnvFromSecrets: ["all"] },
    "server.loadEnvFromSecrets",
  ],
  [
    { workerPools: { a: { autoscaling: { enabled: true } } }, redis: { host: "r" } },
    "resources.requests.cpu",
  ],
  [{ initConfig: { enabled: true } }, "initConfig.script is empty"],
])("%j is refused", async (values, message) => {
  await expect(render({ ...least, ...values })).rejects.toThrow(message);
});

import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/lib/ports.ts";
import { waitUntilServing } from "../../scripts/lib/process.ts";
import { toolsBin } from "../../scripts/lib/tools.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned } from "../support/conversation.ts";
import { basicAuth } from "../support/installation.ts";
import { render, secret } from "../support/kube/chart.ts";
import { assembleImage, type Image } from "../support/kube/image.ts";
import { type Node, runPod, startPod } from "../support/kube/pod.ts";
import {
  type CompanyNetwork,
  rancherProject,
  startCompanyNetwork,
} from "../support/network/company-network.ts";
import { commandLineOf, processTree } from "../support/processes.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const shared = new Scratch();
let network: CompanyNetwork;
let image: Image;
beforeAll(async () => {
  image = await assembleImage(shared);
  network = await startCompanyNetwork(shared);
});
afterAll(() => shared.stop());

const REPOS = `repos:
  - id: /.*/
    workflow: telling
workflows:
  telling:
    plan:
      steps:
        - run: echo "user $(id -u):$(id -g), root $(touch /etc/x 2>&1 | grep -o Read-only), home $(touch ~/x && echo writable)"
        - run: echo "$(tofu version | head -1), $(conftest --version | head -1), $(git lfs version)"
        - init
        - plan
`;

/** The site's values as they were written for Atlantis, and the Secrets that they name. */
function siteValues(port: number) {
  const { HTTPS_PROXY, NO_PROXY, ...credentials } = network.env;
  const { TF_VAR_RANCHER_URL, TF_VAR_RANCHER_TOKEN, ...azure } = credentials;
  const forge = network.forge.env;
  return {
    image: { repository: "registry.example.com/landfall" },
    orgAllowlist: "127.0.0.1/*",
    bitbucket: {
      user: forge.LANDFALL_BITBUCKET_USER,
      token: forge.LANDFALL_BITBUCKET_TOKEN,
      secret: forge.LANDFALL_BITBUCKET_WEBHOOK_SECRET,
      baseURL: forge.LANDFALL_BITBUCKET_BASE_URL,
    },
    ingress: {
      hosts: [{ host: "atlantis.example.com", paths: ["/"] }],
      tls: [{ secretName: "ingress-tls", hosts: ["atlantis.example.com"] }],
    },
    service: { targetPort: port },
    customPem: "company-ca",
    repoConfig: REPOS,
    environment: {
      HTTPS_PROXY,
      NO_PROXY,
      TF_VAR_RANCHER_URL,
      ATLANTIS_TF_DOWNLOAD: false,
      LANDFALL_BIND_ADDRESS: "127.0.0.1",
    },
    environmentSecrets: [{ name: "TF_VAR_RANCHER_TOKEN", secretKeyRef: { name: "rancher", key: "token" } }],
    loadEnvFromSecrets: ["azure"],
    extraVolumes: [
      { name: "providers", persistentVolumeClaim: { claimName: "providers" } },
      { name: "terraformrc", secret: { secretName: "terraformrc" } },
    ],
    extraVolumeMounts: [
      { name: "providers", mountPath: "/providers", readOnly: true },
      { name: "terraformrc", mountPath: "/home/atlantis/.terraformrc", subPath: "rc", readOnly: true },
    ],
    extraManifests: [
      secret("company-ca", { "ca-certificates.crt": readFileSync(network.pki.bundleFile, "utf8") }),
      secret("azure", azure),
      secret("rancher", { token: TF_VAR_RANCHER_TOKEN }),
      secret("terraformrc", {
        rc: 'provider_installation {\n  filesystem_mirror { path = "/providers" }\n}\n',
      }),
    ],
  };
}

function scratchForTest() {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  return scratch;
}

async function nodeFor(scratch: Scratch, values: object): Promise<Node> {
  return {
    scratch,
    image,
    manifests: await render(values, "atlantis"),
    claims: { providers: join(toolsBin, "../plugins") },
  };
}

async function startReady(node: Node, name: string) {
  const pod = node.manifests.pods[name];
  const { port, path } = pod.spec.containers[0].readinessProbe.httpGet;
  const running = await startPod(node, pod);
  await waitUntilServing(name, running, `http://127.0.0.1:${port}${path}`);
  return running;
}

async function doctorSays(node: Node, name: string) {
  const { exitCode, all } = await runPod(node, node.manifests.pods[`${name}-doctor`]);
  expect(exitCode, all).toBe(0);
  return all;
}

async function openPull(port: number, state: string) {
  const repo = await network.forge.createRepo({
    files: { "README.md": "Infrastructure\n" },
    webhookUrl: `http://127.0.0.1:${port}/events`,
  });
  return repo.openPull({ files: { "main.tf": rancherProject(network, state) } });
}

test("the locked-down site's pod plans a pull request, and applies it after a restart", async () => {
  const port = await freePort();
  const node = await nodeFor(scratchForTest(), siteValues(port));
  const first = await startReady(node, "atlantis");
  const pull = await openPull(port, "single.tfstate");
  const plan = await planned(pull);
  expect(plan).toContain(network.rancher.version);
  expect(plan).toContain("user 100:1000, root Read-only, home writable");
  expect(plan).toMatch(/OpenTofu v[\d.]+, Conftest.*, git-lfs\/3/);
  expect((await pull.statuses())["atlantis/plan"].url).toMatch(/^https:\/\/atlantis\.example\.com/);
  expect(await doctorSays(node, "atlantis")).toMatch(/^ok +Azure/m);

  expect(await first.stop()).toBe(0);
  await startReady(node, "atlantis");
  expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 1 added");
  const volume = node.claims["atlantis-data"];
  expect(readdirSync(volume)).toEqual(expect.arrayContaining(["lost+found", "redis", "encryption-key"]));
  expect(statSync(volume).uid).toBe(process.getuid?.());
});

test("so do a server and a worker with an external Redis", async () => {
  const scratch = scratchForTest();
  const { url } = await scratch.own(startRedis(scratch.path("redis")));
  const [port, workerPort] = [await freePort(), await freePort()];
  const { loadEnvFromSecrets, ...values } = siteValues(port);
  const pool = { loadEnvFromSecrets, environment: { LANDFALL_BIND_ADDRESS: "127.0.0.1" } };
  const split = { ...values, redis: { url }, workerPools: { default: pool } };
  const node = await nodeFor(scratch, split);
  // The pods share this machine's network, so the worker's is rendered with another port.
  const name = "atlantis-worker-default";
  node.manifests.pods[name] = (await render({ ...split, containerPort: workerPort }, "atlantis")).pods[name];

  await startReady(node, "atlantis");
  await startReady(node, name);
  expect(await planned(await openPull(port, "split.tfstate"))).toContain(network.rancher.version);
  expect(await doctorSays(node, "atlantis")).not.toContain("Azure");
  expect(await doctorSays(node, name)).toMatch(/^ok +Azure/m);
});

test("a secret in extraArgs reaches Landfall and stays in no command line, and the pod prints its password", async () => {
  const port = await freePort();
  const apiSecret = `it's "a" $(secret) \\ *`;
  const extraArgs = ["--api-secret", apiSecret, "--web-username", ""];
  const values = { ...siteValues(port), extraArgs, servicemonitor: { enabled: true } };
  const node = await nodeFor(scratchForTest(), values);
  const running = await startReady(node, "atlantis");
  await waitFor("the start", () => running.output().includes("is ready"));
  // The first process is bubblewrap, which stands for the kubelet.
  const commandLines = processTree(running.pid).slice(1).map(commandLineOf);
  expect(commandLines.slice(0, 2)).toEqual([
    "tini -- sh /usr/local/libexec/landfall/entrypoint.sh",
    "landfall server",
  ]);
  expect(commandLines.join("\n")).not.toContain(apiSecret);

  const pod = structuredClone(node.manifests.pods.atlantis);
  Object.assign(pod.spec.containers[0], { command: ["landfall", "password"], args: [] });
  const { stdout: password } = await runPod(node, pod);
  const status = async (path: string, headers = {}) =>
    (await fetch(`http://127.0.0.1:${port}${path}`, { headers })).status;
  expect(await status("/api/locks")).toBe(401);
  expect(await status("/api/locks", { "x-atlantis-token": apiSecret })).toBe(200);
  expect(await status("/api/locks", basicAuth(password))).toBe(200);
  expect(await status("/metrics")).toBe(200);
});

test("a swapped Secret and repoConfig take effect in the running pod, and no run can read them", async () => {
  const port = await freePort();
  const site = siteValues(port);
  const { token, secret: hookSecret, ...bitbucket } = site.bitbucket;
  const files = [
    "chart-secrets/webhook/bitbucket_token",
    "chart-secrets/webhook/..data/bitbucket_secret",
    "chart-secrets/api/apisecret",
    "chart-secrets/basic-auth/password",
    "repo-config/repos.yaml",
  ];
  const step = `cd /etc/landfall; for f in ${files.join(" ")}; do cat $f 2>&1 | grep -o "Permission denied" || echo "got $f"; done`;
  const valuesOf = (version: string, vcs: Record<string, string>) => ({
    ...site,
    secretsAsFiles: true,
    bitbucket,
    vcsSecretName: "vcs",
    api: { secret: `${version}-api-secret` },
    basicAuth: { username: "atlantis", password: `${version}-password` },
    repoConfig: JSON.stringify({
      repos: [{ id: "/.*/", workflow: "own" }],
      workflows: { own: { plan: { steps: [{ run: `echo ${version} rules; ${step}` }, "init", "plan"] } } },
    }),
    extraManifests: [...site.extraManifests, secret("vcs", vcs)],
  });
  const vcs = { bitbucket_token: token, bitbucket_secret: hookSecret };
  const node = await nodeFor(scratchForTest(), valuesOf("first", vcs));
  const running = await startReady(node, "atlantis");
  const status = async (headers) => (await fetch(`http://127.0.0.1:${port}/api/locks`, { headers })).status;
  const logins = (version: string) =>
    Promise.all(
      [{ "x-atlantis-token": `${version}-api-secret` }, basicAuth(`${version}-password`)].map(status),
    );
  const swapTo = async (version: string, keys: Record<string, string>) => {
    const manifests = await render(valuesOf(version, keys), "atlantis");
    expect(manifests.pods).toEqual(node.manifests.pods);
    running.updateVolumes(manifests);
    await expect.poll(() => logins(version), { interval: 1000, timeout: 30_000 }).toEqual([200, 200]);
  };
  const expectRun = (comment: string, version: string) => {
    expect(comment).toContain(`${version} rules`);
    expect(comment.match(/Permission denied/g), comment).toHaveLength(files.length);
  };

  const pull = await openPull(port, "swapped.tfstate");
  expectRun(await planned(pull), "first");
  expect(await logins("first")).toEqual([200, 200]);

  await swapTo("second", { ...vcs, bitbucket_token: "not-the-forges-token" });
  expect(await logins("first")).toEqual([401, 401]);
  await pull.comment("atlantis help");
  await waitFor("the forge to refuse the swapped token", () =>
    /refused.*token|token.*refused/i.test(running.output()),
  );

  await swapTo("third", vcs);
  await commentWith(pull, "Landfall runs");
  expectRun(await ask(pull, "atlantis plan"), "third");
});

import { mkdirSync, symlinkSync } from "node:fs";
import { delimiter, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { terraformEnvironment, toolsBin } from "../../scripts/lib/tools.ts";
import { runLandfall } from "../support/cli.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type Installation, install, NOTHING_WRITABLE, startWorker } from "../support/installation.ts";
import {
  type CompanyNetwork,
  httpStateProject,
  rancherProject,
  startCompanyNetwork,
} from "../support/network/company-network.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { withWorkflow } from "../support/terraform-projects.ts";

const shared = new Scratch();
let network: CompanyNetwork;
beforeAll(async () => {
  network = await startCompanyNetwork(shared);
});
afterAll(() => shared.stop());

const withCa = () => ["--ca-bundle", network.pki.bundleFile];

function scratchForTest() {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  return scratch;
}

function without(...names: string[]) {
  return Object.fromEntries(Object.entries(network.env).filter(([name]) => !names.includes(name)));
}

/** The pinned programs and a shell, so no `az`, whatever this machine has. */
function pathWithoutAz() {
  const bin = shared.path("bin");
  mkdirSync(bin);
  symlinkSync("/bin/sh", join(bin, "sh"));
  return [toolsBin, bin].join(delimiter);
}

function watchProxy() {
  const before = network.proxy.seen.length;
  return () => new Set(network.proxy.seen.slice(before).map(({ target, status }) => `${status} ${target}`));
}

function expectNoSecret(text: string) {
  for (const secret of network.secrets)
    for (const spelling of [secret, encodeURIComponent(secret), btoa(secret)])
      expect(text).not.toContain(spelling);
}

async function doctor(args: string[], env: Record<string, string>) {
  const { exitCode, stdout, stderr } = await runLandfall(
    ["doctor", "--json", "--tf-download=false", ...args],
    {
      ...terraformEnvironment(shared.path("terraform")),
      ...network.forge.env,
      LANDFALL_DATA_DIR: shared.path("data"),
      LANDFALL_REPO_ALLOWLIST: "127.0.0.1/*",
      ...env,
    },
  );
  expectNoSecret(stdout + stderr);
  const report: { ok: boolean; checks: Record<string, string>[] } = JSON.parse(stdout);
  return { exitCode, ...report, failed: report.checks.filter(({ status }) => status === "failed") };
}

test("a pull request is applied with one CA file and the usual variables, and no secret gets out", async () => {
  const proxied = watchProxy();
  const landfall = await install(scratchForTest(), network.forge, {
    args: withCa(),
    env: { ...network.env, ...NOTHING_WRITABLE },
  });
  const leak = {
    run: 'env | grep -E "ARM_|TF_VAR_|_PROXY|LANDFALL_"; printf %s "$ARM_CLIENT_SECRET" | base64',
  };
  const pull = await landfall.openPull({
    "main.tf": `${rancherProject(network, "prod.tfstate")}\noutput "token" { value = var.RANCHER_TOKEN }\n`,
    "atlantis.yaml": withWorkflow(
      { dir: "." },
      { plan: { steps: [leak, "init", "plan"] }, apply: { steps: [leak, "apply"] } },
    ),
  });
  expect(await planned(pull)).toContain(network.rancher.version);
  expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 1 added");
  await statusBecomes(pull, "apply", "success");

  expect(JSON.parse(await network.storage.readBlob("prod.tfstate")).resources).toContainEqual(
    expect.objectContaining({ type: "terraform_data", name: "rancher_version" }),
  );
  expect(proxied()).toEqual(new Set([`200 ${network.addresses.login}`, `200 ${network.addresses.storage}`]));

  const comments = (await pull.botComments()).map(({ text }) => text).join("\n");
  const jobs = new Set(comments.match(/\/jobs\/[\w-]+/g));
  const logs = await Promise.all([...jobs].map(landfall.page));
  expect(logs).toHaveLength(2);
  for (const log of logs) {
    expect(log).toContain("ARM_CLIENT_SECRET=");
    expect(log).toContain(`ARM_CLIENT_ID=${network.env.ARM_CLIENT_ID}`);
  }
  expectNoSecret([comments, ...logs, landfall.server().output()].join("\n"));
});

test.each([
  { route: "directly when NO_PROXY lists it", isListed: true },
  { route: "through the proxy otherwise", isListed: false },
])("a state server is reached $route", async ({ route, isListed }) => {
  const env = isListed ? network.env : without("NO_PROXY");
  const proxied = watchProxy();
  const landfall = await install(scratchForTest(), network.forge, {
    args: withCa(),
    env: { ...env, ...NOTHING_WRITABLE },
  });
  const pull = await landfall.openPull({ "main.tf": httpStateProject(network, route) });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain("Apply complete!");
  expect(network.httpState.state()).toContain(route);
  expect([...proxied()]).toEqual(isListed ? [] : [`200 ${network.addresses.httpState}`]);
});

describe("the comment and doctor name the same cause", () => {
  // A server without the CA could not comment, so a healthy one reports for a worker that lacks something.
  let redisEnv: Record<string, string>;
  let landfall: Installation;
  beforeAll(async () => {
    redisEnv = (await shared.own(startRedis(shared.path("redis")))).env;
    landfall = await install(shared, network.forge, { args: [...withCa(), "--workers=0"], env: redisEnv });
  });

  test.each([
    {
      fault: "no CA",
      lacksCa: true,
      variables: () => network.env,
      cause: "unknown-ca",
      advice: "--ca-bundle",
    },
    {
      fault: "no proxy",
      variables: () => without("HTTPS_PROXY"),
      cause: "unreachable",
      advice: "set HTTPS_PROXY",
    },
    {
      fault: "a proxy that is down",
      variables: () => ({ ...network.env, HTTPS_PROXY: `http://127.0.0.1:${network.closedPort}` }),
      cause: "proxy-refused",
      advice: "The proxy refused",
    },
    {
      fault: "a wrong proxy password",
      variables: () => ({
        ...network.env,
        HTTPS_PROXY: `http://landfall:stale-password@127.0.0.1:${network.proxy.port}`,
      }),
      cause: "proxy-refused",
      advice: "The proxy refused",
    },
    {
      fault: "no secret",
      variables: () => ({ ...without("ARM_CLIENT_SECRET", "ARM_USE_CLI"), PATH: pathWithoutAz() }),
      cause: "no-azure-credential",
      advice: "No Azure credential",
    },
    {
      fault: "a wrong secret",
      variables: () => ({ ...network.env, ARM_CLIENT_SECRET: "last-year's-secret" }),
      cause: "wrong-azure-secret",
      advice: "rejected the client secret",
    },
  ])("with $fault", async ({ lacksCa, variables, cause, advice }) => {
    const [args, env] = [lacksCa ? [] : withCa(), variables()];
    const worker = await startWorker(scratchForTest(), redisEnv, { args, env });
    const pull = await landfall.openPull({ "main.tf": rancherProject(network, `${cause}.tfstate`) });
    await statusBecomes(pull, "plan", "failure");
    const comment = await commentWith(pull, /^\*\*Hint:\*\*/m);
    const hint = comment.match(/^\*\*Hint:\*\* (.*)$/m)?.[1]?.replaceAll("`", "");
    expect(hint).toContain(advice);
    expectNoSecret(comment + worker.output() + landfall.server().output());

    const report = await doctor(args, env);
    expect(report).toMatchObject({ exitCode: 1, ok: false });
    expect(report.failed).not.toEqual([]);
    for (const check of report.failed) expect(check).toMatchObject({ cause, fix: hint });
  });
});

test("a server without the CA cannot comment, so it logs the hint", async () => {
  const landfall = await install(scratchForTest(), network.forge, { env: network.env });
  const pull = await landfall.openPull({ "main.tf": rancherProject(network, "unreported.tfstate") });
  await expect.poll(landfall.server().output).toMatch(/hint.*--ca-bundle/);
  expect(await pull.botComments()).toEqual([]);
  expectNoSecret(landfall.server().output());
});

test("doctor passes on the healthy network, and says which way each connection goes", async () => {
  const { exitCode, ok, checks } = await doctor(withCa(), network.env);
  expect(checks.filter(({ status }) => status !== "ok")).toEqual([]);
  expect({ exitCode, ok }).toEqual({ exitCode: 0, ok: true });
  const detailOf = (wanted: string) => checks.find(({ name }) => name?.startsWith(wanted))?.detail;
  expect(detailOf("Forge")).toMatch(/: direct\..*Test Subordinate CA.*Test Root CA/);
  expect(detailOf("Rancher")).toContain(": direct.");
  expect(detailOf("Azure")).toContain(`through http://127.0.0.1:${network.proxy.port}`);
});

test.each([
  { service: "Rancher", variable: "TF_VAR_RANCHER_TOKEN" },
  { service: "Forge", variable: "LANDFALL_BITBUCKET_TOKEN" },
])("doctor fails for a wrong $variable", async ({ service, variable }) => {
  expect(await doctor(withCa(), { ...network.env, [variable]: "token-abcde:revoked" })).toMatchObject({
    exitCode: 1,
    ok: false,
    failed: [{ name: expect.stringContaining(service), cause: "wrong-token", fix: expect.any(String) }],
  });
});

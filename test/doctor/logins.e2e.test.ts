import { afterAll, beforeAll, expect, test } from "vitest";
import { Masker } from "../../src/core/text/masker.ts";
import { checkLogins } from "../../src/doctor/logins.ts";
import { HttpClient } from "../../src/system/http-client.ts";
import { Proxies } from "../../src/system/proxies.ts";
import { Trust } from "../../src/system/trust.ts";
import { startAzureLogin } from "../support/network/azure-login.ts";
import { createPki } from "../support/network/pki.ts";
import { startProxy } from "../support/network/proxy.ts";
import { startRancher } from "../support/network/rancher.ts";
import { Scratch } from "../support/scratch.ts";

const [PUBLIC, GOVERNMENT, CHINA] = [
  "login.microsoftonline.com",
  "login.microsoftonline.us",
  "login.chinacloudapi.cn",
];
const scratch = new Scratch();
const [trusted, ranchers] = ["trusted", "ranchers"].map((name) => createPki(scratch.path(name)));
let azure: Awaited<ReturnType<typeof startAzureLogin>>;
let rancher: Awaited<ReturnType<typeof startRancher>>;
let http: HttpClient;

// Every name leads through the proxy, which connects only to these stand-ins.
beforeAll(async () => {
  const tls = trusted.issue([PUBLIC, GOVERNMENT, CHINA]);
  azure = await scratch.own(startAzureLogin({ address: PUBLIC, storageSuffix: "test", tls }));
  rancher = await scratch.own(startRancher(ranchers.issue(["127.0.0.1", "rancher.test"])));
  const routes = Object.fromEntries([
    ...[PUBLIC, GOVERNMENT, CHINA].map((host) => [`${host}:443`, azure.port]),
    ...["rancher.test", "misnamed.test"].map((host) => [`${host}:443`, Number(new URL(rancher.url).port)]),
  ]);
  const proxy = await scratch.own(startProxy({ routes }));
  http = new HttpClient(new Trust(trusted.bundleFile, {}), new Proxies({ HTTPS_PROXY: proxy.url }));
});
afterAll(async () => {
  await http.close();
  await scratch.stop();
});

async function tried(inherited) {
  const checks = await checkLogins({ http, inherited, withheld: [], sets: {}, masker: new Masker([]) });
  return checks.map(({ status, detail, fix = "" }) => `${status}: ${detail} ${fix}`).join("\n");
}

const principal = () => ({
  ARM_TENANT_ID: azure.tenantId,
  ARM_CLIENT_ID: azure.clientId,
  ARM_CLIENT_SECRET: azure.clientSecret,
});

test.each([
  ["public", PUBLIC],
  ["Global", PUBLIC],
  ["canary", PUBLIC],
  ["usgovernment", GOVERNMENT],
  ["usgovernmentl4", GOVERNMENT],
  ["usgovernmentl5", GOVERNMENT],
  ["dod", GOVERNMENT],
  ["china", CHINA],
])("ARM_ENVIRONMENT=%s signs in at %s", async (ARM_ENVIRONMENT, host) => {
  expect(await tried({ ...principal(), ARM_ENVIRONMENT })).toMatch(new RegExp(`^ok: .* Route to ${host}:`));
});

test("Azure's values are trimmed as the provider trims them, and a cloud that it lacks is refused", async () => {
  const padded = Object.entries(principal()).map(([name, value]) => [name, ` ${value}\n`]);
  expect(await tried(Object.fromEntries(padded))).toMatch(/^ok/);
  expect(await tried({ ...principal(), ARM_ENVIRONMENT: "german" })).toMatch(/^failed: ARM_ENVIRONMENT/);
});

const ca = { RANCHER_CA_CERTS: ranchers.rootPem };

test.each([
  ["its own CA", ca, /^ok/],
  ["its own CA, through the proxy", { ...ca, RANCHER_URL: "https://rancher.test" }, /^ok.*through/],
  ["a URL with a path", { ...ca, RANCHER_URL: "https://rancher.test/dashboard/home" }, /^ok/],
  ["no check of its certificate", { RANCHER_INSECURE: "true" }, /^ok.*RANCHER_INSECURE/],
  [
    "no check of its name either",
    { ...ca, RANCHER_INSECURE: "1", RANCHER_URL: "https://misnamed.test" },
    /^ok/,
  ],
  ["its own CA and another name", { ...ca, RANCHER_URL: "https://misnamed.test" }, /^failed.*altnames/],
  ["neither setting", { RANCHER_INSECURE: "F" }, /^failed.*--ca-bundle/],
  ["another CA", { RANCHER_CA_CERTS: trusted.rootPem }, /^failed.*in RANCHER_CA_CERTS/],
  ["a path for a CA", { RANCHER_CA_CERTS: ranchers.bundleFile }, /^failed: RANCHER_CA_CERTS.*PEM/],
  ["a word that is no boolean", { RANCHER_INSECURE: "yes" }, /^failed: RANCHER_INSECURE/],
  ["bootstrap mode", { ...ca, RANCHER_BOOTSTRAP: "true" }, /^warning.*RANCHER_BOOTSTRAP/],
  ["a setting that only describes a token", { ...ca, TF_VAR_rancher_token_ttl: "3600" }, /^ok[^\n]*$/],
])("Rancher with %s", async (_, env, verdict) => {
  expect(await tried({ RANCHER_URL: rancher.url, RANCHER_TOKEN_KEY: rancher.token, ...env })).toMatch(
    verdict,
  );
});

test("Rancher's access key and secret key are tried, unless there is a token", async () => {
  const [RANCHER_ACCESS_KEY, RANCHER_SECRET_KEY] = rancher.token.split(":");
  const env = { ...ca, RANCHER_URL: rancher.url, RANCHER_ACCESS_KEY, RANCHER_SECRET_KEY };
  expect(await tried(env)).toMatch(/^ok/);
  const wrong = { ...env, RANCHER_SECRET_KEY: "revoked" };
  expect(await tried(wrong)).toMatch(/^failed.*401/);
  expect(await tried({ ...wrong, RANCHER_TOKEN_KEY: rancher.token })).toMatch(/^ok[^\n]*$/);
});

test("a token in a Terraform variable goes with the CA of the same name, or else with the provider's", async () => {
  const env = { TF_VAR_rancher_url: rancher.url, TF_VAR_rancher_token: rancher.token };
  expect(await tried({ ...env, ...ca })).toMatch(/^ok/);
  const both = { RANCHER_CA_CERTS: trusted.rootPem, TF_VAR_rancher_ca_certs: ranchers.rootPem };
  expect(await tried({ ...env, ...both })).toMatch(/^ok/);
});

// Real Terraform and its real backends, against stand-ins for the clouds' token exchanges.
import { readdirSync, readFileSync } from "node:fs";
import { join } from "node:path";
import { decodeJwt } from "jose";
import { afterAll, beforeAll, expect, test } from "vitest";
import { terraformEnvironment } from "../../scripts/lib/tools.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { openStore } from "../../src/store/store.ts";
import { runLandfall } from "../support/cli.ts";
import { commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type Installation, install } from "../support/installation.ts";
import { startAws } from "../support/network/aws.ts";
import { type CompanyNetwork, startCompanyNetwork } from "../support/network/company-network.ts";
import { startGoogle } from "../support/network/google.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { addressOf, quiet } from "../support/store-harness.ts";
import { createGate } from "../support/terraform-projects.ts";
import { startFileServer } from "../support/tools/file-server.ts";

/** In seconds, for Landfall's tokens and the clouds' alike. */
const LIFETIME = 8;
const scratch = new Scratch();
const hookOutput = scratch.path("hook-environment");
let network: CompanyNetwork;
let site: Awaited<ReturnType<typeof startFileServer>>;
let landfall: Installation;
let env: Record<string, string>;
let clouds: Awaited<ReturnType<typeof setUpClouds>>;

beforeAll(async () => {
  network = await startCompanyNetwork(scratch);
  site = await scratch.own(startFileServer());
  clouds = await setUpClouds();
  env = {
    ...network.env,
    ...clouds.env,
    ...(await scratch.own(startRedis(scratch.path("redis")))).env,
    // These belong to nobody that the clouds know, and would win over a token.
    AWS_ACCESS_KEY_ID: "AKIAINHERITED0000000",
    AWS_SECRET_ACCESS_KEY: "an-inherited-secret",
    GOOGLE_OAUTH_ACCESS_TOKEN: "an-inherited-token",
    VAULT_TOKEN: "an-inherited-vault-token",
    NO_PROXY: "127.0.0.1",
    LANDFALL_CA_BUNDLE: network.pki.bundleFile,
    LANDFALL_TOKEN_ISSUER_URL: site.url,
    LANDFALL_TOKEN_KEY_DELAY: "0",
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify(clouds.rules),
  };
  landfall = await install(scratch, network.forge, { env });
});
afterAll(() => scratch.stop());

/** Each cloud has one role for plans and one for applies. A project's directory chooses its cloud. */
async function setUpClouds() {
  const [aws, google] = [await scratch.own(startAws()), await scratch.own(startGoogle(network.pki))];
  Object.assign(network.routes, google.routes);
  const { login, storage } = network;
  const role = (add) => {
    const subjects = [];
    return { subjects, ...add({ issuer: site.url, subjects }) };
  };
  const pair = (add) => ({
    plan: role((trust) => add(trust, true)),
    apply: role((trust) => add(trust, false)),
  });
  const each = {
    azure: {
      ...pair((trust) => login.addApplication({ ...trust, accessTokenSeconds: LIFETIME })),
      form: ({ clientId }) => ({ client_id: clientId, tenant_id: login.tenantId }),
      backend: (key) => `terraform {
  backend "azurerm" {
    storage_account_name = "${storage.account}"
    container_name       = "${storage.container}"
    key                  = "${key}"
  }
}`,
      read: storage.readBlob,
    },
    aws: {
      ...pair((trust, readOnly) => aws.addRole({ ...trust, readOnly, sessionSeconds: LIFETIME })),
      form: ({ arn }) => ({ role_arn: arn }),
      backend: aws.backend,
      read: aws.readObject,
    },
    google: {
      ...pair((trust) => google.addProvider({ ...trust, accessTokenSeconds: LIFETIME })),
      form: ({ name, serviceAccount }) => ({ provider: name, service_account: serviceAccount }),
      backend: google.backend,
      read: (prefix) => google.readObject(`${prefix}/default.tfstate`),
    },
  };
  const credentials = {
    others: {
      oidc: {
        vault: { audience: "vault" },
        token: { audience: "registry", variable: "JWT", file_variable: "JWT_FILE" },
      },
    },
    flag: { TF_CLI_ARGS_init: { value: "-backend-config=access_key=a-storage-key" } },
    secret: { ARM_CLIENT_SECRET: { value: "a-secret-of-a-set" } },
  };
  const projects = [
    { dir: "all", credentials: { plan: ["azure-plan", "aws-plan", "google-plan", "others"] } },
    { dir: "flagged", credentials: ["flag", "azure-plan"] },
    { dir: "mixed", credentials: ["secret", "azure-plan"] },
  ];
  for (const [name, cloud] of Object.entries(each)) {
    for (const phase of ["plan", "apply"])
      credentials[`${name}-${phase}`] = { oidc: { lifetime: LIFETIME, [name]: cloud.form(cloud[phase]) } };
    projects.push({ dir: name, credentials: { plan: [`${name}-plan`], apply: [`${name}-apply`] } });
  }
  const hooks = [{ run: `env >> ${hookOutput}` }];
  const repos = [
    {
      id: "/.*/",
      projects,
      allowed_overrides: ["workflow"],
      allow_custom_workflows: true,
      pre_workflow_hooks: hooks,
      post_workflow_hooks: hooks,
    },
  ];
  return { ...each, env: { ...aws.env, ...google.env }, rules: { credentials, repos } };
}

const command = (...args) =>
  runLandfall(args, {
    ...terraformEnvironment(scratch.path("terraform")),
    ...network.forge.env,
    ...env,
    LANDFALL_DATA_DIR: landfall.dataDir,
    LANDFALL_REPO_ALLOWLIST: "127.0.0.1/*",
  });

/** As an operator would, with blob storage. */
async function publish() {
  const dir = scratch.path("export");
  expect(await command("issuer", "export", dir)).toMatchObject({ exitCode: 0, stderr: "" });
  for (const name of readdirSync(join(dir, ".well-known")))
    site.files.set(`/.well-known/${name}`, readFileSync(join(dir, ".well-known", name)));
}

async function doctor(...args) {
  const { checks } = JSON.parse((await command("doctor", "--json", "--workers=0", ...args)).stdout);
  return { keys: checks.find(({ name }) => name === "Signing keys"), checks };
}

/** A repository whose subjects the cloud's two roles trust. */
async function trustedRepo(name) {
  const repo = await landfall.createRepo();
  for (const phase of ["plan", "apply"])
    clouds[name][phase].subjects.push(
      `repo:${repo.id.replace(" ", "%20")}:set:${name}-${phase}:phase:${phase}`,
    );
  return repo;
}

const project = (dir, steps, more = {}) =>
  JSON.stringify({
    version: 3,
    projects: [{ dir, ...(steps && { workflow: "own" }), ...more }],
    ...(steps && { workflows: { own: { plan: { steps } } } }),
  });

test("until the keys are published no run gets a token, and doctor says what to publish and trust", async () => {
  const repo = await trustedRepo("aws");
  const pull = await repo.openPull({ files: { "aws/main.tf": clouds.aws.backend("first") } });
  await commentWith(pull, /The run got no token.*answered 404.*landfall issuer export/s);
  expect((await doctor()).keys).toMatchObject({
    status: "failed",
    fix: expect.stringContaining("issuer export"),
  });

  await publish();
  for (const [path, file] of site.files) {
    expect(await (await fetch(landfall.url + path)).json()).toEqual(JSON.parse(file));
    expect(String(file)).not.toMatch(/"(d|p|q|privateKey)"/);
  }
  await pull.comment("atlantis plan");
  await planned(pull);
  const { keys, checks } = await doctor(`--repo=${repo.fullName}`);
  expect(keys.status).toBe("ok");
  expect(checks.filter(({ name }) => name === "Trust in AWS").map(({ detail }) => detail)).toEqual(
    ["plan", "apply"].map((phase) => {
      const { arn, subjects } = clouds.aws[phase];
      return `The role ${arn} must trust\nissuer   ${site.url}\naudience sts.amazonaws.com\nsubject  ${subjects[0]}`;
    }),
  );
});

test.for([
  ["azure", "terraform"],
  ["azure", "opentofu"],
  ["aws", "terraform"],
  ["google", "terraform"],
])("%s with %s: an apply that outlasts its first tokens and a key saves its state", async ([name, tool]) => {
  const cloud = clouds[name];
  await publish();
  const gate = createGate(scratch);
  const resource = `resource "terraform_data" "slow" {\n provisioner "local-exec" { command = "${gate.command}" }\n}`;
  const repo = await trustedRepo(name);
  const pull = await repo.openPull({
    files: {
      [`${name}/main.tf`]: `${cloud.backend(tool)}\n${resource}\n`,
      "atlantis.yaml": project(name, null, { terraform_distribution: tool }),
    },
  });
  await planned(pull);
  const exchanges = (phase) => cloud[phase].exchanges.filter(({ repository }) => repository === repo.id);
  expect([exchanges("plan").length > 0, exchanges("apply")]).toEqual([true, []]);

  await pull.comment("atlantis apply");
  await gate.reached();
  const firstExpiry = Date.now() + LIFETIME * 1000;
  const publications = () => landfall.server().output().split("A new signing key has been published").length;
  const before = publications();
  await command("issuer", "rotate");
  await publish();
  await expect.poll(publications).toBeGreaterThan(before);
  // Once every token of the old key has expired, the cloud no longer needs that key.
  const renewedBy = Math.max(firstExpiry, Date.now() + LIFETIME * 1000);
  await expect.poll(Date.now).toBeGreaterThan(renewedBy);
  const published = JSON.parse(site.files.get("/.well-known/jwks.json"));
  site.files.set("/.well-known/jwks.json", JSON.stringify({ keys: published.keys.slice(-1) }));
  gate.open();

  await statusBecomes(pull, "apply", "success");
  expect(JSON.parse(await cloud.read(tool)).resources).toMatchObject([{ name: "slow" }]);
  expect(exchanges("apply").at(-1)).toMatchObject({ phase: "apply", commit: pull.head(), directory: name });
  expect(exchanges("apply").at(-1).exp * 1000).toBeGreaterThan(renewedBy);
});

test.for([
  ["azure", "Azure", "ARM_CLIENT_ID", "clientId"],
  ["aws", "AWS", "AWS_ROLE_ARN", "arn"],
])(
  "%s refuses a plan's token for the apply's role, and the comment names the issuer and subject",
  async ([name, title, variable, id]) => {
    const cloud = clouds[name];
    await publish();
    const steps = [{ env: { name: variable, value: cloud.apply[id] } }, "init", "plan"];
    const files = { [`${name}/main.tf`]: cloud.backend("stolen"), "atlantis.yaml": project(name, steps) };
    const text = await commentWith(
      await (await trustedRepo(name)).openPull({ files }),
      `${title} refused this run's token`,
    );
    const subject = cloud.plan.subjects.at(-1);
    expect(text).toContain(`issuer \`${site.url}\` with the subject \`${subject}\``);
    expect(cloud.apply.refusals.at(-1)).toMatchObject({ fault: "subject", claims: { sub: subject } });
  },
);

test("tokens are masked, reach no hook, are not stored with the plan, and end with the run", async () => {
  await publish();
  const seen = scratch.path("seen");
  const ask401 = `curl -s -o /dev/null -w 'stranger %{http_code}\\n' "$ARM_OIDC_REQUEST_URL"`;
  const script = [
    `curl -s -H "Authorization: Bearer $ARM_OIDC_REQUEST_TOKEN" "$ARM_OIDC_REQUEST_URL"`,
    'cat "$AWS_WEB_IDENTITY_TOKEN_FILE"; echo; cat "$JWT_FILE"; echo',
    "env | grep -E '^(ARM_|AWS_|GOOGLE_|VAULT_|TERRAFORM_VAULT|JWT)'",
  ].join("; echo; ");
  const copy = { env: { name: "COPIED_TOKEN", command: 'cat "$JWT_FILE"' } };
  const steps = [copy, { run: `(${script}; ${ask401}) | tee ${seen}` }, "init", "plan"];
  const pull = await landfall.openPull({ "all/main.tf": "", "atlantis.yaml": project("all", steps) });
  const comment = await planned(pull);

  const printed = readFileSync(seen, "utf8");
  const tokens = [...new Set(printed.match(/eyJ[\w-]+\.[\w-]+\.[\w-]+/g))];
  expect(new Set(tokens.map((token) => decodeJwt(token).aud))).toEqual(
    new Set(["api://AzureADTokenExchange", "sts.amazonaws.com", "vault", "registry"]),
  );
  expect(printed).toContain("stranger 401");
  expect(printed).not.toMatch(/inherited|INHERITED|ARM_CLIENT_SECRET/);

  const { url } = await statusBecomes(pull, "plan: all/default", "success");
  const store = await openStore(addressOf(env.LANDFALL_REDIS_URL), [encryptionKey], quiet);
  const key = keys.plan(url.split("/").at(-1));
  const bundle = String(store.cipher.decryptBytes(key, await store.database.redis.hgetBuffer(key, "bundle")));
  store.close();
  expect([comment, bundle]).toEqual([
    expect.stringContaining("JWT=***"),
    expect.stringContaining("injectedSecrets"),
  ]);
  const secret = /ARM_OIDC_REQUEST_TOKEN=(.*)/.exec(printed)[1];
  const everywhere = [comment, bundle, await landfall.page(`${url}/raw`), landfall.server().output()].join();
  for (const value of [...tokens, secret]) expect(everywhere).not.toContain(value);
  expect(readFileSync(hookOutput, "utf8")).toMatch(/^(?!.*(eyJ|ARM_OIDC|WEB_IDENTITY)).*PULL_NUM/s);
  await expect(fetch(/ARM_OIDC_REQUEST_URL=(.*)/.exec(printed)[1])).rejects.toThrow();
});

test.for([
  ["mixed", "ARM_CLIENT_SECRET"],
  ["flagged", "TF_CLI_ARGS_init"],
])("in the project %s, %s would win over the token, and fails the run", async ([dir, name]) => {
  const pull = await landfall.openPull({ [`${dir}/main.tf`]: "" });
  await commentWith(pull, `${name} would be used in place of the token of the credential set azure-plan`);
});

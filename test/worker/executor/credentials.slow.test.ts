import { readFileSync, writeFileSync } from "node:fs";
import { createServer } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { createPki } from "../../support/network/pki.ts";
import { serve } from "../../support/network/serve.ts";
import { Scratch } from "../../support/scratch.ts";
import { createGate, createProject, withWorkflow } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
const pki = createPki(scratch.path("pki"));
const secretFile = scratch.path("secret");
const commandSaw = scratch.path("command-saw");
const rules = {
  credentials: {
    read: { CLOUD_LOGIN: { from_file: secretFile }, CLOUD_REGION: { value: "westeurope" } },
    write: { CLOUD_LOGIN: { from_env: "PROD_LOGIN" } },
    vault: { VAULTED: { from_command: `(pwd; env) > ${commandSaw}; echo from-the-vault` } },
    broken: { NEVER: { from_command: "echo half-a-secret; echo the vault is sealed >&2; exit 3" } },
  },
  repos: [
    {
      id: "/.*/",
      allowed_overrides: ["workflow"],
      allow_custom_workflows: true,
      projects: [
        { dir: "prod/**", credentials: { plan: ["read", "vault"], apply: ["write"] } },
        { dir: "broken", credentials: ["broken"] },
        { dir: "dev" },
      ],
    },
  ],
};

let forge: BitbucketForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge({ tls: pki.issue(["127.0.0.1"]) }));
  const env = {
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules),
    LANDFALL_CA_BUNDLE: pki.bundleFile,
    PROD_LOGIN: "the-write-login",
    INHERITED_TOKEN: "an inherited/secret",
  };
  landfall = await install(scratch, forge, { env });
});
afterAll(() => scratch.stop());

/** A workflow that ends each stage with a command. */
const ending = (plan: string, apply: string) => ({
  plan: { steps: ["init", "plan", { run: plan }] },
  apply: { steps: ["apply", { run: apply }] },
});

test("each stage of a project gets its own credentials and no others", async () => {
  writeFileSync(secretFile, "\ufeffthe-read-login\r\n");
  const dump = scratch.path("dump");
  const workflow = ending(`env > ${dump}.$PROJECT_NAME.plan`, `env > ${dump}.$PROJECT_NAME.apply`);
  // The names are swapped, since a name is the author's to choose and must grant nothing.
  const projects = [
    { name: "dev", dir: "prod/app" },
    { name: "prod", dir: "dev" },
  ].map((project) => ({ ...project, workflow: "own" }));
  const pull = await landfall.openPull({
    "atlantis.yaml": JSON.stringify({ version: 3, projects, workflows: { own: workflow } }),
    "prod/app/main.tf": createProject(scratch).source("x"),
    "dev/main.tf": createProject(scratch).source("y"),
  });
  await planned(pull);
  await ask(pull, "apply");

  const given = (run: string) =>
    (readFileSync(`${dump}.${run}`, "utf8").match(/^(CLOUD_|VAULTED|PROD_).*/gm) ?? []).sort();
  expect(given("dev.plan")).toEqual([
    "CLOUD_LOGIN=the-read-login",
    "CLOUD_REGION=westeurope",
    "VAULTED=from-the-vault",
  ]);
  expect(given("dev.apply")).toEqual(["CLOUD_LOGIN=the-write-login"]);
  expect([given("prod.plan"), given("prod.apply")]).toEqual([[], []]);
  expect(readFileSync(commandSaw, "utf8")).not.toMatch(/checkouts|prod\/app|PULL_NUM|LANDFALL_/);
  expect(readFileSync(commandSaw, "utf8")).toMatch(/^REQUESTS_CA_BUNDLE=/m);
});

test("secrets are masked in the comment and in the live and stored log, also after a rotation", async () => {
  writeFileSync(secretFile, "first line of the key\nsecond line of the key\n");
  const gate = createGate(scratch);
  const print = `echo "in $CLOUD_REGION: $CLOUD_LOGIN" | sed 's/^/  /' | tee left-by-plan; printf %s "$VAULTED" | base64; printf from-the; sleep 0.3; echo -vault; echo "$INHERITED_TOKEN" | sed 's, ,%20,; s,/,%2F,'; echo printed:`;
  const pull = await landfall.openPull({
    "prod/main.tf": createProject(scratch).source("x"),
    "atlantis.yaml": withWorkflow(
      { dir: "prod" },
      ending(`${print}; ${gate.command}`, 'cat left-by-plan; echo "now $CLOUD_LOGIN"'),
    ),
  });
  const { url } = await statusBecomes(pull, "plan: prod/default", "pending");
  const live = await waitFor(
    "the live log",
    async () => /\n {2}in westeurope[\s\S]*\nprinted:/.exec(await landfall.page(`${url}/raw`))?.[0],
  );
  gate.open();
  const plan = await planned(pull);
  const masked = "  in westeurope: ***\n  ***\n***\n***\n***\nprinted";
  for (const text of [live, plan, await landfall.page(url)]) expect(text).toContain(masked);

  writeFileSync(secretFile, "the rotated key");
  expect(await ask(pull, "apply")).toContain("  in westeurope: ***\n  ***\nnow ***");
  // The file is read again for each run: one line where there were two.
  expect(await ask(pull, "plan")).toContain("  in westeurope: ***\n***\n***\n***\nprinted");
  expect(landfall.server().output()).not.toMatch(/of the key|from-the-vault|the-write-login/);
});

test("a credential that cannot be read fails the run, and only the operator sees what its command said", async () => {
  const pull = await landfall.openPull({ "broken/main.tf": createProject(scratch).source("x") });
  const answer = await commentWith(
    pull,
    "The credential NEVER could not be read: its command failed (exit code 3).",
  );
  expect(answer).not.toMatch(/sealed|half-a-secret/);
  expect(landfall.server().output()).toContain("the vault is sealed");
  expect(landfall.server().output()).not.toContain("half-a-secret");
});

test("a project that matches no rule is planned, but not applied", async () => {
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "elsewhere/main.tf": project.source("x") });
  await planned(pull);
  expect(await ask(pull, "apply")).toContain(
    "no rule of the server's repos.yaml matches the directory `elsewhere`",
  );
  expect(project.applied()).toEqual([]);
});

test("a private module behind the private CA is fetched only with --write-git-creds, and never stale", async () => {
  const env = { LANDFALL_CA_BUNDLE: pki.bundleFile, LANDFALL_WRITE_GIT_CREDS: "true" };
  const trusted = await install(scratch, forge, { env });
  const modules = await trusted.createRepo({ "main.tf": 'output "value" { value = "first" }' });
  const project = createProject(scratch);
  const using = (url: string) =>
    `module "shared" { source = "git::${url}?ref=main" }\n${project.sourceOf("module.shared.value")}`;

  const denied = await landfall.openPull({ "dev/main.tf": using(modules.cloneUrl) });
  expect(await commentWith(denied, "[Failed]")).toMatch(/\*\*Hint:\*\* .*`--write-git-creds`/);

  const pull = await trusted.openPull({
    "main.tf": using(modules.cloneUrl.replace(`${forge.baseUrl}/scm`, "ssh://git@127.0.0.1")),
    "atlantis.yaml": withWorkflow({ dir: "." }, ending("git config --list", "true")),
  });
  expect(await planned(pull)).toContain("Authorization: Bearer ***");
  await modules.push("main", { "main.tf": 'output "value" { value = "second" }' });
  await ask(pull, "plan");
  await modules.push("main", { "main.tf": 'output "value" { value = "unreviewed" }' });
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["second"]);
});

test("a held state lock gets its hint", async () => {
  const backend = await scratch.own(
    serve(
      createServer(({ method }, response) =>
        response.writeHead(method === "LOCK" ? 423 : 404).end('{"ID": "held"}'),
      ),
    ),
  );
  const address = `"http://127.0.0.1:${backend.port}/state"`;
  const pull = await landfall.openPull({
    "dev/main.tf": `terraform {\n backend "http" {\n address = ${address}\n lock_address = ${address}\n }\n}`,
  });
  expect(await commentWith(pull, "[Failed]")).toMatch(/is locked.*`terraform force-unlock held`/);
});

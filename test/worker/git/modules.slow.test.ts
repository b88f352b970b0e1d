import { mkdirSync, writeFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("a changed module is planned and applied in its users, listed or discovered, and nowhere else", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const landfall = await install(scratch, forge, { args: ["--autoplan-modules"] });
  const [listed, found, ignored, apart] = Array.from({ length: 4 }, () => createProject(scratch));
  const calls = (source) => `module "m" {\n  source = "${source}"\n}\n`;
  const outputs = (value) => `output "value" {\n  value = ${value}\n}\n`;
  const repo = await landfall.createRepo({
    "atlantis.yaml": JSON.stringify({
      version: 3,
      autodiscover: { mode: "enabled", ignore_paths: ["examples/**"] },
      projects: [{ name: "listed", dir: "app" }],
    }),
    "modules/leaf/main.tf": outputs('"old"'),
    "modules/middle/main.tf": calls("../leaf") + outputs("module.m.value"),
    "app/main.tf": calls("../modules/middle") + listed.sourceOf("module.m.value"),
    "found/main.tf": found.sourceOf("module.m.value"),
    "found/module.tf.json": JSON.stringify({ module: { m: { source: "../modules/leaf" } } }),
    "examples/one/main.tf": calls("../../modules/leaf") + ignored.sourceOf("module.m.value"),
    "apart/main.tf": apart.source("apart"),
  });
  const pull = await repo.openPull({ files: { "modules/leaf/main.tf": outputs('"new"') } });
  await planned(pull);
  await ask(pull, "apply");
  expect((await statusBecomes(pull, "apply", "success")).description).toContain("2/2");
  expect([listed, found, ignored, apart].map((project) => project.applied())).toEqual([
    ["new"],
    ["new"],
    [],
    [],
  ]);
});

test("projects that are listed through links are planned and applied for a change to the target", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const landfall = await install(scratch, forge);
  const resource = (value) => `resource "terraform_data" "it" {\n  input = "${value}"\n}\n`;
  const repo = await landfall.createRepo({
    "atlantis.yaml": JSON.stringify({
      version: 3,
      projects: [{ dir: "trial/north" }, { dir: "live/north" }],
    }),
    "common/north/main.tf": resource("old"),
    trial: { symlink: "common" },
    live: { symlink: "common" },
  });
  const pull = await repo.openPull({ files: { "common/north/main.tf": resource("new") } });
  await planned(pull);
  await ask(pull, "apply");
  expect((await statusBecomes(pull, "apply", "success")).description).toContain("2/2");
});

test("--write-git-creds fetches modules in every spelling, but leaves the operator's login its repository", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const home = scratch.path("home");
  const landfall = await install(scratch, forge, { args: ["--write-git-creds"], env: { HOME: home } });
  const [modules, guarded] = [
    await landfall.createRepo({ "main.tf": "" }),
    await landfall.createRepo({ "main.tf": "" }),
  ];
  mkdirSync(home, { recursive: true });
  writeFileSync(
    `${home}/.gitconfig`,
    `[http "${guarded.cloneUrl}"]\nextraHeader = Authorization: Bearer revoked\n`,
  );
  const path = modules.cloneUrl.split("/scm/")[1];
  const using = (sources) =>
    sources.map((source, index) => `module "m${index}" { source = "${source}" }\n`).join("");
  const pull = await landfall.openPull({
    "main.tf": using([
      `git::${modules.cloneUrl.replace("://", "://someone@")}`,
      `git::${modules.cloneUrl.replace(/\.git$/, "")}?ref=main&depth=1`,
      `git::ssh://git@127.0.0.1:7999/${path}?ref=main`,
      `git::ssh://git@127.0.0.1:${new URL(forge.baseUrl).port}/${path}`,
      `git::git@127.0.0.1:${path}`,
      `git@127.0.0.1:${path}`,
    ]),
  });
  expect(await planned(pull)).not.toContain(forge.token);

  const refused = await landfall.openPull({ "main.tf": using([`git::${guarded.cloneUrl}`]) });
  expect(await commentWith(refused, "[Failed]")).toContain("Failed to download module");
});

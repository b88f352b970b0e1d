// Real Gitea and git-lfs, behind a proxy and a private CA. Runs are in the sandbox.

import { mkdirSync, readFileSync, rmSync } from "node:fs";
import { afterAll, beforeAll, expect, onTestFinished, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { newRepoName, users } from "../../support/forges/names.ts";
import { shellAsync } from "../../support/forges/plain-git.ts";
import { install, startWorker } from "../../support/installation.ts";
import { startCompanyGitea } from "../../support/network/company-gitea.ts";
import { startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";

const shared = new Scratch();
let network: Awaited<ReturnType<typeof startCompanyGitea>>;
beforeAll(async () => {
  network = await startCompanyGitea(shared);
});
afterAll(() => shared.stop());

/** A server that runs nothing itself, and one worker that can be replaced by another with an empty disk. */
async function startFleet({ hook = "", env = {} } = {}) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const rules = { id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true };
  const landfall = await install(scratch, network.forge, {
    args: ["--workers=0"],
    env: {
      ...redis.env,
      ...network.env,
      LANDFALL_REPO_ALLOWLIST: `${network.host}/platform/*,!${network.host}/platform/secret-*`,
      LANDFALL_REPO_CONFIG_JSON: JSON.stringify({
        repos: [{ ...rules, pre_workflow_hooks: hook ? [{ run: hook }] : [] }],
      }),
      LANDFALL_FAIL_ON_PRE_WORKFLOW_HOOK_ERROR: "true",
      ...env,
    },
  });
  const addWorker = () => startWorker(scratch, redis.env, { env: network.env });
  let worker = await addWorker();
  return {
    scratch,
    landfall,
    project: createProject(scratch),
    async replaceWorker() {
      await worker.stop();
      rmSync(worker.dataDir, { recursive: true });
      worker = await addWorker();
    },
  };
}

/** Runs a script in a clone of a repository, pushes its branch, and returns the commit. */
function push(fullName: string, script: string, branch = "main") {
  const dir = shared.path("clone");
  mkdirSync(dir);
  const remote = network.forge.clients.author
    .remote(fullName)
    .replace(network.forge.baseUrl.slice(7), network.host);
  return shellAsync(
    dir,
    `git init -q -b ${branch}; git remote add origin ${remote.replace("http:", "https:")}; git fetch -q
    for from in origin/${branch} origin/main; do git reset -q --hard $from -- >&2 && break; done
    { ${script}\n} >&2; commit; git lfs push origin ${branch} >&2; git push -q --tags origin ${branch} >&2`,
    network.gitEnv,
  );
}

/** A private repository that Landfall's user can read. */
async function library(script: string, name = newRepoName()) {
  const fullName = await network.forge.clients.author.createRepo("platform", name, network.forge.botUser);
  return { name, fullName, commit: await push(fullName, script) };
}

const write = (path: string, text: string) =>
  `mkdir -p $(dirname ${path}); cat >${path} <<'END'\n${text}\nEND\n`;
const output = (value: string) => `output "value" { value = ${value} }`;
const README = { "README.md": "A change\n" };

test.each([
  ["no hook", ""],
  [
    "the hooks that fetched them under Atlantis",
    "git submodule update --init --recursive && git lfs install && git lfs pull",
  ],
])("nested submodules and LFS files are planned and applied, with %s", async (_name, hook) => {
  const { landfall, project, replaceWorker } = await startFleet({ hook });
  const data = await library("lfs '*.bin'; printf nested >data.bin");
  const outside = network.other.in("pub/text", "lfs '*.bin'; printf outside >data.bin; commit");
  const module = await library(
    `link data git@${network.host}:${data.fullName}.git ${data.commit}
    ${write("main.tf", output(`file("\${path.module}/data/data.bin")`))}`,
  );
  const repo = await landfall.createRepo();
  await push(
    repo.fullName,
    `link modules/net ../${module.name}.git ${module.commit}; link text ${network.other.url}/pub/text.git ${outside}
    lfs '*.zip'; mkdir app; head -c 3000000 /dev/urandom >app/large.zip; printf archive >app/app.zip`,
  );
  const value =
    'join(" ", [module.net.value, file("app.zip"), file("../text/data.bin"), file("../modules/net/made")])';
  const pull = await repo.openPull({
    files: {
      "app/main.tf": `${project.sourceOf(value)}\nmodule "net" { source = "../modules/net" }`,
      "atlantis.yaml": withWorkflow(
        { dir: "app" },
        {
          plan: {
            steps: [
              { run: 'test -z "$(git status --short)" && printf made >../modules/net/made' },
              "init",
              "plan",
            ],
          },
        },
      ),
    },
  });
  expect(await planned(pull)).toContain("nested archive outside made");
  await replaceWorker();
  expect(await ask(pull, "apply")).toContain("Apply complete! Resources: 1 added");
  expect(project.applied()).toEqual(["nested archive outside made"]);
  expect(network.other.requests.filter(({ headers }) => headers.authorization)).toEqual([]);
});

test("a project in a submodule is planned when the submodule moves, and is stale when the target branch moves it", async () => {
  const { landfall, project } = await startFleet();
  const inner = await library(write("app/main.tf", project.source("first")));
  const move = async (value: string) =>
    `link live ${network.url}/${inner.fullName} ${await push(inner.fullName, write("app/main.tf", project.source(value)))}`;
  const repo = await landfall.createRepo({ "atlantis.yaml": "version: 3\nprojects: [{dir: live/app}]" });
  await push(repo.fullName, await move("second"));
  await push(repo.fullName, await move("third"), "bump");
  expect(await planned(await repo.openPull({ branch: "bump", files: README }))).toContain("third");

  const other = await landfall.createRepo({ "atlantis.yaml": "version: 3\nprojects: [{dir: live/app}]" });
  await push(other.fullName, await move("fourth"));
  const pull = await other.openPull({ files: README });
  await pull.comment("plan -d live/app");
  await commentWith(pull, "fourth");
  await push(other.fullName, await move("fifth"));
  expect(await ask(pull, "apply")).toContain("main has changed live");
  expect(project.applied()).toEqual([]);
});

test("moving a submodule plans the project that calls it, and holds up a destroy that was planned before", async () => {
  const { scratch, landfall, project } = await startFleet();
  const name = `pub/${newRepoName()}`;
  const move = (value: string) => {
    const commit = network.other.in(name, `${write("main.tf", output(`"${value}"`))} commit`);
    return `link vendor ${network.other.url}/${name}.git ${commit}`;
  };
  const repo = await landfall.createRepo({
    "app/main.tf": `${project.sourceOf("module.net.value")}\nmodule "net" { source = "../vendor" }`,
    "old/main.tf": createProject(scratch).source("old"),
  });
  await push(repo.fullName, move("first"));
  await push(repo.fullName, move("second"), "bump");
  expect(await planned(await repo.openPull({ branch: "bump", files: README }))).toContain('"second"');

  const deletion = await repo.openPull({ files: { "old/main.tf": null } });
  await planned(deletion);
  await push(repo.fullName, move("third"));
  expect(await ask(deletion, "apply -d old --destroy")).toContain("vendor is not as it was");
});

test("a repository with no Terraform does not fail for a submodule that has no address", async () => {
  const { landfall } = await startFleet();
  const repo = await landfall.createRepo();
  await push(repo.fullName, `mkdir stray; git update-index --add --cacheinfo 160000,${"a".repeat(40)},stray`);
  const status = await statusBecomes(await repo.openPull({ files: README }), "plan", "success");
  expect(status.description).toContain("0/0");
});

test("the token is not used for a repository outside the allowlist, under its name or an earlier one", async () => {
  const { landfall, project } = await startFleet();
  const secret = await library("echo payroll >main.tf");
  const name = `secret-${secret.name}`;
  await network.forge.clients.author.request("PATCH", `/repos/${secret.fullName}`, { name });
  const repo = await landfall.createRepo({ "main.tf": "" });
  network.requests.length = 0;
  for (const [branch, path] of [
    ["new", `platform/${name}`],
    ["old", secret.fullName],
  ]) {
    await push(repo.fullName, `link stolen ${network.url}/${path}.git ${secret.commit}`, branch);
    const pull = await repo.openPull({ branch, files: { "main.tf": project.source(branch) } });
    expect(await commentWith(pull, "The submodule stolen could not be fetched")).toContain(
      "--repo-allowlist",
    );
    await statusBecomes(pull, "plan", "failure");
    await pull.close();
  }
  const fetches = network.requests.filter(({ path }) => path.includes(`${secret.name}.git/`));
  expect(new Set(fetches.map(({ authorization }) => authorization))).toEqual(new Set([undefined]));
});

test("an LFS object that was never uploaded fails the plan, and its file is named", async () => {
  const { landfall, project } = await startFleet();
  const pull = await landfall.openPull({
    ".gitattributes": "*.zip filter=lfs -text\n",
    "app.zip": `version https://git-lfs.github.com/spec/v1\noid sha256:${"a".repeat(64)}\nsize 7\n`,
    "main.tf": project.sourceOf('file("app.zip")'),
  });
  expect(await commentWith(pull, "The LFS file app.zip could not be fetched")).toContain(
    "does not have its content",
  );
  await statusBecomes(pull, "plan", "failure");
});

test("a fork's LFS file, its branch's name and the tags reach the plan and the apply", async () => {
  const env = { LANDFALL_ALLOW_FORK_PRS: "true", LANDFALL_CHECKOUT_STRATEGY: "branch" };
  const { scratch, landfall, project, replaceWorker } = await startFleet({ env });
  const seen = scratch.path("seen");
  const look = { run: `echo $(git branch --show-current) $(git describe --abbrev=0) >>${seen}` };
  const repo = await landfall.createRepo({
    "atlantis.yaml": withWorkflow(
      { dir: "." },
      { plan: { steps: [look, "init", "plan"] }, apply: { steps: [look, "apply"] } },
    ),
  });
  await push(repo.fullName, "git tag -am One v1.0.0");
  await (await repo.openPull({ fork: true, files: README })).close();
  const fork = repo.fullName.replace("platform", users.author);
  await network.forge.clients.author.addCollaborator(fork, network.forge.botUser, "read");
  await push(fork, "lfs '*.zip'; printf forked >app.zip", "fix");
  const pull = await repo.openPull({
    fork: true,
    branch: "fix",
    files: { "main.tf": project.sourceOf('file("app.zip")') },
  });
  await planned(pull);
  await replaceWorker();
  expect(await ask(pull, "apply")).toContain("Apply complete!");
  expect([project.applied(), readFileSync(seen, "utf8")]).toEqual([["forked"], "fix v1.0.0\nfix v1.0.0\n"]);
});

test("a project in a submodule on another host is planned when the submodule moves", async () => {
  const { landfall, project } = await startFleet();
  const move = (value: string) =>
    `link live ${network.other.url}/pub/live.git ${network.other.in("pub/live", `${write("app/main.tf", project.source(value))}commit`)}`;
  const repo = await landfall.createRepo({ "atlantis.yaml": "version: 3\nprojects: [{dir: live/app}]" });
  await push(repo.fullName, move("first"));
  await push(repo.fullName, move("second"), "bump");
  expect(await planned(await repo.openPull({ branch: "bump", files: README }))).toContain("second");
});

import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
let forge: BitbucketForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  landfall = await install(scratch, forge);
});
afterAll(() => scratch.stop());

test("a move plans both directories, and a deleted project is called out", async () => {
  const moved = 'resource "terraform_data" "db" {}\n';
  const repo = await landfall.createRepo({
    "a/main.tf": createProject(scratch).backend,
    "a/db.tf": moved,
    "b/main.tf": createProject(scratch).backend,
    "old/main.tf": createProject(scratch).source("x"),
  });
  const pull = await repo.openPull({ files: { "a/db.tf": null, "b/db.tf": moved, "old/main.tf": null } });
  const plan = await planned(pull);
  expect(plan).toContain("| `a` | 0 | 0 | 0 | [No changes]");
  expect(plan).toContain("| `b` | 1 | 0 | 0 | [Planned]");
  expect(plan).toContain("This pull request deletes `old`");
});

test("a pull request that changes no project passes without a comment", async () => {
  const pull = await landfall.openPull({ "docs/guide.md": "text" });
  expect((await statusBecomes(pull, "apply", "success")).description).toBe(
    "0/0 projects applied successfully.",
  );
  await statusBecomes(pull, "plan", "success");
  expect(await pull.botComments()).toEqual([]);
  expect(await ask(pull, "plan")).toContain("changes no project");
});

test("one failed plan leaves the good ones to be applied", async () => {
  const good = createProject(scratch);
  const pull = await landfall.openPull({ "good/main.tf": good.source("x"), "bad/main.tf": "resource {" });
  expect((await statusBecomes(pull, "plan", "failure")).description).toBe("1/2 projects failed to plan.");
  await ask(pull, "apply");
  expect(good.applied()).toEqual(["x"]);
  await statusBecomes(pull, "apply", "failure");
});

test("-p and -w choose among the projects of atlantis.yaml, each with its own variables", async () => {
  const project = createProject(scratch);
  const projects = ["stg", "prod"].map((workspace) => ({
    name: `app/${workspace}`,
    dir: "./app/",
    workspace,
  }));
  const pull = await landfall.openPull({
    "atlantis.yaml": JSON.stringify({ version: 3, projects }),
    "app/main.tf": `variable "size" {}\n${project.sourceOf('join(":", [terraform.workspace, var.size])')}`,
    "app/env/stg.tfvars": 'size = "small"',
    "app/env/prod.tfvars": 'size = "large"',
  });
  expect(await planned(pull)).toContain("`apply -p app/prod`");
  await ask(pull, "apply -p app/prod");
  await ask(pull, "apply -d app -w stg");
  expect(project.applied()).toEqual(["prod:large", "stg:small"]);
  await statusBecomes(pull, "apply: app/stg", "success");
  await statusBecomes(pull, "apply", "success");
});

test("odd names and arguments stay text", async () => {
  const project = createProject(scratch);
  const marker = scratch.path("marker");
  const dir = "-é <b>&$(x) @dir";
  const repo = await landfall.createRepo();
  const files = { [`${dir}/main.tf`]: `variable "v" { default = "" }\n${project.sourceOf("var.v")}` };
  const pull = await repo.openPull({ files, branch: "feature/é$(x);'y" });
  await planned(pull);
  expect(await ask(pull, `plan -d '${dir}' -- -var 'v=$(touch ${marker}); a b'`)).toContain(
    `"$(touch ${marker}); a b"`,
  );
  expect(existsSync(marker)).toBe(false);
  expect(await landfall.locksOf(repo)).toEqual([expect.stringContaining("-é &#60;b&#62;&#38;$(x) @dir")]);
  expect(await ask(pull, "apply")).toContain("Apply complete!");
});

test("a comment cannot make Terraform read a file outside the repository", async () => {
  const outside = scratch.path("outside");
  writeFileSync(outside, "not for the pull request");
  const pull = await landfall.openPull({
    "main.tf": createProject(scratch).source("x"),
    link: { symlink: outside },
  });
  await planned(pull);
  for (const file of [outside, "link"]) {
    const answer = await ask(pull, `plan -- -var-file ${file}`);
    expect(answer).toContain(`-var-file ${file} is not a file of this repository`);
    expect(answer).not.toContain("not for the pull request");
  }
});

test("a conflict with the base and a mistake in atlantis.yaml are each named", async () => {
  const repo = await landfall.createRepo({ "main.tf": "# one\n" });
  await repo.push("clash", { "main.tf": "# two\n" });
  await repo.push("main", { "main.tf": "# three\n" });
  const clashing = await repo.openPull({ files: { "other.txt": "" }, branch: "clash" });
  await commentWith(clashing, "Merge conflict in main.tf");
  await statusBecomes(clashing, "plan", "failure");

  const misspelt = await repo.openPull({
    files: { "atlantis.yaml": "version: 3\nprojects:\n  - dir: .\n    worksapce: a\n" },
  });
  expect(await commentWith(misspelt, "atlantis.yaml:4")).toContain("Did you mean workspace?");
});

test("a committed lock file is obeyed, not upgraded", async () => {
  const pull = await landfall.openPull({
    "main.tf": createProject(scratch).source("x"),
    ".terraform.lock.hcl": 'provider "registry.terraform.io/hashicorp/null" {\n  version = "3.0.0"\n}\n',
  });
  expect(await commentWith(pull, "[Failed]")).toMatch(/previously-selected\s+version\s+3\.0\.0/);
});

test("a workflow of run steps alone gets Atlantis's variables, and its plan is applied", async () => {
  const project = createProject(scratch);
  const workflow = {
    plan: {
      steps: [
        {
          run: 'printf "%s\\n" "$PROJECT_NAME $PULL_NUM $BASE_BRANCH_NAME $COMMENT_ARGS"; terraform init >/dev/null; terraform plan -out "$PLANFILE"',
        },
      ],
    },
    apply: { steps: [{ run: 'terraform apply "$PLANFILE"' }] },
  };
  const pull = await landfall.openPull({
    "main.tf": project.source("x"),
    "atlantis.yaml": withWorkflow({ name: "app", dir: "." }, workflow),
  });
  await planned(pull);
  const plan = await ask(pull, "atlantis plan -- a 'b c'");
  expect(plan).toContain(`app ${pull.number} main \\a,\\b\\ \\c`);
  expect(plan).toContain("| `app` | 1 | 0 | 0 |");
  expect(plan).not.toContain("\u001b");
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["x"]);
});

test.each(["", 'terraform {\n backend "local" {}\n}'])(
  "state in the checkout is warned about, and kept (%j)",
  async (backend) => {
    const pull = await landfall.openPull({
      "main.tf": `${backend}\nresource "terraform_data" "precious" {}`,
      "fixture.tfstate": "{}",
    });
    expect(await planned(pull)).toContain("This project keeps its state in the checkout");
    const run = /\/jobs\/[\w-]+/.exec(await ask(pull, "apply"))?.[0];
    expect(await landfall.page(`${run}/state`)).toContain('"name": "precious"');
  },
);

test("what a step changes through git is there at apply too", async () => {
  const seen = scratch.path("seen");
  const workflow = {
    plan: { steps: [{ run: "git checkout origin/main -- v.txt" }] },
    apply: { steps: [{ run: `cp v.txt ${seen}` }] },
  };
  const repo = await landfall.createRepo({ "v.txt": "from-main" });
  const pull = await repo.openPull({
    files: { "v.txt": "from-branch", "main.tf": "", "atlantis.yaml": withWorkflow({ dir: "." }, workflow) },
  });
  await planned(pull);
  await ask(pull, "apply");
  expect(readFileSync(seen, "utf8")).toBe("from-main");
});

test("settings choose the wake word, the status names, the tree and whether a push plans", async () => {
  const args = [
    "--executable-name=tf",
    "--vcs-status-name=infra",
    "--checkout-strategy=branch",
    "--disable-autoplan",
  ];
  const other = await install(scratch, forge, {
    args: [...args, "--repo-allowlist=127.0.0.1/Cloud Platform/*"],
  });
  const repo = await other.createRepo({ "value.txt": "on-the-branch" });
  const pull = await repo.openPull({
    files: { "main.tf": createProject(scratch).sourceOf('file("value.txt")') },
  });
  await repo.push("main", { "value.txt": "merged" });
  await pull.comment("atlantis plan");
  await pull.comment("plan");
  const plan = await ask(pull, "tf plan");
  expect(plan).toContain("on-the-branch");
  expect(plan).toContain("`tf apply`");
  expect(await pull.botComments()).toHaveLength(1);
  await expect
    .poll(async () => (await pull.statuses())["infra/plan"]?.state, { timeout: 30_000 })
    .toBe("success");
});

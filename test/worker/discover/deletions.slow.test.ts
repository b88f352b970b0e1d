import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { ask, commentWith, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
let landfall: Installation;
beforeAll(async () => {
  landfall = await install(scratch, await scratch.own(startBitbucketForge()));
});
afterAll(() => scratch.stop());

const exists = (project) => project.state().includes("null_resource");

/** A repository whose main branch has an applied project in `old`. */
async function repoWithProject(more = {}) {
  const project = createProject(scratch);
  const repo = await landfall.createRepo();
  const pull = await repo.openPull({ files: { "old/main.tf": project.source("one"), ...more } });
  await commentWith(pull, "Planned");
  expect(await ask(pull, "apply")).toContain("Applied");
  await pull.merge();
  return { project, repo };
}

const planOf = (pull) => commentWith(pull, `Plan at \`${pull.head().slice(0, 7)}`);

test("a deleted project is destroyed only on its own command, and is planned again if it comes back", async () => {
  const { project, repo } = await repoWithProject();
  const pull = await repo.openPull({ files: { "old/main.tf": null } });
  const offer = await planOf(pull);
  expect(offer).toMatch(/This pull request deletes `old`.*apply -d old --destroy`.*merge without/);
  expect(offer).toContain("**Destroys** in `old`: `null_resource.main`");
  await statusBecomes(pull, "apply", "success");
  for (const words of ["apply", "apply -d old", "apply -d 'o*' --destroy", "apply --destroy"])
    expect(await ask(pull, `atlantis ${words}`)).toMatch(/Nothing was applied|needs one deleted project/);
  expect(exists(project)).toBe(true);

  await repo.push("main", { "twin/main.tf": project.backend });
  expect(await ask(pull, "apply -d old --destroy")).toContain("twin has the same backend settings");
  expect(exists(project)).toBe(true);
  await repo.push("main", { "twin/main.tf": null });
  expect(await ask(pull, "plan -d old")).toContain("Destroy planned");
  expect(await ask(pull, "apply -d old --destroy")).toContain("Destroyed");
  expect(exists(project)).toBe(false);

  await pull.push({ "notes.txt": "Gone\n" });
  expect(await planOf(pull)).toContain("nothing to destroy");
  await pull.push({ "old/main.tf": project.source("one") });
  expect(await planOf(pull)).toContain("| `old` | 1 | 0 | 0 |");
  await statusBecomes(pull, "apply", "pending");
});

test("a moved project is offered no destroy, and automerge waits for a deleted one", async () => {
  const { project, repo } = await repoWithProject();
  const pull = await repo.openPull({
    files: {
      "old/main.tf": null,
      "new/main.tf": project.source("one"),
      "atlantis.yaml": "{version: 3, automerge: true}",
    },
  });
  expect(await planOf(pull)).toMatch(/No destroy is offered for `old`.*moved to `new\/main.tf`/);
  const rewritten = `${"# Written afresh.\n".repeat(100)}${project.source("one")}`;
  await pull.push({ "new/main.tf": rewritten });
  expect(await planOf(pull)).toMatch(/No destroy is offered for `old`.*`new` has the same backend/);
  expect(await ask(pull, "apply -d old --destroy")).toContain("no such destroy plan");
  expect(await ask(pull, "apply -d new --destroy")).toContain("no such destroy plan");

  await pull.push({ "new/main.tf": null });
  expect(await planOf(pull)).toContain("Destroy planned");
  expect([exists(project), await pull.mergedBy()]).toEqual([true, null]);
  await ask(pull, "apply -d old --destroy");
  await waitFor("the merge", () => pull.mergedBy());
  expect(exists(project)).toBe(false);
});

test.each([
  [
    "another state",
    (path) => [
      { env: { name: "TF_CLI_ARGS_init", value: `-backend-config=path=${path}.other` } },
      "init",
      "plan",
    ],
    "did not use the backend",
  ],
  [
    "another plan",
    () => ["init", "plan", { run: "terraform plan -out=$PLANFILE" }],
    "would not destroy null_resource.main",
  ],
])("a workflow that leads to %s gets no destroy plan, and the statuses pass", async (_case, steps, words) => {
  const project = createProject(scratch);
  const repo = await landfall.createRepo({
    "old/main.tf": project.source("one"),
    "atlantis.yaml": withWorkflow({ dir: "old" }, { plan: { steps: steps(project.path) } }),
  });
  const pull = await repo.openPull({ files: { "old/main.tf": null, "atlantis.yaml": null } });
  expect(await planOf(pull)).toContain(words);
  await statusBecomes(pull, "apply", "success");
});

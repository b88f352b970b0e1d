import { mkdirSync, rmSync, symlinkSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import { terraformEnvironment } from "../../../scripts/lib/tools.ts";
import { createDice } from "../../faults/dice.ts";
import { Scratch } from "../../support/scratch.ts";
import { chooseIn } from "./memory-tree.ts";
import { PROJECTS, possibleEdits, randomRepository } from "./random-repository.ts";

const SEED = process.env.GRAPH_SEED ?? "1";
const REPOSITORIES = Number(process.env.GRAPH_COUNT ?? 3);
const SINGLE_EDITS = 4;

const scratch = new Scratch();
const env = {
  ...terraformEnvironment(scratch.path("terraform")),
  TG_TF_PATH: "terraform",
  TG_LOG_LEVEL: "error",
  TG_TF_FORWARD_STDOUT: "true",
};
afterAll(() => scratch.stop());

/** What Terraform plans for each project, in a fresh copy of the files. */
async function plansOf(files) {
  const root = scratch.path("repository");
  for (const [path, content] of Object.entries(files).filter(([, content]) => content !== null)) {
    mkdirSync(dirname(join(root, path)), { recursive: true });
    if (content.symlink) symlinkSync(content.symlink, join(root, path));
    else writeFileSync(join(root, path), content);
  }
  await git(root, "init", "--quiet");
  const plan = async (dir) => {
    const options = { cwd: join(root, dir), env, extendEnv: false };
    const isUnit = `${dir}/terragrunt.hcl` in files;
    if (!isUnit) await execa("terraform", ["get", "-no-color"], options);
    const { stdout } = await execa(
      isUnit ? "terragrunt" : "terraform",
      ["plan", "-no-color", "-input=false"],
      options,
    );
    return stdout.slice(stdout.indexOf("Changes to Outputs"));
  };
  // Terragrunt copies the whole repository, in which nothing may be written meanwhile.
  const ofUnit = await plan(PROJECTS.at(-1));
  const plans = [...(await Promise.all(PROJECTS.slice(0, -1).map(plan))), ofUnit];
  rmSync(root, { recursive: true });
  return plans;
}

async function affectedBy(edit, files) {
  const { choice } = await chooseIn({ files: { ...files, ...edit }, changed: Object.keys(edit) });
  return choice.selected.map(({ dir }) => dir);
}

/** Every edit that the graph takes to be nothing to this project, as one. So any input that it lacks is hit. */
async function allThatSpare(dir, files, edits) {
  const verdicts = await Promise.all(edits.map((edit) => affectedBy(edit, files)));
  return Object.assign({}, ...edits.filter((_edit, at) => !verdicts[at].includes(dir)));
}

async function digestsOf(files) {
  const { selected } = (await chooseIn({ files, selection: { by: "all" } })).choice;
  return PROJECTS.map((dir) => selected.find((project) => project.dir === dir).digest);
}

test("whenever an edit changes a project's plan, the project is affected and its plan is not kept", {
  timeout: 200_000 * REPOSITORIES,
}, async () => {
  const seen = { differs: 0, unaffected: 0, kept: 0 };
  for (let index = 0; index < REPOSITORIES; index++) {
    const dice = createDice(`${SEED} ${index}`);
    let files = randomRepository(dice);
    let before = { plans: await plansOf(files), digests: await digestsOf(files) };
    for (let round = 0; round < SINGLE_EDITS + PROJECTS.length; round++) {
      const edits = possibleEdits(dice, files, round);
      const spared = PROJECTS[round - SINGLE_EDITS];
      const edit = spared
        ? await allThatSpare(spared, files, edits)
        : edits[dice.below(edits.length, `${round} edit`)];
      files = { ...files, ...edit };
      const after = { plans: await plansOf(files), digests: await digestsOf(files) };
      const affected = await affectedBy(edit, files);
      for (const [at, dir] of PROJECTS.entries()) {
        const isAffected = affected.includes(dir);
        const isKept = after.digests[at] !== undefined && after.digests[at] === before.digests[at];
        const differs = after.plans[at] !== before.plans[at];
        const story = `${dir} of repository ${index}, after ${JSON.stringify(edit)}`;
        if (differs) expect({ isAffected, isKept }, story).toEqual({ isAffected: true, isKept: false });
        seen.differs += Number(differs);
        seen.unaffected += Number(!isAffected);
        seen.kept += Number(isKept);
      }
      before = after;
    }
  }
  // A graph that took everything for affected would pass too.
  for (const [what, count] of Object.entries(seen)) expect(count, what).toBeGreaterThan(REPOSITORIES * 3);
});

import { readFileSync } from "node:fs";
import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ask, planned } from "../support/conversation.ts";
import { FORGES } from "../support/forges/all.ts";
import { startGithubForge } from "../support/forges/github/forge.ts";
import { install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";
import { anywhere } from "./anywhere.ts";
import { automerge } from "./automerge.ts";
import { comments } from "./comments.ts";
import { lifecycle } from "./lifecycle.ts";
import { people } from "./people.ts";
import { requirements } from "./requirements.ts";
import { buildStage, type Stage } from "./stage.ts";

const scratch = new Scratch();
let stage: Stage;
beforeAll(async () => {
  stage = await buildStage(scratch);
});
afterAll(() => scratch.stop());

// The forges go side by side, and each takes its stories in turn.
for (const name of Object.keys(FORGES)) {
  describe(`on ${name}`, { concurrent: true }, () => {
    for (const chapter of [lifecycle, people, requirements, automerge, comments]) {
      chapter((title, tell) =>
        test(title, { concurrent: false }, (context) => tell(stage.sceneOn(name), context)),
      );
    }
  });
}

describe("on any forge", () => {
  anywhere((title, tell) => test(title, (context) => tell(stage.sceneOn("Bitbucket Data Center"), context)));
});

test("one server keeps apart pull requests of one number and directory on every forge", async () => {
  const proposals = await Promise.all(
    Object.keys(FORGES).map((name) => stage.sceneOn(name).usual.proposeAndPlan()),
  );
  expect(new Set(proposals.map(({ pull }) => pull.number))).toEqual(new Set([1]));
  for (const [index, { pull }] of proposals.entries()) {
    await ask(pull, "apply");
    expect(proposals.map(({ applied }) => applied())).toEqual(
      proposals.map((_, other) => (other <= index ? ["app"] : [])),
    );
  }
});

test("a GitHub App plans and applies, and keeps none of its tokens in git's config", async () => {
  const forge = await scratch.own(startGithubForge({ asApp: true }));
  const landfall = await install(scratch, forge);
  const project = createProject(scratch);
  const configs = `cat .git/config ${landfall.dataDir}/mirrors/*/config > ${project.path}.config`;
  const pull = await landfall.openPull({ "main.tf": project.sourceThen("first", configs) });
  await planned(pull);
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["first"]);
  const seen = readFileSync(`${project.path}.config`, "utf8");
  expect(seen).toContain('[remote "origin"]');
  expect(seen).not.toMatch(/ghs_|authorization/i);
});

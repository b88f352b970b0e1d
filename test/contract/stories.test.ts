import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { ask } from "../support/conversation.ts";
import { FORGES } from "../support/forges/all.ts";
import { Scratch } from "../support/scratch.ts";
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

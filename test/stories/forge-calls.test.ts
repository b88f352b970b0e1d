import { afterAll, expect, test } from "vitest";
import { planned } from "../support/conversation.ts";
import { countCalls } from "../support/forge-calls.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("more projects cost the forge only their statuses, also when they start one by one and run scripts", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const steps = [{ run: 'echo "mergeable: $ATLANTIS_PR_MERGEABLE"' }];
  const landfall = await install(scratch, forge, {
    args: ["--parallel-pool-size=1"],
    env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ workflows: { default: { plan: { steps } } } }) },
  });

  for (const dirs of [["a"], ["a", "b", "c", "d"]]) {
    const before = forge.requests.length;
    const pull = await landfall.openPull(Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""])));
    expect((await planned(pull)).match(/mergeable: true/g)).toHaveLength(dirs.length);
    const { statuses, others } = countCalls(forge.requests.slice(before));
    // The pull request and the comment; and for scripts, the pull request again, its reviews and its merge checks.
    expect(others).toBe(5);
    expect(statuses).toBeLessThanOrEqual(2 * dirs.length + 4);
  }
});

import { afterAll, expect, test } from "vitest";
import { commentWith, planned } from "../support/conversation.ts";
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
    // The sweep of the locks asks the forge too, at times of its own.
    args: ["--parallel-pool-size=1", "--lock-sweep-interval=0"],
    env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ workflows: { default: { plan: { steps } } } }) },
  });

  for (const dirs of [["a"], ["a", "b", "c", "d"]]) {
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({
      files: Object.fromEntries(dirs.map((dir) => [`${dir}/main.tf`, ""])),
    });
    expect((await planned(pull)).match(/mergeable: true/g)).toHaveLength(dirs.length);
    const own = forge.requests.filter(({ path }) => path.includes(`/${repo.fullName.split("/")[1]}/`));
    const { statuses, others } = countCalls(own);
    // The pull request and the comment; and for scripts, the pull request again, its reviews and its merge checks.
    expect(others).toBe(5);
    expect(statuses).toBeLessThanOrEqual(2 * dirs.length + 4);
  }
});

test("a plan's comment is not sent again while the statuses after it fail", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const landfall = await install(scratch, forge);
  const restore = forge.intercept(({ path }) => (path.endsWith("/builds") ? { status: 503 } : undefined));
  const pull = await landfall.openPull({ "main.tf": "" });
  const failures = () => forge.requests.filter(({ status }) => status === 503).length;
  const nextFailure = () => expect.poll(failures).toBeGreaterThan(failures());

  // A slow plan is posted in progress and then edited, so only what follows the finished comment counts.
  await commentWith(pull, "No changes");
  await nextFailure();
  const since = forge.requests.length;
  await nextFailure();
  restore();
  await planned(pull);
  expect(forge.requests.slice(since).filter(({ path }) => path.includes("/comments"))).toEqual([]);
});

import { afterAll, beforeAll, describe, expect, test } from "vitest";
import { OUTAGE_MINUTES } from "../../src/store/records/outages.ts";
import { keys } from "../../src/store/redis/keys.ts";
import { asOperator, OPERATOR_ARGS, occupySlot } from "../support/busy-slot.ts";
import { ask, commentWith, planned, statusBecomes } from "../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startGithubForge } from "../support/forges/github/forge.ts";
import { type Installation, install, startWorker } from "../support/installation.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

describe("an apply that waits for the one busy slot", () => {
  const rules = {
    id: "/.*/",
    apply_requirements: ["approved"],
    allowed_overrides: ["workflow"],
    allow_custom_workflows: true,
  };
  let forge: BitbucketForge;
  let landfall: Installation;
  let operator: ReturnType<typeof asOperator>;
  beforeAll(async () => {
    forge = await scratch.own(startBitbucketForge());
    landfall = await install(scratch, forge, {
      args: ["--workers=1", "--lock-sweep-interval=0", ...OPERATOR_ARGS],
      env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos: [rules] }) },
    });
    operator = asOperator(landfall.url);
  });

  /** Makes the change while the apply is queued. */
  async function queueApplyThen(change) {
    const project = createProject(scratch);
    const repo = await landfall.createRepo();
    const pull = await repo.openPull({ files: { "main.tf": project.source("x") } });
    await planned(pull);
    await pull.review("maintainer", "approve");
    const freeSlot = await occupySlot(scratch, landfall);
    await pull.comment("apply");
    await operator.runIn("queued", "apply");
    await change({ repo, pull });
    freeSlot();
    return { pull, project, answer: await commentWith(pull, "### Apply at") };
  }

  test("is applied if nothing has changed", async () => {
    const { project } = await queueApplyThen(() => undefined);
    expect(project.applied()).toEqual(["x"]);
  });

  test.each([
    {
      what: "the global lock is taken",
      shut: () => operator.send("POST", "/apply/lock"),
      reason: "`atlantis` has stopped all applies",
      open: () => operator.send("DELETE", "/apply/unlock"),
    },
    {
      what: "the approval is withdrawn",
      shut: ({ repo, pull }) => repo.dropWebhooks(() => pull.review("maintainer", "request-changes")),
      reason: "it needs an approval",
      open: (pull) => pull.review("maintainer", "approve"),
    },
    {
      what: "the commenter loses permission",
      shut: ({ repo }) => forge.revokeWrite(repo, "author"),
      reason: "does not have write access",
      open: () => undefined,
    },
  ])("is refused, and keeps its plan, once $what", async ({ shut, reason, open }) => {
    const { pull, project, answer } = await queueApplyThen(shut);
    expect(answer).toContain("[Refused]");
    expect(answer).toContain(reason);
    expect(project.applied()).toEqual([]);
    await statusBecomes(pull, "apply: ./default", "failure");

    await open(pull);
    await pull.comment("apply", "maintainer");
    await statusBecomes(pull, "apply", "success");
    expect(project.applied()).toEqual(["x"]);
  });

  const changes = [
    ["pushed", ({ pull }) => pull.push({ "README.md": "More" }), "the head moved"],
    ["closed", ({ pull }) => pull.close(), "the pull request was closed"],
  ] as const;
  describe.each(["arrives", "is lost"])("when the webhook %s", (webhook) => {
    test.each(changes)("is refused once its pull request is %s", async (_what, change, reason) => {
      const { project, answer } = await queueApplyThen((both) =>
        webhook === "arrives" ? change(both) : both.repo.dropWebhooks(() => change(both)),
      );
      expect(answer).toContain("[Not applied]");
      expect(answer).toContain(reason);
      expect(project.applied()).toEqual([]);
    });
  });

  test("is refused, and keeps its plan, if the forge will not say what is true", async () => {
    let undo = () => {};
    const { pull, project, answer } = await queueApplyThen(({ pull }) => {
      const path = new RegExp(`${new URL(pull.url).pathname.match(/repos\/[^/]+/)?.[0]}/pull-requests/\\d+$`);
      undo = forge.intercept((request) => (path.test(request.path) ? { status: 403 } : undefined));
    });
    undo();
    expect(answer).toContain("the forge could not be asked");
    expect(project.applied()).toEqual([]);
    expect(await ask(pull, "apply")).toContain("Apply complete!");
  });
});

test("a run that has moved to another pool while it waited gets none of that pool's credentials", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const options = { args: ["--workers=0"], env: { ...redis.env } };
  const landfall = await install(scratch, forge, options);
  const pull = await landfall.openPull({ "main.tf": "" });
  await statusBecomes(pull, "plan", "pending");
  await landfall.server().stop();
  options.args.push(`--repo-config-json=${JSON.stringify({ repos: [{ id: "/.*/", pool: "prod" }] })}`);
  await landfall.startAgain();
  const worker = await startWorker(scratch, redis.env);
  await commentWith(pull, "It was queued for the pool default, and now belongs to prod");
  expect(worker.output()).not.toContain("Run started");
});

test("an apply that was queued in a restored backup does not run again", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const landfall = await install(scratch, forge, { args: ["--workers=0", ...OPERATOR_ARGS], env: redis.env });
  const worker = await startWorker(scratch, redis.env);
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);
  await worker.stop();
  await pull.comment("apply");
  await asOperator(landfall.url).runIn("queued", "apply");
  await landfall.server().stop();
  // The data ages as a backup does.
  await redis.use(async (client) => {
    expect(await client.hget(keys.outages, "seenAt")).toMatch(/^\d+$/);
    await client.hset(keys.outages, "seenAt", Date.now() - OUTAGE_MINUTES * 60_000);
  });
  await landfall.startAgain();
  await startWorker(scratch, redis.env);
  expect(await commentWith(pull, "### Apply at")).toContain("down for over 5 minutes or was restored");
  expect(project.applied()).toEqual([]);
  expect(await ask(pull, "apply")).toContain("Apply complete!");
});

test("a GitHub App's token is issued when the run starts, however long it has waited", async () => {
  const forge = await scratch.own(startGithubForge({ asApp: true }));
  // Too short a life for the server to use a token twice.
  forge.model.tokenLifeMs = 10 * 60_000;
  const landfall = await install(scratch, forge, { args: ["--workers=1", ...OPERATOR_ARGS] });
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "main.tf": project.source("x") });
  await planned(pull);

  const freeSlot = await occupySlot(scratch, landfall);
  await pull.comment("apply");
  await asOperator(landfall.url).runIn("queued", "apply");
  const gitTokens = [...forge.model.tokens.values()].filter(({ readOnly }) => readOnly);
  expect(gitTokens).not.toEqual([]);
  for (const token of gitTokens) token.expiresAt = 0;
  freeSlot();
  expect(await commentWith(pull, "### Apply at")).toContain("Apply complete!");
});

test("a plan starts, and frees its slot, while a comment ahead of its request waits for the forge", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const landfall = await install(scratch, forge, { args: ["--workers=1", ...OPERATOR_ARGS] });
  const operator = asOperator(landfall.url);
  const freeSlot = await occupySlot(scratch, landfall);
  const pull = await landfall.openPull({ "held/main.tf": "" });
  await operator.runIn("queued", "plan");
  forge.intercept(({ path }) => (path.endsWith("/users") ? { status: 503 } : undefined));
  await pull.comment("plan -d other");
  freeSlot();
  await operator.runIn("planned", "plan", "held");
  expect((await operator.json("/runs?q=held")).runs).toHaveLength(1);
});

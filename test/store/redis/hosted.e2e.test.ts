import { expect, onTestFinished, test } from "vitest";
import { planned, statusBecomes } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { install } from "../../support/installation.ts";
import { watchCommands } from "../../support/newer-redis.ts";
import { startRedis, without } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { withWorkflow } from "../../support/terraform-projects.ts";

/** Hosted services, such as Azure Cache for Redis, keep these to themselves. */
const FORBIDDEN =
  "acl bgrewriteaof bgsave cluster config debug migrate psync replicaof save shutdown slaveof sync";

test("a large plan, its apply, a drift schedule and a search need only what a hosted Redis 6.0 has", async () => {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const forge = await scratch.own(startBitbucketForge());
  const redis = await scratch.own(
    startRedis(scratch.path("redis"), undefined, without(FORBIDDEN.split(" "))),
  );
  const watch = await scratch.own(watchCommands(redis.url));
  const rules = { id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true };
  const repos = [{ ...rules, drift: { schedule: "*/5 * * * * *" } }];
  const landfall = await install(scratch, forge, {
    env: {
      ...redis.env,
      ATLANTIS_ENABLE_DRIFT_DETECTION: "true",
      LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos }),
    },
  });

  const workflow = {
    plan: { steps: [{ run: "head -c 400000 /dev/urandom > noise; cksum noise > sum" }] },
    apply: { steps: [{ run: "cksum noise | cmp - sum" }] },
  };
  const pull = await landfall.openPull({
    "app/main.tf": "",
    "atlantis.yaml": withWorkflow({ dir: "app" }, workflow),
  });
  await planned(pull);
  await pull.comment("atlantis apply");
  await statusBecomes(pull, "apply", "success");
  const { runs } = JSON.parse(await landfall.page("/api/v1/runs?q=app&kind=apply"));
  expect(runs).toMatchObject([{ state: "applied" }]);
  await expect.poll(() => landfall.server().output()).toContain("Started a drift check");

  const { names, newer } = await watch.seen();
  expect(names).toEqual(expect.arrayContaining(["zadd", "xadd", "bzpopmin", "zrevrangebylex"]));
  expect(newer).toEqual([]);
  expect(landfall.server().output()).not.toMatch(/unknown command|minimum Redis version/i);
});

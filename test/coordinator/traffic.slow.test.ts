import { expect, onTestFinished, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { isFinal } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { install } from "../support/installation.ts";
import { startInstantWorker } from "../support/instant-worker.ts";
import { megabytesOf } from "../support/processes.ts";
import { startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const SIZES = [20, 200];
/** About ten. */
const MOST_TIMES = 12;
const HEAP_MB = 192;
const MOST_RESIDENT_MB = 300;

const CASES = {
  "a plan and an apply": { steps: { plan: open, apply } },
  "long outputs": { steps: { plan: open, apply }, outputLength: 40_000 },
  "two servers, locks that are taken on apply, and an approval of an earlier head": {
    steps: { plan: open, push: approveAndPush, apply },
    servers: 2,
    project: { lockMode: "on_apply" },
    rules: { apply_requirements: ["approved"] },
  },
  "an apply on merge": { steps: { plan: open, merge }, rules: { apply_on_merge: true } },
};

test.each(Object.entries(CASES))(
  "ten times the projects move about ten times the bytes through Redis: %s",
  async (_name, { steps, outputLength = 1_000, servers = 1, project, rules }) => {
    const scratch = new Scratch();
    onTestFinished(() => scratch.stop());
    const forge = await scratch.own(startBitbucketForge());
    const redis = await scratch.own(startRedis(scratch.path("redis"), undefined, ["--maxmemory", "256mb"]));
    const env = {
      ...redis.env,
      LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos: [{ id: "/.*/", ...rules }] }),
      NODE_OPTIONS: `--max-old-space-size=${HEAP_MB}`,
    };
    const args = ["--workers=0", "--lock-sweep-interval=0"];
    const sites = await Promise.all(
      Array.from({ length: servers }, () => install(scratch, forge, { args, env })),
    );
    let size = 0;
    const find = () => Array.from({ length: size }, (_, index) => ({ dir: `project-${index}`, ...project }));
    const print = (run) => "".padEnd(outputLength, `  + resource "a" "${run.project.dir}" {}\n`);
    await scratch.own(startInstantWorker(redis.url, { find, print }));
    const bytesSoFar = async () => {
      const stats = await redis.use((client) => client.info("stats"));
      const [sent, received] = ["input", "output"].map((way) =>
        Number(stats.match(`total_net_${way}_bytes:(\\d+)`)[1]),
      );
      return sent + received;
    };

    const moved = Object.fromEntries(Object.keys(steps).map((name) => [name, []]));
    for (size of SIZES) {
      const story = { repo: await sites[0].createRepo(), size };
      for (const [name, step] of Object.entries(steps)) {
        const before = await bytesSoFar();
        await step(story);
        moved[name].push((await bytesSoFar()) - before);
      }
    }
    for (const [name, [few, many]] of Object.entries(moved))
      expect.soft(many / few, name).toBeLessThan(MOST_TIMES);
    for (const { server } of sites) expect(megabytesOf(server().pid, "VmHWM")).toBeLessThan(MOST_RESIDENT_MB);
  },
);

async function open(story) {
  story.pull = await story.repo.openPull({ files: { "README.md": "Changed\n" } });
  await untilPassed(story, "plan");
}

async function approveAndPush(story) {
  await story.pull.review("maintainer", "approve");
  await story.pull.push({ "README.md": "Changed again\n" });
  await untilPassed(story, "plan");
}

async function apply(story) {
  await story.pull.comment("apply");
  await untilPassed(story, "apply");
}

async function merge(story) {
  await story.pull.merge();
  await untilPassed(story, "apply");
}

/** Until each project's status and the combined one have passed, and the comment is finished. */
function untilPassed({ pull, size }, stage: string) {
  const hasPassed = async () => {
    const statuses = Object.entries(await pull.statuses());
    const passed = statuses.filter(
      ([name, { state }]) => name.startsWith(`atlantis/${stage}`) && state === "success",
    );
    return passed.length === size + 1 && (await pull.botComments()).every(isFinal);
  };
  return waitFor(`the ${stage} of ${size} projects`, hasPassed, 300_000);
}

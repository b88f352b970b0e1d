import { randomBytes } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { isFinal } from "../../test/support/conversation.ts";
import { peakMegabytes } from "../../test/support/processes.ts";
import { startRedis } from "../../test/support/redis.ts";
import type { Figure } from "../figures.ts";
import { projectFiles, type Stage, untilPlanned } from "./stage.ts";

const PROJECTS = 4;
const MODULE_BYTES = 90e6;
const PATIENCE_MS = 600_000;

/** Four plans with one module of random bytes, through their post-workflow hooks and applies, under caps on memory. */
export async function largePlans(stage: Stage): Promise<Figure[]> {
  return [...(await measure(stage, "One file", 1)), ...(await measure(stage, "4,500 files", 4_500))];
}

async function measure(stage: Stage, name: string, files: number): Promise<Figure[]> {
  const { scratch } = stage;
  const source = scratch.path("module");
  mkdirSync(source);
  for (let file = 0; file < files; file++)
    writeFileSync(join(source, `${file}.bin`), randomBytes(MODULE_BYTES / files));
  const [ledger, hooked] = [scratch.path("applied"), scratch.path("hooked")];
  const copy = "mkdir -p .terraform/modules; cp -R $SOURCE .terraform/modules/big";
  const compare = (dir: string): string => `diff -r $SOURCE ${dir}/.terraform/modules/big`;
  const rules = {
    repos: [
      {
        id: "/.*/",
        post_workflow_hooks: [{ commands: "plan", run: `${compare("project-3")} && echo >> ${hooked}` }],
      },
    ],
    workflows: {
      default: {
        plan: { steps: [{ run: `if grep -q large main.tf; then ${copy}; fi` }] },
        apply: { steps: [{ run: `${compare(".")} && echo >> ${ledger}` }] },
      },
    },
  };
  const redis = await scratch.own(startRedis(scratch.path("redis"), undefined, ["--maxmemory", "192mb"]));
  const env = {
    ...redis.env,
    SOURCE: source,
    NODE_OPTIONS: "--max-old-space-size=128",
    LANDFALL_SANDBOX_WRITABLE: scratch.dir,
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules),
  };
  const server = await stage.start({ env });
  const info = async (field: string): Promise<number> =>
    Number(new RegExp(`^${field}:(\\d+)`, "m").exec(await redis.use((client) => client.info()))?.[1]) / 1e6;
  const lines = (file: string): number => readFileSync(file, { encoding: "utf8", flag: "a+" }).length;

  const warmUp = await (await stage.createRepo(server)).openPull({ files: projectFiles(1, "small") });
  await untilPlanned(warmUp, 1);
  const [riseSoFar, empty] = [peakMegabytes(server.pid), await info("used_memory")];
  const pull = await (await stage.createRepo(server)).openPull({ files: projectFiles(PROJECTS, "large") });
  await untilPlanned(pull, PROJECTS);
  await waitFor("the hook to see the module", () => lines(hooked) === 1, PATIENCE_MS);
  const stored = (await info("used_memory")) - empty;
  const comments = (await pull.botComments()).length;
  await pull.comment("atlantis apply");
  const isAnswered = async (): Promise<boolean> => (await pull.botComments()).slice(comments).some(isFinal);
  await waitFor("the applies", isAnswered, PATIENCE_MS);
  const [rise, peak] = [riseSoFar(), (await info("used_memory_peak")) - empty];
  const isFreed = async (): Promise<boolean> =>
    (await redis.use((client) => client.keys("*chunk*"))).length === 0;
  await waitFor("the chunks to be freed", isFreed);
  await server.stop();
  return [
    {
      title: `${name}: applies that got the module`,
      value: lines(ledger),
      unit: "",
      target: { least: PROJECTS },
    },
    { title: `${name}: the server's peak rises by`, value: rise, unit: "MB", target: { most: 200 } },
    { title: `${name}: the plans take in Redis`, value: stored, unit: "MB", target: { most: 120 } },
    { title: `${name}: Redis's peak rises by`, value: peak, unit: "MB", target: { most: 150 } },
  ];
}

import { setTimeout as sleep } from "node:timers/promises";
import { type RunningLandfall, startLandfall } from "../../scripts/lib/landfall.ts";
import { terraformEnvironment } from "../../scripts/lib/tools.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { isFinal } from "../../test/support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../test/support/forges/bitbucket/forge.ts";
import type { BitbucketRepo } from "../../test/support/forges/bitbucket/repo-driver.ts";
import type { TestPull } from "../../test/support/forges/types.ts";
import type { Scratch } from "../../test/support/scratch.ts";
import { secondsOf } from "../figures.ts";
import { startGitBackend } from "../git-backend.ts";
import { profiling } from "../profiling.ts";

const PATIENCE_MS = 600_000;

type Files = Record<string, string>;

interface Start {
  command?: "server" | "worker";
  /** A shell command that stands in for Terraform, whose own time would hide Landfall's. Null for the real one. */
  plan?: string | null;
  dataDir?: string;
  args?: string[];
  env?: Record<string, string>;
}

/** A forge, and Landfall processes that are wired to it. */
export class Stage {
  readonly scratch: Scratch;
  readonly forge: BitbucketForge;
  readonly #profileDir: string | undefined;

  static async set(scratch: Scratch, profileDir: string | undefined): Promise<Stage> {
    const { gitBackend } = await scratch.own(startGitBackend());
    return new Stage(scratch, await scratch.own(startBitbucketForge({ gitBackend })), profileDir);
  }

  private constructor(scratch: Scratch, forge: BitbucketForge, profileDir: string | undefined) {
    this.scratch = scratch;
    this.forge = forge;
    this.#profileDir = profileDir;
  }

  start({ command = "server", plan = "echo planned", ...start }: Start = {}): Promise<RunningLandfall> {
    const env = {
      ...terraformEnvironment(this.scratch.path("terraform")),
      ...this.forge.env,
      LANDFALL_DATA_DIR: start.dataDir ?? this.scratch.path("data"),
      LANDFALL_REPO_ALLOWLIST: "127.0.0.1/*",
      LANDFALL_REPO_CONFIG_JSON: JSON.stringify({
        workflows: plan === null ? {} : { default: { plan: { steps: [{ run: plan }] } } },
      }),
      ...start.env,
    };
    const wrapper = profiling(this.#profileDir);
    return this.scratch.own(startLandfall({ command, args: start.args ?? [], env, wrapper }));
  }

  createRepo(
    { url }: { url: string },
    files: Files = { "README.md": "Infrastructure\n" },
  ): Promise<BitbucketRepo> {
    return this.forge.createRepo({ files, webhookUrl: `${url}/events` });
  }
}

/** A file in each of `count` projects. */
export function projectFiles(count: number, value: string, first = 0): Files {
  const paths = Array.from({ length: count }, (_, index) => `project-${first + index}/main.tf`);
  return Object.fromEntries(paths.map((path) => [path, `# ${value}\n`]));
}

/** Opens pull requests of one project each. The result sends their webhooks, and waits for their plans. */
export async function prepareBacklog(repo: BitbucketRepo, count: number): Promise<() => Promise<void>> {
  const pulls: TestPull[] = [];
  const changes = Array.from({ length: count }, (_, index) => projectFiles(1, "changed", index));
  const send = await repo.holdWebhooks(async () => pulls.push(...(await repo.openPulls(changes))));
  return async () => {
    await send();
    for (const pull of pulls) await untilPlanned(pull, 1);
  };
}

/** Until the head has its finished comment, and the passed status of each project and of the whole. */
export async function untilPlanned(pull: TestPull, projects: number): Promise<void> {
  const isPlanned = async (): Promise<boolean> => {
    const plans = Object.entries(await pull.statuses()).filter(([name]) => name.startsWith("atlantis/plan"));
    const comment = (await pull.botComments()).at(-1);
    if (comment && isFinal(comment) && plans.some(([, { state }]) => state === "failure"))
      throw new Error(`A plan failed:\n${comment.text}`);
    const passed = plans.filter(([, { state }]) => state === "success");
    return passed.length === projects + 1 && comment !== undefined && isFinal(comment);
  };
  await waitFor(`the plan of ${pull.url}`, isPlanned, PATIENCE_MS);
}

/** The slowest answer to /healthz, in seconds, until `work` has ended. */
export async function longestStall(
  { url }: RunningLandfall,
  work: Promise<unknown>,
  everyMs: number,
): Promise<number> {
  const hasEnded = Promise.allSettled([work]).then(() => true);
  let longest = 0;
  do longest = Math.max(longest, await secondsOf(async () => (await fetch(`${url}/healthz`)).text()));
  while (!(await Promise.race([hasEnded, sleep(everyMs, false)])));
  return longest;
}

import { mkdir, rm, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { startAtlantis } from "../../scripts/lib/atlantis.ts";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { isFinal } from "../../test/support/conversation.ts";
import type { TestPull, TestRepo } from "../../test/support/forges/types.ts";
import { profiling } from "../profiling.ts";
import { type Fixture, terraform } from "./fixture.ts";
import {
  changeOf,
  type Files,
  projectDirs,
  projectSource,
  repositoryOf,
  type Workload,
} from "./workloads.ts";

const TIMEOUT_MS = 300_000;
const PLANS_AT_ONCE = 2;
const PLAN_FILE = "default.tfplan";
const PLAN = ["plan", `-out=${PLAN_FILE}`];
const SCRIPTS = [
  "terraform init -input=false -no-color",
  'terraform plan -input=false -no-color -out "$PLANFILE"',
];

/** Changes the pushed projects to hold the value, and returns the milliseconds until they are planned. */
export type TimedPush = (value: string) => Promise<number>;

interface Server {
  url: string;
  /** How many plan statuses it gives a head, with the combined one. */
  statuses: number;
  /** Pushes the files, and returns the function that sends the webhook. */
  push(repo: TestRepo, pull: TestPull, files: Files): Promise<() => Promise<void>>;
}

export const SIDES = { bare, terraform: terraformAlone, landfall, atlantis } satisfies Record<
  string,
  (fixture: Fixture, workload: Workload) => Promise<TimedPush>
>;

/** `terraform plan` alone, in directories that are already initialised. */
async function bare(fixture: Fixture, workload: Workload): Promise<TimedPush> {
  const root = fixture.scratch.path("bare");
  for (const dir of await writeProjects(root, fixture, workload, ""))
    await terraform(fixture.env, dir, "init");
  return async (value) =>
    timeInEach(await writeProjects(root, fixture, workload, value), fixture.env, [PLAN]);
}

/** The three commands that a plan needs, in new directories. The provider is in a plugin cache, and is not checked. */
async function terraformAlone(fixture: Fixture, workload: Workload): Promise<TimedPush> {
  const [root, cache] = [fixture.scratch.path("alone"), fixture.scratch.path("cache")];
  await mkdir(cache);
  const env = {
    ...fixture.env,
    TF_PLUGIN_CACHE_DIR: cache,
    TF_PLUGIN_CACHE_MAY_BREAK_DEPENDENCY_LOCK_FILE: "1",
  };
  for (const dir of await writeProjects(root, fixture, workload, "")) await terraform(env, dir, "init");
  return async (value) => {
    await rm(root, { recursive: true });
    const commands = [["init"], PLAN, ["show", "-json", PLAN_FILE]];
    return timeInEach(await writeProjects(root, fixture, workload, value), env, commands);
  };
}

/** Writes the projects that a push changes, and returns their directories. */
async function writeProjects(
  root: string,
  { template, lockFile }: Fixture,
  { pushed }: Workload,
  value: string,
): Promise<string[]> {
  for (const name of projectDirs(pushed)) {
    await mkdir(join(root, name), { recursive: true });
    await writeFile(join(root, name, "main.tf"), projectSource(template, name, value));
    if (lockFile !== null) await writeFile(join(root, name, ".terraform.lock.hcl"), lockFile);
  }
  return projectDirs(pushed).map((name) => join(root, name));
}

async function timeInEach(dirs: string[], env: Fixture["env"], commands: string[][]): Promise<number> {
  const waiting = dirs.values();
  const runRemaining = async (): Promise<void> => {
    for (const dir of waiting) for (const args of commands) await terraform(env, dir, ...args);
  };
  const start = performance.now();
  await Promise.all(Array.from({ length: PLANS_AT_ONCE }, runRemaining));
  return performance.now() - start;
}

async function landfall(fixture: Fixture, workload: Workload): Promise<TimedPush> {
  const { scratch, forge, caFile } = fixture;
  const args = ["--repo-allowlist=127.0.0.1/*", "--ca-bundle", caFile, "--data-dir", scratch.path("data")];
  // Each run gets a copy of the config files in the home directory, so that of whoever measures must not count.
  const home = scratch.path("home");
  await mkdir(home);
  const env = { ...fixture.env, ...forge.env, HOME: home };
  const wrapper = profiling(fixture.variant.profile);
  const { url } = await scratch.own(
    startLandfall({ command: "server", args: [...args, ...workflowFlags(workload)], env, wrapper }),
  );
  return pushesTo(fixture, workload, {
    url,
    statuses: workload.projects + 1,
    push: (repo, pull, files) => repo.holdWebhooks(() => pull.push(files)),
  });
}

async function atlantis(fixture: Fixture, workload: Workload): Promise<TimedPush> {
  const { scratch, forge, caFile } = fixture;
  const settings = Object.entries(forge.env).map(([name, value]) => [
    name.replace("LANDFALL", "ATLANTIS"),
    value,
  ]);
  const env = {
    ...fixture.env,
    ...Object.fromEntries(settings),
    SSL_CERT_FILE: caFile,
    GIT_SSL_CAINFO: caFile,
  };
  const args = ["--repo-whitelist=127.0.0.1/*", ...workflowFlags(workload)];
  const { url } = await scratch.own(startAtlantis({ home: scratch.path("home"), env, args }));
  return pushesTo(fixture, workload, {
    url,
    statuses: 1,
    // This release knows no webhook for a push, so it is told that the pull request was opened.
    async push(repo, pull, files) {
      await repo.dropWebhooks(() => pull.push(files).then(() => pull.close()));
      return repo.holdWebhooks(() => pull.reopen());
    },
  });
}

/** Both servers take the same. */
function workflowFlags({ isScripted }: Workload): string[] {
  const workflows = { scripts: { plan: { steps: SCRIPTS.map((run) => ({ run })) } } };
  const config = { repos: [{ id: "/.*/", workflow: "scripts" }], workflows };
  return isScripted ? [`--repo-config-json=${JSON.stringify(config)}`] : [];
}

/** The clock starts when the push is on the forge and its webhook leaves. */
async function pushesTo(
  { forge, template, lockFile, variant: { behind } }: Fixture,
  workload: Workload,
  { url, statuses, push }: Server,
): Promise<TimedPush> {
  const { projects, pushed } = workload;
  const files = repositoryOf(workload, template, lockFile);
  const repo = await forge.createRepo({ files, webhookUrl: `${url}/events` });
  const pull = await repo.openPull({ files: changeOf(projects, template, "opened") });
  await untilPlanned(forge, pull, { value: "opened", projects, statuses });
  if (behind) await repo.dropWebhooks(() => repo.push("main", { "README.md": "Landed\n" }));
  return async (value) => {
    const sendWebhook = await push(repo, pull, changeOf(pushed, template, value));
    const start = performance.now();
    await sendWebhook();
    await untilPlanned(forge, pull, { value, projects: pushed, statuses });
    return performance.now() - start;
  };
}

/** Until a finished comment shows the value, for that many projects, and the head's plan statuses have all passed. */
async function untilPlanned(
  forge: Fixture["forge"],
  pull: TestPull,
  { value, projects, statuses }: { value: string; projects: number; statuses: number },
): Promise<void> {
  // Polling would take processor time from the side that is measured.
  for (const timeout = AbortSignal.timeout(TIMEOUT_MS); ; await forge.nextAnswer(timeout)) {
    const posted = await pull.statuses();
    const plans = Object.entries(posted).filter(([name]) => name.startsWith("atlantis/plan"));
    if (plans.some(([, { state }]) => state === "failure")) break;
    if (!posted["atlantis/plan"] || plans.length < statuses) continue;
    if (plans.some(([, { state }]) => state !== "success")) continue;
    const comments = (await pull.botComments()).filter(isFinal);
    // Landfall shows a diff that projects share only once, and has a row for each.
    const covers = (text: string): boolean =>
      [`"${value}"`, "[Planned]"].some((mark) => text.split(mark).length > projects);
    if (comments.some(({ text }) => text.includes(`"${value}"`) && covers(text))) return;
  }
  throw new Error(
    `The push was not planned. The last comment is:\n${(await pull.botComments()).at(-1)?.text}`,
  );
}

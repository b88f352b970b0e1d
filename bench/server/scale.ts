import type { RunningLandfall } from "../../scripts/lib/landfall.ts";
import type { BitbucketRepo } from "../../test/support/forges/bitbucket/repo-driver.ts";
import type { TestPull } from "../../test/support/forges/types.ts";
import { processorSeconds } from "../../test/support/processes.ts";
import { type Figure, median, secondsOf } from "../figures.ts";
import { prepareBacklog, projectFiles, type Stage, untilPlanned } from "./stage.ts";

/** About ten: a fifth more is within what two runs of the same size differ by. */
export const TARGET = { most: 12 };

/** Sets up work of a size, and returns the function that does it. */
export type Prepare = (server: RunningLandfall, size: number) => Promise<() => Promise<void>>;

/** One pull request that changes every project, in the default workflow. */
export function projects(stage: Stage): Promise<Figure[]> {
  return tenfold(stage, "projects", { size: 20, rounds: 3, plan: null }, changeAll(stage));
}

/** The same with a script. */
export function scripted(stage: Stage): Promise<Figure[]> {
  return tenfold(stage, "projects", { size: 20, rounds: 3 }, changeAll(stage));
}

export function changeAll(stage: Stage): Prepare {
  return async (server, size) =>
    preparePull(await stage.createRepo(server, projectFiles(size, "first")), size);
}

/** Pull requests of one repository, which all stay open and keep their locks. */
export function pulls(stage: Stage): Promise<Figure[]> {
  return tenfold(stage, "open pull requests", { size: 100, rounds: 1 }, async (server, size) =>
    prepareBacklog(await stage.createRepo(server), size),
  );
}

/** A change to one of the projects that atlantis.yaml lists. */
export function configured(stage: Stage): Promise<Figure[]> {
  return tenfold(stage, "configured projects", { size: 500, rounds: 3 }, async (server, size) => {
    const entry = (_: unknown, index: number): string =>
      `  - name: name-${index}\n    dir: project-${index}\n    autoplan:\n      when_modified: ["*.tf", "../modules/**"]\n`;
    const config = `version: 3\nprojects:\n${Array.from({ length: size }, entry).join("")}`;
    const repo = await stage.createRepo(server, { ...projectFiles(size, "first"), "atlantis.yaml": config });
    return preparePull(repo, 1);
  });
}

async function preparePull(repo: BitbucketRepo, changed: number): Promise<() => Promise<void>> {
  const opened: TestPull[] = [];
  const files = projectFiles(changed, "changed");
  const send = await repo.holdWebhooks(async () => opened.push(await repo.openPull({ files })));
  return async () => {
    await send();
    for (const pull of opened) await untilPlanned(pull, changed);
  };
}

async function tenfold(
  stage: Stage,
  what: string,
  { size, rounds, plan }: { size: number; rounds: number; plan?: null },
  prepare: Prepare,
): Promise<Figure[]> {
  const server = await stage.start({ plan });
  const cost = async (count: number): Promise<{ wait: number; processor: number }> => {
    const work = await prepare(server, count);
    const before = processorSeconds(server.pid);
    return { wait: await secondsOf(work), processor: processorSeconds(server.pid) - before };
  };
  // A cold server would make the small side look dear, and so the ratio look good.
  await cost(size);
  const pairs = [];
  for (let round = 0; round < rounds; round++)
    pairs.push({ few: await cost(size), many: await cost(size * 10) });

  const figures: Figure[] = [];
  for (const [kind, title] of [
    ["wait", "Wait"],
    ["processor", "Server's processor time"],
  ] as const) {
    const ratio = median(pairs.map(({ few, many }) => many[kind] / few[kind]));
    figures.push(
      { title: `${title}, ${size} ${what}`, value: median(pairs.map(({ few }) => few[kind])), unit: "s" },
      {
        title: `${title}, ${size * 10} ${what}`,
        value: median(pairs.map(({ many }) => many[kind])),
        unit: "s",
      },
      { title: `${title}, ratio`, value: ratio, unit: "times", target: TARGET },
    );
  }
  return figures;
}

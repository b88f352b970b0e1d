import { existsSync, mkdirSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { gitEnvironment } from "../../../scripts/lib/git.ts";
import { localExecutor } from "../../../src/worker/executor/executor.ts";
import { CachedCheckouts } from "../../../src/worker/git/cached-checkouts.ts";
import { checkOut } from "../../../src/worker/git/checkout.ts";
import { shell } from "../../support/forges/plain-git.ts";
import { Scratch } from "../../support/scratch.ts";
import { setUp } from "./setup.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const BRANCH = "git symbolic-ref HEAD; git rev-parse --symbolic-full-name @{upstream}; git status --short";

async function withBranch(path?: string) {
  const world = await setUp(scratch, path);
  const base = world.forge.in("team/infra", "echo >a; commit; git tag -am One v1");
  const head = world.forge.in("team/infra", "git switch -qc feature; echo >b; commit");
  const lines = async (options: Parameters<typeof world.open>[0], script: string) =>
    shell((await world.open(options)).root, script).split("\n");
  return { ...world, base, head, lines };
}

test.each([
  ["pinned", gitEnvironment.PATH],
  ["system's", process.env.PATH],
])("with branch, a step is on the head branch and has the tags, with the %s git", async (_name, path) => {
  const { lines, base, head } = await withBranch(path);
  expect(
    await lines(
      { branch: "feature", strategy: "branch" },
      `${BRANCH}; git rev-parse @{u} origin/main; git describe --abbrev=0`,
    ),
  ).toEqual(["refs/heads/feature", "refs/remotes/origin/feature", head, base, "v1"]);
});

test("with merge, a step is on the target branch, and the head is the second parent", async () => {
  const { forge, lines, base, head } = await withBranch();
  expect(
    await lines(
      { branch: "feature" },
      `${BRANCH}; git rev-parse @^1 @^2 source/feature origin/main; git remote get-url source`,
    ),
  ).toEqual([
    "refs/heads/main",
    "refs/remotes/origin/main",
    base,
    head,
    head,
    base,
    `${forge.url}/team/infra.git`,
  ]);
});

test("a fork's branch with the target branch's name is kept apart from it", async () => {
  const { forge, lines, base, head } = await withBranch();
  forge.in("team/infra", "git update-ref refs/pull/1/head feature");
  expect(
    await lines(
      { fork: true, strategy: "branch" },
      `${BRANCH}; git rev-parse @ origin/main; git remote get-url source`,
    ),
  ).toEqual(["refs/heads/main", "refs/remotes/source/main", head, base, `${forge.url}/someone/infra.git`]);
});

test("a tag named HEAD is only a tag", async () => {
  const { forge, lines, head } = await withBranch();
  forge.in("team/infra", "git update-ref refs/tags/HEAD main");
  const script = "ls; git rev-parse refs/heads/feature";
  expect(await lines({ branch: "feature", strategy: "branch" }, script)).toEqual(["a", "b", head]);
});

test("an API run is on no branch", async () => {
  const { lines } = await withBranch();
  expect(
    await lines({ kind: "ref", strategy: "branch" }, "git rev-parse --abbrev-ref @; git describe"),
  ).toEqual(["HEAD", "v1"]);
});

test.each(["--force", "a=b/$(id);'\"é", "HEAD", "@", "v1"])(
  "the branch %s is only a name",
  async (branch) => {
    const { forge, open, head } = await withBranch();
    shell(forge.in("team/infra", "pwd"), 'git update-ref "refs/heads/$NAME" feature', { NAME: branch });
    const { root } = await open({ branch, strategy: "branch" });
    const script =
      'git symbolic-ref HEAD; git rev-parse "refs/heads/$NAME"; git config "branch.$NAME.merge"; ls';
    expect(shell(root, script, { NAME: branch }).split("\n")).toEqual([
      `refs/heads/${branch}`,
      head,
      `refs/heads/${branch}`,
      "a",
      "b",
    ]);
  },
);

test("tags follow the forge, though the mirror has both commits and a crash left lock files", async () => {
  const { forge, lines, read, base, head } = await withBranch();
  forge.in("team/infra", "git tag moved main; git tag nested/name main");
  const { mirror } = await read({ branch: "feature" });
  shell(mirror.dir, "git pack-refs --all; touch packed-refs.lock refs/tags/moved.lock");
  forge.in("team/infra", "git tag -d v1 nested/name; git tag -f moved feature; git tag nested main");
  expect(await lines({ branch: "feature" }, "git tag --format='%(refname:short) %(objectname)'")).toEqual([
    `moved ${head}`,
    `nested ${base}`,
  ]);
});

test("a repository with neither submodules nor LFS asks only for its own refs", async () => {
  const { forge, open, server } = await withBranch();
  await open({ branch: "feature" });
  forge.requests.length = 0;
  await open({ branch: "feature" });
  expect(forge.requests.map(({ path }) => path)).toEqual([
    "/team/infra.git/info/refs",
    "/team/infra.git/git-upload-pack",
  ]);
  expect(server.asked).toEqual([]);
});

test("a cached .git gets each checkout's own refs, and the tags as they are now", async () => {
  const { forge, read } = await withBranch();
  const cache = new CachedCheckouts(scratch.path("data"), pino({ enabled: false }));
  const clones = [];
  async function after(change: string) {
    const head = forge.in("team/infra", `(${change}) >/dev/null; echo >>b; commit`);
    const { mirror, job, base } = await read({ branch: "feature" });
    const target = {
      root: scratch.path("checkout"),
      scratchDir: scratch.path("run"),
      executor: localExecutor(),
    };
    mkdirSync(target.scratchDir);
    await checkOut(mirror, job, base, target, cache);
    clones.push(existsSync(join(target.scratchDir, "clone")));
    expect(shell(target.root, `${BRANCH}; git rev-parse @^2 source/feature`)).toBe(
      ["refs/heads/main", "refs/remotes/origin/main", head, head].join("\n"),
    );
    return shell(target.root, "git tag --format='%(refname:short) %(subject)'");
  }
  expect(await after("true")).toBe("v1 One");
  expect(await after("true")).toBe("v1 One");
  expect(await after("git tag -fam Moved v1")).toBe("v1 Moved");
  expect(await after("git update-ref refs/tags/v2 v1; git tag -d v1")).toBe("v2 Moved");
  expect(await after("git tag -d v2")).toBe("");
  expect(clones).toEqual([true, false, true, true, true]);
});

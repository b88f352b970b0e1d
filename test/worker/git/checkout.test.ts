import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, mkdtempSync, statSync } from "node:fs";
import { join } from "node:path";
import { setTimeout as sleep } from "node:timers/promises";
import { pino } from "pino";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { git, gitEnvironment } from "../../../scripts/lib/git.ts";
import { createWorkingCopy } from "../../../scripts/lib/working-copy.ts";
import { localExecutor } from "../../../src/worker/executor/executor.ts";
import { CachedCheckouts, removeCheckout } from "../../../src/worker/git/cached-checkouts.ts";
import { checkOut } from "../../../src/worker/git/checkout.ts";
import { Mirror } from "../../../src/worker/git/mirror.ts";
import { Scratch } from "../../support/scratch.ts";
import { NO_REMOTES } from "./setup.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const shell = (cwd, script) =>
  execFileSync("sh", ["-ec", script], { cwd, env: gitEnvironment, encoding: "utf8" });
/** Every name, kind, mode, link and content, with the index as git lists it. */
const snapshot = (root) =>
  shell(
    root,
    `find . -printf '%p %y %m %n %l\\n' | sort; find . -type f ! -path ./.git/index | sort | xargs cksum; git ls-files -sv`,
  );

/** Nothing listens there, so a checkout that asked the forge would fail. */
const FORGE_URL = "http://127.0.0.1:1/x.git";

async function repository(format = "sha1", path = gitEnvironment.PATH) {
  const dir = scratch.path("mirror");
  mkdirSync(dir);
  await git(dir, "init", "--bare", `--object-format=${format}`);
  const copy = await createWorkingCopy(scratch.dir);
  // Unlike a worker's mirror this one has a branch, which a clone gets with the tags.
  const fetchTags = () => git(dir, "for-each-ref");
  const mirror = new Mirror(dir, { path }, { ...NO_REMOTES, fetchTags });
  const dataDir = scratch.path("data");
  const cache = new CachedCheckouts(dataDir, pino({ enabled: false }));
  const jobFor = (head) => ({
    checkoutStrategy: "branch",
    run: { subject: { kind: "pull" }, revision: { head, headBranch: "feature", baseBranch: "main" } },
    git: { base: { url: FORGE_URL }, head: { url: FORGE_URL } },
  });
  const open = (head, from, executor = localExecutor(), root = scratch.path("checkout")) =>
    checkOut(mirror, jobFor(head), head, { root, scratchDir: scratch.path("run"), executor }, from);
  return {
    dir,
    dataDir,
    cache,
    open,
    commit: (files) => copy.push({ remote: dir, branch: "main" }, files),
  };
}

const FILES = {
  "0-untouched": "same",
  ".gitignore": "ignored*\n",
  ...Object.fromEntries(
    ["a", "b", "c", "d", "e", "f"].flatMap((dir) => [
      [`${dir}/one`, "1"],
      [`${dir}/two`, "2"],
    ]),
  ),
  link: { symlink: "a/one" },
  // Enough for the clock to move on between the first file and the index.
  ...Object.fromEntries(Array.from({ length: 500 }, (_, index) => [`z/${index}`, ""])),
};

test("a reused tree cannot be told from a fresh one, whatever the last run did in it", async () => {
  const { cache, open, commit } = await repository();
  const outside = scratch.path("outside");
  const first = await open(await commit(FILES), cache);
  const before = statSync(join(first.root, "0-untouched"));
  shell(
    first.root,
    `git config core.fsmonitor false; echo 'exit 1' > .git/hooks/post-checkout; echo '*' > .git/info/exclude
    git update-index --skip-worktree a/one; git update-index --assume-unchanged a/two; echo 3 > a/one; echo 4 > a/two
    cp -p b/one ignored; printf 9 > b/one; touch -r ignored b/one; chmod 600 b/two
    git init -q c; git init -q nested; mkfifo c/pipe; mkdir -p c/empty/deeper; echo '* text eol=crlf' > .gitattributes
    mv d ${outside}; ln -s ${outside} d; chmod 700 e; ln -sf b/one link; ln f/one ${outside}/hard; rm f/two; mkdir f/two`,
  );
  first.moveToCache();
  expect(existsSync(first.root)).toBe(false);

  const head = await commit({ "c/two": null, "f/three": "3\n", "z/1": "changed" });
  const second = await open(head, cache);
  expect(statSync(join(second.root, "0-untouched"))).toMatchObject({
    ino: before.ino,
    ctimeMs: before.ctimeMs,
  });
  expect(snapshot(second.root)).toBe(snapshot((await open(head)).root));
  expect(await second.differences()).toEqual({ written: [], deleted: [] });
  expect(shell(outside, "ls")).toBe("hard\none\ntwo\n");
});

test("a command's next project gets the same checkout without git, unless the last run touched a file", async () => {
  const { cache, open, commit } = await repository();
  const head = await commit(FILES);
  const fresh = snapshot((await open(head)).root);
  const started = [];
  const local = localExecutor();
  const executor = {
    ...local,
    outputOf: (command) => {
      started.push(command.argv);
      return local.outputOf(command);
    },
  };
  const openAfter = async (checkout, script) => {
    shell(checkout.root, script);
    checkout.moveToCache();
    started.length = 0;
    const next = await open(head, cache, executor);
    expect(snapshot(next.root)).toBe(fresh);
    return next;
  };
  let checkout = await open(head, cache);
  for (const script of [
    "rm a/one",
    "echo 3 > a/two",
    "rm -r b",
    "chmod 700 c",
    "chmod 700 .",
    "mv a t; mv b a; mv t b",
    String.raw`touch "$(printf 'a/y\377.tf')" "$(printf 'a/y\357\277\275.tf')"`,
  ]) {
    checkout = await openAfter(checkout, script);
    expect(started.flat()).toContain("read-tree");
  }
  // A file that git wrote in the clock's last tick counts as touched.
  for (let tries = 0; tries < 20 && started.length > 0; tries++)
    checkout = await openAfter(checkout, "touch a/plan; git update-ref -d refs/remotes/origin/main");
  expect(started).toEqual([]);
  for (const script of [
    "true",
    "touch .git/hooks/pre-commit",
    "git config a.b c",
    "chmod 700 .git/refs",
    "rm .git/index; mkdir .git/index",
    `ln .git/config ${scratch.path("link")}`,
    `d=${scratch.path("moved")}; mv .git $d; ln -s $d .git`,
  ])
    checkout = await openAfter(checkout, script);
});

test("what a run has added to a small checkout is what git would list", async () => {
  const { open, commit } = await repository();
  const checkout = await open(await commit(FILES));
  shell(
    checkout.root,
    "touch ignored a/new; mkdir -p b/empty c/new/deep; touch c/new/deep/x; ln -s a d/link; git init -q e",
  );
  const byGit = shell(checkout.root, "git ls-files --others --directory").trim().split("\n");
  expect(await checkout.differences()).toEqual({ written: byGit, deleted: [] });
  shell(checkout.root, "echo 9 > 9; mv 9 f/one; mv a t; mv f a; mv t f");
  expect((await checkout.differences()).written).toContain("a/one");
});

test("a cached checkout that has waited is made whole again", async () => {
  const { cache, dataDir, open, commit } = await repository();
  const head = await commit(FILES);
  (await open(head, cache)).moveToCache();
  await sleep(600);
  shell(dataDir, "rm cached-checkouts/*/0-untouched");
  expect(shell((await open(head, cache)).root, "cat 0-untouched")).toBe("same");
});

test("a tree is not reused under other attributes", async () => {
  const { cache, open, commit } = await repository();
  (await open(await commit({ ...FILES, "0-lines": "a\n" }), cache)).moveToCache();
  const { root } = await open(await commit({ ".gitattributes": "0-lines text eol=crlf\n" }), cache);
  expect(shell(root, "cat 0-lines")).toBe("a\r\n");
});

test("a change that a step hides from git's index is still a difference", async () => {
  const { open, commit } = await repository();
  const checkout = await open(await commit({ one: "1", two: "2" }));
  shell(
    checkout.root,
    "git update-index --assume-unchanged one; printf 3 > one; touch new; git add new; git rm -q two",
  );
  expect(await checkout.differences()).toEqual({ written: ["new", "one"], deleted: ["two"] });
});

test("cached checkouts are pruned, and one that has vanished is done without", async () => {
  const { cache, dataDir, open, commit } = await repository();
  const head = await commit({ one: "1" });
  (await open(head, cache)).moveToCache();
  await cache.dropUnusedSince(Date.now() - 60_000);
  expect(shell(dataDir, "ls cached-checkouts")).not.toBe("");
  shell(dataDir, "rm -r cached-checkouts");
  const second = await open(head, cache);
  expect(shell(second.root, "cat one")).toBe("1");
  second.moveToCache();
  await cache.dropUnusedSince(Date.now() + 1);
  expect(shell(dataDir, "ls cached-checkouts")).toBe("");
});

test("a tree that cannot be cleaned is removed, with the plan in it", async () => {
  const { cache, dataDir, open, commit } = await repository();
  const checkout = await open(await commit({ one: "1" }), cache);
  shell(checkout.root, `touch plan "$(printf 'caf\\351')"`);
  checkout.moveToCache();
  await expect.poll(() => shell(dataDir, "find cached-checkouts -name plan")).toBe("");
});

test("a checkout has the remote and the target branch, and only the executor starts git in it", async () => {
  const { open, commit } = await repository();
  const head = await commit({ one: "1" });
  const checkout = await open(head);
  expect(shell(checkout.root, "git remote get-url origin; git rev-parse HEAD origin/main")).toBe(
    `${FORGE_URL}\n${head}\n${head}\n`,
  );

  let isAllowed = true;
  const executor = {
    ...localExecutor(),
    outputOf: (command) =>
      isAllowed ? localExecutor().outputOf(command) : Promise.reject(new Error("refused")),
  };
  const { root, differences, untracked } = await open(head, undefined, executor);
  isAllowed = false;
  shell(root, "touch *");
  for (const work of [differences, untracked, () => open(head, undefined, executor)])
    await expect(work()).rejects.toThrow("refused");
});

test.each([
  ["pinned", gitEnvironment.PATH],
  ["system's", process.env.PATH],
])("a SHA-256 repository is checked out with the %s git", async (_name, path) => {
  const { dir, open } = await repository("sha256", path);
  const tree = shell(
    dir,
    `printf '100644 blob %s\\tone\\n' $(printf 1 | git hash-object -w --stdin) | git mktree`,
  );
  const { root } = await open(await git(dir, "commit-tree", "-m", "One", tree.trim()));
  expect(shell(root, "git status --short; git log --format=%s; cat one")).toBe("One\n1");
});

test.runIf(existsSync("/dev/shm"))(
  "a checkout on tmpfs, where a write can leave no trace, is not cached",
  async () => {
    const { cache, open, commit } = await repository();
    const head = await commit({ one: "1" });
    const root = mkdtempSync("/dev/shm/landfall-test-");
    onTestFinished(() => removeCheckout(root));
    expect((await open(head, cache, undefined, root)).moveToCache).toBeUndefined();
    expect((await open(head, cache)).moveToCache).toBeDefined();
  },
);

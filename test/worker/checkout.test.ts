import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync, statSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { git, gitEnvironment } from "../../scripts/lib/git.ts";
import { createWorkingCopy } from "../../scripts/lib/working-copy.ts";
import { checkOut, prepareSpare } from "../../src/worker/checkout/checkout.ts";
import { Mirror } from "../../src/worker/checkout/mirror.ts";
import { SpareTrees } from "../../src/worker/checkout/spare-trees.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const shell = (cwd, script) =>
  execFileSync("sh", ["-ec", script], { cwd, env: gitEnvironment, encoding: "utf8" });
/** Every name, kind, mode, link and content, with the index as git lists it. */
const picture = (root) =>
  shell(
    root,
    `find . -printf '%p %y %m %n %l\\n' | sort; find . -type f ! -path ./.git/index | sort | xargs cksum; git ls-files -sv`,
  );

async function repository(format = "sha1") {
  const dir = scratch.path("mirror");
  mkdirSync(dir);
  await git(dir, "init", "--bare", `--object-format=${format}`);
  const copy = await createWorkingCopy(scratch.dir);
  const mirror = new Mirror(dir, { path: gitEnvironment.PATH });
  const dataDir = scratch.path("data");
  const spares = new SpareTrees(dataDir, pino({ enabled: false }));
  const jobFor = (head) => ({
    checkoutStrategy: "branch",
    run: { pull: { head, baseBranch: "main" } },
    git: { base: { url: "x" } },
  });
  const open = (head, pool) => checkOut(mirror, jobFor(head), head, scratch.path("checkout"), pool);
  const prepare = (head) => prepareSpare(mirror, jobFor(head), head, spares);
  return {
    dir,
    dataDir,
    spares,
    open,
    prepare,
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
  const { spares, open, commit } = await repository();
  const outside = scratch.path("outside");
  const first = await open(await commit(FILES), spares);
  const before = statSync(join(first.root, "0-untouched"));
  shell(
    first.root,
    `git config core.fsmonitor false; echo 'exit 1' > .git/hooks/post-checkout; echo '*' > .git/info/exclude
    git update-index --skip-worktree a/one; git update-index --assume-unchanged a/two; echo 3 > a/one; echo 4 > a/two
    cp -p b/one ignored; printf 9 > b/one; touch -r ignored b/one; chmod 600 b/two
    git init -q c; git init -q nested; mkfifo c/pipe; mkdir -p c/empty/deeper; echo '* text eol=crlf' > .gitattributes
    mv d ${outside}; ln -s ${outside} d; chmod 700 e .; ln -sf b/one link; ln f/one ${outside}/hard; rm f/two; mkdir f/two`,
  );
  await first.retire();
  expect(existsSync(first.root)).toBe(false);

  const head = await commit({ "c/two": null, "f/three": "3\n", "z/1": "changed" });
  const second = await open(head, spares);
  expect(statSync(join(second.root, "0-untouched"))).toMatchObject({
    ino: before.ino,
    ctimeMs: before.ctimeMs,
  });
  expect(picture(second.root)).toBe(picture((await open(head)).root));
  expect(await second.differences()).toEqual({ written: [], deleted: [] });
  expect(shell(outside, "ls")).toBe("hard\none\ntwo\n");
});

test("a tree that was prepared for one commit serves that commit, or any other", async () => {
  const { spares, open, prepare, commit } = await repository();
  const first = await commit(FILES);
  const second = await commit({ "c/two": null, "f/three": "3\n", "z/1": "changed" });
  let checkout = await open(first, spares);
  const { ino } = statSync(checkout.root);
  for (const [prepared, wanted] of [
    [[second], second],
    [[second], first],
    [[first, second], second],
  ]) {
    shell(checkout.root, "echo 3 > a/one; rm b/one; touch new");
    await checkout.retire();
    for (const head of prepared) await prepare(head);
    checkout = await open(wanted, spares);
    expect(statSync(checkout.root).ino).toBe(ino);
    expect(picture(checkout.root)).toBe(picture((await open(wanted)).root));
    expect(await checkout.differences()).toEqual({ written: [], deleted: [] });
  }
});

test("a tree is not reused under other attributes", async () => {
  const { spares, open, commit } = await repository();
  await (await open(await commit({ ...FILES, "0-lines": "a\n" }), spares)).retire();
  const { root } = await open(await commit({ ".gitattributes": "0-lines text eol=crlf\n" }), spares);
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

test("spares are pruned, and one that has vanished is done without", async () => {
  const { spares, dataDir, open, commit } = await repository();
  const head = await commit({ one: "1" });
  await (await open(head, spares)).retire();
  await spares.dropUnusedSince(Date.now() - 60_000);
  expect(shell(dataDir, "ls spare")).not.toBe("");
  shell(dataDir, "rm -r spare");
  const second = await open(head, spares);
  expect(shell(second.root, "cat one")).toBe("1");
  await second.retire();
  await spares.dropUnusedSince(Date.now() + 1);
  expect(shell(dataDir, "ls spare")).toBe("");
});

test("a tree that cannot be scrubbed is removed, with the plan in it", async () => {
  const { spares, dataDir, open, commit } = await repository();
  const checkout = await open(await commit({ one: "1" }), spares);
  shell(checkout.root, `touch plan "$(printf 'caf\\351')"`);
  await checkout.retire();
  await expect.poll(() => shell(dataDir, "find spare -name plan")).toBe("");
});

test("a SHA-256 repository is checked out", async () => {
  const { dir, open } = await repository("sha256");
  const tree = shell(
    dir,
    `printf '100644 blob %s\\tone\\n' $(printf 1 | git hash-object -w --stdin) | git mktree`,
  );
  const { root } = await open(await git(dir, "commit-tree", "-m", "One", tree.trim()));
  expect(shell(root, "git status --short; git log --format=%s; cat one")).toBe("One\n1");
});

import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { rm } from "node:fs/promises";
import { createServer } from "node:http";
import express from "express";
import { request } from "undici";
import { afterAll, describe, expect, test } from "vitest";
import { gitEnvironment } from "../../../scripts/lib/git.ts";
import { Mirrors } from "../../../src/worker/git/mirrors.ts";
import { fetchRoutes } from "../../support/forges/common/git-fetch.ts";
import { isGit, Traffic } from "../../support/forges/common/traffic.ts";
import { serve } from "../../support/network/serve.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const shell = (cwd, script, input = "") =>
  execFileSync("sh", ["-ec", script], { cwd, input, env: gitEnvironment, encoding: "utf8" }).trim();

/** A forge with the branches main and `é/pull`, and a worker that has fetched nothing. */
async function setUp(format = "sha1", path = gitEnvironment.PATH) {
  const origin = scratch.path("origin");
  mkdirSync(origin);
  const start = (format) =>
    shell(
      origin,
      `rm -rf .git; git init -q -b main --object-format=${format}; git commit -q --allow-empty -m Start
      git branch é/pull; git branch é/pull-too; git branch main-too; git rev-parse @`,
    );
  const base = start(format);
  const commit = (branch, file) =>
    shell(
      origin,
      `git switch -q ${branch}; echo ${file} >${file}; git add .; git commit -qm .; git rev-parse @`,
    );
  const traffic = new Traffic();
  const app = express().use(
    traffic.middleware,
    express.raw({ type: "*/*" }),
    fetchRoutes(() => origin),
  );
  const { port } = await scratch.own(serve(createServer(app)));
  const url = `http://127.0.0.1:${port}/r.git`;
  const jobFor = (head) => ({
    git: {
      base: { url, ref: "refs/heads/main" },
      head: { url, ref: "refs/heads/é/pull" },
      authorization: "t",
    },
    run: { subject: { repo: { forge: "gitea", key: "r" } }, revision: { head, baseBranch: "main" } },
  });
  const mirrors = new Mirrors(scratch.path("data"), { request }, path);
  const fetch = async (expected) => {
    const { mirror, tips } = await mirrors.fetch({ job: jobFor(expected) });
    shell(mirror.dir, "git fsck --strict --no-dangling");
    return { mirror, tips };
  };
  /** As an API run or a drift check does, which knows no commit yet. */
  const fetchNamed = async (name) => {
    const ref = { url, ref: `refs/heads/${name}`, otherwise: `refs/tags/${name}` };
    return (
      await mirrors.fetch({ job: { ...jobFor(""), git: { base: ref, head: ref, authorization: "t" } } })
    ).tips.head;
  };
  return { origin, start, commit, fetch, fetchNamed, jobFor, mirrors, base, traffic };
}

async function warmMirror(format = "sha1") {
  const forge = await setUp(format);
  return { ...forge, ...(await forge.fetch(forge.commit("é/pull", "first"))).tips };
}

describe.each(["sha1", "sha256"])("in a %s repository", (format) => {
  test("a push and a moved target branch are fetched", async () => {
    const { commit, fetch, base } = await warmMirror(format);
    const head = commit("é/pull", "second");
    expect((await fetch(head)).tips).toEqual({ base, head });
    const tips = { base: commit("main", "landed"), head: commit("é/pull", "third") };
    expect((await fetch(tips.head)).tips).toEqual(tips);
  });

  test.each(["main", "v1"])("a run that knows only the name %s may be the first to fetch", async (name) => {
    const { origin, commit, fetch, fetchNamed, base } = await setUp(format);
    shell(origin, "git tag -am One v1");
    expect(await fetchNamed(name)).toBe(base);
    const head = commit("é/pull", "first");
    expect((await fetch(head)).tips).toEqual({ base, head });
  });

  test("a mirror of the other object format is replaced", async () => {
    const { start, fetch } = await warmMirror(format === "sha1" ? "sha256" : "sha1");
    const head = start(format);
    expect((await fetch(head)).tips).toEqual({ base: head, head });
  });
});

test("a branch beats a tag of its name, and a name that is neither is an error", async () => {
  const { origin, commit, fetchNamed } = await setUp();
  const head = commit("é/pull", "first");
  shell(origin, "git tag é/pull main");
  expect(await fetchNamed("é/pull")).toBe(head);
  await expect(fetchNamed("absent")).rejects.toThrow("couldn't find remote ref refs/tags/absent");
});

test("the branch decides what the head is, not what was expected", async () => {
  const { origin, commit, fetch, base } = await warmMirror();
  const expected = commit("é/pull", "second");
  shell(origin, "git reset -q --hard main");
  const head = commit("é/pull", "forced");
  expect((await fetch(expected)).tips).toEqual({ base, head });
  expect((await fetch("f".repeat(40))).tips).toEqual({ base, head });
});

test("a deleted branch is explained, and costs no mirror", async () => {
  const { origin, fetch, jobFor, mirrors, base, head } = await warmMirror();
  shell(origin, "git switch -q main; git branch -qD é/pull");
  const error = await fetch(head).catch((error) => error);
  expect(error.message).toContain("couldn't find remote ref refs/heads/é/pull");
  expect(await mirrors.discardIfDamaged(jobFor(head), error)).toBe(false);
  expect(await (await mirrors.withCommits({ job: jobFor(head) }, base)).has([base, head])).toBe(true);
});

test("pruning forgets the branches that nothing has wanted, and then the mirror", async () => {
  const { fetch, jobFor, mirrors, base, head } = await warmMirror();
  const { mirror } = await fetch(head);
  shell(mirror.dir, "touch -t 200001010000 uses/*");
  const job = jobFor(base);
  await mirrors.fetch({ job: { ...job, git: { ...job.git, head: job.git.base } } });
  await mirrors.dropUnusedSince(Date.now() - 60_000);
  expect(shell(mirror.dir, "git for-each-ref --format='%(objectname)' | uniq")).toBe(base);
  expect((await fetch(head)).tips).toEqual({ base, head });
  await mirrors.dropUnusedSince(Date.now() + 60_000);
  expect(existsSync(mirror.dir)).toBe(false);
  expect((await fetch(head)).tips).toEqual({ base, head });
});

test.each([
  ["pinned", gitEnvironment.PATH],
  ["system's", process.env.PATH],
])("pull requests add no refs, yet keep their commits, with the %s git", async (_name, path) => {
  const { origin, commit, fetch, fetchNamed, mirrors, base } = await setUp("sha1", path);
  const first = commit("é/pull", "first");
  const { mirror } = await fetch(first);
  const refs = () =>
    shell(mirror.dir, "git for-each-ref refs/latest/head refs/landfall --format=%\\(objectname\\)");
  const other = commit("é/pull-too", "other");
  await fetchNamed("é/pull-too");
  expect(refs()).toBe(other);

  // Git now packs at once, and drops all that is unreachable.
  shell(mirror.dir, "git repack -q; git config gc.autoPackLimit 1; git config gc.pruneExpire now");
  const stray = shell(mirror.dir, `git commit-tree -m Stray ${base}^{tree}`);
  shell(mirror.dir, `echo ${stray} | git pack-objects -q objects/pack/pack`);
  await mirrors.dropUnusedSince(0);
  expect([await mirror.has([stray]), await mirror.has([first, other]), refs()]).toEqual([false, true, other]);

  // The forge sends only the new commit, though no ref names the one before it.
  shell(mirror.dir, "git config fetch.unpackLimit 1; touch -t 200001010000 objects/pack/*");
  shell(origin, "git switch -q é/pull; git commit -q --allow-empty -m Empty");
  await fetch(first);
  const received = "git show-index <$(find objects/pack -name '*.idx' -mtime -1) | wc -l";
  expect(shell(mirror.dir, received)).toBe("1");
});

test("a mirror that has lost a pull request's commit counts as damaged", async () => {
  const { fetch, fetchNamed, jobFor, mirrors, head } = await warmMirror();
  const { mirror } = await fetch(head);
  await fetchNamed("main");
  shell(mirror.dir, "git prune --expire=now");
  const error = await fetch(head).catch((error) => error);
  expect(await mirrors.discardIfDamaged(jobFor(head), error)).toBe(true);
  expect((await fetch(head)).tips.head).toBe(head);
});

test("behind a fetch that hangs, a run can be stopped, and a plan that has its commits goes on", async () => {
  const { jobFor, mirrors, traffic, base, head } = await warmMirror();
  const job = jobFor(head);
  await (await mirrors.withCommits({ job }, base)).snapshot(job, base);
  const hang = traffic.hang(isGit);
  const hung = mirrors.fetch({ job });
  await expect.poll(hang.count).toBe(1);
  const stopping = new AbortController();
  const waiting = mirrors.fetch({ job, signal: stopping.signal });
  stopping.abort(new Error("Stopped"));
  await expect(waiting).rejects.toThrow("Stopped");
  await mirrors.withCommits({ job }, base);
  hang.resume();
  await hung;
});

test.each([
  ["removed by hand", ({ mirror }) => rm(mirror.dir, { recursive: true })],
  ["pruned", ({ mirrors }) => mirrors.dropUnusedSince(Number.POSITIVE_INFINITY)],
])("a remembered merge commit is made again after its mirror is %s", async (_case, lose) => {
  const { mirrors, jobFor, base, commit } = await setUp();
  const job = jobFor(commit("é/pull", "a"));
  const mirror = await mirrors.withCommits({ job }, base);
  const first = await mirror.snapshot(job, base);
  expect(await (await mirrors.withCommits({ job }, base)).snapshot(job, base)).toBe(first);
  await lose({ mirror, mirrors });
  const again = await mirrors.withCommits({ job }, base);
  expect(await again.snapshot(job, base)).toEqual(first);
  expect(await again.has([first.commit])).toBe(true);
});

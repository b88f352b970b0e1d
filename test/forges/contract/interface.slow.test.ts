// What every Forge must do that no scenario shows.

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import type { Forge } from "../../../src/forges/forge.ts";
import { createForges, FORGE_SETTINGS } from "../../../src/forges/registry.ts";
import { FORGES } from "../../support/forges/all.ts";
import { startGithubForge } from "../../support/forges/github/forge.ts";
import type { TestForge } from "../../support/forges/types.ts";
import { connect, pullWithoutLandfall } from "../connect.ts";

const anyForge = { settings: FORGE_SETTINGS, create: (context) => createForges(context)[0] };
const starters = { ...FORGES, "GitHub, as an App": () => startGithubForge({ asApp: true }) };

const abbreviationOf = (hash) =>
  expect.toSatisfy((commit) => commit?.length >= 12 && hash.startsWith(commit));

describe.each(Object.entries(starters))("%s", (_name, start) => {
  let server: TestForge;
  let forge: Forge;
  beforeAll(async () => {
    server = await start();
    forge = connect(anyForge, server.env);
  });
  afterAll(() => server?.stop());

  async function open() {
    const opened = await pullWithoutLandfall(server, forge);
    return { ...opened, facts: await opened.now() };
  }

  test("a repository found by name is the one that its webhooks name", async () => {
    const { repo, ref, facts } = await open();
    expect(forge.gitRefs(ref, facts).base.url).toBe(repo.cloneUrl);
    expect(await forge.findRepo(repo.fullName)).toEqual({
      repo: ref.repo,
      defaultBranch: "main",
      url: repo.cloneUrl,
    });
    const { owner, name } = ref.repo;
    const others = [
      `${owner}/absent`,
      `nobody/${name}`,
      name,
      ref.repo.uid,
      "",
      "../user",
      `${owner}/\ud800`,
    ];
    for (const other of [...others, `${repo.fullName}/pulls`, `${repo.fullName}?a`]) {
      expect(await forge.findRepo(other), other).toBeNull();
    }
  });

  /** Runs git in a new clone, which has fetched the given commits by their hashes. */
  async function cloneWith(ref, facts, ...commits) {
    const dir = await mkdtemp(join(tmpdir(), "landfall-clone-"));
    onTestFinished(() => rm(dir, { recursive: true }));
    const { authorization } = await forge.gitLogin(ref.repo);
    const run = (...args) => git(dir, "-c", `http.extraHeader=Authorization: ${authorization}`, ...args);
    const { base } = forge.gitRefs(ref, facts);
    await run("init", "--quiet");
    await run("fetch", "--quiet", base.url, `${base.ref}:refs/heads/target`, ...commits);
    return run;
  }

  /** Some forges give whole seconds. */
  const since = (start) => expect.toSatisfy((at) => at > start - 1000 && at <= Date.now());

  test.for([
    { method: "merge", deleteBranch: false, isBehind: true },
    { method: "merge", deleteBranch: true, isBehind: true },
    { method: "squash", deleteBranch: true, isBehind: true },
    { method: "rebase", deleteBranch: true, isBehind: true },
    { method: "rebase", deleteBranch: false, isBehind: false },
  ])("a merged pull request keeps its facts while both branches go on: %o", async (how) => {
    const { repo, pull, ref, now, deliveries } = await open();
    await pull.push({ "second.tf": "" });
    if (how.isBehind) await repo.push("main", { "earlier.tf": "" });
    await pull.review("maintainer", "approve");
    const reviewed = pull.head();
    expect((await now()).merged).toBeUndefined();

    const start = Date.now();
    const commit = await pull.merge(how.method, how);
    const head = pull.head();
    const closing = { type: "changed", ref, closed: true };
    expect(deliveries.filter(({ closed }) => closed)).toMatchObject([closing]);
    expect(await repo.hasBranch(pull.branch)).toBe(!how.deleteBranch);
    expect(await pull.mergedBy()).toBe(how.method);
    await repo.push("main", { "later.tf": "" });
    if (!how.deleteBranch) await repo.push(pull.branch, { "unmerged.tf": "" });

    const facts = await now();
    expect(facts).toMatchObject({ open: false, fork: false, head, headBranch: pull.branch });
    const { before } = facts.merged;
    expect(facts.merged).toEqual({ commit, before, at: since(start), user: server.users.author });
    const inClone = await cloneWith(ref, facts, head);
    expect(await inClone("rev-parse", "target~1")).toBe(commit);
    expect(await inClone("merge-base", before, commit)).toBe(before);
    expect(await inClone("diff", "--name-only", `${before}...${head}`)).toBe("main.tf\nsecond.tf");
    const [review] = await forge.merging.reviews(ref, facts);
    expect(review).toMatchObject({ approves: true, commit: abbreviationOf(reviewed) });

    expect(await repo.redeliverLastClose()).toBe(200);
    const [first, again] = deliveries.filter(({ closed }) => closed);
    expect(again).toMatchObject(closing);
    expect(again.deliveryId).not.toBe(first.deliveryId);
  });

  test("a fork's pull request is merged too, and a closed one is not", async () => {
    const { repo, pull, now } = await pullWithoutLandfall(server, forge, { fork: true });
    await pull.close();
    expect(await now()).toMatchObject({ open: false });
    expect((await now()).merged).toBeUndefined();
    await pull.reopen();
    const before = await repo.push("main", { "earlier.tf": "" });
    const head = await pull.rebase();
    const commit = await pull.merge("squash", { deleteBranch: true });
    expect(await now()).toMatchObject({
      fork: true,
      head,
      headBranch: pull.branch,
      merged: { commit, before },
    });
  });

  test("an approval keeps its commit and time through a push and a rebase", async () => {
    const { repo, pull, ref, now } = await open();
    const reviews = async () => forge.merging.reviews(ref, await now());
    const approve = async () => {
      const start = Date.now();
      await pull.review("maintainer", "approve");
      return {
        user: server.users.maintainer,
        approves: true,
        commit: abbreviationOf(pull.head()),
        at: since(start),
      };
    };
    expect(await reviews()).toEqual([]);
    const first = await approve();
    const given = await reviews();
    expect(given).toMatchObject([first]);
    const pushed = await pull.push({ "second.tf": "" });
    expect(await reviews()).toEqual(given);

    const second = await approve();
    await repo.push("main", { "earlier.tf": "" });
    expect(await pull.rebase()).not.toBe(pushed);
    expect((await now()).head).toBe(pull.head());
    expect(await reviews()).toMatchObject([second]);
    expect(given[0].isInferred).toBe(["gitlab", "bitbucket-cloud"].includes(forge.name) || undefined);
  });

  test("discarding approvals leaves objections", async ({ skip }) => {
    skip(!forge.merging.discardApprovals, "this forge cannot discard approvals");
    const { repo, pull, ref, facts } = await open();
    await forge.merging.discardApprovals(ref);
    await pull.review("maintainer", "approve");
    await pull.review("maintainer", "approve");
    await pull.review("reader", "request-changes");
    const approvers = async () =>
      (await forge.merging.reviews(ref, facts)).filter(({ approves }) => approves).map(({ user }) => user);
    expect(await approvers()).toEqual([server.users.maintainer]);

    if (repo.letBotDiscardApprovals) {
      await expect(forge.merging.discardApprovals(ref)).rejects.toMatchObject({ status: 403 });
      await repo.letBotDiscardApprovals();
    }
    await forge.merging.discardApprovals(ref);
    expect(await approvers()).toEqual([]);
    expect(await forge.merging.reviews(ref, facts)).toContainEqual(
      expect.objectContaining({ user: server.users.reader, approves: false }),
    );
  });
});

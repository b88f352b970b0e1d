import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { bitbucketDataCenter } from "../../../src/forges/bitbucket-dc/forge.ts";
import type { Forge } from "../../../src/forges/forge.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { withFields } from "../../support/forges/common/with-fields.ts";
import { connect, isOurs, pullWithoutLandfall } from "../connect.ts";

describe("Bitbucket Data Center", () => {
  let server: BitbucketForge;
  let forge: Forge;
  beforeAll(async () => {
    server = await startBitbucketForge();
    forge = connect(bitbucketDataCenter, server.env);
  });
  afterAll(() => server?.stop());

  const open = (options = {}) => pullWithoutLandfall(server, forge, options);

  it("compares names exactly, though the search matches any part of one", async () => {
    const { repo } = (await open()).ref;
    const answers = await Promise.all(
      ["DEVELOPER", "maintainer", "reader", "dev"].map((user) => forge.people.canWrite(repo, user)),
    );
    expect(answers).toEqual([true, true, false, false]);
    expect(await forge.people.isMember(repo, "maintainer", server.team)).toBe(true);
    expect(await forge.people.isMember(repo, "reader", server.team)).toBe(false);
    expect(await forge.people.isMember(repo, "reader", "")).toBe(false);
    expect(await forge.people.teamsOf(repo, "maintainer")).toEqual([server.team]);
    expect(await forge.people.tokenSuffices()).toBe(true);
  });

  it("does not take a token that may not list users for an outage", async () => {
    const strict = await startBitbucketForge({ mayReadPermissions: false });
    onTestFinished(() => strict.stop());
    const { people } = connect(bitbucketDataCenter, strict.env);
    expect(await people.tokenSuffices()).toBe(false);
    await expect(people.canWrite({ owner: "PLAT", name: "a" }, "developer")).rejects.toMatchObject({
      status: 403,
    });
  });

  it("says at which commit each review was given", async () => {
    const { ref, pull, now } = await open();
    const first = pull.head();
    await pull.review("maintainer", "approve");
    await pull.push({ "main.tf": "third" });
    await pull.review("reader", "request-changes");
    expect(await forge.merging.reviews(ref, await now())).toEqual([
      { user: "maintainer", approves: true, commit: first, at: expect.any(Number) },
      { user: "reader", approves: false, commit: pull.head(), at: expect.any(Number) },
    ]);
  });

  it("finds out which required build the veto means", async () => {
    const { repo, pull, blockers } = await open();
    await repo.requireStatuses(["atlantis/apply", "ci"]);
    expect(await blockers()).toEqual(["the required build ci has not reported"]);
    await pull.setStatus("ci", "success");
    await pull.setStatus("optional", "failure");
    await pull.setStatus("atlantis/apply", "failure");
    expect(await blockers()).toEqual([]);
    await pull.setStatus("ci", "pending");
    server.setMergeChecks(repo, { otherVetoes: ["Requires approvals"] });
    expect(await blockers()).toEqual(["Requires approvals", "the build ci has not finished"]);
  });

  it("does not let our failed build hide a failed or missing one under a minimum number", async () => {
    const { repo, pull, blockers } = await open();
    server.setMergeChecks(repo, { minimumBuilds: 2 });
    await pull.setStatus("atlantis/plan", "success");
    await pull.setStatus("atlantis/apply", "failure");
    expect(await blockers()).toEqual(["it needs 2 successful builds"]);
    await pull.setStatus("ci", "failure");
    expect(await blockers()).toEqual(["the build ci has not passed"]);
    await pull.setStatus("ci", "success");
    expect(await blockers()).toEqual([]);
  });

  it("does not let a build without a parent stand for a required one", async () => {
    const { repo, ref, pull, blockers } = await open();
    await repo.requireStatuses(["atlantis/apply", "ci"]);
    await fetch(
      `${server.baseUrl}/rest/api/1.0/projects/PLAT/repos/${ref.repo.name}/commits/${pull.head()}/builds`,
      {
        method: "POST",
        headers: {
          authorization: `Bearer ${server.token}`,
          "content-type": "application/json",
          "x-atlassian-token": "no-check",
        },
        body: JSON.stringify({ key: "ci", state: "SUCCESSFUL", url: "http://example.test/" }),
      },
    ).then(({ status }) => expect(status).toBe(204));
    expect(await blockers()).toEqual(["the required build ci has not reported"]);
  });

  it("keeps a veto over builds that it cannot explain", async () => {
    const { repo, pull, blockers } = await open();
    await pull.setStatus("atlantis/apply", "pending");
    server.setMergeChecks(repo, { otherVetoes: ["Not all required builds are successful yet"] });
    expect(await blockers()).toEqual(["not all required builds are successful"]);
  });

  it("is blocked by a draft and by a conflict", async () => {
    const { repo, pull, blockers } = await open({ draft: true });
    expect(await blockers()).toEqual(["it is a draft"]);
    await pull.markReady();
    await repo.push("main", { "main.tf": "other" });
    expect(await blockers()).toEqual(["it has conflicts"]);
  });

  it.each([false, true])("merges only the ordered head, at the present version (fork: %s)", async (fork) => {
    const { repo, pull, merge } = await open({ fork, draft: true });
    await pull.markReady();
    const head = pull.head();
    await pull.push({ "main.tf": "third" });
    await expect(merge({ head })).rejects.toThrow("no longer");
    expect(await pull.mergedBy()).toBeNull();
    // A fork's branch may share its name with one of the target.
    if (fork) await repo.push(pull.branch, { "other.tf": "" });
    await merge({ method: "squash" });
    expect(await pull.mergedBy()).toBe("squash");
    expect(await repo.hasBranch(pull.branch)).toBe(fork);
  });

  it("joins a merge queue, and leaves the branch that the queue needs", async () => {
    const { repo, pull, now, merge } = await open();
    server.setMergeChecks(repo, { hasMergeQueue: true });
    expect(await merge()).toBe("queued");
    expect(await repo.hasBranch(pull.branch)).toBe(true);
    expect(await now()).toMatchObject({ open: true });
  });

  it("takes a lack of permission for a refusal on every call, and a bad token for what it is", async () => {
    const { repo, ref, pull, now } = await open();
    const facts = await now();
    const status = { commit: pull.head(), branch: pull.branch, name: "a", state: "pending", url: pull.url };
    const calls = [
      (asker) => asker.getPull(ref),
      (asker) => asker.findRepo(repo.fullName),
      (asker) => asker.createComment(ref, "text"),
      (asker) => asker.editComment(ref, "1", "text"),
      (asker) => asker.findComment(ref, "marker"),
      (asker) => asker.react(ref, "1", "eyes"),
      (asker) => asker.setStatus(ref, status),
      (asker) => asker.merging.reviews(ref, facts),
      (asker) => asker.merging.blockers(ref, facts, isOurs),
      (asker) => asker.merging.merge(ref, facts, { head: facts.head }),
    ];
    const stranger = connect(bitbucketDataCenter, { ...server.env, LANDFALL_BITBUCKET_TOKEN: "revoked" });
    const refusal = { status: 403, isTransient: false, message: expect.stringContaining("lacks permission") };
    for (const call of calls) {
      await withFields(server.bot, { hasNoAccess: true }, () =>
        expect(call(forge)).rejects.toMatchObject(refusal),
      );
    }
    server.repositoryOf(repo).permissions.delete(server.bot);
    for (const call of calls) {
      await expect(call(forge)).rejects.toMatchObject(refusal);
      await expect(call(stranger)).rejects.toMatchObject({ status: 401 });
    }
  });

  it("takes a conflict for a refusal only if the repository is archived", async () => {
    const { repo, ref, pull, now } = await open();
    const facts = await now();
    const id = await forge.createComment(ref, "text");
    const status = { commit: pull.head(), branch: pull.branch, name: "a", state: "pending", url: pull.url };
    const calls = [
      () => forge.createComment(ref, "text"),
      () => forge.editComment(ref, id, "other"),
      () => forge.react(ref, id, "eyes"),
      () => forge.setStatus(ref, status),
      () => forge.merging.merge(ref, facts, { head: facts.head }),
    ];
    server.repositoryOf(repo).isArchived = true;
    const refusal = { isTransient: false, message: expect.stringContaining("is archived") };
    for (const call of calls) await expect(call()).rejects.toMatchObject(refusal);

    server.repositoryOf(repo).isArchived = false;
    onTestFinished(server.intercept(({ method }) => (method === "GET" ? undefined : { status: 409 })));
    for (const call of calls) await expect(call()).rejects.toMatchObject({ status: 409, isTransient: true });
  });

  it("finds a repository whose default branch does not exist", async () => {
    const { repo, ref } = await open();
    server.repositoryOf(repo).lacksDefaultBranch = true;
    expect(await forge.findRepo(repo.fullName)).toMatchObject({ repo: ref.repo, defaultBranch: "" });
  });

  it("still comments in a repository that was renamed", async () => {
    const { repo, ref, pull } = await open();
    Object.assign(server.repositoryOf(repo), { formerSlug: ref.repo.name, slug: `${ref.repo.name}-new` });
    await forge.createComment(ref, "text");
    expect(await pull.botComments()).toMatchObject([{ text: "text" }]);
  });

  it("reads past an activity that a plugin added", async () => {
    const { repo, ref, pull, now } = await open();
    const id = await forge.createComment(ref, "marker");
    await pull.review("maintainer", "approve");
    const details = { comment: "Deployed", commit: "abc", fromHash: 1 };
    const added = {
      id: server.instance.nextId(),
      createdDate: 0,
      user: server.bot,
      action: "DEPLOYED",
      details,
    };
    server.repositoryOf(repo).pulls[0].activities.push(added);
    expect(await forge.findComment(ref, "marker")).toBe(id);
    expect(await forge.merging.reviews(ref, await now())).toMatchObject([{ commit: pull.head() }]);
  });

  it("reacts to a comment", async () => {
    const { ref, pull, deliveries } = await open();
    await pull.comment("plan");
    await forge.react(ref, deliveries.at(-1).commentId, "eyes");
    expect(await pull.reactions()).toEqual(["eyes"]);
  });
});

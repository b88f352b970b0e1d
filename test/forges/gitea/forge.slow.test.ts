import { afterAll, beforeAll, describe, expect, it } from "vitest";
import type { Forge } from "../../../src/forges/forge.ts";
import { gitea } from "../../../src/forges/gitea/forge.ts";
import { type GiteaForge, startGiteaForge } from "../../support/forges/gitea.ts";
import { connect, isOurs, overLoopback, pullWithoutLandfall } from "../connect.ts";

describe("Gitea", () => {
  let server: GiteaForge;
  let forge: Forge;
  beforeAll(async () => {
    server = await startGiteaForge();
    forge = connect(gitea, server.env);
  });
  afterAll(() => server?.stop());

  async function open(options = {}) {
    const opened = await pullWithoutLandfall(server, forge, options);
    const name = `${opened.ref.repo.owner}/${opened.ref.repo.name}`;
    const asOwner = (method, path, body?) =>
      server.clients.author.request(method, `/repos/${name}${path}`, body);
    return { ...opened, name, asOwner };
  }

  it("accepts a token that may not read its own user, and refuses a wrong one", async () => {
    const { token } = await server.addUser("narrow", "write:repository");
    const whoIs = (given) => connect(gitea, { ...server.env, LANDFALL_GITEA_TOKEN: given }).whoAmI();
    expect([await whoIs(server.token), await whoIs(token)]).toEqual([server.botUser, null]);
    await expect(whoIs("0".repeat(40))).rejects.toMatchObject({ status: 401 });
  });

  it("tells owners and writing collaborators from readers and strangers, without being an administrator", async () => {
    const { ref } = await open();
    const answers = await Promise.all(
      ["DEVELOPER", "maintainer", "reader", "nobody"].map((user) => forge.people.canWrite(ref.repo, user)),
    );
    expect(answers).toEqual([true, true, false, false]);
  });

  it("does not take a reading team for writers, though Gitea lists it among the assignees", async () => {
    const { ref, name, asOwner } = await open();
    const owner = server.clients.author;
    const canWrite = (user) => forge.people.canWrite(ref.repo, user);
    async function grant(team, code, member) {
      const id = await owner.createTeam(ref.repo.owner, team, code, [member]);
      await owner.request("PUT", `/teams/${id}/repos/${name}`);
      return (user) => owner.request("PUT", `/teams/${id}/members/${user}`);
    }
    await asOwner("DELETE", "/collaborators/reader");
    await asOwner("DELETE", "/collaborators/maintainer");
    const joinWriters = await grant("writers", "write", "maintainer");
    expect(await canWrite("maintainer")).toBe(true);

    const joinViewers = await grant("viewers", "read", "reader");
    await expect(canWrite("reader")).rejects.toMatchObject({ status: 403 });
    await expect(forge.people.isMember(ref.repo, "reader", "viewers")).rejects.toMatchObject({ status: 403 });
    expect(await canWrite("developer")).toBe(true);

    await joinViewers(server.botUser);
    await joinWriters(server.botUser);
    await joinViewers("maintainer");
    expect([await canWrite("reader"), await canWrite("maintainer")]).toEqual([false, true]);

    await owner.addCollaborator(name, "reader", "write");
    await expect(canWrite("reader")).rejects.toMatchObject({ status: 403 });
    await owner.addCollaborator(name, server.botUser, "admin");
    expect(await canWrite("reader")).toBe(true);
    await owner.addCollaborator(name, "reader", "read");
    expect(await canWrite("reader")).toBe(false);
  });

  it("looks up teams, of which a person's repository has none", async () => {
    const { ref, name } = await open({ fork: true });
    expect(await forge.people.isMember(ref.repo, "maintainer", "Operators")).toBe(true);
    expect(await forge.people.isMember(ref.repo, "reader", server.team)).toBe(false);
    expect(await forge.people.isMember(ref.repo, "maintainer", "operator")).toBe(false);
    expect(await forge.people.teamsOf(ref.repo, "developer")).toEqual(["Owners"]);

    await server.clients.author.addCollaborator(name.replace(/^\w+/, "developer"), server.botUser, "write");
    const personal = { ...ref.repo, owner: "developer" };
    expect(await forge.people.canWrite(personal, "developer")).toBe(true);
    expect(await forge.people.teamsOf(personal, "developer")).toEqual([]);
  });

  it("gives each reviewer's latest verdict, past comments, unsent reviews and dismissals", async () => {
    const { ref, name, pull, now, asOwner } = await open();
    const reviews = async () => forge.merging.reviews(ref, await now());
    const write = (role, event) =>
      server.clients[role].request("POST", `/repos/${name}/pulls/1/reviews`, { event, body: "Note" });
    await write("author", "PENDING");
    await pull.review("maintainer", "request-changes");
    await pull.review("maintainer", "approve");
    await write("maintainer", "COMMENT");
    const first = pull.head();
    await pull.push({ "main.tf": "third" });
    await pull.review("reader", "approve");
    const expected = [
      { user: "maintainer", approves: true, commit: first, at: expect.any(Number) },
      { user: "reader", approves: true, commit: pull.head(), at: expect.any(Number) },
    ];
    expect(await reviews()).toEqual(expected);
    const oneByOne = connect(gitea, { ...server.env, LANDFALL_GITEA_PAGE_SIZE: "1" });
    expect(await oneByOne.merging.reviews(ref, await now())).toEqual(expected);

    const { id } = (await asOwner("GET", "/pulls/1/reviews")).at(-1);
    await asOwner("POST", `/pulls/1/reviews/${id}/dismissals`, { message: "No" });
    expect((await reviews())[1].approves).toBe(false);

    for (const [commit_id, commit] of [
      [first.slice(0, 12), first.slice(0, 12)],
      [`${pull.head()}~1`, null],
    ]) {
      await server.clients.reader.request("POST", `/repos/${name}/pulls/1/reviews`, {
        event: "APPROVED",
        commit_id,
      });
      expect((await reviews())[1]).toMatchObject({ approves: true, commit });
    }
  });

  it("judges required statuses as Gitea does, but for our own", async () => {
    const { repo, pull, blockers, merge } = await open();
    await repo.requireStatuses(["ci/*", "atlantis/apply"]);
    await pull.setStatus("optional", "failure");
    expect(await blockers()).toEqual(["the required check ci/* has not reported"]);
    await pull.setStatus("ci/unit/linux", "pending");
    await pull.setStatus("ci/lint", "success");
    await pull.setStatus("atlantis/apply", "success");
    expect(await blockers()).toEqual(["the required check ci/unit/linux has not finished"]);
    await expect(merge({})).rejects.toMatchObject({ status: 405 });
    await pull.setStatus("ci/unit/linux", "success");
    await pull.setStatus("atlantis/apply", "failure");
    expect(await blockers()).toEqual([]);
    await pull.setStatus("atlantis/apply", "success");
    await merge({});
    expect(await pull.mergedBy()).toBe("merge");
  });

  it("takes a required check's warning as Gitea does", async () => {
    const { repo, pull, blockers, merge } = await open();
    await repo.requireStatuses(["lint"]);
    await pull.setStatus("lint", "warning");
    await pull.setStatus("optional", "failure");
    expect(await blockers()).toEqual([]);
    await merge({});
  });

  it("misses no status that moves to the first page while the pages are read", async () => {
    const { repo, ref, pull, now } = await open();
    await repo.requireStatuses(["ci/*"]);
    await pull.setStatus("ci/slow", "pending");
    for (const name of ["a", "b", "c"]) await pull.setStatus(`ci/${name}`, "success");
    let hasMoved = false;
    const interrupted = connect(gitea, server.env, {
      async request(url, options) {
        if (!hasMoved && /\/status\?.*page=2/.test(url)) {
          hasMoved = true;
          await pull.setStatus("ci/slow", "failure");
        }
        return overLoopback.request(url, options);
      },
    });
    expect(await interrupted.merging.blockers(ref, await now(), isOurs)).toEqual([
      "the required check ci/slow has not passed",
    ]);
  });

  it("is blocked by an open issue that it depends on", async () => {
    const { ref, blockers, merge, asOwner } = await open();
    for (const title of ["One", "Two", "Three"]) {
      const { number } = await asOwner("POST", "/issues", { title });
      await asOwner("POST", "/issues/1/dependencies", {
        owner: ref.repo.owner,
        repo: ref.repo.name,
        index: number,
      });
    }
    for (const number of [3, 4]) await asOwner("PATCH", `/issues/${number}`, { state: "closed" });
    await expect(merge({})).rejects.toThrow();
    expect(await blockers()).toEqual(["it depends on an issue or pull request that is still open"]);
    await asOwner("PATCH", "/issues/2", { state: "closed" });
    expect(await blockers()).toEqual([]);
    await merge({});
  });

  it("is blocked by a change to a protected file, if it may read that rule", async () => {
    const { name, pull, blockers, merge, asOwner } = await open({ files: { "Prod/net/main.tf": "" } });
    await server.clients.author.addCollaborator(name, server.botUser, "admin");
    await asOwner("POST", "/branch_protections", {
      rule_name: "main",
      protected_file_patterns: "a; PROD/**.tf",
    });
    await pull.push({ "Prod/net/main.tf": "# Changed" });
    await expect(merge({})).rejects.toThrow("protected files");
    expect(await blockers()).toEqual(["it changes a protected file"]);
    await asOwner("PATCH", "/branch_protections/main", { protected_file_patterns: "prod/*.tf;prod/net/*" });
    await pull.push({ "Prod/net/main.tf": "# Changed again" });
    expect(await blockers()).toEqual([]);
    await merge({});
  });

  it("is blocked by the rule on signed commits, unless all that Gitea may ask for is signed", async () => {
    const { ref, name, now, blockers, merge, asOwner } = await open();
    await server.clients.author.addCollaborator(name, server.botUser, "admin");
    await asOwner("POST", "/branch_protections", { rule_name: "main", require_signed_commits: true });
    await expect(merge({})).rejects.toThrow("wont sign");
    const [noKey, ...unsigned] = [
      "commits must be signed, and Gitea has no key to sign the merge",
      "commits must be signed, and one of its own is not",
      "commits must be signed, and the last one on main is not",
    ];
    expect(await blockers()).toEqual([noKey, ...unsigned]);

    // This Gitea has no keys, so its answers are changed to those of one that has.
    const signing = (key) =>
      connect(gitea, server.env, {
        async request(url, options) {
          if (url.endsWith(key)) return { statusCode: 200, headers: {}, body: new Response("A key") };
          const reply = await overLoopback.request(url, options);
          const text = (await reply.body.text()).replaceAll('"verified":false', '"verified":true');
          return { ...reply, body: new Response(text) };
        },
      });
    for (const key of ["/signing-key.gpg", "/signing-key.pub"])
      expect(await signing(key).merging.blockers(ref, await now(), isOurs)).toEqual([]);
    expect(await signing("/none").merging.blockers(ref, await now(), isOurs)).toEqual([noKey]);
  });

  it("still comments and sets statuses in a repository that was renamed", async () => {
    const { ref, name, pull, asOwner } = await open();
    const commit = pull.head();
    await asOwner("PATCH", "", { name: `${ref.repo.name}-new` });
    const id = await forge.createComment(ref, "First");
    await forge.editComment(ref, id, "Second");
    await forge.setStatus(ref, { commit, name: "atlantis/plan", state: "success", description: "", url: "" });
    const read = (path) => server.clients.author.request("GET", `/repos/${name}-new${path}`);
    expect(await read("/issues/1/comments")).toMatchObject([{ body: "Second" }]);
    expect(await read(`/statuses/${commit}`)).toMatchObject([{ context: "atlantis/plan" }]);
  });

  it("tells doctor when the account may not merge into the default branch", async () => {
    const { name, asOwner } = await open();
    const missing = async () => (await forge.setup.permissions(await forge.findRepo(name))).missing;
    await asOwner("POST", "/branch_protections", { rule_name: "main" });
    expect(await missing()).toEqual([]);
    await asOwner("PATCH", "/branch_protections/main", { enable_merge_whitelist: true });
    expect(await missing()).toMatchObject([{ name: "Allowed to merge: main", isRequired: false }]);
  });

  it("counts official approvals, and reads the finer rules if it may", async () => {
    const { repo, name, pull, blockers, asOwner } = await open();
    const rule = {
      rule_name: "ma*",
      enable_push: true,
      required_approvals: 1,
      block_on_outdated_branch: true,
    };
    await asOwner("POST", "/branch_protections", rule);
    await pull.review("reader", "approve");
    await pull.review("maintainer", "request-changes");
    expect(await blockers()).toEqual([
      "it has 0 of 1 required approvals",
      "a reviewer has requested changes",
    ]);
    await pull.review("maintainer", "approve");
    await server.clients.author.addCollaborator(name, server.botUser, "admin");
    expect(await blockers()).toEqual([]);
    await repo.push("main", { "other.tf": "" });
    expect(await blockers()).toEqual(["it is behind main"]);
  });

  it("is blocked by a draft and by a conflict", async () => {
    const { repo, pull, blockers } = await open({ draft: true });
    expect(await blockers()).toEqual(["it is a draft"]);
    await pull.markReady();
    expect(await blockers()).toEqual([]);
    await repo.push("main", { "main.tf": "other" });
    await expect.poll(blockers, { timeout: 20_000 }).toEqual([expect.stringContaining("conflicts")]);
  });

  it.each(["squash", "rebase"])("merges only the ordered head, by %s", async (method) => {
    const { repo, pull, merge } = await open();
    const head = pull.head();
    await pull.push({ "main.tf": "third" });
    await expect(merge({ head, method })).rejects.toMatchObject({ status: 409 });
    expect(await pull.mergedBy()).toBeNull();
    await merge({ method });
    expect(await pull.mergedBy()).toBe(method);
    expect(await repo.hasBranch(pull.branch)).toBe(false);
  });

  it("merges although Gitea stops calling it mergeable between the last read and the merge", async () => {
    const { repo, ref, pull, now, asOwner } = await open();
    const becomes = (mergeable) =>
      expect.poll(() => asOwner("GET", "/pulls/1"), { timeout: 30_000 }).toMatchObject({ mergeable });
    const answers = [];
    // Its conflict check is too short to hit, and a temporary conflict gets the same answer.
    const interrupted = connect(gitea, server.env, {
      async request(url, options) {
        if (!url.endsWith("/merge")) return overLoopback.request(url, options);
        const isFirst = answers.length === 0;
        if (isFirst) await repo.push("main", { "main.tf": "other" }).then(() => becomes(false));
        const reply = await overLoopback.request(url, options);
        answers.push(reply.statusCode);
        if (isFirst) await repo.push("main", { "main.tf": "first" }).then(() => becomes(true));
        return reply;
      },
    });
    await becomes(true);
    await interrupted.merging.merge(ref, await now(), { head: pull.head(), method: "merge" });
    expect([answers[0], answers.at(-1)]).toEqual([405, 200]);
    expect(await pull.mergedBy()).toBe("merge");
  });

  it("hears of labels, and reacts to comments", async () => {
    const { ref, pull, now, deliveries } = await open();
    await pull.addLabel("no-autoplan");
    expect(deliveries.map(({ type }) => type)).toEqual(["changed", "changed"]);
    expect((await now()).labels).toEqual(["no-autoplan"]);
    await pull.comment("plan", "reader");
    expect(await pull.reactions()).toEqual([]);
    await forge.react(ref, deliveries.at(-1).commentId, "eyes");
    expect(await pull.reactions()).toEqual(["eyes"]);
  });
});

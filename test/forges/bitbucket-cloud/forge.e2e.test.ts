import { once } from "node:events";
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { expect, onTestFinished, test } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import { listenOnLoopback } from "../../../scripts/lib/ports.ts";
import { SettingSources } from "../../../src/config/settings/sources.ts";
import { bitbucketCloud } from "../../../src/forges/bitbucket-cloud/forge.ts";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { startBitbucketCloudForge } from "../../support/forges/bitbucket-cloud/forge.ts";
import { isOurs } from "../connect.ts";

/** A stand-in with one pull request, and a Forge that receives its webhooks. */
async function start(options = {}, pullOptions = {}) {
  const cloud = await startBitbucketCloudForge(options);
  const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
  const connect = (env = {}) => {
    const sources = new SettingSources(bitbucketCloud.settings, {}, { ...cloud.env, ...env });
    return bitbucketCloud.create({ sources, http, allowUnsigned: false });
  };
  const forge = connect();
  const deliveries = [];
  const receiver = createServer(async (request, response) => {
    const { headers } = request;
    const body = await buffer(request);
    const isGood = forge.webhooks.recognises(headers) && forge.webhooks.isAuthentic(headers, body);
    if (isGood) deliveries.push(forge.webhooks.parse(headers, JSON.parse(body.toString())));
    response.end();
  });
  onTestFinished(async () => {
    await Promise.all([http.close(), cloud.stop(), once(receiver.close(), "close")]);
  });
  const webhookUrl = `http://127.0.0.1:${await listenOnLoopback(receiver)}`;
  const repo = await cloud.createRepo({ files: { "main.tf": "" }, webhookUrl });
  const pr = await repo.openPull({ files: { "main.tf": "# one" }, ...pullOptions });
  const { ref } = deliveries[0];
  const read = async () => (await forge.getPull(ref)).pull;
  const blockers = async (asker = forge) => asker.merging.blockers(ref, await read(), isOurs);
  const merge = async (order = {}) =>
    forge.merging.merge(ref, await read(), { head: pr.head(), method: null, deleteBranch: false, ...order });
  return { cloud, connect, forge, deliveries, repo, pr, ref, read, blockers, merge };
}

test.each([
  ["an API token", "api", {}, "landfall-bot"],
  [
    "an API token whose user is its email",
    "api",
    { LANDFALL_BITBUCKET_USER: "landfall-bot@example.test", LANDFALL_BITBUCKET_API_USER: "" },
    null,
  ],
  ["an access token", "access", {}, null],
])("%s reaches the API and fetches a fork", async (_name, tokenKind, env, identity) => {
  const { cloud, connect, pr, ref } = await start({ tokenKind }, { fork: true });
  const forge = connect(env);
  expect(await forge.whoAmI()).toBe(identity);
  const { pull } = await forge.getPull(ref);
  expect(pull).toMatchObject({ fork: true, head: pr.head(), author: cloud.users.author });
  const { head } = forge.gitRefs(ref, pull);
  const header = `http.extraHeader=Authorization: ${(await forge.gitLogin(ref.repo)).authorization}`;
  await git(cloud.instance.dir, "init", "--quiet", "clone");
  await git(`${cloud.instance.dir}/clone`, "-c", header, "fetch", "--quiet", head.url, head.ref);
  expect(await git(`${cloud.instance.dir}/clone`, "rev-parse", "FETCH_HEAD")).toBe(pr.head());
  await expect(connect({ ...env, LANDFALL_BITBUCKET_TOKEN: "wrong" }).whoAmI()).rejects.toMatchObject({
    status: 401,
  });
});

test("a push, a retarget, the end of a draft and a decline are each a change", async () => {
  const { repo, pr, ref, read, deliveries } = await start({}, { draft: true });
  expect(ref.repo.id).toBe(repo.id);
  await repo.push("release", {});
  const head = await pr.push({ "main.tf": "# two" });
  await pr.retarget("release");
  await pr.markReady();
  await pr.close();
  expect(deliveries.map(({ closed }) => closed)).toEqual([false, false, false, false, true]);
  expect(await read()).toMatchObject({ head, baseBranch: "release", draft: false, open: false });
});

test("an unchanged head is expanded once", async () => {
  const { cloud, read } = await start();
  await read();
  await read();
  expect(cloud.requests.filter(({ path }) => path.includes("/commit/"))).toHaveLength(1);
});

test("a head that cannot be read is an error while open, but does not stop a close", async () => {
  const { cloud, pr, read } = await start({}, { fork: true });
  cloud.intercept(({ path }) => (path.includes("/commit/") ? { status: 404 } : undefined));
  await expect(read()).rejects.toThrow("must be able to read that repository");
  await pr.close();
  expect(await read()).toMatchObject({ open: false, head: "" });
});

test("the editor's escapes are undone, except in code", async () => {
  const { pr, deliveries } = await start();
  await pr.comment("plan \\-p my\\_app \\-\\- \\-target=a\\[0\\]\n\n\u200c");
  await pr.comment("`plan -p a\\.b`");
  expect(deliveries.slice(1).map(({ text }) => text.trim())).toEqual([
    "plan -p my_app -- -target=a[0]",
    "`plan -p a\\.b`",
  ]);
});

test.each(["api", "access"])(
  "after a restart an %s token finds its own comment on a later page",
  async (tokenKind) => {
    const { connect, forge, pr, ref } = await start({ tokenKind });
    for (let count = 0; count < 3; count++) await pr.comment("quoted marker");
    expect(await connect().findComment(ref, "marker")).toBeNull();
    const id = await forge.createComment(ref, "first");
    await forge.editComment(ref, id, "x marker".padStart(forge.markup.limit, "x"));
    expect(await connect().findComment(ref, "marker")).toBe(id);
  },
);

test("long status names stay whole and apart", async () => {
  const { forge, pr, ref } = await start();
  const [one, two] = ["one", "two"].map((end) => `atlantis/plan: ${"deep/".repeat(10)}${end}`);
  const status = { commit: pr.head(), branch: pr.branch, description: "", url: pr.url };
  await forge.setStatus(ref, { ...status, name: one, state: "pending" });
  await forge.setStatus(ref, { ...status, name: two, state: "failure" });
  await forge.setStatus(ref, { ...status, name: one, state: "success" });
  expect(await pr.statuses()).toMatchObject({ [one]: { state: "success" }, [two]: { state: "failure" } });
});

test("write access goes by account id, and groups are refused", async () => {
  const { cloud, forge, ref } = await start();
  const { author, maintainer, reader } = cloud.users;
  const users = [author, maintainer, reader, cloud.botUser, 'x" OR permission="admin'];
  const answers = await Promise.all(users.map((user) => forge.people.canWrite(ref.repo, user)));
  expect(answers).toEqual([true, true, false, false, false]);
  await expect(forge.people.isMember(ref.repo, author, "ops")).rejects.toMatchObject({ status: 400 });
  await expect(forge.people.teamsOf(ref.repo, author)).rejects.toMatchObject({ status: 400 });
});

test("a token that may not read permissions gets no answer", async () => {
  const { cloud, forge, ref } = await start({ mayReadPermissions: false });
  await expect(forge.people.canWrite(ref.repo, cloud.users.author)).rejects.toMatchObject({ status: 403 });
});

test("reviews are each person's latest, and a comment is none", async () => {
  const { cloud, forge, pr, ref, read } = await start();
  await pr.comment("fine", "reader");
  await pr.review("author", "approve");
  await pr.review("maintainer", "approve");
  await pr.review("maintainer", "request-changes");
  expect(await forge.merging.reviews(ref, await read())).toEqual([
    {
      user: cloud.users.author,
      approves: true,
      commit: pr.head().slice(0, 12),
      isInferred: true,
      at: expect.any(Number),
    },
    { user: cloud.users.maintainer, approves: false, commit: null, at: null },
  ]);
});

test("a draft and a conflict block, and so does a refusal to say", async () => {
  const { cloud, repo, blockers } = await start({}, { draft: true });
  await repo.push("main", { "main.tf": "# other" });
  expect(await blockers()).toEqual(["it is a draft", "it has conflicts"]);
  cloud.intercept(({ path }) => (path.endsWith("/checks") ? { status: 403 } : undefined));
  await expect(blockers()).rejects.toMatchObject({ status: 403 });
});

test("our own statuses neither block nor stand in for a required build", async () => {
  const { connect, repo, pr, blockers } = await start();
  await pr.setStatus("ci", "failure");
  expect(await blockers()).toEqual([]);
  await repo.requireStatuses(["ci"]);
  await pr.push({ "main.tf": "# two" });
  await pr.setStatus("atlantis/plan", "success");
  await pr.setStatus("atlantis/apply", "failure");
  expect(await blockers()).toEqual([expect.stringContaining("0 of 1 required builds have passed")]);
  expect(await blockers(connect({ LANDFALL_BITBUCKET_CLOUD_COUNT_OWN_BUILDS: "true" }))).toEqual([]);
  await pr.setStatus("ci", "pending");
  expect(await blockers()).toEqual(["ci has not finished"]);
  await pr.setStatus("ci", "failure");
  expect(await blockers()).toEqual(["ci has failed"]);
  await pr.setStatus("ci", "success");
  expect(await blockers()).toEqual([]);
});

test.each(["merge", "rebase", "squash"])(
  "merges by %s, deletes the branch, and may be repeated",
  async (method) => {
    const { repo, pr, merge } = await start();
    await merge({ method, deleteBranch: true });
    await merge({ method, deleteBranch: true });
    expect([await pr.mergedBy(), await repo.hasBranch(pr.branch)]).toEqual([method, false]);
  },
);

test("a fork's branch is kept", async () => {
  const { cloud, pr, merge } = await start({}, { fork: true });
  await merge({ deleteBranch: true });
  expect(await git(cloud.instance.repositories[1].gitDir, "rev-parse", pr.branch)).toBe(pr.head());
});

test("a head that moved is not merged, even before the pull request shows it", async () => {
  const { cloud, pr, merge } = await start();
  const head = pr.head();
  await pr.push({ "main.tf": "# two" });
  await expect(merge({ head })).rejects.toThrow("no longer");
  cloud.instance.repositories[0].pulls[0].heads.shift();
  await expect(merge({ head })).rejects.toThrow("no longer");
  expect(await pr.mergedBy()).toBeNull();
});

test("a pull request that was retargeted meanwhile is not merged", async () => {
  const { forge, repo, pr, ref, read } = await start();
  const pull = await read();
  await repo.push("release", {});
  await pr.retarget("release");
  const order = { head: pr.head(), method: null, deleteBranch: false };
  await expect(forge.merging.merge(ref, pull, order)).rejects.toThrow("target is no longer main");
});

test("a slow merge is followed to its failure or its success", async () => {
  const { repo, pr, merge } = await start({ slowMerges: true });
  await repo.requireStatuses(["ci"]);
  await expect(merge()).rejects.toThrow("failed merge checks");
  await pr.setStatus("ci", "success");
  await merge();
  expect(await pr.mergedBy()).toBe("merge");
});

test.each([false, true])("a merge queue is joined, and only once (slowly: %s)", async (slowMerges) => {
  const { cloud, pr, merge } = await start({ slowMerges });
  cloud.instance.repositories[0].hasMergeQueue = true;
  expect([await merge(), await merge()]).toEqual(["queued", "queued"]);
  expect(await pr.mergedBy()).toBeNull();
});

test("it starts only with an address that a status may link to", async () => {
  const { connect, forge, pr, ref } = await start();
  const status = { commit: pr.head(), branch: pr.branch, name: "a", state: "pending", description: "" };
  await expect(forge.setStatus(ref, { ...status, url: "http://landfall-0:4141/" })).rejects.toThrow(
    "valid URL",
  );
  const at = (url) => () => connect({ ATLANTIS_ATLANTIS_URL: url });
  expect(at("")).toThrow("--atlantis-url is not set");
  for (const host of ["landfall-0:4141", "localhost", "landfall.", "my_host.example.com", "landfall/a.b"]) {
    expect(at(`http://${host}`), host).toThrow("--atlantis-url has the host");
  }
  for (const host of ["tf.example.com/landfall", "10.0.0.1:4141", "bücher.example"]) {
    expect(at(`https://${host}`), host).not.toThrow();
  }
});

test("nothing is sent once the rate limit is reached", async () => {
  const { cloud, read } = await start();
  cloud.intercept(() => ({ status: 429, headers: { "retry-after": "600" } }));
  await expect(read()).rejects.toMatchObject({ status: 429, retryAfterMs: 600_000 });
  await expect(read()).rejects.toThrow("was not sent");
});

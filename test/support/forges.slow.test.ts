import { createHmac } from "node:crypto";
import { mkdtemp, readFile, readlink, rm } from "node:fs/promises";
import { createServer } from "node:http";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { text } from "node:stream/consumers";
import { gzipSync } from "node:zlib";
import { afterAll, beforeAll, describe, expect, it, onTestFinished } from "vitest";
import { git } from "../../scripts/lib/git.ts";
import { listenOnLoopback } from "../../scripts/lib/ports.ts";
import { type BitbucketForge, startBitbucketForge } from "./forges/bitbucket/forge.ts";
import { startGiteaForge } from "./forges/gitea.ts";
import type { TestForge } from "./forges/types.ts";

/** A new repository whose webhooks go to a receiver that only keeps them. */
async function watchedRepo(forge: TestForge) {
  const received = [];
  const receiver = createServer(async (request, response) => {
    const { headers } = request;
    const body = await text(request);
    const event = headers["x-event-key"] ?? JSON.parse(body).action;
    received.push({ event, body, headers, id: headers["x-request-id"] ?? headers["x-gitea-delivery"] });
    response.writeHead(202).end();
  });
  const webhookUrl = `http://127.0.0.1:${await listenOnLoopback(receiver)}/events`;
  onTestFinished(() => void receiver.close());
  const repo = await forge.createRepo({ files: { "main.tf": "first", "old.tf": "old" }, webhookUrl });
  return { repo, received, events: () => received.map(({ event }) => event) };
}

async function clone(url: string, username: string, password: string) {
  const dir = await mkdtemp(join(tmpdir(), "landfall-clone-"));
  onTestFinished(() => rm(dir, { recursive: true, force: true }));
  await git(dir, "clone", Object.assign(new URL(url), { username, password }).href, ".");
  return dir;
}

function call(forge: TestForge, method: string, url: string, body?: object, headers = {}) {
  return fetch(url, {
    method,
    body: body && JSON.stringify(body),
    headers: {
      authorization: `Bearer ${forge.token}`,
      "content-type": "application/json",
      "x-atlassian-token": "no-check",
      ...headers,
    },
  });
}

const bitbucketApi = (pull) => pull.url.replace("/projects/", "/rest/api/1.0/projects/");
const buildsApi = (pull, sha = pull.head()) =>
  bitbucketApi(pull).replace(/pull-requests.*/, `commits/${sha}/builds`);
const build = { key: "atlantis/plan", state: "FAILED", url: "http://example.test/", description: "Failed" };

const gitea = {
  name: "Gitea",
  start: startGiteaForge,
  lifeEvents: ["opened", "synchronized", "created", "edited", "closed", "reopened", "closed"],
  signatureHeader: "x-hub-signature-256",
  async answer(forge, pull) {
    const api = pull.url.replace(forge.baseUrl, `${forge.baseUrl}/api/v1/repos`).replace(/\/pulls.*/, "");
    await call(forge, "POST", `${api}/issues/${pull.number}/comments`, { body: "Answer" });
    for (const state of ["pending", "failure"]) {
      const status = { context: build.key, state, target_url: build.url, description: build.description };
      await call(forge, "POST", `${api}/statuses/${pull.head()}`, status);
    }
  },
};

const bitbucket = {
  name: "the Bitbucket stand-in",
  start: startBitbucketForge,
  lifeEvents: ["opened", "from_ref_updated", "comment:added", "modified", "declined", "opened", "merged"].map(
    (event) => `pr:${event}`,
  ),
  signatureHeader: "x-hub-signature",
  async answer(forge, pull) {
    await call(forge, "POST", `${bitbucketApi(pull)}/comments`, { text: "Answer" });
    for (const state of ["INPROGRESS", "FAILED"])
      await call(forge, "POST", buildsApi(pull), { ...build, state });
  },
};

describe.each([gitea, bitbucket])(
  "the driver for $name",
  ({ start, lifeEvents, signatureHeader, answer }) => {
    let forge: TestForge;
    beforeAll(async () => {
      forge = await start();
    });
    afterAll(() => forge?.stop());

    it.each([false, true])("takes a pull request from open to merged (fork: %s)", async (fork) => {
      const { repo, received, events } = await watchedRepo(forge);
      await repo.push("release", { "release.tf": "" });
      const pull = await repo.openPull({ files: { "main.tf": "second", "old.tf": null }, fork });
      expect(await pull.push({ "link.tf": { symlink: "main.tf" } })).toBe(pull.head());
      await pull.comment("plan ✓");
      await pull.retarget("release");
      await pull.close();
      await pull.reopen();
      await pull.merge();

      expect(events()).toEqual(lifeEvents);
      for (const { headers, body } of received) {
        const signature = createHmac("sha256", forge.webhookSecret).update(body).digest("hex");
        expect(headers[signatureHeader]).toBe(`sha256=${signature}`);
      }
      const dir = await clone(repo.cloneUrl, forge.botUser, forge.token);
      await git(dir, "checkout", "release");
      expect(await git(dir, "ls-files")).toBe("link.tf\nmain.tf\nrelease.tf");
      expect(await readlink(join(dir, "link.tf"))).toBe("main.tf");
      expect(await readFile(join(dir, "main.tf"), "utf8")).toBe("second");
      await expect(clone(repo.cloneUrl, forge.botUser, "wrong")).rejects.toThrow(/Authentication failed/);
    });

    it("drops, holds and repeats webhooks, and shows what the bot wrote", async () => {
      const { repo, received, events } = await watchedRepo(forge);
      const [opened, , commented] = lifeEvents;
      const pull = await repo.openPull({ files: { "main.tf": "second" }, draft: true });
      expect(received[0].body).toMatch(/"draft": ?true/);
      await repo.dropWebhooks(() => pull.push({ "main.tf": "third" }));
      const deliver = await repo.holdWebhooks(() => pull.comment("apply"));
      expect(events()).toEqual([opened]);
      await deliver();
      expect(events()).toEqual([opened, commented]);

      await answer(forge, pull);
      expect(await pull.botComments()).toEqual([{ id: expect.any(String), text: "Answer" }]);
      expect(await pull.statuses()).toEqual({
        "atlantis/plan": { state: "failure", description: "Failed", url: build.url },
      });
      expect(await repo.redeliverLastComment()).toBe(202);
      const copies = received.filter(({ body }) => body === received[1].body);
      expect(new Set(copies.map(({ id }) => id)).size).toBe(2);
    });
  },
);

describe("the Bitbucket stand-in", () => {
  let forge: BitbucketForge;
  beforeAll(async () => {
    forge = await startBitbucketForge();
  });
  afterAll(() => forge?.stop());

  const status = async (method, url, body?, headers?) =>
    (await call(forge, method, url, body, headers)).status;
  const read = async (url) => (await call(forge, "GET", url)).json();

  async function openPull(options = {}) {
    const watched = await watchedRepo(forge);
    const pull = await watched.repo.openPull({ files: { "main.tf": "second" }, ...options });
    return { ...watched, pull, api: bitbucketApi(pull) };
  }

  it("checks credentials, paths and the headers of a write", async () => {
    const { pull, api } = await openPull();
    const basic = (user) => ({ authorization: `Basic ${btoa(`${user}:${forge.token}`)}` });
    const response = await call(forge, "GET", api.replace("PLAT", "plat"), undefined, basic(forge.botUser));
    expect(response.headers.get("x-ausername")).toBe(forge.botUser);
    expect(response.headers.has("date")).toBe(true);
    await pull.push({});
    expect((await read(api)).version).toBe((await response.json()).version);

    expect((await fetch(api)).status).toBe(401);
    expect(await status("GET", api, undefined, basic("developer"))).toBe(401);
    expect(await status("GET", api.replace("/bitbucket", ""))).toBe(404);
    expect(await status("GET", api.replace("PLAT", "Cloud Platform"))).toBe(404);
    expect(await status("POST", `${api}/comments`, { text: "a" }, { "x-atlassian-token": "" })).toBe(403);
    expect(await status("POST", `${api}/comments`, { text: "a" }, { "content-type": "text/plain" })).toBe(
      415,
    );
  });

  it("refuses bad comments, stale edits and edits of another's comment", async () => {
    const { pull, api, received } = await openPull();
    await pull.comment("plan");
    const authors = JSON.parse(received[1].body).comment.id;
    expect(await status("PUT", `${api}/comments/${authors}`, { text: "b", version: 0 })).toBe(401);
    expect(await status("POST", `${api}/comments`, { text: " \n" })).toBe(400);
    expect(await status("POST", `${api}/comments`, { text: "a".repeat(32_769) })).toBe(400);
    expect(await status("POST", `${api}/comments`, { text: "a".repeat(32_768) })).toBe(201);

    const own = `${api}/comments/${(await pull.botComments())[0].id}`;
    expect(await status("PUT", own, { text: "b", version: 0 })).toBe(200);
    expect(await status("PUT", own, { text: "c", version: 0 })).toBe(409);
    expect(await read(own)).toMatchObject({ text: "b", version: 1 });
  });

  it("pages activities, newest first", async () => {
    const { pull, api } = await openPull();
    for (let n = 1; n <= 100; n++) await pull.comment(`comment ${n}`);
    const first = await read(`${api}/activities`);
    expect(first).toMatchObject({ size: 25, isLastPage: false, nextPageStart: 25 });
    expect(first.values[0].comment.text).toBe("comment 100");
    expect(await read(`${api}/activities?limit=1000`)).toMatchObject({ size: 100, isLastPage: false });
    const last = await read(`${api}/activities?start=100`);
    expect(last).toMatchObject({ isLastPage: true, values: [{ action: "OPENED" }] });
  });

  it("refuses bad build statuses", async () => {
    const { pull } = await openPull({ fork: true });
    const mistakes = [
      { key: "k".repeat(256) },
      { url: undefined },
      { url: build.url + "u".repeat(450) },
      { state: "pending" },
      { ref: "main" },
    ];
    for (const mistake of mistakes) {
      expect(await status("POST", buildsApi(pull), { ...build, ...mistake })).toBe(400);
    }
    expect(await status("POST", buildsApi(pull, "1".repeat(40)), build)).toBe(400);
    expect(await pull.statuses()).toEqual({});
    expect(await status("POST", buildsApi(pull), { ...build, parent: "p" })).toBe(204);
    expect(await read(`${buildsApi(pull)}?key=${build.key}`)).toEqual({ ...build, parent: "p" });
  });

  it("serves a fork read-only under its owner, and no pull request refs", async () => {
    const { repo, pull } = await openPull({ fork: true });
    const dir = await clone(repo.cloneUrl.replace("/plat/", "/~developer/"), forge.botUser, forge.token);
    expect(await git(dir, "rev-parse", `origin/${pull.branch}`)).toBe(pull.head());
    await expect(git(dir, "push", "origin", "HEAD:other")).rejects.toThrow(/Authentication failed/);

    const origin = await clone(repo.cloneUrl, forge.botUser, forge.token);
    await git(origin, "push", "origin", "HEAD:other");
    const refs = await fetch(`${repo.cloneUrl}/git-upload-pack`, {
      method: "POST",
      body: gzipSync("0014command=ls-refs\n0000"),
      headers: {
        authorization: `Bearer ${forge.token}`,
        "content-type": "application/x-git-upload-pack-request",
        "content-encoding": "gzip",
        "git-protocol": "version=2",
      },
    });
    expect((await refs.text()).match(/refs\/.*/g)).toEqual(["refs/heads/main", "refs/heads/other"]);
  });

  it("fails requests on demand, before or after their effect", async () => {
    const { pull, api } = await openPull();
    const faults = [
      { status: 429, headers: { "retry-after": "1" } },
      { status: 502, afterEffect: true },
    ];
    const undo = forge.intercept(({ method }) => (method === "POST" ? faults.shift() : undefined));
    const limited = await call(forge, "POST", `${api}/comments`, { text: "lost" });
    expect(limited.headers.get("retry-after")).toBe("1");
    const cutOff = await call(forge, "POST", `${api}/comments`, { text: "kept" });
    expect(await cutOff.json()).toMatchObject({ errors: [{ message: "Bad Gateway" }] });
    undo();
    expect(await pull.botComments()).toMatchObject([{ text: "kept" }]);
    expect(forge.requests.slice(-2).map((request) => request.status)).toEqual([429, 502]);
  });

  it("forgets a deleted pull request", async () => {
    const { pull, api, events } = await openPull();
    await forge.deletePull(pull);
    expect(events()).toEqual(["pr:opened", "pr:deleted"]);
    expect(await status("POST", `${api}/comments`, { text: "a" })).toBe(404);
    expect((await read(api)).errors[0].exceptionName).toMatch(/NoSuchPullRequestException$/);
  });
});

// "Why did nothing happen?", asked of a real Gitea's webhooks.
import { createHmac } from "node:crypto";
import { afterAll, beforeAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned } from "../support/conversation.ts";
import { type GiteaForge, startGiteaForge } from "../support/forges/gitea.ts";
import { type Installation, install } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";

const API_SECRET = "the-api-secret";
const scratch = new Scratch();
let forge: GiteaForge;
let landfall: Installation;
beforeAll(async () => {
  forge = await scratch.own(startGiteaForge());
  const rules = { repos: [{ id: "/.*/", branch: "/^main$/" }] };
  landfall = await install(scratch, forge, {
    args: [`--api-secret=${API_SECRET}`, `--repo-config-json=${JSON.stringify(rules)}`, "--web-public"],
  });
});
afterAll(() => scratch.stop());

const list = async (query = "", server = landfall) =>
  JSON.parse(await server.page(`/api/v1/webhooks?limit=500&${query}`)).webhooks;

const listed = (wanted, server = landfall) =>
  waitFor(`a webhook with ${JSON.stringify(wanted)}`, async () =>
    (await list("", server)).find((webhook) =>
      Object.entries(wanted).every(([key, value]) => value.test?.(webhook[key]) ?? webhook[key] === value),
    ),
  );

/** A pull request in a repository whose only webhook is set up as given. */
async function pullWithHook(config) {
  const repo = await landfall.createRepo();
  const pull = await repo.dropWebhooks(() => repo.openPull({ files: { "notes.txt": "" } }));
  const client = forge.clients.author;
  const hooks = `/repos/${repo.fullName}/hooks`;
  for (const { id } of await client.request("GET", hooks)) await client.request("DELETE", `${hooks}/${id}`);
  await client.request("POST", hooks, {
    type: "gitea",
    active: true,
    events: ["pull_request", "issue_comment"],
    config: { url: `${landfall.url}/events`, secret: forge.webhookSecret, content_type: "json", ...config },
  });
  return { pull, comment: (text) => client.comment(repo.fullName, pull.number, text) };
}

test("a hook whose content type is form works", async () => {
  const { pull, comment } = await pullWithHook({ content_type: "form" });
  await comment("atlantis help + 100% &payload=é");
  await comment("atlantis help");
  await commentWith(pull, "unlock");
});

test("a form's second field cannot ride on the signature of its first", async () => {
  const signed = JSON.stringify({ action: "unused", text: "&payload={}" });
  const post = async (body) => {
    const headers = {
      "content-type": "application/x-www-form-urlencoded",
      "x-gitea-event": "push",
      "x-gitea-signature": createHmac("sha256", forge.webhookSecret).update(signed).digest("hex"),
    };
    return (await fetch(`${landfall.url}/events`, { method: "POST", headers, body })).status;
  };
  const field = `payload=${encodeURIComponent(signed)}`;
  expect(await post(field)).toBe(200);
  for (const body of [`payload={}&${field}`, `\ufeffpayload={}&${field}`]) expect(await post(body)).toBe(401);
});

test.for([
  ["another secret", () => ({ secret: "another-secret" }), "wrong-signature", /same secret/],
  ["the root as its address", (url) => ({ url: `${url}/` }), "wrong-address", /the root.*\/events/],
  ["another path", (url) => ({ url: `${url}/hook/a-secret-path` }), "wrong-address", /another path/],
])("a hook with %s is named as such", async ([, config, result, detail]) => {
  await (await pullWithHook(config(landfall.url))).comment("atlantis plan");
  if (result === "wrong-address") await expect.poll(() => landfall.server().output()).toMatch(detail);
  const webhook = await listed({ result, detail });
  expect(Object.keys(webhook).sort()).toEqual(["at", "detail", "forge", "id", "result"]);
  expect(JSON.stringify(await list())).not.toContain("a-secret-path");
});

test("a webhook that a redirect has turned into a GET is named as such", async () => {
  await fetch(`${landfall.url}/events`, { headers: { "x-gitea-event": "push" } });
  await listed({ result: "wrong-address", detail: /POST/ });
});

test("a hook from a forge that is not configured is named as such", async () => {
  await fetch(`${landfall.url}/events`, {
    method: "POST",
    headers: { "x-gitlab-event": "Note Hook" },
    body: "{}",
  });
  await listed({ result: "unknown-forge" });
});

test("each webhook says what came of it, and holds none of its text", async () => {
  const repo = await landfall.createRepo();
  const about = ({ number }, result, more = {}) =>
    listed({ repository: repo.id, pull: number, result, ...more });

  const docs = await repo.openPull({ files: { "notes.txt": "" } });
  await about(docs, "no-project", { event: "pull_request", user: forge.users.author });
  await docs.comment("the password is hunter2");
  await about(docs, "not-a-command", { user: forge.users.author });
  await ask(docs, "atlantis plan --hunter2");
  await about(docs, "handled", { detail: /answer is on the pull request/ });
  await repo.redeliverLastComment();
  await about(docs, "repeated");
  await docs.close();
  await about(docs, "handled", { detail: "It is closed." });

  await about(await repo.openPull({ files: { "a/main.tf": "" }, draft: true }), "not-planned", {
    detail: /draft/,
  });
  await repo.push("release", { "notes.txt": "1" });
  await about(await repo.openPull({ files: { "a/main.tf": "" }, base: "release" }), "not-served");
  await about(await repo.openPull({ files: { "atlantis.yaml": "hunter2: [" } }), "failed");

  const pull = await repo.openPull({ files: { "main.tf": "" } });
  await planned(pull);
  const { runId } = await about(pull, "run");
  expect((await pull.statuses())["atlantis/plan: ./default"].url).toContain(runId);
  expect(await landfall.page(`/webhooks?q=${encodeURIComponent(`#${pull.number}`)}`)).toContain(
    `/jobs/${runId}`,
  );
  expect(await list(`q=${repo.fullName.slice(-4)}&result=run`)).toHaveLength(1);
  expect(JSON.stringify(await list())).not.toContain("hunter2");
});

test("only operators and the API's secret see the list", async () => {
  const status = async (headers) => (await fetch(`${landfall.url}/api/v1/webhooks`, { headers })).status;
  expect(await status({})).toBe(401);
  expect(await status({ "x-atlantis-token": API_SECRET })).toBe(200);
  expect(await (await fetch(landfall.url)).text()).not.toContain("/webhooks");
});

test("a flood of unsigned webhooks is bounded, and pushes no real one out", async () => {
  const pull = await landfall.openPull({ "notes.txt": "" });
  const real = await listed({ result: "no-project", pull: pull.number });
  const unsigned = { method: "POST", headers: { "x-gitea-event": "push" }, body: "{}" };
  await waitFor("a full list", async () => {
    for (let sent = 0; sent < 150; sent++) await fetch(`${landfall.url}/events`, unsigned);
    return (await list("result=wrong-signature")).length === 100;
  });
  expect(await list()).toContainEqual(real);
});

test("a repository outside the allowlist is named as such", async () => {
  const server = await install(scratch, forge, {
    args: ["--repo-allowlist=127.0.0.1/other/*", "--workers=0"],
  });
  const pull = await server.openPull({ "main.tf": "" });
  await listed({ result: "not-allowlisted", event: "pull_request" }, server);
  await ask(pull, "atlantis plan");
  await listed({ result: "not-allowlisted", event: "issue_comment", user: forge.users.author }, server);
});

test("the log says so when the forge refuses the token", async () => {
  const server = await install(scratch, forge, { args: [`--gitea-token=${"0".repeat(40)}`, "--workers=0"] });
  await (await server.openPull({ "main.tf": "" })).comment("atlantis help");
  const { output } = server.server();
  await expect.poll(output).toContain(`"The forge refused Landfall's token"`);
  await expect.poll(output).toContain("The forge refused Landfall's token; the report will be sent again");
  expect(output()).not.toContain("did not answer");
});

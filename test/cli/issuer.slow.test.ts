import { readFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { runLandfall, serverEnvironment } from "../support/cli.ts";
import { Scratch } from "../support/scratch.ts";
import { startFileServer } from "../support/tools/file-server.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const azure = { client_id: "11111111-1111-1111-1111-111111111111", tenant_id: "example.com" };
const rulesFor = (ids) =>
  JSON.stringify({
    credentials: { azure: { oidc: { azure } } },
    repos: ids.map((id) => ({ id, credentials: ["azure"] })),
  });

test.for([
  [[], "--token-issuer-url is not set, and repos.yaml"],
  [["--token-issuer-url=http://keys.example.com"], "--token-issuer-url must be an https:// URL"],
  [["--token-issuer-url=https://keys.example.com/a?sig=1"], "without credentials or a query"],
])("a server whose runs have oidc does not start with %j", async ([args, message]) => {
  const env = { ...serverEnvironment(scratch), LANDFALL_REPO_CONFIG_JSON: rulesFor(["/.*/"]) };
  const { exitCode, stderr } = await runLandfall(["server", ...args], env);
  expect([exitCode, stderr]).toEqual([1, expect.stringContaining(message)]);
});

test("the commands and doctor reach the embedded Redis of a running server", async () => {
  const site = await scratch.own(startFileServer());
  const ids = Array.from({ length: 10 }, (_, n) => `git.example.com/team/repo-${n}`);
  const env = {
    ...serverEnvironment(scratch),
    LANDFALL_DATA_DIR: scratch.path("too-long-for-a-socket-".repeat(4)),
    LANDFALL_WORKERS: "0",
    LANDFALL_TOKEN_ISSUER_URL: `${site.url}/landfall/`,
    LANDFALL_REPO_CONFIG_JSON: rulesFor([...ids, "/other/"]),
  };
  const run = (...args) => runLandfall(args, env);
  const dir = scratch.path("export");
  async function publish() {
    const { stdout } = await run("issuer", "export", dir);
    for (const [, file, url] of stdout.matchAll(/^Publish (.*) as (.*)$/gm))
      site.files.set(new URL(url).pathname, readFileSync(file));
    return JSON.parse(readFileSync(join(dir, ".well-known/jwks.json"))).keys.map(({ kid }) => kid);
  }
  const keysCheck = async () => {
    const { status, detail } = JSON.parse((await run("doctor", "--json")).stdout).checks.find(
      ({ name }) => name === "Signing keys",
    );
    return `${status}: ${detail}`;
  };
  expect((await run("issuer", "export", dir)).stderr).toContain("No server is running");

  const server = await scratch.own(startLandfall({ command: "server", args: [], env }));
  await expect.poll(server.output).toContain("A signing key waits to be published");
  const [first] = await publish();
  await expect.poll(server.output).toContain("A new signing key has been published");
  const { stdout } = await run("doctor");
  expect(stdout).toContain(`ok      Signing keys: ${site.url}/landfall has the key in use, ${first}.`);
  expect(stdout).toMatch(/warning Trust in Azure: .*\n +issuer +http\S+\/landfall\n +audience api:/);
  expect(stdout).toContain("subject  repo:git.example.com/team/repo-9:set:azure:phase:apply\n");
  expect(stdout).toContain("subject  repo:REPOSITORY_ID:set:azure:phase:plan\n");
  expect(stdout).toContain("Fix: One application takes 20 federated credentials");

  await run("issuer", "rotate");
  expect(await keysCheck()).toMatch(/^warning: .* is not published/);
  await run("issuer", "confirm", dir);
  expect(await keysCheck()).toMatch(/^warning: .* is not published/);
  await run("issuer", "export", dir);
  await run("issuer", "confirm", dir);
  expect(await keysCheck()).toMatch(/^failed: .* is about to take over, and is gone/);
  await run("issuer", "rotate", "--revoke");
  expect(await keysCheck()).toMatch(new RegExp(`^failed: .* Clouds still trust the key ${first}`));
  expect((await run("issuer", "confirm", dir)).stderr).toContain("has none of Landfall's keys");
  expect(await publish()).toHaveLength(1);
  expect(await keysCheck()).toMatch(/^ok/);
});

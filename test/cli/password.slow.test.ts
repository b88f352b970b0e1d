import { existsSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { type RunningLandfall, startLandfall } from "../../scripts/lib/landfall.ts";
import { runLandfall, serverEnvironment } from "../support/cli.ts";
import { planned } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { basicAuth, install, startWorker } from "../support/installation.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";
import { withWorkflow } from "../support/terraform-projects.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const start = (env: Record<string, string>, args: string[] = []) =>
  scratch.own(startLandfall({ command: "server", args, env }));

const statusWith = async ({ url }: RunningLandfall, password: string, user?: string) =>
  (await fetch(`${url}/runs`, { headers: basicAuth(password, user) })).status;

test("with the embedded Redis it is printed whether or not the server runs, and outlasts a restart", async () => {
  const env = serverEnvironment(scratch);
  const [first, other] = await Promise.all([start(env), start(serverEnvironment(scratch))]);
  const password = await first.password();
  expect(password).toMatch(/^[0-9a-f]{32}$/);
  expect([await statusWith(first, password), await statusWith(other, password)]).toEqual([200, 401]);

  await first.stop();
  expect(await first.password()).toBe(password);
  expect(first.output()).toMatch(/as atlantis\. .*`landfall password`/);
  expect(first.output()).not.toContain(password);
  const again = await start(env, ["--web-username=ops"]);
  expect([await statusWith(again, password, "ops"), await statusWith(again, password)]).toEqual([200, 401]);
});

test("servers agree on it during a key rotation, and a server without the old key refuses the old one", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const env = { ...serverEnvironment(scratch), ...redis.env, LANDFALL_WORKERS: "0" };
  const newKey = "cd".repeat(32);
  const before = await start(env, [`--previous-encryption-keys=${newKey}`]);
  const after = await start(env, [
    `--encryption-key=${newKey}`,
    `--previous-encryption-keys=${encryptionKey}`,
  ]);
  const [oldPassword, newPassword] = await Promise.all([before.password(), after.password()]);
  for (const server of [before, after])
    for (const password of [oldPassword, newPassword]) expect(await statusWith(server, password)).toBe(200);

  const done = await start(serverEnvironment(scratch), [`--encryption-key=${newKey}`]);
  expect([await statusWith(done, oldPassword), await statusWith(done, newPassword)]).toEqual([401, 200]);
});

test("a configured sign-in replaces it", async () => {
  const env = { ...serverEnvironment(scratch), LANDFALL_ENCRYPTION_KEY: encryptionKey };
  const { stdout: generated } = await runLandfall(["password"], env);
  const server = await start(env, ["--web-basic-auth", "--web-password=open-sesame"]);
  expect(generated).toHaveLength(32);
  expect([await statusWith(server, generated), await statusWith(server, "open-sesame")]).toEqual([401, 200]);
});

test.each([
  [[], "holds no key. Start the server first"],
  [["--web-basic-auth"], "because --web-basic-auth is set"],
  [["--oidc-issuer-url=https://login.example.com"], "because --oidc-issuer-url is set"],
  [["--redis-url=redis://127.0.0.1:1"], "--encryption-key is required"],
])("with %j the command says why there is none, and creates nothing", async (args, reason) => {
  const env = serverEnvironment(scratch);
  expect(await runLandfall(["password", ...args], env)).toMatchObject({
    exitCode: 1,
    stdout: "",
    stderr: expect.stringContaining(reason),
  });
  expect(existsSync(env.LANDFALL_DATA_DIR)).toBe(false);
});

test.each(["the server's own", "a separate"])("it is masked by %s worker", async (kind) => {
  const redis = kind === "a separate" ? await scratch.own(startRedis(scratch.path("redis"))) : null;
  const env = redis ? { ...redis.env, LANDFALL_WORKERS: "0" } : {};
  const landfall = await install(scratch, await scratch.own(startBitbucketForge()), { env });
  if (redis) await startWorker(scratch, redis.env);
  const pull = await landfall.openPull({
    "main.tf": "",
    "note.txt": `sign in with ${await landfall.server().password()} today\n`,
    "atlantis.yaml": withWorkflow({ dir: "." }, { plan: { steps: [{ run: "cat note.txt" }] } }),
  });
  expect(await planned(pull)).toContain("sign in with *** today");
});

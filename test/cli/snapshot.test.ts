import { execFileSync, spawn } from "node:child_process";
import { createHmac } from "node:crypto";
import { writeFileSync } from "node:fs";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { ALL_SETTINGS, createProgram, WORKER_SETTINGS } from "../../src/cli/program.ts";
import { Reloader } from "../../src/cli/reloader.ts";
import { loadSnapshot } from "../../src/cli/snapshot.ts";
import { SETTINGS } from "../../src/config/settings/settings.ts";
import { SettingSources } from "../../src/config/settings/sources.ts";
import { Metrics } from "../../src/system/metrics.ts";
import { Secrets } from "../../src/system/secrets.ts";
import { Scratch } from "../support/scratch.ts";
import { quiet } from "../support/store-harness.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

function file(content) {
  const path = scratch.path("file");
  writeFileSync(path, content);
  return path;
}

const sourcesOf = (flags, env = {}) => new SettingSources(ALL_SETTINGS, flags, env);
const load = (sources, previous) =>
  loadSnapshot({ log: quiet }, { sources, settings: sources.read(SETTINGS) }, previous);

test.each(Object.keys(ALL_SETTINGS).filter((key) => ALL_SETTINGS[key].fileOf))(
  "%s is a secret file",
  (key) => {
    const path = file("\ufeffwhat-it-holds\r\n");
    const sources = sourcesOf({ [key]: path });
    expect(sources.secretFiles()).toEqual([path]);
    expect(sources.secrets()).toEqual(sourcesOf({ [ALL_SETTINGS[key].fileOf]: "what-it-holds" }).secrets());
  },
);

test("a file is named by a flag, a variable or the --config file", () => {
  const path = file("from-a-file\n");
  const all = [
    sourcesOf({ apiSecretFile: path }),
    sourcesOf({}, { LANDFALL_API_SECRET_FILE: path }),
    sourcesOf({ config: file(`api-secret-file: ${path}`) }),
  ];
  for (const sources of all) expect(sources.read(SETTINGS).apiSecret).toBe("from-a-file");
});

test.each([
  [
    { apiSecretFile: "any" },
    { ATLANTIS_API_SECRET: "a" },
    "Both --api-secret (from ATLANTIS_API_SECRET) and",
  ],
  [{ apiSecretFile: "no-such-file" }, {}, "--api-secret-file names a file that cannot be read"],
  [{ encryptionKeyFile: file("hunter2") }, {}, /^--encryption-key \(from .*\) must be 64 hex(?!.*hunter2)/],
])("%j with %j is refused", (flags, env, message) => {
  expect(() => sourcesOf(flags, env).read(SETTINGS)).toThrow(message);
});

test("a secret file may be UTF-16, and one that is not text is refused", () => {
  const secretIn = (content) => sourcesOf({ apiSecretFile: file(content) }).read(SETTINGS).apiSecret;
  const saved = Buffer.from("\ufeffpässword\r\n", "utf16le");
  expect([secretIn(saved), secretIn(Buffer.from(saved).swap16())]).toEqual(["pässword", "pässword"]);
  for (const content of [Buffer.from("password", "utf16le"), Buffer.from("pässword", "latin1")])
    expect(() => secretIn(content)).toThrow("--api-secret-file names a file that is not UTF-8 text");
});

test("a worker needs only the files of its own secrets", () => {
  const read = (flags) => new SettingSources(WORKER_SETTINGS, flags, {}).read(SETTINGS);
  const flags = { apiSecretFile: "no-such-file", slackTokenFile: "no-such-file", tfeTokenFile: file("mine") };
  expect(read(flags).tfeToken).toBe("mine");
  expect(() => read({ tfeTokenFile: "no-such-file" })).toThrow("--tfe-token-file names a file that cannot");
});

test.each(["password", "pool-key"])("the help of %s lists the key's file form", (name) => {
  const command = createProgram({}).commands.find((one) => one.name() === name);
  expect(command.helpInformation()).toContain("--encryption-key-file");
});

test("a file that changes while the process starts is read again", async () => {
  const path = file("the-old-secret");
  const sources = sourcesOf({ apiSecretFile: path });
  const loaded = { sources, settings: sources.read(SETTINGS) };
  writeFileSync(path, "the-new-secret");
  const reloader = new Reloader(loaded, new Secrets([]), new Metrics("test"), quiet);
  onTestFinished(reloader.start());
  await expect
    .poll(
      reloader.follow(({ settings }) => settings.apiSecret),
      { timeout: 10_000 },
    )
    .toBe("the-new-secret");
});

test("a pipe is read only once", () => {
  const path = scratch.path("pipe");
  execFileSync("mkfifo", [path]);
  spawn("sh", ["-c", 'echo from-a-pipe > "$0"', path]);
  const sources = sourcesOf({ apiSecretFile: path });
  expect(sources.read(SETTINGS).apiSecret).toBe("from-a-pipe");
  expect(sources.readAgain().read(SETTINGS).apiSecret).toBe("from-a-pipe");
});

test("a key in a file waits for a restart", () => {
  const path = file("ab".repeat(32));
  const old = sourcesOf({ encryptionKeyFile: path });
  old.read(SETTINGS);
  writeFileSync(path, "cd".repeat(32));
  const next = old.readAgain();
  expect(next.keepUnreloadable(old)).toEqual(["--encryption-key"]);
  expect([next.read(SETTINGS).encryptionKey, next.changesSince(old)]).toEqual(["ab".repeat(32), []]);
});

test("only the forge whose settings changed is made again, and it takes only the new webhook secret", async () => {
  const secretFile = file("the-old-secret");
  const first = load(
    sourcesOf({
      ghUser: "bot",
      ghTokenFile: file("a-token"),
      ghWebhookSecret: "a-secret",
      bitbucketBaseUrl: "http://127.0.0.1:1",
      bitbucketUser: "bot",
      bitbucketTokenFile: file("another-token"),
      bitbucketWebhookSecretFile: secretFile,
    }),
  );
  writeFileSync(secretFile, "the-new-secret");
  const { forges } = load(first.sources.readAgain(), first);
  expect(forges.map((forge) => first.forges.includes(forge))).toEqual([true, false]);
  const takes = (secret) =>
    forges[1].webhooks.isAuthentic(
      { "x-hub-signature": `sha256=${createHmac("sha256", secret).update("{}").digest("hex")}` },
      Buffer.from("{}"),
    );
  expect([await takes("the-old-secret"), await takes("the-new-secret")]).toEqual([false, true]);
});

test("the first secrets, those in use and the latest replaced ones stay masked", () => {
  const secrets = new Secrets([]);
  secrets.add(["at-the-start"]);
  secrets.addReloaded(["still-in-use"]);
  for (let count = 100; count < 310; count++) secrets.addReloaded(["still-in-use", `token-${count}`]);
  expect(secrets.maskStart("at-the-start still-in-use token-100 token-200 token-309", 100)).toBe(
    "*** *** token-100 *** ***",
  );
});

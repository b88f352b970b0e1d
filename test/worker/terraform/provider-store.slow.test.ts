import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { text } from "node:stream/consumers";
import { describe, expect, onTestFinished, test } from "vitest";
import { toolsBin } from "../../../scripts/lib/tools.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { Commands } from "../../../src/worker/executor/commands.ts";
import { localExecutor } from "../../../src/worker/executor/executor.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { initHandler, isChecksumRefusal } from "../../../src/worker/terraform/init.ts";
import { Invocations } from "../../../src/worker/terraform/invocations.ts";
import { ProviderStore } from "../../../src/worker/terraform/provider-store.ts";
import { PLATFORM } from "../../../src/worker/terraform/tool.ts";
import { Scratch } from "../../support/scratch.ts";
import { startProviderMirror } from "../../support/tools/provider-mirror.ts";
import { zipOf } from "../../support/tools/zip.ts";

const OTHER_H1 = `h1:${"A".repeat(43)}=`;
const OTHER_ZH = `zh:${"0".repeat(64)}`;
const LOCK = ".terraform.lock.hcl";
const NULL_RESOURCE = 'resource "null_resource" "main" {}\n';
const hcl = new HclParser();

/** A worker without a sandbox, whose runs are each one script. */
async function setUp(distribution, kind = "mirror", useTfPluginCache = true) {
  const scratch = new Scratch();
  onTestFinished(() => scratch.stop());
  const program = distribution === "opentofu" ? "tofu" : "terraform";
  const mirror = await scratch.own(startProviderMirror(scratch.path("mirror"), distribution, kind));
  const dataDir = scratch.path("data");
  const environment = { ...mirror.env, PATH: "/usr/bin:/bin", HOME: scratch.path("home") };
  const warnings = [];
  onTestFinished(() => expect(warnings).toEqual([]));
  const worker = {
    dataDir,
    environment,
    providers: new ProviderStore(dataDir, { useTfPluginCache }),
    executors: { open: async () => ({ executor: localExecutor(), ownDirs: {} }) },
    http: { trust: { added: [] }, proxies: { applyTo: (env) => env, gitConfig: () => [] } },
    log: { info: () => {}, warn: ({ err }) => warnings.push(err) },
  };

  /** Runs the script and then starts the provider. Returns the licence of its package, or "refused". */
  async function run(files = {}, script = "$TF init -upgrade", { credentials = {}, signal } = {}) {
    const [cwd, scratchDir] = [scratch.path("project"), scratch.path("run")];
    mkdirSync(scratchDir);
    for (const [name, content] of Object.entries({ "main.tf": NULL_RESOURCE, ...files })) {
      mkdirSync(dirname(join(cwd, name)), { recursive: true });
      writeFileSync(join(cwd, name), content, { mode: 0o755 });
    }
    const [executor, ended] = [localExecutor(), new AbortController()];
    const record = (_heading, chunks) => text(chunks);
    const stop = signal ?? new AbortController().signal;
    const sources = Object.entries(credentials).map(([name, value]) => [
      name,
      { from: "value", text: value },
    ]);
    const context = {
      job: {
        run: { subject: { repo: { id: "repo" } }, revision: { head: cwd } },
        access: { credentials: Object.fromEntries(sources), reservedVariables: [] },
      },
      environment: { ...environment, ...credentials },
      dirs: { checkout: cwd, scratch: scratchDir },
      scratchDir,
      executor,
      parser: hcl,
      commands: new Commands(executor, scratchDir, { record, show: () => {} }, stop),
      transcript: { mask: (output) => output },
      signal: stop,
      ended: ended.signal,
    };
    const tool = { distribution, version: "1.0.0", path: join(toolsBin, program) };
    const invocations = await Invocations.open(context, tool, [], initHandler(context, worker));
    const licence = `cat .terraform/providers/*/*/*/*/*/LICENSE.txt >licence`;
    try {
      await context.commands.run({
        title: program,
        argv: ["sh", "-ec", `${script}\n$TF validate\n${licence}`],
        cwd,
        env: { ...context.environment, TF: invocations.wrapperFor(tool), TF_CLI_ARGS: "-no-color" },
      });
      return readFileSync(join(cwd, "licence"), "utf8");
    } catch (error) {
      return isChecksumRefusal(error) ? "refused" : `failed: ${error.output ?? error}`;
    } finally {
      ended.abort();
      await executor.end();
    }
  }

  /** Also says how many zips were asked for meanwhile. */
  async function counted(...args) {
    const before = mirror.downloads();
    return [await run(...args), mirror.downloads() - before];
  }
  const store = join(dataDir, "providers");
  return {
    scratch,
    mirror,
    run,
    counted,
    store,
    locked: (hashes, flags = "") => counted({ [LOCK]: mirror.lockFile(...hashes) }, `$TF init ${flags}`),
    entries: () => (existsSync(store) ? readdirSync(store).map((name) => join(store, name)) : []),
    restart: () => Object.assign(worker, { providers: new ProviderStore(dataDir) }),
  };
}

const DOWNLOADED = ["A licence", 1];
const REUSED = ["A licence", 0];

describe.each(["terraform", "opentofu"])("%s", (distribution) => {
  test.each(["mirror", "registry"])(
    "each version is downloaded from a %s once, locked or not",
    async (kind) => {
      const { mirror, counted, locked, entries, restart } = await setUp(distribution, kind);
      expect(await counted()).toEqual(DOWNLOADED);
      const binary = join(entries()[0], mirror.binaryName);
      const { ctimeMs, mode } = statSync(binary);
      expect(mode & 0o222).toBe(0);
      expect(await counted()).toEqual(REUSED);
      expect(await locked([OTHER_H1, mirror.h1], "-upgrade")).toEqual(REUSED);
      expect(await locked([mirror.h1], "-lockfile=readonly")).toEqual(REUSED);
      expect(await locked([OTHER_H1, OTHER_ZH, mirror.zh])).toEqual(REUSED);
      restart();
      expect(await counted()).toEqual(REUSED);

      await mirror.release("3.3.1", "Newer");
      expect(await counted()).toEqual(["Newer", 1]);
      expect(await locked([mirror.h1], "-upgrade")).toEqual(["Newer", 0]);
      expect(await locked([mirror.zh])).toEqual(REUSED);
      expect(statSync(binary).ctimeMs).toBe(ctimeMs);
      expect(entries()).toHaveLength(2);
      expect(readdirSync(mirror.sharedCache)).toEqual([]);
    },
  );

  test("a package that does not match the lock file is refused, cold and warm", async () => {
    const { mirror, counted, locked, entries } = await setUp(distribution);
    for (const stored of [0, 1]) {
      for (const hash of [OTHER_H1, OTHER_ZH]) expect((await locked([hash]))[0]).toBe("refused");
      expect(entries()).toHaveLength(stored);
      expect(await locked([mirror.zh])).toEqual(stored ? REUSED : DOWNLOADED);
    }
    // A lock file that allows two zips says nothing of which one the worker has.
    const { zh } = await mirror.release("3.3.0", "Altered");
    expect(await locked([zh, mirror.zh])).toEqual(REUSED);
    expect(await counted()).toEqual(REUSED);
    expect(await locked([zh])).toEqual(["Altered", 1]);
  });

  test("a provider that only a downloaded module requires is downloaded once", async () => {
    const { mirror, counted } = await setUp(distribution);
    mirror.files.set("/module?v=1", zipOf({ "main.tf": NULL_RESOURCE }));
    const files = { "main.tf": `module "m" {\n  source = "${mirror.url}/module?v=1&archive=zip"\n}\n` };
    expect(await counted(files)).toEqual(DOWNLOADED);
    expect(await counted(files)).toEqual(REUSED);
  });

  test("what one run installs in its own way never serves another, nor the reverse", async () => {
    const { scratch, mirror, counted } = await setUp(distribution);
    const other = await scratch.own(startProviderMirror(scratch.path("other"), distribution));
    await other.release("3.3.0", "Other");
    const ownMirror = [
      { "own.tfrc": other.config },
      `TF_CLI_CONFIG_FILE=own.tfrc SSL_CERT_FILE=${other.env.SSL_CERT_FILE} $TF init`,
    ];
    const vendored = {
      [`plugins/${mirror.address}/3.3.0/${PLATFORM}/LICENSE.txt`]: "Vendored",
      [`plugins/${mirror.address}/3.3.0/${PLATFORM}/${mirror.binaryName}`]: mirror.binary,
    };
    const both = mirror.config.replace("{\n", '{\n  filesystem_mirror {\n    path = "./plugins"\n  }\n');
    const config = scratch.path("both.tfrc");
    writeFileSync(config, both);

    expect(await counted(...ownMirror)).toEqual(["Other", 0]);
    expect(await counted()).toEqual(DOWNLOADED);
    expect(await counted(...ownMirror)).toEqual(["Other", 0]);
    expect(await counted(vendored, "$TF init -plugin-dir=plugins")).toEqual(["Vendored", 0]);
    expect(await counted({ "plugins/empty": "" }, `TF_CLI_CONFIG_FILE=${config} $TF init`)).toEqual(
      DOWNLOADED,
    );
    expect(await counted(vendored, `TF_CLI_CONFIG_FILE=${config} $TF init`)).toEqual(["Vendored", 0]);
    expect(await counted({}, undefined, { credentials: { ARM_CLIENT_ID: "a" } })).toEqual(REUSED);
    expect(await counted({}, undefined, { credentials: { TF_TOKEN_example_com: "a" } })).toEqual(DOWNLOADED);
  });

  test("runs that wait for a download survive its run's cancel, and its failure", async () => {
    const { mirror, run } = await setUp(distribution);
    const path = `/${mirror.address}/null.zip`;
    const zip = mirror.files.get(path);
    // The first request hangs, and the second fails.
    const answers = [new Promise(() => {}), undefined];
    mirror.files.set(path, () => (answers.length > 0 ? answers.shift() : zip));
    const cancel = new AbortController();
    const first = run({}, undefined, { signal: cancel.signal });
    await waitFor("the first download", () => mirror.downloads() === 1);
    const others = [run(), run(), run()];
    const lookUps = () => mirror.requests.filter((one) => one.endsWith("/3.3.0.json")).length;
    await waitFor("the others' attempts", () => lookUps() >= 5);
    cancel.abort();
    expect(await first).toContain("failed");
    expect(await Promise.all(others)).toEqual(Array(3).fill("A licence"));
    // The run whose download failed for the worker makes its own.
    expect(mirror.downloads()).toBe(4);
  });
});

test("a damaged entry is replaced, and modes that a run changed are put back", async () => {
  const { mirror, counted, entries } = await setUp("terraform");
  await counted();
  const binary = join(entries()[0], mirror.binaryName);
  expect(await counted({}, `$TF init; chmod 444 ${binary}; rm -r .terraform; $TF init`)).toEqual(REUSED);
  chmodSync(binary, 0o755);
  writeFileSync(binary, "junk", { flag: "r+" });
  expect(await counted()).toEqual(DOWNLOADED);
  rmSync(join(entries()[0], "LICENSE.txt"));
  expect(await counted()).toEqual(DOWNLOADED);
  expect(await counted()).toEqual(REUSED);
});

test("a lock file that was edited by hand still works", async () => {
  const { mirror, counted } = await setUp("terraform");
  const lock = mirror.lockFile(mirror.zh);
  await counted();
  expect(await counted({ [LOCK]: `/*\n${lock}*/\n${lock}` })).toEqual(REUSED);
  expect(await counted({ [LOCK]: `${lock}/*\n${lock}*/\n` })).toEqual(DOWNLOADED);
});

test("a script gets the output and exit code of one init, whatever the store had", async () => {
  const { run } = await setUp("terraform");
  const printsOnce = "$TF init >out 2>err; [ ! -s err ]; [ $(grep -c 'Finding latest' out) = 1 ]";
  for (const _ of ["cold", "warm"]) expect(await run({}, printsOnce)).toBe("A licence");
  const failure = await run({}, "$TF init -nonsense");
  expect(failure.match(/flag provided but not defined/g)).toHaveLength(1);
});

test.each([
  ["terraform", "stdin", "echo $SETTING | $TF init -reconfigure -backend-config=/dev/stdin"],
  ["opentofu", "a pipe", `bash -c '$TF init -reconfigure -backend-config <(echo $SETTING)'`],
])("an init of %s gets the backend's settings from %s", async (distribution, _from, init) => {
  const { run } = await setUp(distribution);
  const files = { "backend.tf": 'terraform {\n  backend "local" {}\n}\n' };
  const script = `export SETTING='path="chosen"'; ${init}; grep -q chosen .terraform/terraform.tfstate`;
  expect(await run(files, script)).toBe("A licence");
});

test("a cancel does not start an init in the background again", async () => {
  const { mirror, run } = await setUp("terraform");
  const path = `/${mirror.address}/index.json`;
  const [versions, hanging] = [mirror.files.get(path), [new Promise(() => {})]];
  mirror.files.set(path, () => hanging.shift() ?? versions);
  const cancel = new AbortController();
  const ended = run({}, "$TF init & wait", { signal: cancel.signal });
  await waitFor("the init to hang", () => hanging.length === 0);
  cancel.abort();
  expect(await ended).toContain("failed");
  expect(mirror.downloads()).toBe(0);
});

test("an entry that has long been unused is removed", async () => {
  const { run, store, entries } = await setUp("terraform");
  mkdirSync(join(store, "old"), { recursive: true });
  utimesSync(join(store, "old"), 0, 0);
  await run();
  await new ProviderStore(dirname(store)).dropUnusedSince(Date.now() - 60_000);
  expect(entries()).toEqual([expect.stringContaining("null_3.3.0_")]);
  await new ProviderStore(dirname(store)).dropUnusedSince(Date.now() + 60_000);
  expect([...entries(), ...readdirSync(join(store, "../provider-downloads"))]).toEqual([]);
});

test("with the store off nothing is kept anywhere", async () => {
  const { mirror, locked, entries } = await setUp("terraform", "mirror", false);
  expect(await locked([mirror.h1])).toEqual(DOWNLOADED);
  expect([...entries(), ...readdirSync(mirror.sharedCache)]).toEqual([]);
});

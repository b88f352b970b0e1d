import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  rmSync,
  statSync,
  utimesSync,
  writeFileSync,
} from "node:fs";
import { join } from "node:path";
import { describe, expect, onTestFinished, test } from "vitest";
import { toolsBin } from "../../../scripts/lib/tools.ts";
import { Commands } from "../../../src/worker/executor/commands.ts";
import { localExecutor } from "../../../src/worker/executor/executor.ts";
import { Transcript } from "../../../src/worker/executor/transcript.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { runInit } from "../../../src/worker/terraform/init.ts";
import { ProviderStore } from "../../../src/worker/terraform/provider-store.ts";
import { Scratch } from "../../support/scratch.ts";
import { startProviderMirror } from "../../support/tools/provider-mirror.ts";

const OTHER_H1 = `h1:${"A".repeat(43)}=`;
const OTHER_ZH = `zh:${"0".repeat(64)}`;
const hcl = new HclParser();

describe.each([
  ["terraform", "terraform"],
  ["opentofu", "tofu"],
])("%s", (distribution, program) => {
  async function setUp(useTfPluginCache = true) {
    const scratch = new Scratch();
    onTestFinished(() => scratch.stop());
    const mirror = await scratch.own(startProviderMirror(scratch.path("mirror"), distribution));
    const dataDir = scratch.path("data");
    const log = { warn: ({ err }) => expect.unreachable(String(err)) };
    const providers = new ProviderStore(dataDir, { useTfPluginCache });

    /** Runs init, and then a command that starts the provider. Says what came of it. */
    async function init(lock: string | null, ...args: string[]) {
      const [cwd, scratchDir, before] = [scratch.path("project"), scratch.path("run"), mirror.downloads()];
      for (const dir of [cwd, scratchDir]) mkdirSync(dir);
      writeFileSync(join(cwd, "main.tf"), 'resource "null_resource" "main" {}\n');
      if (lock !== null) writeFileSync(join(cwd, ".terraform.lock.hcl"), lock);
      let output: unknown;
      const logs = {
        appendLog: async () => {},
        saveOutput: async (saved) => {
          output = saved;
        },
      };
      const transcript = new Transcript(logs, [], { isVerbose: false, maxLogSize: 1 });
      const executor = localExecutor();
      const commands = new Commands(executor, scratchDir, transcript, new AbortController().signal);
      const command = (...argv: string[]) => ({
        title: program,
        argv: [join(toolsBin, program), ...argv],
        cwd,
        env: mirror.env,
      });
      const context = {
        providers,
        hcl,
        log,
        commands,
        files: executor.files,
        transcript,
        tool: { distribution },
      };
      const initCommand = command("init", "-no-color", ...args);
      const failed = await runInit({ ...context, dir: initCommand.cwd }, (cacheDir) =>
        commands.run({ ...initCommand, env: { ...initCommand.env, TF_PLUGIN_CACHE_DIR: cacheDir } }),
      )
        .then(() => commands.run(command("validate")))
        .then(
          () => false,
          () => true,
        );
      await executor.end();
      await (await transcript.close(""))();
      const isRefusal = JSON.stringify(output).includes(`${program} providers lock -platform=`);
      if (failed) return isRefusal ? "refused" : JSON.stringify(output);
      return mirror.downloads() > before ? "downloaded" : "reused";
    }
    const store = join(dataDir, "providers");
    const entries = () => (existsSync(store) ? readdirSync(store).map((name) => join(store, name)) : []);
    return { mirror, init, store, entries, binary: () => join(entries()[0], mirror.binaryName) };
  }

  test("a stored provider is used when the lock file has its hash, and is never written again", async () => {
    const { mirror, init, entries, binary } = await setUp();
    expect(await init(null)).toBe("downloaded");
    const { ctimeMs, mode } = statSync(binary());
    expect(mode & 0o222).toBe(0);
    expect(await init(mirror.lockFile(OTHER_H1, mirror.h1))).toBe("reused");
    expect(await init(mirror.lockFile(mirror.h1), "-upgrade")).toBe("reused");
    expect(await init(mirror.lockFile(mirror.h1), "-lockfile=readonly")).toBe("reused");
    expect(await init(mirror.lockFile(mirror.zh))).toBe("downloaded");
    expect(await init(null, "-upgrade")).toBe("downloaded");
    expect(statSync(binary()).ctimeMs).toBe(ctimeMs);
    expect(entries()).toHaveLength(1);
    expect(readdirSync(mirror.sharedCache)).toEqual([]);
  });

  test("a provider that does not match the lock file is refused, cold and warm", async () => {
    const { mirror, init, entries } = await setUp();
    for (const stored of [0, 1]) {
      for (const hash of [OTHER_H1, OTHER_ZH]) expect(await init(mirror.lockFile(hash))).toBe("refused");
      expect(entries()).toHaveLength(stored);
      await init(mirror.lockFile(mirror.h1));
    }
  });

  test("a damaged entry is replaced", async () => {
    const { mirror, init, entries, binary } = await setUp();
    const lock = mirror.lockFile(mirror.h1);
    await init(lock);
    for (const damage of [
      () => {
        chmodSync(binary(), 0o755);
        writeFileSync(binary(), "junk", { flag: "r+" });
      },
      () => chmodSync(binary(), 0o444),
      () => rmSync(join(entries()[0], "LICENSE.txt")),
    ]) {
      expect(await init(lock)).toBe("reused");
      damage();
      expect(await init(lock)).toBe("downloaded");
    }
    expect(await init(lock)).toBe("reused");
  });

  test("an entry that has long been unused is removed", async () => {
    const { init, store, entries } = await setUp();
    mkdirSync(join(store, "old"), { recursive: true });
    utimesSync(join(store, "old"), 0, 0);
    await init(null);
    await new ProviderStore(join(store, "..")).dropUnusedSince(Date.now() - 60_000);
    expect(entries()).toEqual([expect.stringContaining("null_3.3.0_")]);
  });

  test("with the store off nothing is kept anywhere", async () => {
    const { mirror, init, entries } = await setUp(false);
    expect(await init(mirror.lockFile(mirror.h1))).toBe("downloaded");
    expect([...entries(), ...readdirSync(mirror.sharedCache)]).toEqual([]);
  });
});

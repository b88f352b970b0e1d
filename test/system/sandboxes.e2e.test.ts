// A sandbox that serves a second run must be as good as a new one.
import { existsSync, mkdirSync, readdirSync, renameSync, statSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { expect, onTestFinished, test } from "vitest";
import { removeTree } from "../../dist/system/files.js";
import { ACCESS } from "../../dist/system/sandbox/permissions.js";
import { Sandboxes } from "../../dist/system/sandbox/sandboxes.js";
import { ConfinedExecutor } from "../../dist/worker/executor/confined-executor.js";
import { Scratch } from "../support/scratch.ts";

const PROJECT = new URL("../..", import.meta.url).pathname.slice(0, -1);

function setUp() {
  const scratch = new Scratch();
  const idleDir = scratch.path("idle");
  const sandboxes = new Sandboxes(idleDir, 2);
  onTestFinished(() => sandboxes.stop().then(() => scratch.stop()));
  // Other tests' folders come and go in /tmp, and each would change the rules.
  const system = [
    ...readdirSync("/")
      .filter((name) => name !== "tmp")
      .map((name) => `/${name}`),
    PROJECT,
  ];
  const cached = scratch.path("cached");
  mkdirSync(cached);

  /** As a run does: the same checkout under a new name, and new directories beside it. */
  function open({ readable = [], mayReuse = true } = {}) {
    const [root, own] = [scratch.path("checkout"), scratch.path("own")];
    renameSync(cached, root);
    mkdirSync(own);
    writeFileSync(join(own, "given"), own);
    const permissions = [
      ...[...system, ...readable].map((path) => ({ path, access: ACCESS.read })),
      ...[root, own, "/dev/null"].map((path) => ({ path, access: ACCESS.write })),
    ];
    const request = { launch: { permissions }, root, ownDirs: [own], mayReuse };
    const executor = new ConfinedExecutor(sandboxes, request, new AbortController().signal);
    const sh = (script) => executor.outputOf({ argv: ["sh", "-c", script], cwd: root, env: { OWN: own } });
    async function close() {
      expect(await executor.killAll()).toBe(true);
      await executor.keep();
      await executor.end();
      renameSync(root, cached);
      await removeTree(own);
    }
    return { own, executor, sh, close, runner: () => sh("echo $PPID") };
  }
  return { scratch, idleDir, sandboxes, open };
}

test("the next run gets the same runner, and none of the last run's processes, files or requests", async () => {
  const { open } = setUp();
  const first = open();
  const runner = await first.runner();
  const daemon = await first.sh("setsid sleep 100 >/dev/null 2>&1 & echo $!");
  await first.sh("mkdir -p $OWN/a/b; touch $OWN/a/b/c; chmod 0 $OWN/a/b $OWN/a; chmod 777 $OWN");
  await first.close();
  expect(existsSync(`/proc/${daemon}`)).toBe(false);

  const second = open();
  expect(await second.runner()).toBe(runner);
  expect(await second.sh("ls -A $OWN; cat $OWN/given")).toBe(`given\n${second.own}`);
  expect(statSync(second.own).mode & 0o777).toBe(0o700);
  await expect(first.sh("true")).rejects.toThrow("The run has ended");
  await second.close();
});

test("nor does it get a file whose name is not UTF-8", async () => {
  const { open } = setUp();
  const first = open();
  await first.sh(String.raw`touch "$OWN/$(printf '\377')"`);
  await first.close();
  const second = open();
  expect(await second.sh("ls -A $OWN")).toBe("given");
  await second.close();
});

test("a run cannot read or alter its runner", async () => {
  const run = setUp().open();
  const tries = ["/proc/$PPID/maps", "/proc/$PPID/mem", "/proc/$$/maps"];
  expect(
    await run.sh(tries.map((path) => `(: <${path}) 2>/dev/null && echo opened || echo denied`).join(";")),
  ).toBe("denied\ndenied\nopened");
  await run.close();
});

test("a run whose rules differ, or that changes state, gets a new sandbox", async () => {
  const { scratch, open } = setUp();
  const file = scratch.path("secret");
  const replace = (text) => {
    writeFileSync(`${file}.new`, text);
    renameSync(`${file}.new`, file);
  };
  const runners = [];
  const read = async (options) => {
    const run = open(options);
    runners.push(await run.runner());
    const text = await run.sh(`cat ${file} 2>/dev/null || echo denied`);
    await run.close();
    return text;
  };
  replace("one");
  expect(await read({ readable: [file] })).toBe("one");
  replace("two");
  expect(await read({ readable: [file] })).toBe("two");
  expect(await read()).toBe("denied");
  expect(await read({ mayReuse: false })).toBe("denied");
  expect(await read()).toBe("denied");
  expect(new Set(runners).size).toBe(5);
  expect(runners.filter((pid) => existsSync(`/proc/${pid}`))).toEqual([runners[4]]);
});

test.each([
  ["frozen", (_run, runner) => process.kill(Number(runner), "SIGSTOP")],
  ["still busy", (run) => void run.sh("sleep 100").catch(() => undefined)],
])("a runner that is %s when its run ends is not kept", async (_name, disturb) => {
  const { open } = setUp();
  const first = open();
  const runner = await first.runner();
  disturb(first, runner);
  await new Promise(setImmediate);
  await first.close();
  expect(existsSync(`/proc/${runner}`)).toBe(false);
  const second = open();
  expect(await second.sh("echo works")).toBe("works");
  await second.close();
});

test("an idle sandbox that has died, or whose directories have vanished, is done without", async () => {
  const { idleDir, sandboxes, open } = setUp();
  const runOnce = async () => {
    const run = open();
    const runner = await run.runner();
    expect(await run.sh("cat $OWN/given")).toBe(run.own);
    await run.close();
    return runner;
  };
  const first = await runOnce();
  process.kill(Number(first), "SIGKILL");
  await expect.poll(() => existsSync(`/proc/${first}`)).toBe(false);
  await runOnce();
  await removeTree(idleDir);
  const last = await runOnce();
  await sandboxes.stop();
  expect([existsSync(`/proc/${last}`), readdirSync(idleDir)]).toEqual([false, []]);
});

import { existsSync, readFileSync } from "node:fs";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { supervise } from "../../src/system/supervisor.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

function start(argv: string[], more: { env?: Record<string, string>; stdoutFile?: string } = {}) {
  const logFile = scratch.path("log");
  const child = supervise({ argv, cwd: scratch.dir, env: {}, logFile, ...more });
  return { ...child, log: () => (existsSync(logFile) ? readFileSync(logFile, "utf8") : "") };
}

test("it keeps the exit code and both streams, and passes arguments as they are", async () => {
  const child = start(["sh", "-c", 'echo "$0"; echo problem >&2; exit 3', "$(a) 'b' *"]);
  expect(await child.exited).toBe(3);
  expect(child.log()).toBe("$(a) 'b' *\nproblem\n");
  await child.dispose();
});

test("stdout can go to a file of its own", async () => {
  const stdoutFile = scratch.path("out");
  const child = start(["sh", "-c", "echo data; echo warning >&2"], { stdoutFile });
  expect(await child.exited).toBe(0);
  expect([readFileSync(stdoutFile, "utf8"), child.log()]).toEqual(["data\n", "warning\n"]);
  await child.dispose();
});

test("a variable with a dash in its name arrives", async () => {
  const child = start(["env"], { env: { "TF_VAR_my-name": "kept" } });
  await child.exited;
  expect(child.log()).toContain("TF_VAR_my-name=kept");
  await child.dispose();
});

test.each([{}, { "NEEDS-BASH": "1" }] as Record<string, string>[])(
  "a program behind a shell gets one SIGINT, and is waited for (%j)",
  async (env) => {
    const script = `let count = 0;
      process.on("SIGINT", () => { count++; setTimeout(() => { console.log("saved after", count); process.exit(); }, 1500); });
      console.log("ready"); setTimeout(() => {}, 60000);`;
    const child = start(["sh", "-c", '"$0" -e "$1"; true', process.execPath, script], { env });
    await waitFor("the program", () => child.log().includes("ready"));
    child.interrupt();
    child.interrupt();
    await child.exited;
    expect(child.log()).toBe("ready\nsaved after 1\n");
    await child.dispose();
  },
);

test("an interrupt that comes before the program has started still reaches it", async () => {
  const child = start(["sleep", "60"]);
  child.interrupt();
  expect(await child.exited).toBe(130);
  await child.dispose();
});

test("what a command leaves in the background does not hold it up, and lives until it is disposed of", async () => {
  const beats = scratch.path("beats");
  const loop = `(for n in $(seq 600); do echo >> ${beats}; sleep 0.1; done) & echo $!`;
  const child = start(["sh", "-c", loop]);
  expect(await child.exited).toBe(0);
  await waitFor("beats", () => existsSync(beats) && readFileSync(beats).length > 3);
  await child.dispose();
  const state = async () =>
    (await execa("ps", ["-o", "stat=", "-p", child.log().trim()], { reject: false })).stdout;
  await expect.poll(state, { timeout: 10_000 }).toMatch(/^(Z.*)?$/);
});

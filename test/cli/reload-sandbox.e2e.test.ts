import { mkdirSync, readFileSync, renameSync, writeFileSync } from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { z } from "zod";
import { Sandbox } from "../../dist/system/sandbox/sandbox.js";
import { Confinement } from "../../src/worker/executor/confinement.ts";
import { mountVolume } from "../support/mounted-volume.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

function permissionsWithout(...secretFiles) {
  const settings = { sandbox: "on", sandboxWritable: [] };
  const confinement = new Confinement({
    dataDir: scratch.path("data"),
    secretFiles,
    environment: {},
    settings,
  });
  return confinement.permissionsOf({ writable: [], readable: [], denied: [] });
}

/** Returns the function by which the run reads a file. */
async function startRun(launch) {
  const sandbox = new Sandbox().launch(launch);
  onTestFinished(() => sandbox.end());
  await sandbox.ready;
  return (path) => sandbox.call("read", [path], z.string().nullable()).catch((error) => error.code);
}

const mount = (dir = scratch.path("volume")) => mountVolume(dir, { token: "old", "policy.rego": "first" });

test("a run that is under way cannot read a secret that is swapped in", async () => {
  const volume = mount();
  const read = await startRun({ permissions: permissionsWithout(volume.path("token")) });
  expect([await read(volume.path("token")), await read(volume.path("policy.rego"))]).toEqual([
    "EACCES",
    "first",
  ]);
  volume.update({ token: "new" });
  expect(await read(volume.path("token"))).toBe("EACCES");
});

test("nor can one that starts halfway through the swap", async () => {
  const volume = mount();
  const swap = volume.stage({ token: "new", "policy.rego": "second" });
  const read = await startRun({ permissions: permissionsWithout(volume.path("token")) });
  swap();
  expect([await read(volume.path("token")), await read(volume.path("policy.rego"))]).toEqual([
    "EACCES",
    "second",
  ]);
});

test("nor one whose permissions were chosen before the swap, and whose sandbox starts after it", async () => {
  const volume = mount();
  const permissions = permissionsWithout(volume.path("token"));
  volume.update({ token: "new", "policy.rego": "second" });
  const read = await startRun({ permissions });
  expect([await read(volume.path("token")), await read(volume.path("policy.rego"))]).toEqual([
    "EACCES",
    "second",
  ]);
});

test("such a run gets no copy of it in its home directory", async () => {
  const home = { from: scratch.path("home"), to: scratch.path("own-home") };
  mkdirSync(home.to);
  const volume = mount(join(home.from, ".aws"));
  const permissions = permissionsWithout(volume.path("token"));
  volume.update({ token: "new" });
  const read = await startRun({ permissions, home });
  const [copy, version] = [join(home.to, ".aws"), "..2026_01_01_00_00_00.2"];
  expect(readFileSync(join(copy, "policy.rego"), "utf8")).toBe("first");
  for (const name of ["token", "..data/token", `${version}/token`])
    expect(await read(join(copy, name))).toBe("EACCES");
});

test("a run cannot read a secret that an editor renames into place", async () => {
  const path = scratch.path("token");
  writeFileSync(path, "old");
  const read = await startRun({ permissions: permissionsWithout(path) });
  writeFileSync(join(dirname(path), "next"), "new");
  renameSync(join(dirname(path), "next"), path);
  expect(await read(path)).toBe("EACCES");
});

import { truncateSync, writeFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { localFiles } from "../../src/system/run-files.ts";
import { Scratch } from "../support/scratch.ts";

const MB = 1024 * 1024;
const scratch = new Scratch();
afterAll(() => scratch.stop());

function fileOf(bytes) {
  const path = scratch.path("file");
  writeFileSync(path, "");
  truncateSync(path, bytes);
  return path;
}

test("a run's file is read up to 16 MB, and a larger one is an error that names the limit", async () => {
  expect(await localFiles.read(fileOf(16 * MB))).toHaveLength(16 * MB);
  await expect(localFiles.read(fileOf(16 * MB + 1))).rejects.toThrow("past the limit of 16 MB");
});

test("a file past the caller's own limit, or a device, is not read", async () => {
  expect(await localFiles.read(fileOf(10), 10)).toHaveLength(10);
  expect(await localFiles.read(fileOf(11), 10)).toBeNull();
  expect(await localFiles.read("/dev/zero")).toBeNull();
});

import { mkdirSync, readdirSync } from "node:fs";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { projectDir } from "../support/project-copy.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("the demo passes every scene, prints its sign-ins, and leaves nothing behind", async () => {
  const TMPDIR = scratch.path("tmp");
  mkdirSync(TMPDIR);
  const { stdout } = await execa(process.execPath, ["--import", "tsx", "scripts/demo/main.ts"], {
    cwd: projectDir,
    env: { TMPDIR },
  });

  expect(stdout.match(/^\d\. /gm)).toHaveLength(6);
  expect(stdout).toMatch(/as maintainer \/ \w+/);
  expect(stdout).toMatch(/as atlantis \/ \w+/);
  expect(readdirSync(TMPDIR).filter((name) => name.startsWith("landfall"))).toEqual([]);
  for (const origin of new Set(stdout.match(/http:\/\/127\.0\.0\.1:\d+/g)))
    await expect(fetch(origin)).rejects.toThrow();
});

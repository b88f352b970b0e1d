import { randomUUID } from "node:crypto";
import { existsSync, mkdirSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, onTestFinished, test } from "vitest";
import { ACCESS, followLinks } from "../../../src/system/sandbox/permissions.ts";
import { PullDirectories, TMP } from "../../../src/worker/executor/pull-directories.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

function setUp() {
  const [dataDir, a] = [scratch.path("data"), randomUUID()];
  const path = join(followLinks(TMP).real, `${a}-b-c-1`);
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  const writableBy = async (repo: object) => {
    const subject = { kind: "pull", number: 1, repo: { forge: "github", uid: "1", ...repo } };
    const job = { run: { subject }, rules: { hooks: { post: [{}] } } };
    const permissions = await new PullDirectories(dataDir).permissionsFor(job as never, true);
    return permissions.filter(({ access }) => access === ACCESS.write).map((one) => one.path);
  };
  return { dataDir, a, path, writableBy, first: { owner: `${a}-b`, name: "c" } };
}

test("a directory is one pull request's until it is dropped, whoever else's name leads to it or into it", async () => {
  const { dataDir, a, path, writableBy, first } = setUp();
  const other = { uid: "2", owner: a, name: "b-c" };
  expect(await Promise.all([writableBy(first), writableBy(other)])).toEqual([[path], []]);
  expect(await writableBy({ ...first, forge: "gitlab" })).toEqual([]);
  expect(await writableBy({ uid: "3", owner: `${a}-b-c-1/group`, name: "d" })).toEqual([]);
  expect(await writableBy(first)).toEqual([path]);

  await new PullDirectories(dataDir).dropUnusedSince(Number.POSITIVE_INFINITY);
  expect(await writableBy({ uid: "3", owner: `${a}-b-c-1/group`, name: "d" })).toHaveLength(1);
  expect(await writableBy(other)).toEqual([]);
});

test("a directory whose pull request was not recorded is emptied first", async () => {
  const { dataDir, a, path, writableBy, first } = setUp();
  for (const dir of [path, join(dataDir, "pull-directories")]) mkdirSync(dir, { recursive: true });
  writeFileSync(join(dataDir, "pull-directories", `${a}-b-c-1`), "");
  writeFileSync(join(path, "cost.json"), "");
  expect(await writableBy(first)).toEqual([path]);
  expect(existsSync(join(path, "cost.json"))).toBe(false);
});

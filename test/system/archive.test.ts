import { execFileSync } from "node:child_process";
import { createCipheriv } from "node:crypto";
import { mkdirSync, readFileSync, utimesSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { localFiles } from "../../src/system/run-files.ts";
import { Scratch } from "../support/scratch.ts";

const MB = 1024 * 1024;
const scratch = new Scratch();
afterAll(() => scratch.stop());

const noise = (bytes) =>
  createCipheriv("aes-128-ctr", Buffer.alloc(16), Buffer.alloc(16)).update(Buffer.alloc(bytes));

function dirWith(script) {
  const dir = scratch.path("dir");
  mkdirSync(dir);
  execFileSync("sh", ["-ec", script], { cwd: dir });
  return dir;
}

async function pack(root, paths, more = {}) {
  const archive = scratch.path("archive");
  const packed = await localFiles.pack({ archive, root, paths, exclude: [], maxBytes: 99 * MB, ...more });
  return packed && { archive, ...packed };
}

const inside = (cwd, script) => execFileSync("sh", ["-ec", script], { cwd, encoding: "utf8" });

test("files come back with their modes, times and links, over what is in the way and in moved directories", async () => {
  const home = dirWith("echo mine > settings");
  const root = dirWith(`
    mkdir -p a/empty a/skipped '@b c'; echo one > a/run; chmod 751 a/run; touch -t 200102030405 a/run
    ln a/run a/same; : > a/nothing; ln -s ../nowhere a/dangling; ln -s ${home}/settings a/far; mkfifo a/pipe
    echo no > a/skipped/file; echo two > '@b c/é'`);
  const packed = await pack(root, ["a/", "@b c", "a/run", join(home, "settings")], {
    exclude: [/\/skipped$/],
  });
  expect(packed.excluded).toEqual([join(root, "a/skipped")]);

  const [victim, newHome] = [dirWith("echo kept > file"), scratch.path("home")];
  const copy = dirWith(`mkdir -p a/nothing/deep; ln -s ${victim}/file a/run; echo file > '@b c'`);
  await localFiles.unpack({ ...packed, isTar: false, root: copy, moves: [{ from: home, to: newHome }] });
  expect(inside(copy, "ls a")).toBe("dangling\nempty\nfar\nnothing\nrun\nsame\n");
  expect(inside(copy, `cat a/run a/nothing @*/* a/far ${victim}/file`)).toBe("one\ntwo\nmine\nkept\n");
  expect(inside(copy, "readlink a/dangling a/far")).toBe(`../nowhere\n${newHome}/settings\n`);
  expect(inside(copy, "ls -l a/run a/same")).toBe(inside(root, "ls -l a/run a/same"));
});

test("the gzipped tar of an earlier release is unpacked", async () => {
  const source = dirWith("mkdir a; echo one > a/plan; tar czf archive ./a");
  const root = dirWith("true");
  await localFiles.unpack({ archive: join(source, "archive"), isTar: true, root, moves: [] });
  expect(readFileSync(join(root, "a/plan"), "utf8")).toBe("one\n");
});

test.each([1, 400])("a module of %i files gives the same chunks at another path and time", async (count) => {
  const content = noise(4 * MB);
  const size = Math.floor(content.length / count);
  const chunksAt = async (project, time) => {
    const root = dirWith(`mkdir -p ${project}/module; echo ${project} > ${project}/a.tfplan`);
    for (let index = 0; index < count; index++) {
      const path = join(root, project, "module", String(index));
      writeFileSync(path, content.subarray(index * size, (index + 1) * size));
      utimesSync(path, time, time);
    }
    const { archive, chunks } = await pack(root, [project]);
    const bytes = readFileSync(archive);
    let end = 0;
    return chunks.map((length) => {
      end += length;
      return bytes.toString("latin1", end - length, end);
    });
  };
  const [first, second] = [await chunksAt("one", 1), await chunksAt("another-project", 2)];
  expect(second.filter((chunk) => !first.includes(chunk)).join("").length).toBeLessThan(MB / 2);
});

test("nothing gives an empty archive, and too much gives none", async () => {
  const root = dirWith("true");
  writeFileSync(join(root, "noise"), noise(MB));
  expect((await pack(root, [])).chunks).toEqual([]);
  expect(await pack(root, ["noise"], { maxBytes: MB })).toBeNull();
});

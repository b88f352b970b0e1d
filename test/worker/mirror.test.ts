// The mirror answers some questions without git. Each answer must be git's own.
import { execFileSync } from "node:child_process";
import { mkdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { deflateSync } from "node:zlib";
import fc from "fast-check";
import { afterAll, expect, test } from "vitest";
import { gitEnvironment } from "../../scripts/lib/git.ts";
import { readLoose } from "../../src/worker/checkout/loose.ts";
import { Mirror } from "../../src/worker/checkout/mirror.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const PATHS = ["a", "a/b", "a/b/c", "a.b", "a-b/é", "a b/\u{1f600}", "a b/\uff21", "z/z"];
const MODES = ["100644", "100755", "120000", "160000", null];

function repository() {
  const dir = scratch.path("mirror");
  mkdirSync(dir);
  const git = (args, input = "") =>
    execFileSync("git", args.split(" "), { cwd: dir, input, env: gitEnvironment, stdio: "pipe" }).toString();
  git("init --bare");
  return { dir, git, mirror: new Mirror(dir, { path: gitEnvironment.PATH }) };
}

const change = fc.record({
  path: fc.constantFrom(...PATHS),
  mode: fc.constantFrom(...MODES),
  text: fc.constantFrom("1", "2"),
});
const commit = fc.record({
  parents: fc.array(fc.nat(), { minLength: 1, maxLength: 2 }),
  changes: fc.array(change, { maxLength: 4 }),
});

/** For `git fast-import`. The first commit is empty, and each other follows earlier ones. */
function historyOf(commits) {
  const write = ({ path, mode, text }) => {
    if (mode === null) return `D ${path}`;
    return mode === "160000"
      ? `M ${mode} ${text.repeat(40)} ${path}`
      : `M ${mode} inline ${path}\ndata 1\n${text}`;
  };
  return [{ parents: [], changes: [] }, ...commits]
    .flatMap(({ parents, changes }, index) => [
      `commit refs/heads/b${index}\nmark :${index + 1}\ncommitter d <d@example.test> ${index} +0000\ndata 0`,
      ...[...new Set(parents.map((pick) => (pick % index) + 1))].map(
        (mark, order) => `${order === 0 ? "from" : "merge"} :${mark}`,
      ),
      ...changes.map(write),
      `\nget-mark :${index + 1}`,
    ])
    .join("\n");
}

test("listings, changes and merges are git's, whether the objects are loose or packed", async () => {
  const histories = fc.array(commit, { minLength: 4, maxLength: 4 });
  await fc.assert(
    fc.asyncProperty(histories, fc.boolean(), async (history, isPacked) => {
      const { git, mirror } = repository();
      const commits = git("fast-import --quiet", `${historyOf(history)}\n`)
        .trim()
        .split("\n");
      if (isPacked) git("repack -adq");
      for (const head of commits) {
        const listed = [...(await mirror.listFiles(head))].map(([path, entry]) => {
          const file = entry.isExecutable ? "100755" : "100644";
          const other = (entry.isLink && "120000 blob") || (entry.isSubmodule && "160000 commit");
          return `${other || `${file} blob`} ${entry.blob}\t${path}\0`;
        });
        expect(listed.join("")).toBe(git(`ls-tree -r -z ${head}`));
        for (const base of commits.slice(1, 3)) {
          const changed = git(`diff --name-only --no-renames -z ${base}...${head}`).split("\0").slice(0, -1);
          expect(await mirror.changesOf(head, base)).toEqual(changed);
          const job = { checkoutStrategy: "merge", run: { pull: { head, baseBranch: "main" } } };
          const merged = await mirror.commitToRun(job, base).catch((error) => error);
          if (typeof merged === "string")
            expect(git(`rev-parse ${merged}^{tree}`)).toBe(git(`merge-tree ${base} ${head}`));
          else expect(merged.message).toContain("cannot be merged into main");
        }
      }
    }),
    { seed: 10, numRuns: 12 },
  );
});

test("a loose file that is not what its name says is never taken for it", async () => {
  const { dir, git, mirror } = repository();
  const changes = [{ path: "a", mode: "100644", text: "1" }];
  const head = git("fast-import --quiet", `${historyOf([{ parents: [0], changes }])}\n`).split("\n")[1];
  const files = await mirror.listFiles(head);
  const { blob } = files.get("a");
  const file = `${dir}/objects/${blob.slice(0, 2)}/${blob.slice(2)}`;
  const sound = readFileSync(file);
  expect(`${await readLoose(dir, blob)}`).toBe("1");
  for (const content of [deflateSync("blob 1\x002"), sound.subarray(0, 5), ""]) {
    rmSync(file);
    writeFileSync(file, content);
    expect(await readLoose(dir, blob)).toBeNull();
  }
});

test("folders that repeat each other into billions of files are refused", async () => {
  const { git, mirror } = repository();
  let entry = `100644 blob ${git("hash-object -w --stdin").trim()}`;
  for (let depth = 0; depth < 10; depth++)
    entry = `040000 tree ${git("mktree", [..."0123456789"].map((name) => `${entry}\t${name}\n`).join("")).trim()}`;
  const head = git(`commit-tree -m All ${entry.split(" ")[2]}`).trim();
  await expect(mirror.listFiles(head)).rejects.toThrow("more than 2000000 files and folders");
});

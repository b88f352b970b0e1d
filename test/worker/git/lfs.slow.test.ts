import { existsSync, mkdirSync, symlinkSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { toolsBin } from "../../../scripts/lib/tools.ts";
import { CachedCheckouts } from "../../../src/worker/git/cached-checkouts.ts";
import { shell } from "../../support/forges/plain-git.ts";
import { Scratch } from "../../support/scratch.ts";
import { setUp, TOKEN } from "./setup.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const ARCHIVE = "lfs '*.zip'; echo archive >app.zip; commit";

async function withArchive(path?: string) {
  const world = await setUp(scratch, path);
  world.forge.in("team/infra", ARCHIVE);
  const lfsRequests = () => world.forge.requests.filter(({ path }) => path.includes("/lfs/"));
  return { ...world, lfsRequests, content: async () => shell((await world.open()).root, "cat app.zip") };
}

test("files have their content, also in a submodule, and git-lfs finds nothing left to do", async () => {
  const { forge, open, lfsRequests } = await withArchive();
  const lib = forge.in("team/lib", "lfs '*.bin'; echo inner >'a b.bin'; : >empty.bin; commit");
  forge.in("team/infra", `cp app.zip copy.zip; link lib ../lib.git ${lib}; commit`);
  const { root, differences } = await open();
  await open();
  const script = `git lfs install >&2; git lfs pull; git submodule -q foreach git lfs pull; touch app.zip lib/*.bin
    git status --short; cat app.zip copy.zip lib/*.bin`;
  expect(shell(root, script, { GIT_CONFIG_GLOBAL: scratch.path("gitconfig") })).toBe(
    "archive\narchive\ninner",
  );
  // A batch and a download for each of the two objects.
  expect(lfsRequests()).toHaveLength(4);
  expect(await differences()).toEqual({ written: [], deleted: [] });
  shell(root, "echo changed >app.zip");
  expect(await differences()).toEqual({ written: ["app.zip"], deleted: [] });
});

test("a file that was committed before LFS tracked it is no difference until a step changes it", async () => {
  const { forge, open } = await setUp(scratch);
  forge.in(
    "team/infra",
    "echo raw >old.zip; commit; echo '*.zip filter=lfs' >.gitattributes; git add .gitattributes; git commit -qm Track",
  );
  const { root, differences } = await open();
  expect(await differences()).toEqual({ written: [], deleted: [] });
  shell(root, "echo changed >old.zip");
  expect(await differences()).toEqual({ written: ["old.zip"], deleted: [] });
});

test("the cache of checkouts gives no old content", async () => {
  const { forge, open } = await withArchive();
  const cache = new CachedCheckouts(scratch.path("data"), pino({ enabled: false }));
  await (await open({ cache })).moveToCache?.();
  forge.in("team/infra", "echo another >app.zip; commit");
  expect(shell((await open({ cache })).root, "cat app.zip")).toBe("another");
});

test("what a fork's pull request adds comes from the fork", async () => {
  const { forge, open } = await withArchive();
  forge.in(
    "someone/infra",
    "git pull -q ../../team/infra; lfs '*.zip'; echo forked >new.zip; git add new.zip; git commit -qm .",
  );
  forge.in("team/infra", "git fetch -q ../../someone/infra main:refs/pull/1/head");
  expect(shell((await open({ fork: true })).root, "cat app.zip new.zip")).toBe("archive\nforked");
});

test("an object that is missing or wrong fails, and its file is named", async () => {
  const { forge, open } = await withArchive();
  forge.behaviour.download = (response) => response.send("evihcra\n");
  const start = `The LFS file app.zip could not be fetched from ${forge.url}/team/infra.git.`;
  await expect(open()).rejects.toThrow(
    `${start} The cause: what the server sent does not match the pointer.`,
  );
  forge.in("team/infra", "rm -r .git/lfs/objects");
  await expect(open()).rejects.toThrow(`${start} The cause: the forge does not have its content.`);
});

test("without git-lfs the file is named", async () => {
  const bin = scratch.path("bin");
  mkdirSync(bin);
  symlinkSync(join(toolsBin, "git"), join(bin, "git"));
  await expect((await withArchive(bin)).open()).rejects.toThrow(
    "The LFS file app.zip could not be fetched. The worker needs git-lfs",
  );
});

test.each(["names", "redirects to"])(
  "a forge that %s another host does not send the token there",
  async (how) => {
    const { forge, elsewhere, content } = await withArchive();
    elsewhere.in("blobs", ARCHIVE);
    const stored = (oid: string) => `${elsewhere.url}/blobs.git/info/lfs/objects/${oid}`;
    const header = { Authorization: `Bearer ${TOKEN}`, "X-Signature": "signed" };
    if (how === "names") {
      forge.behaviour.downloadAction = (_name, oid) => ({ href: stored(oid), header });
      forge.behaviour.download = (response) => response.sendStatus(404);
    } else forge.behaviour.download = (response, file) => response.redirect(stored(file.slice(-64)));
    expect(await content()).toBe("archive");
    expect(elsewhere.requests.map(({ headers }) => headers["x-signature"])).toEqual([
      how === "names" ? "signed" : undefined,
    ]);
    expect(JSON.stringify(elsewhere.requests)).not.toContain(TOKEN);
  },
);

test("a forge that names itself by its public address is asked where Landfall calls it", async () => {
  const { forge, elsewhere, content } = await withArchive();
  forge.behaviour.downloadAction = (name, oid) => ({
    href: `${elsewhere.url}/public/${name}.git/info/lfs/objects/${oid}`,
    header: { Authorization: `Bearer ${TOKEN}` },
  });
  expect([await content(), elsewhere.requests]).toEqual(["archive", []]);
});

test("the server in .lfsconfig gets the token only if it is an allowed repository", async () => {
  const { forge, elsewhere, open, content, lfsRequests } = await withArchive();
  const use = (url: string) => forge.in("team/infra", `git config -f .lfsconfig lfs.url ${url}; commit`);
  forge.in("other/blobs", ARCHIVE);
  use(`${forge.url}/other/blobs.git/info/lfs`);
  await expect(open()).rejects.toThrow(
    /app.zip could not be fetched from .*other.blobs.* did not fetch it with the forge's token/,
  );
  expect(JSON.stringify(lfsRequests())).not.toContain(TOKEN);

  use(`file://${forge.in("other/blobs", "pwd")}`);
  await expect(open()).rejects.toThrow("Only http, https, ssh and git addresses are fetched.");

  elsewhere.in("blobs", ARCHIVE);
  use(`${elsewhere.url}/blobs.git/info/lfs`);
  expect(await content()).toBe("archive");
  expect(JSON.stringify(elsewhere.requests)).not.toContain(TOKEN);

  forge.in("team/blobs", ARCHIVE);
  use(`${forge.url}/team/blobs.git/info/lfs`);
  expect(await content()).toBe("archive");
  expect(lfsRequests().at(-1)?.path).toContain("/team/blobs.git/");
});

test("a submodule on another host has its LFS files, or fails if the run's own config leaves a pointer", async () => {
  const { forge, elsewhere, open } = await setUp(scratch);
  forge.in("team/infra", `link lib ${elsewhere.url}/lib.git ${elsewhere.in("lib", ARCHIVE)}; commit`);
  expect(shell((await open()).root, "git status --short; cat lib/app.zip")).toBe("archive");
  const environment = {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "lfs.fetchexclude",
    GIT_CONFIG_VALUE_0: "*.zip",
  };
  await expect(open({ environment })).rejects.toThrow(
    "lib/app.zip could not be fetched. git-lfs left a pointer",
  );
});

test.each(["fetchexclude media", "fetchinclude app.zip"])(
  "what lfs.%s leaves out is absent",
  async (setting) => {
    const { forge, open, lfsRequests } = await withArchive();
    forge.in(
      "team/infra",
      `mkdir media; echo film >media/film.zip; git config -f .lfsconfig lfs.${setting}; commit`,
    );
    const { root, differences } = await open();
    expect(shell(root, "git lfs pull; git status --short; cat app.zip")).toBe("archive");
    expect([existsSync(join(root, "media/film.zip")), lfsRequests().length]).toEqual([false, 2]);
    expect(await differences()).toEqual({ written: [], deleted: [] });
  },
);

test("pruning removes the objects that no run has used", async () => {
  const { forge, mirrors, read, content } = await withArchive();
  await content();
  forge.in("team/infra", "echo another >app.zip; commit");
  await content();
  const { dir } = (await read()).mirror;
  shell(dir, "touch -t 200001010000 lfs/objects/*/*/*");
  await content();
  await mirrors.dropUnusedSince(Date.now() - 60_000);
  expect(shell(dir, "cat lfs/objects/*/*/*")).toBe("another");
});

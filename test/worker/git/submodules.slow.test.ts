import { existsSync } from "node:fs";
import { join } from "node:path";
import { pino } from "pino";
import { afterAll, expect, test } from "vitest";
import { gitEnvironment } from "../../../scripts/lib/git.ts";
import { CachedCheckouts } from "../../../src/worker/git/cached-checkouts.ts";
import { shell } from "../../support/forges/plain-git.ts";
import { Scratch } from "../../support/scratch.ts";
import { setUp, TOKEN } from "./setup.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

/** team/infra has team/net at `vendor/net`, which has team/dns at `dns`. */
async function nested(path?: string) {
  const world = await setUp(scratch, path);
  const { forge } = world;
  const dns = forge.in("team/dns", "echo dns >dns.tf; commit");
  const net = forge.in(
    "team/net",
    `echo 1 >net.tf; echo >same.tf; link dns git@127.0.0.1:team/dns.git ${dns}; commit`,
  );
  const start = forge.in(
    "team/infra",
    `echo >main.tf; link vendor/net ../net.git ${net}; commit; git tag v1`,
  );
  /** Moves the submodule to a new commit, on a branch that starts at the first commit. */
  const bump = (branch: string, script: string) => {
    const commit = forge.in("team/net", `${script}; commit`);
    return forge.in(
      "team/infra",
      `git switch -qC ${branch} ${start}; link vendor/net ../net.git ${commit}; commit`,
    );
  };
  return { ...world, dns, net, start, bump };
}

test.each([
  ["pinned", gitEnvironment.PATH],
  ["system's", process.env.PATH],
])("nested submodules are as in a clone, with the %s git", async (_name, path) => {
  const { forge, open, net, dns } = await nested(path);
  const checkout = await open();
  const { root } = checkout;
  const asked = forge.requests.length;
  expect(
    shell(
      root,
      `git submodule sync -q --recursive; git submodule update --init --recursive; git status --short
      cat vendor/net/net.tf vendor/net/dns/dns.tf vendor/net/.git vendor/net/dns/.git
      git submodule foreach -q --recursive 'git rev-parse @; git tag; git remote get-url origin'`,
    ).split("\n"),
  ).toEqual([
    ...[
      "1",
      "dns",
      "gitdir: ../../.git/modules/vendor/net",
      "gitdir: ../../../.git/modules/vendor/net/modules/dns",
    ],
    ...[net, `${forge.url}/team/net.git`, dns, "git@127.0.0.1:team/dns.git"],
  ]);
  expect(forge.requests).toHaveLength(asked);
  expect(shell(root, `grep -rl ${TOKEN} . || true`)).toBe("");
  expect(await checkout.differences()).toEqual({ written: [], deleted: [] });
  expect(await checkout.tracks(join(root, "vendor/net/dns/dns.tf"))).toBe(true);
  expect(await checkout.tracks(join(root, "vendor/net/other.tf"))).toBe(false);
});

test("what a step does inside submodules is a difference", async () => {
  const checkout = await (await nested()).open();
  shell(
    join(checkout.root, "vendor/net"),
    "echo 2 >net.tf; rm same.tf; commit; mkdir dns/.terraform; touch dns/.terraform/x; rm dns/.git",
  );
  expect(await checkout.differences()).toEqual({
    written: ["vendor/net/net.tf", "vendor/net/dns/.terraform/"],
    deleted: ["vendor/net/same.tf"],
  });
  expect(await checkout.untracked()).toEqual(["vendor/net/dns/.terraform/x"]);
  shell(checkout.root, "mv vendor/net moved; ln -s ../moved vendor/net");
  expect(await checkout.differences()).toEqual({
    written: ["moved/", "vendor/net"],
    deleted: ["vendor/net"],
  });
});

test("files and changes reach into submodules without a checkout", async () => {
  const { read, bump, server } = await nested();
  bump("feature", "echo 2 >net.tf; git rm -q dns");
  const { mirror, snapshot, base, head } = await read({ branch: "feature" });
  const { files, unreadSubmodules } = await snapshot();
  const tree = mirror.treeOf(files);
  expect([tree.submodules, unreadSubmodules]).toEqual([["vendor/net"], []]);
  expect(String((await tree.read(["vendor/net/net.tf"], 100)).get("vendor/net/net.tf"))).toBe("2\n");
  expect((await mirror.tree(base)).submodules).toEqual(["vendor/net", "vendor/net/dns"]);
  const changed = ["", "/.gitmodules", "/dns", "/dns/dns.tf", "/net.tf"].map((path) => `vendor/net${path}`);
  expect((await mirror.changesOf(head, base)).sort()).toEqual(changed);
  expect((await mirror.changesBetween(base, head)).sort()).toEqual(changed);
  expect(server.asked).toHaveLength(2);
});

test("a pull request can mend a submodule whose commit is gone, and all its files then count as changed", async () => {
  const { forge, read, net } = await nested();
  forge.in("team/infra", `link vendor/net ../net.git ${"1".repeat(40)}; commit`);
  await expect((await read()).snapshot()).rejects.toThrow(
    `The submodule vendor/net could not be fetched from ${forge.url}/team/net.git. The repository has no commit 1111`,
  );
  forge.in("team/infra", `git switch -qc feature; link vendor/net ../net.git ${net}; commit`);
  const { mirror, base, head } = await read({ branch: "feature" });
  expect(await mirror.changesOf(head, base)).toContain("vendor/net/same.tf");
});

test("two moves of one submodule conflict, whatever the mirror has", async () => {
  const { open, read, bump } = await nested();
  bump("main", "echo 2 >net.tf");
  bump("feature", "echo 3 >net.tf");
  const conflict = "CONFLICT (submodule): Merge conflict in vendor/net";
  await expect((await read({ branch: "feature" })).snapshot()).rejects.toThrow(conflict);
  await open();
  await open({ branch: "feature", strategy: "branch" });
  await expect(open({ branch: "feature" })).rejects.toThrow(conflict);
});

test("a server that refuses a fetch by id is searched through its branches", async () => {
  const { forge, open, read } = await nested();
  forge.in("team/net", "echo later >net.tf; commit");
  forge.behaviour.hasOldProtocol = true;
  expect(shell((await open()).root, "cat vendor/net/net.tf")).toBe("1");
  expect(shell((await read()).mirror.dir, "git for-each-ref refs/searched")).toBe("");
});

test("the allowlist counts each time, though the mirror has the commit", async () => {
  const { forge, open, read, server } = await nested();
  await open();
  server.allowed = /^team\/(infra|net)$/;
  const { files, unreadSubmodules } = await (await read()).snapshot();
  expect([files.has("vendor/net/dns/dns.tf"), unreadSubmodules]).toEqual([false, ["vendor/net/dns"]]);
  server.allowed = /^team\/infra$/;
  forge.requests.length = 0;
  await expect(open()).rejects.toThrow(
    `The submodule vendor/net could not be fetched from ${forge.url}/team/net.git. Landfall did not fetch it with the forge's token, since it is not allowed.`,
  );
  const sent = forge.requests.filter(({ path }) => path.startsWith("/team/net"));
  expect(sent.map(({ headers }) => headers.authorization)).toEqual([undefined]);
});

test("a forge that cannot say whether a submodule is allowed fails the run", async () => {
  const { open, read, server } = await nested();
  server.isDown = true;
  const message = "could not tell whether it is allowed: the forge answered 503";
  await expect(open()).rejects.toThrow(message);
  await expect((await read()).snapshot()).rejects.toThrow(message);
});

test("another host is fetched with the run's own settings, and its submodules on the forge with the token", async () => {
  const { forge, elsewhere, open, read, dns } = await nested();
  const leaf = elsewhere.in("pub/leaf", "echo leaf >leaf.tf; commit");
  const commit = elsewhere.in(
    "pub/lib",
    `commit >&2; git switch -q --detach; link dns ${forge.url}/team/dns ${dns}; link leaf ../leaf.git ${leaf}; commit
    git update-ref refs/changes/1 @; git switch -q main`,
  );
  forge.in("team/infra", `link lib ${elsewhere.url}/pub/lib.git ${commit}; commit`);
  expect((await (await read()).snapshot()).unreadSubmodules).toEqual(["lib"]);
  expect(elsewhere.requests).toEqual([]);

  const environment = {
    GIT_CONFIG_COUNT: "1",
    GIT_CONFIG_KEY_0: "http.extraHeader",
    GIT_CONFIG_VALUE_0: "Login: own",
  };
  const { root, files } = await open({ environment });
  expect(shell(root, "git status --short; cat lib/dns/dns.tf lib/leaf/leaf.tf")).toBe("dns\nleaf");
  expect(files.has("lib/leaf/leaf.tf")).toBe(true);
  expect(new Set(elsewhere.requests.map(({ headers }) => headers.login))).toEqual(new Set(["own"]));
  expect(JSON.stringify(elsewhere.requests)).not.toContain(TOKEN);
});

test("an ssh address on another host is fetched with the run's own ssh", async () => {
  const { forge, elsewhere, open } = await setUp(scratch);
  const commit = elsewhere.in("lib", "echo lib >lib.tf; commit");
  forge.in("team/infra", `link lib git@vendor.test:lib.git ${commit}; commit`);
  const environment = {
    GIT_SSH_COMMAND: `git upload-pack ${elsewhere.in("lib", "pwd")} #`,
    GIT_SSH_VARIANT: "simple",
  };
  expect(shell((await open({ environment })).root, "cat lib/lib.tf")).toBe("lib");
});

test("an address that is not on a network is refused", async () => {
  const { forge, open, net } = await nested();
  const local = forge.in("team/net", "pwd");
  for (const address of [local, `file://${local}`, "ext::true", "--version"]) {
    forge.in(
      "team/infra",
      `link bad x ${net}; git config -f .gitmodules -- submodule.bad.url '${address}'; commit`,
    );
    await expect(open()).rejects.toThrow(`The submodule bad could not be fetched from ${address}. Only http`);
  }
});

test.each(["git rm -q .gitmodules", "echo '[broken' >.gitmodules"])(
  "a submodule has no address after %s",
  async (script) => {
    const { forge, open } = await nested();
    forge.in("team/infra", `${script}; commit`);
    await expect(open()).rejects.toThrow("The submodule vendor/net could not be fetched. It has no address");
  },
);

test("a submodule with update = none is absent, until a step makes it", async () => {
  const { forge, open, server } = await nested();
  forge.in("team/infra", "git config -f .gitmodules submodule.vendor/net.update none; commit");
  const { root, differences } = await open();
  expect(shell(root, "git submodule -q update --init --recursive; git status --short")).toBe("");
  expect([existsSync(join(root, "vendor/net")), server.asked]).toEqual([false, []]);
  expect(await differences()).toEqual({ written: [], deleted: [] });
  shell(root, "mkdir vendor/net; touch vendor/net/made.tf");
  expect(await differences()).toEqual({ written: ["vendor/net"], deleted: [] });
});

test("a submodule with update = none needs no address", async () => {
  const { forge, open } = await nested();
  const edit = "git config -f .gitmodules";
  forge.in(
    "team/infra",
    `${edit} submodule.vendor/net.update none; ${edit} --unset submodule.vendor/net.url; commit`,
  );
  expect(existsSync(join((await open()).root, "vendor/net"))).toBe(false);
});

test("the cache of checkouts gives no old submodule", async () => {
  const { open, bump } = await nested();
  const cache = new CachedCheckouts(scratch.path("data"), pino({ enabled: false }));
  await (await open({ cache })).moveToCache?.();
  bump("main", "echo 2 >net.tf");
  expect(shell((await open({ cache })).root, "cat vendor/net/net.tf")).toBe("2");
});

import { randomUUID } from "node:crypto";
import { mkdirSync } from "node:fs";
import { request } from "undici";
import { gitEnvironment } from "../../../scripts/lib/git.ts";
import { repositoryPathOn } from "../../../src/core/git-address.ts";
import { localExecutor } from "../../../src/worker/executor/executor.ts";
import { checkOut } from "../../../src/worker/git/checkout.ts";
import { Mirrors } from "../../../src/worker/git/mirrors.ts";
import { startPlainGit } from "../../support/forges/plain-git.ts";
import type { Scratch } from "../../support/scratch.ts";

export const TOKEN = "the-forge-token";

/** For a mirror that has no forge. */
export const NO_REMOTES = {
  url: "",
  lookUp: async () => ({ outcome: "no-token", reason: null }),
  fetchTags: async () => randomUUID(),
};

/** A private forge on which team/infra is planned, a public host beside it, and one worker. */
export async function setUp(scratch: Scratch, path = gitEnvironment.PATH) {
  const authorization = `Bearer ${TOKEN}`;
  const forge = await startPlainGit(scratch, authorization);
  const elsewhere = await startPlainGit(scratch);
  const mirrors = new Mirrors(scratch.path("data"), { request }, path);
  const server = { allowed: /^team\//, isDown: false, asked: [] as string[] };
  async function lookUpRepository(address: string) {
    server.asked.push(address);
    const name = repositoryPathOn([forge.url], address);
    if (name === null) return { outcome: "no-token", reason: null };
    if (server.isDown) return { outcome: "unknown", reason: "the forge answered 503" };
    if (!server.allowed.test(name)) return { outcome: "no-token", reason: "it is not allowed" };
    return { outcome: "allowed", url: `${forge.url}/${name}.git`, authorization };
  }

  function requestFor({ branch = "main", strategy = "merge", kind = "pull", fork = false } = {}) {
    const url = `${forge.url}/team/infra.git`;
    const ref = fork ? "refs/pull/1/head" : `refs/heads/${branch}`;
    const revision = {
      head: forge.in("team/infra", `git rev-parse "$(cat <<'END'\n${ref}\nEND\n)"`),
      headBranch: branch,
      baseBranch: "main",
      fork,
      headRepo: { owner: fork ? "someone" : "team", name: "infra" },
    };
    const job = {
      checkoutStrategy: strategy,
      git: { base: { url, ref: "refs/heads/main" }, head: { url, ref }, authorization },
      run: { subject: { kind, repo: { forge: "plain", uid: "1", owner: "team", name: "infra" } }, revision },
    };
    return { job, lookUpRepository };
  }

  /** As a discovery without hooks does. */
  async function read(options?: Parameters<typeof requestFor>[0]) {
    const request = requestFor(options);
    const { mirror, tips } = await mirrors.fetch(request);
    return { mirror, job: request.job, ...tips, snapshot: () => mirror.snapshot(request.job, tips.base) };
  }

  /** As a plan does. */
  async function open(
    options?: Parameters<typeof requestFor>[0] & { cache?: unknown; environment?: object },
  ) {
    const request = requestFor(options);
    const base = forge.in("team/infra", "git rev-parse refs/heads/main");
    const [root, scratchDir] = [scratch.path("checkout"), scratch.path("run")];
    mkdirSync(scratchDir);
    const environment = { ...gitEnvironment, PATH: path, ...options?.environment };
    const target = { root, scratchDir, executor: localExecutor(), environment };
    return checkOut(await mirrors.withCommits(request, base), request.job, base, target, options?.cache);
  }

  return { forge, elsewhere, mirrors, server, requestFor, read, open };
}

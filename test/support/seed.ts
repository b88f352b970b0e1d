import { createHash, randomUUID } from "node:crypto";
import { Redis } from "ioredis";
import { pino } from "pino";
import type { Deployment } from "../../src/core/deployments.ts";
import type { DriftRecord, Verdict } from "../../src/core/drift.ts";
import type { Job } from "../../src/core/jobs.ts";
import type { ProjectName } from "../../src/core/projects/project.ts";
import type { RunResult } from "../../src/core/runs.ts";
import type { PullSubject } from "../../src/core/subject.ts";
import type { Write } from "../../src/store/redis/database.ts";
import { openStore, type Store } from "../../src/store/store.ts";
import { Trust } from "../../src/system/trust.ts";
import { encryptionKey } from "./redis.ts";

const BRANCH_HEAD = "a7".repeat(20);

/** A server's view of a Redis that `startRedis` made, and a client for `write`. */
export async function connectStore(url: string) {
  const trust = new Trust(undefined, {});
  const store = await openStore({ url, trust }, [encryptionKey], pino({ enabled: false }));
  const redis = new Redis(url);
  return { store, redis, stop: () => [store.close(), redis.disconnect()] };
}

export function sampleSubject(n: number): PullSubject {
  const name = `stack-${n % 50}`;
  return {
    kind: "pull",
    repo: { forge: "gitea", uid: name, id: `git.example.com/platform/${name}`, owner: "platform", name },
    number: 1 + (n % 997),
  };
}

export function sampleCommit(n: number): string {
  return createHash("sha1").update(String(n)).digest("hex");
}

export function sampleLink(n: number) {
  const subject = sampleSubject(n);
  return { subject, url: `https://${subject.repo.id}/pulls/${subject.number}` };
}

/** A project that was applied at `at`, and merged a minute later. */
export function sampleDeployment(n: number, at: number): Deployment {
  const link = sampleLink(n);
  const inputs = String(n).padStart(64, "0");
  return {
    repo: link.subject.repo,
    project: { dir: `prod/service-${n}`, workspace: "default", name: null },
    applied: {
      ...link,
      commit: "5e".repeat(20),
      inputs,
      runId: `apply-${n}`,
      user: `user-${n % 7}`,
      at,
      result: "applied",
      branch: "main",
      pull: "merged",
    },
    unchanged: [],
    defaultBranch: { name: "main", commit: BRANCH_HEAD, inputs, readAt: at + 60_000 },
    unapplied: null,
  };
}

const VERDICTS: Record<Verdict["verdict"], Verdict> = {
  clean: { verdict: "clean" },
  error: { verdict: "error", error: "It exited with code 1." },
  drifted: {
    verdict: "drifted",
    changes: { any: true, add: 0, change: 1, destroy: 0, import: 0, forget: 0, move: 0 },
    resources: { listed: [{ action: "update", address: "aws_instance.main" }], total: 1 },
    changedOutside: true,
  },
};

/** A check of a repository's default branch. */
export function sampleDrift(
  n: number,
  found: [ProjectName, Verdict["verdict"]][],
  checkedAt: number,
): DriftRecord {
  const projects = found.map(([project, verdict], index) => ({
    ...VERDICTS[verdict],
    project,
    runId: `drift-${n}-${index}`,
    checkId: `drift-${n}`,
    commit: BRANCH_HEAD,
    checkedAt,
  }));
  const { repo } = sampleSubject(n);
  return { repo, ref: "main", baseBranch: "main", isDefaultBranch: true, checkedAt, error: null, projects };
}

export async function write(redis: Redis, writes: Write[]): Promise<void> {
  const replies = await redis.pipeline(writes.map((command) => ["call", ...command])).exec();
  for (const [error] of replies ?? []) if (error) throw error;
}

/** The writes that put a plan into the history, and leave it unfinished. */
export function beginPlan(store: Store, id: string, pool = "default"): Write[] {
  const { subject, url } = sampleLink(0);
  const run = {
    id,
    kind: "plan",
    subject,
    user: "developer",
    revision: { url, head: "", headBranch: "change" },
  };
  return store.history.begin({ run, rules: { pool } } as unknown as Job, Date.now());
}

/** Puts runs into the history as a server does, without running them. Even ones are plans; every third fails. */
export async function seedRuns(
  store: Store,
  redis: Redis,
  numbers: number[],
  timeOf: (n: number) => number,
  projects = 100,
) {
  const runs = numbers.map((n) => {
    const { subject, url } = sampleLink(n);
    const run = {
      id: `${randomUUID()}-1`,
      kind: n % 2 ? "apply" : "plan",
      subject,
      user: `user-${n % 7}`,
      revision: { url, head: sampleCommit(n), headBranch: `change-${subject.number}` },
      project: { dir: `prod/service-${n % projects}`, workspace: "default", name: null },
    };
    const success = n % 2 ? { outcome: "applied" } : { outcome: "planned", changes: null };
    const result = (n % 3 ? success : { outcome: "failed", reason: "It exited with code 1." }) as RunResult;
    return { run, result, at: timeOf(n) };
  });
  await write(
    redis,
    runs.flatMap(({ run, at }) =>
      store.history.begin({ run, rules: { pool: "default" } } as unknown as Job, at),
    ),
  );
  const endings = await Promise.all(
    runs.map(({ run, result, at }) =>
      store.history.end(run.id, result, { at: at + 500, worker: "worker-1" }, at + 9_000),
    ),
  );
  await write(
    redis,
    endings.flatMap((ending) => ending.writes ?? []),
  );
  return runs.map(({ run }) => run);
}

import { DEFAULT_POOL } from "../config/settings/runs.ts";
import { groupBy } from "../core/group-by.ts";
import { nameOf, type ProjectName } from "../core/projects/project.ts";
import { isLocal } from "../core/rescued-states.ts";
import { Measurements } from "../store/records/measurements.ts";
import type { Store } from "../store/store.ts";
import { listProjects, type ProjectInfo } from "./projects.ts";

/** The most urgent first. */
export const ATTENTION_KINDS = [
  "rescued-state",
  "interrupted-apply",
  "no-worker",
  "failed-apply",
  "differs",
  "drift",
] as const;

export type AttentionKind = (typeof ATTENTION_KINDS)[number];

type ProjectKind = Exclude<AttentionKind, "rescued-state" | "no-worker">;

/** `at` is when it happened, or null if that is not known. */
export type AttentionItem = { at: number | null } & (
  | { kind: "rescued-state"; runId: string; isLocal: boolean; project: ProjectName & { repository: string } }
  | { kind: "no-worker"; pool: string; queued: number }
  | { kind: ProjectKind; project: ProjectInfo }
);

/** Rescued states come from their own list, since one may hold up several projects. */
const KIND_OF: Record<ProjectInfo["attention"][number], ProjectKind | null> = {
  "rescued-state": null,
  "apply-failed": "failed-apply",
  "applied-in-part": "failed-apply",
  "closed-with-changes-live": "differs",
  "merged-but-not-applied": "differs",
  "differs-from-default-branch": "differs",
  drifted: "drift",
  "drift-check-failed": "drift",
};

/** All that waits for a person, by kind and then newest first. `pools` are those of repos.yaml. */
export async function findAttention(store: Store, pools: string[]): Promise<AttentionItem[]> {
  const [projects, rescues, idle] = await Promise.all([
    listProjects(store),
    store.rescuedStates.list(),
    poolsWithoutWorker(store, pools),
  ]);
  const items: AttentionItem[] = [
    ...rescues
      .filter(({ dismissed }) => !dismissed)
      .map((state) => ({
        kind: "rescued-state" as const,
        at: state.at,
        runId: state.runId,
        isLocal: isLocal(state),
        project: { repository: state.subject.repo.id, ...nameOf(state.project) },
      })),
    ...idle,
    ...projects.flatMap(({ info, deployment }) =>
      [...new Set(info.attention.flatMap((reason) => KIND_OF[reason] ?? []))].map((kind) => {
        const { applied, drift } = info;
        const since = kind === "drift" ? drift?.checkedAt : kind === "differs" && deployment.unapplied?.at;
        return {
          kind: kind === "failed-apply" && applied?.interrupted ? ("interrupted-apply" as const) : kind,
          at: since || (applied?.at ?? null),
          project: info,
        };
      }),
    ),
  ];
  const rank = ({ kind }: AttentionItem): number => ATTENTION_KINDS.indexOf(kind);
  return items.sort((a, b) => rank(a) - rank(b) || (b.at ?? 0) - (a.at ?? 0));
}

async function poolsWithoutWorker(store: Store, configured: string[]): Promise<AttentionItem[]> {
  const runs = groupBy(await store.history.unfinished(), ({ pool }) => pool);
  const named = configured.filter((pool) => pool !== DEFAULT_POOL);
  // Where repos.yaml names pools, the default one may have no use.
  const pools = new Set([...(named.length > 0 ? named : [DEFAULT_POOL]), ...runs.keys()]);
  const measurements = new Measurements(store);
  const items = [...pools].map(async (pool): Promise<AttentionItem[]> => {
    if (await measurements.hasWorker(pool)) return [];
    const queued = runs.get(pool)?.filter(({ state }) => state === "queued") ?? [];
    return [{ kind: "no-worker", at: queued.at(-1)?.at ?? null, pool, queued: queued.length }];
  });
  return (await Promise.all(items)).flat();
}

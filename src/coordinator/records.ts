import { type Decision, locksInvolved } from "../core/lifecycle/decide.ts";
import { deploymentsInvolved } from "../core/lifecycle/deployments.ts";
import type { Facts, ForgeAnswer, SubjectEvent } from "../core/lifecycle/events.ts";
import type { Locks, SubjectState } from "../core/lifecycle/state.ts";
import { projectId } from "../core/projects/project.ts";
import { combine, type TransactionPart } from "../store/mailbox/queues.ts";
import type { Store } from "../store/store.ts";

interface SharedRecords extends Pick<Facts, "deployments"> {
  locks: Locks;
  /** Stores what the decision has made of them, provided that no other subject has changed them meanwhile. */
  save(decision: Pick<Decision, "locks" | "effects">): TransactionPart;
}

/** The locks and the records of what is deployed that the decision on an event needs. */
export async function loadRecords(
  store: Store,
  state: SubjectState,
  event: SubjectEvent,
  forge: ForgeAnswer | null,
): Promise<SharedRecords> {
  const [locks, deployments] = await Promise.all([
    store.locks.load(state.subject, locksInvolved(state, event, store.locks.keyOf)),
    store.deployments.load(state.subject, deploymentsInvolved(state, event, forge).map(projectId)),
  ]);
  return {
    locks: locks.records,
    deployments: deployments.records,
    save: (decision) => {
      const changed = decision.effects.flatMap((effect) =>
        effect.type === "deployment" ? [[projectId(effect.deployment.project), effect.deployment]] : [],
      );
      return combine(locks.save(decision.locks), deployments.save(Object.fromEntries(changed)));
    },
  };
}

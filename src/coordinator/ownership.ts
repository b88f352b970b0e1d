import type { Facts, PullEvent } from "../core/lifecycle/events.ts";
import type { Message } from "../core/message.ts";
import type { Policies } from "../core/policies.ts";
import { ForgeError } from "../forges/api.ts";
import type { Permissions } from "./permissions.ts";

/** For `approve_policies`, the owning teams that the commenter is in. A team that cannot be read does not count. */
export async function findOwnership(
  event: PullEvent,
  { sets }: Policies,
  permissions: Permissions,
): Promise<Facts["ownership"]> {
  if (event.type !== "command" || event.request.kind !== "approve_policies") return undefined;
  const teams: string[] = [];
  let doubt: Message | null = null;
  for (const team of new Set(sets.flatMap(({ owners }) => owners.teams))) {
    try {
      if (await permissions.isInAny(event.user, [team])) teams.push(team);
    } catch (error) {
      if (!(error instanceof ForgeError)) throw error;
      doubt = permissions.explain(error, "teams");
    }
  }
  return { teams, doubt };
}

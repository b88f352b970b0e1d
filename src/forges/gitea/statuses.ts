import { z } from "zod";
import { ForgeError, nullOn } from "../api.ts";
import type { IsIgnored } from "../forge.ts";
import type { Client } from "./client.ts";
import { globToRegExp } from "./glob.ts";

const PASSED = ["success", "skipped"];
const MAX_READINGS = 5;

const statusSchema = z.object({ id: z.int(), context: z.string(), status: z.string() });

type Status = Omit<z.output<typeof statusSchema>, "id">;

/** `state` sums up only the statuses on that page. */
const pageSchema = z.object({
  state: z.string().optional(),
  statuses: z
    .array(statusSchema)
    .nullish()
    .transform((statuses) => statuses ?? []),
});

/** The latest status of each name, at the path of a commit's combined status. */
export async function readStatuses(api: Client, path: string): Promise<Status[]> {
  const statuses = await readAll(api, path);
  const isWarning = ({ status }: Status): boolean => status === "warning";
  if (!statuses.some(isWarning)) return statuses;
  // Whether a warning passes depends on Gitea's version. A page that holds only one gives its verdict.
  let number = 1;
  const pages = await api
    .pages(`${path}?limit=1&page=1`, pageSchema, ({ data }) =>
      data.statuses.every(isWarning) ? null : `${path}?limit=1&page=${++number}`,
    )
    .catch(nullOn(413));
  const last = pages?.at(-1);
  if (last?.state !== "success" || !last.statuses.some(isWarning)) return statuses;
  return statuses.map((one) => (isWarning(one) ? { ...one, status: "success" } : one));
}

/**
 * A status that changes moves to the first page. If it had not been read yet, it is missed and another comes twice. So
 * this reads again until it has seen as many names as the list is long.
 */
async function readAll(api: Client, path: string): Promise<Status[]> {
  const seen = new Map<string, Status>();
  for (let reading = 0; reading < MAX_READINGS; reading++) {
    const listed = await api.list(
      path,
      pageSchema.transform(({ statuses }) => statuses),
    );
    if (new Set(listed.map(({ id }) => id)).size === listed.length) return listed;
    for (const status of listed) seen.set(status.context, status);
    if (seen.size >= listed.length) return [...seen.values()];
  }
  throw new ForgeError("The commit's statuses kept changing while they were read", 409);
}

/** Each pattern must match a status, and all that it matches must have passed. No pattern at all means every status. */
export function unmetStatuses(patterns: string[], statuses: Status[], isIgnored: IsIgnored): string[] {
  const unmet = (patterns.length > 0 ? patterns : ["*"]).flatMap((pattern) => {
    const expression = globToRegExp(pattern);
    if (!expression) return [`the required check ${pattern} is not a valid pattern`];
    const matching = statuses.filter(({ context }) => expression.test(context));
    if (matching.length === 0 && !isIgnored(pattern))
      return [`the required check ${pattern} has not reported`];
    return matching
      .filter(({ context, status }) => !PASSED.includes(status) && !isIgnored(context))
      .map(
        ({ context, status }) =>
          `the required check ${context} has not ${status === "pending" ? "finished" : "passed"}`,
      );
  });
  return [...new Set(unmet)];
}

import type { LoggedRequest } from "./forges/common/traffic.ts";

/** Sorts the REST calls in the Bitbucket stand-in's log. */
export function countCalls(requests: LoggedRequest[]) {
  const calls = requests.filter(({ path }) => path.includes("/rest/"));
  const count = (method: string, pattern: RegExp) =>
    calls.filter((call) => call.method === method && pattern.test(call.path)).length;
  const statuses = count("POST", /\/builds$/);
  const edits = count("PUT", /\/comments\/\d+$/) + count("GET", /\/comments\/\d+$/);
  return { statuses, edits, others: calls.length - statuses - edits };
}

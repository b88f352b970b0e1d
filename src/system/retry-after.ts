import type { IncomingHttpHeaders } from "node:http";

/** The wait that a reply asks for, in seconds or as a time on the server's clock. Null if it names none. */
export function retryAfterMs({ "retry-after": after = "", date = "" }: IncomingHttpHeaders): number | null {
  if (/^\d+(\.\d+)?$/.test(after)) return Math.ceil(Number(after) * 1000);
  const wait = Date.parse(after) - (Date.parse(date) || Date.now());
  return Number.isNaN(wait) ? null : Math.max(wait, 0);
}

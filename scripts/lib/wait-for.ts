import { setTimeout as sleep } from "node:timers/promises";

const pollIntervalMs = 50;

type Falsy = false | 0 | "" | null | undefined;

/** Polls until the probe gives a truthy value, and returns it. A probe that throws ends the wait. */
export async function waitFor<T>(
  description: string,
  probe: () => T | Falsy | Promise<T | Falsy>,
  timeoutMs = 60_000,
): Promise<T> {
  const deadline = Date.now() + timeoutMs;
  do {
    const value = await probe();
    if (value) return value;
    await sleep(pollIntervalMs);
  } while (Date.now() < deadline);
  throw new Error(`Timed out after ${timeoutMs / 1000} s waiting for ${description}`);
}

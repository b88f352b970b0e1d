import { pause } from "../system/waiting.ts";

/** Together, longer than the 2 seconds for which Gitea's idle queue may sleep. */
const PAUSES_MS = [200, 500, 1_000, 2_000];

/**
 * A forge works out in the background whether it can merge, and may begin only when asked. This reads until it
 * knows, and otherwise gives the last answer.
 */
export async function settled<T>(read: () => Promise<T>, isUnsettled: (answer: T) => boolean): Promise<T> {
  for (const ms of PAUSES_MS) {
    const answer = await read();
    if (!isUnsettled(answer)) return answer;
    await pause(ms);
  }
  return read();
}

/** Calls again after each pause, for as long as the error is one that may pass. */
export async function retried<T>(
  pausesMs: number[],
  call: () => Promise<T>,
  mayPass: (error: unknown) => boolean,
): Promise<T> {
  for (const ms of pausesMs) {
    try {
      return await call();
    } catch (error) {
      if (!mayPass(error)) throw error;
      await pause(ms);
    }
  }
  return call();
}

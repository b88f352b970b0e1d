/** Sleeps, but returns early if the signal aborts. Node's own would make an error for that, and runs do it often. */
export function pause(ms: number, signal?: AbortSignal): Promise<void> {
  return new Promise((resolve) => {
    if (signal?.aborted) return resolve();
    const end = (): void => {
      clearTimeout(timer);
      signal?.removeEventListener("abort", end);
      resolve();
    };
    const timer = setTimeout(end, ms);
    signal?.addEventListener("abort", end);
  });
}

/** Rejects if the work takes too long. The work itself goes on. */
export function withDeadline<T>(ms: number, work: Promise<T>): Promise<T> {
  return new Promise((resolve, reject) => {
    const timer = setTimeout(() => reject(new Error(`no answer within ${ms} ms`)), ms);
    work.then(resolve, reject).finally(() => clearTimeout(timer));
  });
}

/** Like `Promise.all`, but after a failure it waits for the rest, which could write into what is being removed. */
export async function allEnded(work: unknown[]): Promise<void> {
  await Promise.allSettled(work);
  await Promise.all(work);
}

/** Rejects once the signal aborts. The work itself goes on. */
export function unlessAborted<T>(work: Promise<T>, signal?: AbortSignal): Promise<T> {
  return new Promise((resolve, reject) => {
    const onAbort = (): void => reject(signal?.reason);
    if (signal?.aborted) onAbort();
    signal?.addEventListener("abort", onAbort);
    work.then(resolve, reject).finally(() => signal?.removeEventListener("abort", onAbort));
  });
}

/** Polls until the probe returns true. Returns false on timeout. */
export async function pollUntil(ms: number, probe: () => Promise<boolean>): Promise<boolean> {
  const deadline = Date.now() + ms;
  while (!(await probe())) {
    if (Date.now() >= deadline) return false;
    await pause(25);
  }
  return true;
}

/** Stops some background work, and resolves when what was in progress has ended. */
export type Stop = () => Promise<void>;

export function stopAll(stops: Stop[]): Stop {
  return async () => void (await Promise.all(stops.map((stop) => stop())));
}

/** Runs `tick` again and again, never twice at once. A tick that fails does not end that. */
export function repeat(
  ms: number,
  tick: (stopping: AbortSignal) => Promise<unknown>,
  onError: (error: unknown) => void = () => undefined,
): Stop {
  const stopping = new AbortController();
  const loop = async (): Promise<void> => {
    await pause(ms, stopping.signal);
    while (!stopping.signal.aborted) {
      await tick(stopping.signal).catch(onError);
      await pause(ms, stopping.signal);
    }
  };
  const running = loop();
  return () => {
    stopping.abort();
    return running;
  };
}

/** A delay that grows with how long something has been failing. */
export function retryDelay(failingForMs: number): number {
  return Math.min(30_000, Math.max(500, failingForMs / 2));
}

export type TaskQueue = <T>(task: () => Promise<T>) => Promise<T>;

/** Returns a function that starts each task once the ones before it have ended, well or badly. */
export function oneAtATime(): TaskQueue {
  let last: Promise<unknown> = Promise.resolve();
  return (task) => {
    const result = last.then(task);
    last = result.catch(() => undefined);
    return result;
  };
}

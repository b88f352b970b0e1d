/** Changes some of an object's fields until `during` has ended. */
export async function withFields<T extends object>(
  target: T,
  fields: Partial<T>,
  during: () => Promise<void>,
) {
  const before = Object.fromEntries(Object.keys(fields).map((key) => [key, target[key as keyof T]]));
  Object.assign(target, fields);
  await during().finally(() => Object.assign(target, before));
}

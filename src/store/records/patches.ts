import { isDeepStrictEqual } from "node:util";

/** Turns one JSON value into another. */
export type Patch =
  | { value: unknown }
  /** Null removes the field. */
  | { fields: [name: string, Patch | null][] }
  /** `removed` has indices of the old array, and `items` of the new one. */
  | { removed: number[]; items: [index: number, Patch][] };

type Fields = Record<string, unknown>;

/** Null if both have the same JSON. What they share is not looked into. */
export function diff(before: unknown, after: unknown): Patch | null {
  if (before === after) return null;
  if (Array.isArray(before) && Array.isArray(after)) return diffItems(before, after);
  return isObject(before) && isObject(after) ? diffFields(before, after) : { value: after ?? null };
}

/** Leaves `before` as it is. The result shares with it all that the patch does not touch. */
export function applyPatch(before: unknown, patch: Patch): unknown {
  if ("value" in patch) return patch.value;
  if ("fields" in patch) {
    const fields = new Map(Object.entries(before as Fields));
    for (const [name, inner] of patch.fields) {
      if (inner) fields.set(name, applyPatch(fields.get(name), inner));
      else fields.delete(name);
    }
    return Object.fromEntries(fields);
  }
  const removed = new Set(patch.removed);
  const old = before as unknown[];
  const items = removed.size > 0 ? old.filter((_item, index) => !removed.has(index)) : [...old];
  for (const [index, inner] of patch.items) items[index] = applyPatch(items[index], inner);
  return items;
}

function diffFields(before: Fields, after: Fields): Patch | null {
  if (isShallowCopy(before, after)) return null;
  const fields: [string, Patch | null][] = [];
  for (const name in after) {
    const value = after[name];
    if (value === before[name] || value === undefined) continue;
    const inner = diff(Object.hasOwn(before, name) ? before[name] : undefined, value);
    if (inner) fields.push([name, inner]);
  }
  for (const name in before)
    if (!Object.hasOwn(after, name) || (after[name] === undefined && before[name] !== undefined))
      fields.push([name, null]);
  return fields.length > 0 ? { fields } : null;
}

/** Most objects are, and this is much quicker than to look up each field by its name. */
function isShallowCopy(before: Fields, after: Fields): boolean {
  const areSame = (a: unknown[], b: unknown[]): boolean =>
    a.length === b.length && a.every((item, index) => item === b[index]);
  return (
    areSame(Object.values(before), Object.values(after)) && areSame(Object.keys(before), Object.keys(after))
  );
}

/** An item that is taken out, or moved to the end, does not make all those after it count as changed. */
function diffItems(before: unknown[], after: unknown[]): Patch | null {
  const removed: number[] = [];
  const items: [number, Patch][] = [];
  let at = 0;
  for (let old = 0; old < before.length; old++) {
    const inner = at < after.length ? diff(before[old], after[at]) : { value: null };
    const isSurplus = before.length - old > after.length - at;
    if (inner && (isSurplus || isDeepStrictEqual(before[old + 1], after[at]))) removed.push(old);
    else if (inner) items.push([at++, inner]);
    else at++;
  }
  for (; at < after.length; at++) items.push([at, { value: after[at] ?? null }]);
  return removed.length + items.length > 0 ? { removed, items } : null;
}

function isObject(value: unknown): value is Fields {
  return typeof value === "object" && value !== null && !Array.isArray(value);
}

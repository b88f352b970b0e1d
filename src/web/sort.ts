/** A sorted copy, in the order of each item's first text, then its second, and so on. */
export function sortedBy<T>(items: readonly T[], textsOf: (item: T) => string[]): T[] {
  return items
    .map((item) => ({ item, key: textsOf(item).join("\0") }))
    .sort((a, b) => (a.key === b.key ? 0 : a.key < b.key ? -1 : 1))
    .map(({ item }) => item);
}

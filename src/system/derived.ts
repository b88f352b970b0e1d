/** A getter whose value is made again whenever `current` gives another, as it does after a reload. */
export function derivedFrom<From, To>(current: () => From, derive: (from: From) => To): () => To {
  let last: { from: From; value: To } | undefined;
  return () => {
    const from = current();
    if (!last || last.from !== from) last = { from, value: derive(from) };
    return last.value;
  };
}

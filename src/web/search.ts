import { wordsOf } from "../store/records/journal.ts";

type Texts = (string | null | undefined)[];

/** What a lock or a project can be found by. */
export interface Searchable {
  /** By any part. */
  names: Texts;
  /** Only whole: `#1` must not find `#12`, nor `ai` all that is on `main`. */
  words?: Texts;
  /** By their start. */
  commits?: Texts;
}

/** A shorter one would match by chance. */
const COMMIT_PREFIX = /^[0-9a-f]{4,}$/;

/** Tells whether one of an item's parts has each word of the query. Null for a query without words. */
export function searchFor(q: string | undefined): ((parts: Searchable[]) => boolean) | null {
  const tests = wordsOf(q).map((word) => {
    const isCommit = COMMIT_PREFIX.test(word);
    return ({ names, words = [], commits = [] }: Searchable): boolean =>
      names.some((name) => name?.toLowerCase().includes(word)) ||
      words.some((one) => one?.toLowerCase() === word) ||
      (isCommit && commits.some((commit) => commit?.startsWith(word)));
  });
  return tests.length > 0 ? (parts) => tests.every((test) => parts.some(test)) : null;
}

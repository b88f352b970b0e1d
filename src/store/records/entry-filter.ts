import { DRIFT_USER } from "../../core/subject.ts";

/** As in git, a shorter prefix names no commit. */
const MIN_COMMIT_PREFIX = 4;

/** All that a filter reads of a run or an audit entry. It is a tuple because a search may parse 50,000 of them. */
export type Summary = [
  user: string,
  repository: string,
  dir: string,
  workspace: string,
  otherNames: string,
  commit: string,
  pull: number | null,
];

/** Names exactly one project. `repository` is the repository's id. */
export interface ProjectFilter {
  repository: string;
  dir: string;
  workspace: string;
}

export interface EntryFilter {
  /** What someone typed. Each of its words must match. */
  q?: string | undefined;
  project?: ProjectFilter | undefined;
  withoutDrift?: boolean | undefined;
}

export type Matcher = (summary: Summary) => boolean;

/** Null if the filter lets everything through. */
export function matcherOf({ q = "", project, withoutDrift }: EntryFilter): Matcher | null {
  const words = new Set(q.toLowerCase().match(/\S+?(?=[#!]\d+(?!\S)|\s|$)/g));
  const matchers: Matcher[] = [];
  if (project) {
    matchers.push(
      ([, repository, dir, workspace]) =>
        dir === project.dir && workspace === project.workspace && repository === project.repository,
    );
  }
  if (withoutDrift) matchers.push(([user]) => user !== DRIFT_USER);
  if (words.size > 0) matchers.push(wordsMatcher([...words]));
  return matchers.length > 0 ? (summary) => matchers.every((matches) => matches(summary)) : null;
}

function wordsMatcher(words: string[]): Matcher {
  const tests = words.map(wordTest);
  return ([user, repository, dir, workspace, otherNames, commit, pull]) => {
    const names = `${user} ${repository} ${dir}/ ${workspace} ${otherNames}`.toLowerCase();
    return tests.every((test) => test(names, commit, pull));
  };
}

function wordTest(word: string): (names: string, commit: string, pull: number | null) => boolean {
  const number = Number(/^[#!]?(\d+)$/.exec(word)?.[1]);
  if (/^[#!]\d+$/.test(word)) return (_names, _commit, pull) => pull === number;
  // Nearly every entry has any one letter somewhere, so it must stand alone, as in `zone-a`.
  if (/^[a-z\d.]$/.test(word)) {
    const alone = new RegExp(`(?<![a-z\\d])[${word}](?![a-z\\d])`);
    return (names, _commit, pull) => pull === number || alone.test(names);
  }
  const part = word.replace(/^\.\/(?=.)/, "");
  return (names, commit, pull) =>
    pull === number || names.includes(part) || (word.length >= MIN_COMMIT_PREFIX && commit.startsWith(word));
}

import type { ProjectName } from "../core/project.ts";
import type { PullLink } from "../core/pull.ts";
import { wordsOf } from "./journal.ts";

/** What a run or a deed was about, and whose it was. */
export interface Subject {
  user: string;
  repository: string | null;
  /** Null for an API call on a branch. */
  pull: { number: number; url: string } | null;
  project: ProjectName | null;
  commit: string | null;
}

export function whereOf({ ref, url }: PullLink): Pick<Subject, "repository" | "pull"> {
  return { repository: ref.repo.id, pull: ref.call ? null : { number: ref.number, url } };
}

export function termsOfSubject({ user, repository, pull, project }: Subject): string[] {
  const shortName = repository?.split("/").at(-1);
  return wordsOf(user, repository, shortName, pull && `#${pull.number}`, project?.dir, project?.name);
}

/** A term that no typed word can be, since it holds a space. */
export function facet(name: string, value: string | undefined): string[] {
  return value ? [`${name} ${value}`] : [];
}

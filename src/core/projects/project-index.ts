import { addTo } from "../group-by.ts";
import { memoize } from "../memoize.ts";
import type { LockTarget, ProjectName } from "./project.ts";

/** Building the index takes about as long as this many searches through the list. */
const SEARCHES_WITHOUT_INDEX = 8;

/** Finds the items of a list by their project. The list may grow, and is indexed only once it is searched often. */
export class ProjectIndex<Item> {
  readonly items: readonly Item[];
  readonly #projectOf: (item: Item) => LockTarget & { name?: string | null };
  readonly #byWorkspace = new Map<string, Map<string, Item[]>>();
  readonly #byName = new Map<string | null | undefined, Item[]>();
  #withTarget = 0;
  #withName = 0;
  #searches = 0;

  constructor(items: readonly Item[], projectOf: (item: Item) => LockTarget & { name?: string | null }) {
    this.items = items;
    this.#projectOf = projectOf;
  }

  static of<Item extends LockTarget>(targets: readonly Item[]): ProjectIndex<Item> {
    return new ProjectIndex(targets, (target) => target);
  }

  find(project: ProjectName): Item | undefined {
    return this.at(project).find((item) => this.#projectOf(item).name === project.name);
  }

  at({ dir, workspace }: LockTarget): readonly Item[] {
    if (++this.#searches <= SEARCHES_WITHOUT_INDEX)
      return this.items.filter((item) => {
        const target = this.#projectOf(item);
        return target.dir === dir && target.workspace === workspace;
      });
    while (this.#withTarget < this.items.length) {
      const item = this.items[this.#withTarget++] as Item;
      const target = this.#projectOf(item);
      const byDir = memoize(this.#byWorkspace, target.workspace, () => new Map<string, Item[]>());
      addTo(byDir, target.dir, item);
    }
    return this.#byWorkspace.get(workspace)?.get(dir) ?? [];
  }

  named(name: string): readonly Item[] {
    while (this.#withName < this.items.length) {
      const item = this.items[this.#withName++] as Item;
      addTo(this.#byName, this.#projectOf(item).name, item);
    }
    return this.#byName.get(name) ?? [];
  }
}

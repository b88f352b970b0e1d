import { LRUCache } from "lru-cache";
import { projectId } from "../../core/projects/project.ts";
import type { Revision } from "../../core/pull.ts";
import type { HeadInputs } from "../../core/requirements/approvals.ts";
import { type Subject, subjectKey } from "../../core/subject.ts";
import { StorePart } from "../context.ts";
import type { Write } from "../redis/database.ts";
import { keys, RETENTION_SECONDS } from "../redis/keys.ts";

const CACHED_ENTRIES = 50_000;

type Head = Pick<Revision, "head" | "baseBranch">;

/** What each head of a pull request had, so that an approval can be judged after a force-push has removed its commit. */
export class HeadInputsStore extends StorePart {
  /** Each project's apply compares the same two heads. */
  readonly #cache = new LRUCache<string, { version: Buffer; inputs: HeadInputs }>({
    maxSize: CACHED_ENTRIES,
    sizeCalculation: ({ inputs }) =>
      Math.min(1 + inputs.projects.length + Object.keys(inputs.diff).length, CACHED_ENTRIES),
  });

  /** Projects that another command found at the same head stay. */
  put(subject: Subject, head: Head, { diff, projects }: HeadInputs): Write[] {
    const key = this.#keyOf(subject, head);
    const write = (field: string, part: Partial<HeadInputs>): Write => [
      "HSET",
      key,
      field,
      this.cipher.encrypt(key, part),
    ];
    return [
      write("diff", { diff }),
      // Encryption gives other bytes each time.
      write("version", {}),
      ...projects.map((project) => write(projectId(project), { projects: [project] })),
      ["EXPIRE", key, RETENTION_SECONDS],
    ];
  }

  async read(subject: Subject, head: Head): Promise<HeadInputs | null> {
    const key = this.#keyOf(subject, head);
    const version = await this.database.redis.hgetBuffer(key, "version");
    const known = this.#cache.get(key);
    if (version && known?.version.equals(version)) return known.inputs;
    const parts = await this.readHashValues<Partial<HeadInputs>>(key);
    const diff = parts.find((part) => part.diff)?.diff;
    if (!diff) return null;
    const inputs = { diff, projects: parts.flatMap(({ projects }) => projects ?? []) };
    if (version) this.#cache.set(key, { version: Buffer.from(version), inputs });
    return inputs;
  }

  #keyOf(subject: Subject, { head, baseBranch }: Head): string {
    return keys.headInputs(subjectKey(subject), this.keyedHash(`${head} ${baseBranch}`));
  }
}

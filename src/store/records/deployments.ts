import type { Deployment } from "../../core/deployments.ts";
import { projectId } from "../../core/projects/project.ts";
import { type Repo, repoKey } from "../../core/pull.ts";
import type { Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import { GuardedHash } from "./guarded-hash.ts";

/** What is deployed of each project, by the project's id. Nothing here expires, or is pruned with the runs. */
export class Deployments extends GuardedHash<Deployment> {
  protected readonly key: string = keys.deployments;
  /** The last list. Few records change between two pages, and decrypting them all is slow. */
  #listed = new Map<string, { value: Buffer; deployment: Deployment }>();

  async list(): Promise<Deployment[]> {
    const stored = await this.database.redis.hgetallBuffer(keys.deployments);
    this.#listed = new Map(
      Object.entries(stored).map(([field, value]) => {
        const known = this.#listed.get(field);
        const deployment = known?.value.equals(value) ? known.deployment : this.decrypt(field, value);
        return [field, { value, deployment }];
      }),
    );
    return [...this.#listed.values()].map(({ deployment }) => deployment);
  }

  /** To fill a store that no server is using. A decision saves what it has loaded. */
  put(deployment: Deployment): Write {
    return this.writeOf(this.fieldOf(deployment.repo, projectId(deployment.project)), deployment);
  }

  protected fieldOf(repo: Repo, id: string): string {
    return this.keyedHash(`${repoKey(repo)} ${id}`);
  }
}

import type { Deployment } from "../../core/deployments.ts";
import { projectId } from "../../core/projects/project.ts";
import { type Repo, repoKey } from "../../core/pull.ts";
import type { Write } from "../redis/database.ts";
import { keys } from "../redis/keys.ts";
import { GuardedHash } from "./guarded-hash.ts";

/** What is deployed of each project, by the project's id. Nothing here expires, or is pruned with the runs. */
export class Deployments extends GuardedHash<Deployment> {
  protected readonly key: string = keys.deployments;

  /** To fill a store that no server is using. A decision saves what it has loaded. */
  put(deployment: Deployment): Write {
    return this.writeOf(this.fieldOf(deployment.repo, projectId(deployment.project)), deployment);
  }

  protected fieldOf(repo: Repo, id: string): string {
    return this.keyedHash(`${repoKey(repo)} ${id}`);
  }
}

import type { GiteaPull, GiteaStatus } from "../lib/gitea-client.ts";
import { type Comment, check, waitForLandfall } from "./checks.ts";
import type { Demo, User } from "./environment.ts";
import type { Change } from "./estate.ts";

/** A pull request on Gitea: what its author does, and what Landfall answers. */
export class PullRequest {
  readonly number: number;
  readonly url: string;
  head: string;
  readonly #demo: Demo;
  readonly #author: User;
  readonly #branch: string;
  #lastAnswerId = 0;

  private constructor(demo: Demo, author: User, branch: string, head: string, pull: GiteaPull) {
    this.number = pull.number;
    this.url = pull.html_url;
    this.head = head;
    this.#demo = demo;
    this.#author = author;
    this.#branch = branch;
  }

  static async open(demo: Demo, author: User, change: Change): Promise<PullRequest> {
    const { branch, title } = change;
    const head = await author.clone.push(change, "main");
    const pull = await author.client.openPull(demo.repo, { title, head: branch, base: "main" });
    return new PullRequest(demo, author, branch, head, pull);
  }

  async push(change: Omit<Change, "branch">): Promise<void> {
    this.head = await this.#author.clone.push({ ...change, branch: this.#branch }, this.#branch);
  }

  async apply(): Promise<Comment> {
    await this.#author.client.comment(this.#demo.repo, this.number, "apply");
    return this.nextAnswer("atlantis/apply", "success");
  }

  merge(): Promise<void> {
    return this.#author.client.merge(this.#demo.repo, this.number);
  }

  close(): Promise<void> {
    return this.#author.client.editPull(this.#demo.repo, this.number, { state: "closed" });
  }

  /** Waits for Landfall's next finished comment about the head, and then for a status to agree. */
  async nextAnswer(context: string, state: string): Promise<Comment> {
    const { repo, botName } = this.#demo;
    const { id, body } = await waitForLandfall(this.#demo, `an answer on #${this.number}`, {
      read: () => this.#author.client.commentsBy(botName, repo, this.number),
      find: (comments) => comments.find(({ id, body }) => id > this.#lastAnswerId && this.#isAnswer(body)),
    });
    this.#lastAnswerId = id;
    await this.#status(context, state).catch((error: Error) => {
      throw new Error(`${error.message}\nThe comment was:\n${body}`);
    });
    return { body, url: `${this.url}#issuecomment-${id}` };
  }

  /** The link to the run that made a project's plan, from its status on the head. */
  async planRun(dir: string): Promise<string> {
    return (await this.#status(`atlantis/plan: ${dir}/default`, "success")).target_url;
  }

  async #status(context: string, state: string): Promise<GiteaStatus> {
    const claim = `${context} is ${state} on #${this.number}`;
    const found = await waitForLandfall(this.#demo, `${context} on #${this.number}`, {
      read: () => this.#author.client.statuses(this.#demo.repo, this.head),
      find: (statuses) =>
        statuses.find((one) => one.context === context && (one.status !== "pending" || state === "pending")),
    });
    check(found.status === state, claim, `It is ${found.status}: ${found.description}`);
    return found;
  }

  #isAnswer(body: string): boolean {
    const [heading = ""] = body.split("\n");
    return heading.includes(this.head.slice(0, 7)) && !heading.includes("(in progress)");
  }
}

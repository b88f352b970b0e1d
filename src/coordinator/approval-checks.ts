import type { SubjectEvent } from "../core/lifecycle/events.ts";
import { isInRun, type SubjectState } from "../core/lifecycle/state.ts";
import { memoize } from "../core/memoize.ts";
import type { Project } from "../core/projects/project.ts";
import { type Revision, shortCommit } from "../core/pull.ts";
import type { AuditedApproval } from "../core/reports.ts";
import {
  type Approval,
  approvalsAmong,
  type ChangesSinceReview,
  changesSinceReview,
  type HeadInputs,
  headInputsOf,
  withHead,
} from "../core/requirements/approvals.ts";
import { type Message, say } from "../core/text/message.ts";
import type { CoordinatorContext } from "./context.ts";
import { type ForgeQueries, onForgeError } from "./forge-queries.ts";
import { anyOf, type Permissions } from "./permissions.ts";

/** Says which approvals of a pull request count for a project. Calls reject with a ForgeError. */
export class ApprovalChecks {
  /** Set once the forge has been asked. */
  approvals: Approval[] | undefined;
  readonly #context: CoordinatorContext;
  readonly #queries: ForgeQueries;
  readonly #permissions: Permissions;
  readonly #state: SubjectState;
  readonly #heads = new Map<string, Promise<HeadInputs | null>>();
  readonly #comparisons = new Map<HeadInputs | null, ChangesSinceReview>();

  constructor(
    context: CoordinatorContext,
    queries: ForgeQueries,
    permissions: Permissions,
    { state, event }: { state: SubjectState; event: SubjectEvent },
  ) {
    this.#context = context;
    this.#queries = queries;
    this.#permissions = permissions;
    this.#state = state;
    // What a discovery has just found is not in the store yet.
    if (event.type !== "run-ended" || event.result.outcome !== "discovered") return;
    const revision = state.commands.find(({ discovery }) => isInRun(discovery, event.runId))?.revision;
    if (revision && !revision.merged)
      this.#heads.set(keyOf(revision), Promise.resolve(headInputsOf(event.result)));
  }

  async read(): Promise<Approval[]> {
    const { subject, pull, forgeTime } = await this.#queries.foundPull();
    const reviews = await this.#queries.ask("reviews", (forge) => forge.merging.reviews(subject, pull));
    this.approvals = approvalsAmong(reviews, pull.author, withHead(this.#state.heads ?? [], pull, forgeTime));
    return this.approvals;
  }

  /** Why the `approved` requirement is unmet, or null if it is met. */
  async whyUnapproved(project: Project): Promise<Message | null> {
    const judged = await this.#judge(project);
    const canWrite = (user: string): Promise<boolean> => this.#permissions.canWrite(user);
    const fresh = judged.filter(({ whyStale }) => !whyStale).map(({ user }) => user);
    if (await anyOf(fresh, canWrite)) return null;
    const when = this.#context.settings.requireApprovalAtHead ? say`, given at the present head` : [];
    const stale = judged.flatMap(({ whyStale }) => (whyStale ? say`. ${whyStale}` : []));
    return say`it needs an approval from someone other than the author who may write to the repository${when}${stale}`;
  }

  /** Every approval, whether or not one is required. */
  async forAudit(project: Project): Promise<AuditedApproval[]> {
    const audited: AuditedApproval[] = [];
    for (const { whyStale, baseBranch: _baseBranch, ...approval } of await this.#judge(project)) {
      const counts =
        !whyStale && (await this.#permissions.canWrite(approval.user).catch(onForgeError(() => false)));
      audited.push({ ...approval, counts });
    }
    return audited;
  }

  async #judge(project: Project): Promise<(Approval & { whyStale: Message | null })[]> {
    const approvals = await this.read();
    return Promise.all(
      approvals.map(async (one) => ({ ...one, whyStale: await this.#whyStale(one, project) })),
    );
  }

  async #whyStale({ user, commit, baseBranch }: Approval, project: Project): Promise<Message | null> {
    const { requireApprovalAtHead, acceptStaleApprovals } = this.#context.settings;
    const { pull } = await this.#queries.foundPull();
    const isAtHead = commit === pull.head;
    if (acceptStaleApprovals && (isAtHead || !requireApprovalAtHead)) return null;
    if (commit === null) return say`The forge does not say at which commit ${user} approved`;
    if (isAtHead && baseBranch === pull.baseBranch) return null;
    const target = baseBranch === null || baseBranch === pull.baseBranch ? [] : say` for ${baseBranch}`;
    const review = say`${user} approved ${shortCommit(commit)}${target}`;
    if (requireApprovalAtHead && !isAtHead) return review;
    const reviewed = baseBranch === null ? null : await this.#inputsAt({ head: commit, baseBranch });
    const present = await this.#inputsAt(pull);
    const changes = memoize(this.#comparisons, reviewed, () => changesSinceReview(reviewed, present))(
      project,
    );
    return changes && say`${review}, but ${changes}`;
  }

  #inputsAt(head: Pick<Revision, "head" | "baseBranch">): Promise<HeadInputs | null> {
    return memoize(this.#heads, keyOf(head), () =>
      this.#context.store.headInputs.read(this.#state.subject, head),
    );
  }
}

function keyOf({ head, baseBranch }: Pick<Revision, "head" | "baseBranch">): string {
  return `${head} ${baseBranch}`;
}

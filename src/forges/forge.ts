import type { IncomingHttpHeaders } from "node:http";
import type { SettingsTable } from "../config/settings/setting.ts";
import type { SettingSources } from "../config/settings/sources.ts";
import type { GitLogin, GitRef } from "../core/jobs.ts";
import type {
  MergeGroup,
  MergeParams,
  Pull,
  PullRef,
  QueuedPull,
  Repo,
  Review,
  Revision,
} from "../core/pull.ts";
import type { CommitStatus } from "../core/reports.ts";
import { UserError } from "../core/user-error.ts";
import type { HttpClient } from "../system/http-client.ts";
import type { ForgeError } from "./api.ts";

/** A webhook that Landfall uses, in the same form for every forge. */
export type Delivery = { user: string } & (
  | { type: "changed"; ref: PullRef; closed: boolean; deliveryId: string | undefined }
  | { type: "comment"; ref: PullRef; commentId: string; text: string; writtenAt: number }
  | { type: "merge-group"; group: MergeGroup; isDestroyed: boolean; deliveryId: string | undefined }
);

export interface Webhooks {
  /** The header that names the event. */
  readonly eventHeader: string;
  /** Whether these headers are this forge's. */
  recognises(headers: IncomingHttpHeaders): boolean;
  isAuthentic(headers: IncomingHttpHeaders, body: Buffer): boolean | Promise<boolean>;
  /** For a forge whose body may be something other than plain JSON. Returns the JSON. */
  unwrap?(headers: IncomingHttpHeaders, body: Buffer): Buffer;
  /** Null for an event that we do not use. Throws a ZodError if the payload has the wrong shape. */
  parse(headers: IncomingHttpHeaders, payload: unknown): Delivery | null;
}

export interface StatusUpdate extends Omit<CommitStatus, "runId"> {
  url: string;
}

export interface Markup {
  /** The longest comment, in UTF-16 code units. */
  limit: number;
  rendersHtml: boolean;
}

/** Permissions and teams. `user` is what the forge's webhooks and `getPull` call them. */
export interface People {
  /** What the token needs for these calls, as a sentence. It is shown when the forge refuses one. */
  readonly tokenNeeds: string;
  /** False only if the forge says so. If it will not tell, this rejects. */
  canWrite(repo: Repo, user: string): Promise<boolean>;
  /** Whether the user is in a team or group, or in one below it. False for one that does not exist. */
  isMember(repo: Repo, user: string, team: string): Promise<boolean>;
  /** The names of all the user's teams or groups that the token can see. */
  teamsOf(repo: Repo, user: string): Promise<string[]>;
  /** For `doctor`: false if the token cannot make these calls, null if it cannot be told without a repository. */
  tokenSuffices(): Promise<boolean | null>;
}

/** Why an approval was discarded, for a forge that asks. */
export const DISMISSAL = "A new plan was asked for, which needs a new approval.";

/** Whether a status is left out of `mergeable`, as Landfall's own are. */
export type IsIgnored = (statusName: string) => boolean;

export interface Merging {
  /**
   * The latest review of each reviewer, the author included, also after the merge. One that was dismissed does not
   * approve. One that does not approve may lack its commit and time.
   */
  reviews(ref: PullRef, pull: Pull): Promise<Review[]>;
  /**
   * Why the forge would not merge it now, a short plain phrase each; empty if it would. A draft, a conflict and a
   * required check that is failed, unfinished or absent all count, but no status for which `isIgnored` is true.
   */
  blockers(ref: PullRef, pull: Pull, isIgnored: IsIgnored): Promise<string[]>;
  /**
   * Rejects, having merged nothing, if the head is not the order's; with MergedOtherHead if that is only seen
   * after the merge. It never deletes a fork's branch. Where the target branch has a merge queue or a merge train, it
   * joins that instead, pinned to the same head.
   */
  merge(ref: PullRef, pull: Pull, order: MergeParams): Promise<"merged" | "queued">;
  /** Withdraws every approval, and keeps requests for changes. Absent where the forge cannot. */
  discardApprovals?(ref: PullRef): Promise<void>;
}

export interface FoundRepo {
  /** The same as the repository's webhooks give. */
  repo: Repo;
  /** Empty if the repository has none yet. */
  defaultBranch: string;
  /** The clone URL, as `gitRefs` gives it. */
  url: string;
}

/** For a forge that asks for the required statuses again, on a commit that its merge queue has made. */
export interface MergeQueue {
  /**
   * The pull requests in the group's commit that are not merged yet, in the queue's order, so its own is the last.
   * Rejects with a 404 if the queue has no such group.
   */
  pullsOf(group: MergeGroup): Promise<QueuedPull[]>;
  gitRefs(group: MergeGroup): { base: GitRef; head: GitRef };
  setStatus(repo: Repo, status: StatusUpdate): Promise<void>;
}

/** A webhook as it is set up on the forge. */
export interface ConfiguredWebhook {
  url: string;
  isActive: boolean;
  /** Those that Landfall needs and it does not send, by the names on the forge's settings page. */
  missingEvents: string[];
  /** Null if the forge does not say. */
  hasSecret: boolean | null;
}

/** Something that the token may not do in a repository. */
export interface MissingPermission {
  /** In the forge's words, such as `Commit statuses: write`. */
  name: string;
  /** What fails without it, as a sentence. */
  effect: string;
  /** False if plans and applies work without it. */
  isRequired: boolean;
}

/** What `doctor` asks about one repository. These calls change nothing there. */
export interface RepoSetup {
  /** `unknown` is a sentence on the permissions that the forge will not reveal, or null if there are none. */
  permissions(found: FoundRepo): Promise<{ missing: MissingPermission[]; unknown: string | null }>;
  /**
   * With those of its organization, group, project or App. `unknown` is a sentence on those that the token may not
   * list, or null if it could list all.
   */
  webhooks(found: FoundRepo): Promise<{ webhooks: ConfiguredWebhook[]; unknown: string | null }>;
}

/** Calls reject with a ForgeError. */
export interface Forge {
  /** An API request's `Type` must have the same letters. */
  readonly name: string;
  /** The number that Atlantis's JSON gives this forge. */
  readonly hostType: number;
  readonly botUser: string;
  readonly baseUrl: string;
  readonly markup: Markup;
  readonly webhooks: Webhooks;
  readonly people: People;
  readonly merging: Merging;
  readonly mergeQueue?: MergeQueue;
  readonly setup: RepoSetup;
  /** Atlantis's allowlist of teams for this forge, as `team:command` rules. */
  readonly teamRules?: string[];
  /** Whose token it is; null if the forge accepts the token but will not say. */
  whoAmI(): Promise<string | null>;
  /** By `owner/name`, `group/subgroup/name` or `PROJECTKEY/slug`. Null if the forge says that there is none. */
  findRepo(fullName: string): Promise<FoundRepo | null>;
  /**
   * `forgeTime` is when the forge answered by its own clock, rounded down to a second. `head` is a full hash.
   * Where the forge names no commit for a merge, `merged.commit` is the target branch's present head.
   */
  getPull(ref: PullRef): Promise<{ pull: Pull; forgeTime: number | null }>;
  gitRefs(ref: PullRef, pull: Revision): { base: GitRef; head: GitRef };
  /** Lets git read this forge's repositories, for as long after the call as the forge allows. */
  gitLogin(repo: Repo): Promise<GitLogin>;
  /** Returns the new comment's id. */
  createComment(ref: PullRef, text: string): Promise<string>;
  editComment(ref: PullRef, commentId: string, text: string): Promise<void>;
  /** The id of a comment of ours that ends with `marker`. */
  findComment(ref: PullRef, marker: string): Promise<string | null>;
  /** Does nothing on a forge without reactions. */
  react(ref: PullRef, commentId: string, emoji: string): Promise<void>;
  setStatus(ref: PullRef, status: StatusUpdate): Promise<void>;
}

export interface ForgeContext {
  sources: SettingSources;
  http: HttpClient;
  allowUnsigned: boolean;
}

export interface ForgeDefinition {
  settings: SettingsTable;
  /** Null if the operator has not configured this forge. */
  create(context: ForgeContext): Forge | null;
}

export interface Account {
  user: string;
  token: string;
  /** Undefined only if the operator chose to accept unsigned webhooks. */
  webhookSecret: string | undefined;
}

/** The forge was removed from the settings, so no retry can help. */
export class UnknownForge extends UserError {}

export function forgeOf(forges: readonly Forge[], repo: Repo): Forge {
  const forge = forges.find(({ name }) => name === repo.forge);
  if (!forge)
    throw new UnknownForge(`${repo.id} is on ${repo.forge}, which this server is not configured for`);
  return forge;
}

/** For the log. */
export function describeForgeError({ status }: ForgeError): string {
  if (status === null) return "The forge did not answer";
  if (status === 401) return "The forge refused Landfall's token";
  if (status === 429) return "The forge's rate limit has been reached";
  return status < 500 ? "The forge refused a call" : "The forge answered with an error";
}

export function mergeQueueOf({ name, mergeQueue }: Forge): MergeQueue {
  if (!mergeQueue) throw new UserError(`${name} has no merge groups`);
  return mergeQueue;
}

/** Checks the three settings that start with `--<prefix>`. Null if none of them is set. */
export function checkAccount(
  prefix: string,
  given: Partial<Account>,
  allowUnsigned: boolean,
): Account | null {
  const { user, token, webhookSecret } = given;
  if (!user && !token && !webhookSecret) return null;
  if (!user) throw new UserError(`--${prefix}-user is not set. Name the account that Landfall comments as.`);
  if (!token) throw new UserError(`--${prefix}-token is not set. Give it an access token of ${user}.`);
  if (/[^\x21-\x7e]/.test(token)) {
    throw new UserError(`--${prefix}-token holds a space or an unusual character. Copy the token again.`);
  }
  if (!webhookSecret && !allowUnsigned) {
    throw new UserError(
      `--${prefix}-webhook-secret is not set. Give it the secret of the webhook, or pass --allow-unsigned-webhooks.`,
    );
  }
  return { user, token, webhookSecret };
}

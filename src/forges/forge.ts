import type { IncomingHttpHeaders } from "node:http";
import type { SettingsTable } from "../config/setting.ts";
import type { SettingSources } from "../config/setting-sources.ts";
import type { GitLogin, GitSource } from "../core/jobs.ts";
import type { Pull, PullRef, Repo } from "../core/pull.ts";
import type { CommitStatus } from "../core/reports.ts";
import type { HttpClient } from "../system/http-client.ts";

/** A webhook that Landfall has a use for, in no forge's dialect. */
export type Delivery = { ref: PullRef; user: string } & (
  | { type: "changed"; closed: boolean; deliveryId: string | undefined }
  | { type: "comment"; commentId: string; text: string; writtenAt: number }
);

export interface Webhooks {
  /** Whether these headers are this forge's. */
  recognises(headers: IncomingHttpHeaders): boolean;
  isAuthentic(headers: IncomingHttpHeaders, body: Buffer): boolean;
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

/** Calls reject with a ForgeError. */
export interface Forge {
  readonly name: string;
  readonly botUser: string;
  readonly baseUrl: string;
  readonly markup: Markup;
  readonly webhooks: Webhooks;
  readonly gitLogin: GitLogin;
  /** Whose token it is; null if the forge accepts the token but will not say. */
  whoAmI(): Promise<string | null>;
  /** `forgeTime` is when the forge answered by its own clock, rounded down to a second. */
  getPull(ref: PullRef): Promise<{ pull: Pull; forgeTime: number | null }>;
  gitSource(ref: PullRef, pull: Pull): GitSource;
  /** Returns the new comment's id. */
  createComment(ref: PullRef, text: string): Promise<string>;
  editComment(ref: PullRef, commentId: string, text: string): Promise<void>;
  /** The id of a comment of ours that ends with `marker`. */
  findComment(ref: PullRef, marker: string): Promise<string | null>;
  setStatus(repo: Repo, status: StatusUpdate): Promise<void>;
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

export function forgeOf(forges: readonly Forge[], repo: Repo): Forge {
  const forge = forges.find(({ name }) => name === repo.forge);
  if (!forge) throw new Error(`${repo.id} is on ${repo.forge}, which this server is not configured for`);
  return forge;
}

import type { Files } from "../../../scripts/lib/working-copy.ts";

export type { Files };

/**
 * What a person does on a forge. Each action resolves once its webhook has been answered, dropped or held,
 * or has failed to connect. As on a real forge, a failed webhook is not sent again.
 */
export interface TestForge {
  name: string;
  baseUrl: string;
  botUser: string;
  token: string;
  webhookSecret: string;
  /** The settings that point Landfall at this forge. */
  env: Record<string, string>;
  /** A private repository with a unique name. The bot can write to it, but is not its administrator. */
  createRepo(options: RepoOptions): Promise<TestRepo>;
  stop(): Promise<void>;
}

export interface RepoOptions {
  files: Files;
  webhookUrl: string;
}

export interface TestRepo {
  /** As the allowlist and repos.yaml name it. */
  id: string;
  /** Without credentials. */
  cloneUrl: string;
  /** Pushes one commit and returns its sha. A new branch begins at `from`, by default main. */
  push(branch: string, files: Files, options?: { from?: string }): Promise<string>;
  openPull(options: PullOptions): Promise<TestPull>;
  /** Webhooks of the actions awaited inside never reach Landfall. */
  dropWebhooks<T>(during: () => Promise<T>): Promise<T>;
  /** Webhooks of the actions awaited inside are kept until the returned function is called. */
  holdWebhooks(during: () => Promise<unknown>): Promise<() => Promise<void>>;
  /** Sends the latest comment that is not the bot's under a new delivery id, and returns the HTTP status. */
  redeliverLastComment(): Promise<number>;
}

export interface PullOptions {
  files: Files;
  branch?: string;
  /** Must exist. A new `branch` begins here. */
  base?: string;
  fork?: boolean;
  draft?: boolean;
}

export interface TestPull {
  number: number;
  url: string;
  branch: string;
  head(): string;
  push(files: Files): Promise<string>;
  /** Comments as the pull request's author. */
  comment(text: string): Promise<void>;
  /** Oldest first, with their present text. */
  botComments(): Promise<{ id: string; text: string }[]>;
  /** The latest status of each name, by default on the head. */
  statuses(sha?: string): Promise<Record<string, TestStatus>>;
  retarget(base: string): Promise<void>;
  close(): Promise<void>;
  reopen(): Promise<void>;
  merge(): Promise<void>;
}

export interface TestStatus {
  state: "pending" | "success" | "failure";
  description: string;
  url: string;
}

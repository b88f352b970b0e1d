import { createHash } from "node:crypto";
import { z } from "zod";
import type { Repo } from "../core/pull.ts";

export const commitHash = z.string().regex(/^([0-9a-f]{40}|[0-9a-f]{64})$/);

/** Milliseconds since 1970, or ISO 8601 text. */
export const timestamp: z.ZodType<number> = z
  .union([z.number(), z.string().transform((text) => Date.parse(text))])
  .pipe(z.number());

export const webLink = z.url({ protocol: /^https?$/ });

/** A path of which every inserted value is one segment, whatever it holds. */
export function path(parts: TemplateStringsArray, ...values: (string | number)[]): string {
  return String.raw(parts, ...values.map(encodeURIComponent));
}

/** Fits a name to a forge's limit. The hash keeps long names that start alike apart. */
export function shorten(name: string, limit: number): string {
  if (name.length <= limit) return name;
  const hash = createHash("sha256").update(name).digest("hex").slice(0, 12);
  return `${name.slice(0, limit - hash.length - 1).replace(/[\ud800-\udbff]$/, "")}-${hash}`;
}

export function branchRef(branch: string): string {
  return `refs/heads/${branch}`;
}

export type RepoName = Pick<Repo, "owner" | "name">;

/** Null for text that can name no repository, such as `..`, which a URL would resolve. */
export function parseFullName(fullName: string, { nested = false } = {}): RepoName | null {
  const segments = fullName.split("/");
  const fits = nested ? segments.length >= 2 : segments.length === 2;
  if (!fits || segments.some((segment) => /^\.{0,2}$|\p{Cs}/u.test(segment))) return null;
  return { owner: segments.slice(0, -1).join("/"), name: segments.at(-1) ?? "" };
}

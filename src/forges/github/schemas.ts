import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";
import { repository, userSchema } from "../github-dialect.ts";

export const pullSchema = z.object({
  html_url: webLink,
  user: userSchema,
  state: z.string(),
  draft: z.boolean().default(false),
  merged: z.boolean(),
  mergeable: z.boolean().nullable(),
  mergeable_state: z.string(),
  labels: z.object({ name: z.string() }).array(),
  base: z.object({ ref: z.string(), repo: repository }),
  // A deleted fork leaves no repository.
  head: z.object({ ref: z.string(), sha: commitHash, repo: repository.nullable() }),
});

export type PullReply = z.output<typeof pullSchema>;

// A deleted account leaves its comments and reviews without a user.
export const commentSchema = z.object({
  id: z.int(),
  body: z.string().default(""),
  user: userSchema.nullable(),
});

export const reviewSchema = z.object({
  id: z.int(),
  user: userSchema.nullable(),
  state: z.string(),
  commit_id: z.string().nullable(),
});

export const actionSchema = z.object({
  action: z.string(),
  issue: z.object({ pull_request: z.object({}).nullish() }).optional(),
});

export const commentEventSchema = z.object({
  issue: z.object({ number: z.int() }),
  comment: commentSchema.extend({ user: userSchema, created_at: timestamp }),
  repository,
});

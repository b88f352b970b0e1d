import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";

export const userSchema = z.object({ login: z.string() });
const repository = z.object({ id: z.int(), name: z.string(), owner: userSchema, clone_url: webLink });

export type Repository = z.output<typeof repository>;

export const pullSchema = z.object({
  html_url: webLink,
  user: userSchema,
  state: z.string(),
  draft: z.boolean().default(false),
  base: z.object({ ref: z.string(), repo_id: z.int() }),
  // A closed pull request whose branch or fork is gone may have no commit and no repository.
  head: z.object({
    ref: z.string(),
    sha: commitHash.or(z.literal("")),
    repo_id: z.int(),
    repo: repository.nullish(),
  }),
});

export const commentSchema = z.object({
  id: z.int(),
  body: z.string(),
  user: userSchema,
  created_at: timestamp,
});

export const actionSchema = z.object({ action: z.string(), is_pull: z.boolean().default(false) });

export const pullEventSchema = z.object({ number: z.int(), repository, sender: userSchema });

export const commentEventSchema = z.object({
  issue: z.object({ number: z.int() }),
  comment: commentSchema,
  repository,
});

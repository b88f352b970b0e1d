import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";

const user = z.object({ name: z.string() });
const repository = z.object({
  id: z.int(),
  slug: z.string(),
  project: z.object({ key: z.string(), name: z.string() }),
});
const ref = z.object({ id: z.string(), latestCommit: commitHash, repository });

export type Repository = z.output<typeof repository>;

export const pullSchema = z.object({
  state: z.string(),
  draft: z.boolean().default(false),
  author: z.object({ user }),
  fromRef: ref,
  toRef: ref,
  links: z.object({ self: z.tuple([z.object({ href: webLink })], z.unknown()) }),
});

export const commentSchema = z.object({
  id: z.int(),
  version: z.int(),
  text: z.string(),
  author: user.extend({ slug: z.string().optional() }),
  createdDate: timestamp,
});

export const activitiesSchema = z.object({
  values: z.array(z.object({ comment: commentSchema.optional() })),
  isLastPage: z.boolean(),
  nextPageStart: z.int().nullish(),
});

export const pullEventSchema = z.object({
  actor: user,
  pullRequest: z.object({ id: z.int(), toRef: z.object({ repository }) }),
});

export const commentEventSchema = z.object({ comment: commentSchema });

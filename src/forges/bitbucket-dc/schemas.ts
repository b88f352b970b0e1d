import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";

const user = z.object({ name: z.string() });
export const repositorySchema = z.object({
  id: z.int(),
  slug: z.string(),
  project: z.object({ key: z.string(), name: z.string() }),
});
const ref = z.object({ id: z.string(), latestCommit: commitHash, repository: repositorySchema });

export type Repository = z.output<typeof repositorySchema>;

export const defaultBranchSchema = z.object({ id: z.string() });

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

export const activitySchema = z.object({ comment: commentSchema.optional() });

export const listedUserSchema = user.extend({ active: z.boolean().default(true) });

export const groupSchema = z.object({ name: z.string() });

export const versionSchema = z.object({ version: z.int() });

export const commitsSchema = z.object({ values: z.array(z.object({ id: commitHash })) });

const participants = z.array(
  z.object({ user, status: z.string(), lastReviewedCommit: z.string().nullish() }),
);

export const reviewersSchema = z.object({ reviewers: participants, participants });

export const mergeCheckSchema = z.object({
  canMerge: z.boolean(),
  conflicted: z.boolean(),
  outcome: z.string().nullish(),
  vetoes: z.array(z.object({ summaryMessage: z.string() })).default([]),
});

export const mergedSchema = z.object({ fromRef: z.object({ latestCommit: commitHash }).optional() });

export const buildSchema = z.object({
  key: z.string(),
  parent: z.string().nullish(),
  state: z.string(),
  dateAdded: timestamp,
});

export type Build = z.output<typeof buildSchema>;

const refMatcher = z.object({ id: z.string(), type: z.object({ id: z.string() }) });

export type RefMatcher = z.output<typeof refMatcher>;

export const conditionSchema = z.object({
  buildParentKeys: z.array(z.string()),
  refMatcher,
  exemptRefMatcher: refMatcher.nullish(),
});

const toggledCount = z.object({ enabled: z.boolean(), count: z.coerce.number() });

export const pullSettingsSchema = z.object({
  requiredSuccessfulBuilds: z.int().or(toggledCount.transform(({ enabled, count }) => (enabled ? count : 0))),
});

export const pullEventSchema = z.object({
  actor: user,
  pullRequest: z.object({ id: z.int(), toRef: z.object({ repository: repositorySchema }) }),
});

export const commentEventSchema = z.object({ comment: commentSchema });

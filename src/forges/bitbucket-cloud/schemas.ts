import { z } from "zod";
import { commitHash, timestamp, webLink } from "../fields.ts";

/** A nickname is display text that anyone can take. Where there is no account id, the UUID stands in. */
const accountId = z.union([
  z.object({ account_id: z.string().min(1) }).transform((user) => user.account_id),
  z.object({ uuid: z.string().min(1) }).transform((user) => user.uuid),
]);

const links = z.object({ html: z.object({ href: webLink }) });
const repository = z.object({ uuid: z.string(), full_name: z.string().regex(/^[^/]+\/[^/]+$/) });

export const repositorySchema = repository.extend({
  links,
  mainbranch: z.object({ name: z.string() }).nullish(),
});

export const ownUserSchema = z.object({ account_id: z.string(), username: z.string().optional() });

export const pullSchema = z.object({
  links,
  author: accountId,
  state: z.string(),
  draft: z.boolean().default(false),
  updated_on: z.string(),
  destination: z.object({
    repository,
    branch: z.object({ name: z.string(), default_merge_strategy: z.string().nullish() }),
  }),
  // A pull request whose fork is gone has no commit and no repository.
  source: z.object({
    repository: repository.nullish(),
    branch: z.object({ name: z.string() }),
    commit: z.object({ hash: z.string().regex(/^[0-9a-f]{12,64}$/) }).nullish(),
  }),
  participants: z.array(z.object({ user: accountId, approved: z.boolean(), state: z.string().nullish() })),
});

export type CloudPull = z.output<typeof pullSchema>;

export const commitSchema = z.object({ hash: commitHash });
export const branchSchema = z.object({ target: commitSchema });

export const commentSchema = z.object({
  id: z.int(),
  content: z.object({ raw: z.string().nullish() }),
  deleted: z.boolean().default(false),
  user: z.object({ account_id: z.string().nullish(), type: z.string().optional() }).nullish(),
});

export const statusSchema = z.object({
  key: z.string(),
  name: z.string().nullish(),
  state: z.string(),
  commit: z.object({ hash: z.string() }).nullish(),
});

export const permissionSchema = z.object({ user: accountId, permission: z.string() });

export const mergeCheckSchema = z.object({
  type: z.string(),
  status: z.string(),
  required: z.boolean().default(true),
  blocking: z.boolean().default(false),
  reason: z.string().nullish(),
  check: z.object({ kind: z.string().nullish(), name: z.string().nullish() }).nullish(),
  requirement: z.object({ minimum_successful_builds: z.int().optional() }).nullish(),
});

export type MergeCheck = z.output<typeof mergeCheckSchema>;

export const mergeTaskSchema = z.union([
  z.object({ task_status: z.literal("PENDING") }),
  z.object({ task_status: z.literal("SUCCESS"), merge_result: z.unknown() }),
  z.object({ error: z.object({ message: z.string() }) }),
]);

export const mergedSchema = z.object({
  state: z.literal("MERGED"),
  source: z.object({ commit: z.object({ hash: z.string() }).nullish() }).optional(),
});

export const pullEventSchema = z.object({
  actor: accountId,
  repository: repository.extend({ links }),
  pullrequest: z.object({ id: z.int() }),
});

export type EventRepository = z.output<typeof pullEventSchema>["repository"];

export const commentEventSchema = z.object({
  comment: z.object({
    id: z.int(),
    content: z.object({ raw: z.string() }),
    user: accountId,
    created_on: timestamp,
  }),
});

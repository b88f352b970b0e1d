// Runs requests against GitHub's published schema, with resolvers for the fields that Landfall reads.
import type { RequestHandler } from "express";
import { buildClientSchema, execute, GraphQLError, type GraphQLSchema, parse, validate } from "graphql";
import { caller, visibleRepository } from "./access.ts";
import { found, maxPageSize, Refusal } from "./http.ts";
import { pullUrl } from "./json.ts";
import { enqueue, entryOf } from "./merge-queue.ts";
import { latestStatuses, protectionOf, queueOf, reviewDecision } from "./merge-state.ts";
import type { Grant, Instance, Pull, QueueEntry, Repository, StatusApp } from "./model.ts";
import { checkPermission } from "./permissions.ts";

const errorTypes = { 403: "FORBIDDEN", 404: "NOT_FOUND", 422: "UNPROCESSABLE" };

export function graphql(instance: Instance): RequestHandler {
  let schema: GraphQLSchema | undefined;
  return async (request, response) => {
    const rootValue = root(instance, caller(instance, request));
    // It is large, and few tests need it.
    const published = await import("@octokit/graphql-schema");
    schema ??= buildClientSchema(published.schema.json, { assumeValid: true });
    const document = parse(request.body.query);
    const unknown = instance.isOld ? validate(schema, document, [noMergeQueues]) : [];
    if (unknown.length > 0) return void response.json({ errors: unknown });
    const invalid = validate(schema, document);
    const { data, errors } =
      invalid.length > 0
        ? { data: undefined, errors: invalid }
        : await execute({ schema, document, rootValue, variableValues: request.body.variables });
    response.json({ data, errors: errors?.map((error) => errorJson(instance, error)) });
  };
}

function noMergeQueues(context) {
  return {
    Field({ name: { value: fieldName } }) {
      if (!/queue/i.test(fieldName)) return;
      const typeName = context.getParentType().name;
      const extensions = { code: "undefinedField", typeName, fieldName };
      context.reportError(
        new GraphQLError(`Field '${fieldName}' doesn't exist on type '${typeName}'`, { extensions }),
      );
    },
  };
}

function errorJson(instance: Instance, { message, path, originalError }: GraphQLError) {
  if (originalError instanceof Refusal) return { type: errorTypes[originalError.status], path, message };
  instance.violations.push(`GraphQL: ${message}`);
  return { path, message };
}

function root(instance: Instance, grant: Grant) {
  const repositoryNode = (repository: Repository) => ({
    pullRequest: ({ number }) => pullNode(found(repository.pulls[number - 1])),
    object: ({ oid }) => ({
      __typename: "Commit",
      status: {
        context({ name }) {
          const status = latestStatuses(repository, oid).find(({ context }) => context === name);
          return status && { state: status.state.toUpperCase(), creator: creatorNode(status.app) };
        },
      },
    }),
    mergeQueue({ branch = "main" }) {
      const queue = queueOf(repository, branch);
      if (queue) checkPermission(grant, "merge_queues");
      return queue && { id: `MQ_${repository.id}`, entries: connection(queue.entries.map(entryNode)) };
    },
  });

  const entryNode = ({ id, group, pull }: QueueEntry, index = 0) => ({
    id: `MQE_${id}`,
    position: index + 1,
    headCommit: group && { oid: group.head },
    pullRequest: () => pullNode(pull),
  });

  const pullNode = (pull: Pull) => ({
    id: pullId(pull),
    number: pull.number,
    url: pullUrl(instance, pull),
    author: { __typename: pull.author.endsWith("[bot]") ? "Bot" : "User", login: pull.author.split("[")[0] },
    headRefOid: pull.head,
    merged: pull.mergedBy !== null,
    isMergeQueueEnabled: !!queueOf(pull.repository, pull.base),
    isInMergeQueue: !!entryOf(pull),
    reviewDecision: reviewDecision(instance, pull),
    reviewThreads: connection(pull.threads),
    baseRef: refNode(pull),
  });

  function refNode({ repository, base }: Pull) {
    const rule = protectionOf(repository, base);
    if (!rule) return {};
    const shared = { requiresConversationResolution: !!rule.resolvedThreads };
    return {
      refUpdateRule: { ...shared, requiresSignatures: false },
      branchProtectionRule() {
        if (instance.permissions[grant.login] !== "admin") throw new Refusal(403, "Resource not accessible");
        const unused = { requiresCommitSignatures: false, requiresDeployments: false, lockBranch: false };
        return { ...shared, ...unused, requiresStrictStatusChecks: !!rule.strict };
      },
    };
  }

  return {
    repository: ({ owner, name }) => repositoryNode(visibleRepository(instance, grant, owner, name)),
    organization: () => ({
      teams({ userLogins, ...paging }) {
        if (!instance.canReadPermissions) throw new Refusal(403, "Needs read:org");
        return connection(instance.teams.filter(({ members }) => userLogins[0] in members))(paging);
      },
    }),
    async enqueuePullRequest({ input: { pullRequestId, expectedHeadOid } }) {
      const all = instance.repositories.flatMap(({ pulls }) => pulls);
      const pull = found(all.find((each) => pullId(each) === pullRequestId));
      const entry = await pull.repository.inTurn(() => enqueue(instance, pull, grant.login, expectedHeadOid));
      return { mergeQueueEntry: entryNode(entry) };
    },
  };
}

/** An App without a logo may show its owner's picture. */
function creatorNode(app: StatusApp | undefined) {
  const avatarUrl = `https://avatars.example.test/${app?.hasLogo ? `in/${app.id}` : "u/7"}?v=4`;
  return { __typename: app ? "Bot" : "User", login: app?.slug ?? "ci", avatarUrl };
}

const pullId = ({ repository, number }: Pull) => `PR_${repository.id}_${number}`;

function connection(all: object[]) {
  return ({ first, after }) => {
    if (!(first >= 1 && first <= 100)) throw new Error("A connection needs a `first` of 1 to 100");
    const start = Number(after ?? 0);
    const end = start + Math.min(first, maxPageSize);
    return {
      nodes: all.slice(start, end),
      pageInfo: { hasNextPage: end < all.length, endCursor: String(end) },
    };
  };
}

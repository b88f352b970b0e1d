import { randomUUID } from "node:crypto";
import express, {
  type ErrorRequestHandler,
  type Request,
  type RequestHandler,
  type Response,
  type Router,
} from "express";
import { z } from "zod";
import type { SubjectEvent } from "../../core/lifecycle/events.ts";
import { shortRef } from "../../core/pull.ts";
import type { Reply } from "../../core/reports.ts";
import { API_USER, type Subject } from "../../core/subject.ts";
import { RedisFull } from "../../store/redis/room.ts";
import type { Store } from "../../store/store.ts";
import { sameSecret } from "../../system/same-secret.ts";
import { pause } from "../../system/waiting.ts";
import { limitBodies, MAX_BODY_BYTES } from "../bodies.ts";
import { HttpError } from "../http.ts";
import {
  type Api,
  apiRunSchema,
  baseBranchOf,
  findServedRepo,
  lenient,
  parse,
  refusePullRef,
  selectionOf,
} from "./request.ts";
import { toResponse } from "./response.ts";

const POLL_MS = 100;
export const TOKEN_HEADER = "x-atlantis-token";

/** Atlantis's API. An API run is stored as an event, so it gets the same checks as a comment and survives a restart. */
export function apiRoutes(api: Api): Router {
  const { store } = api;
  const router = express.Router();
  const guarded = apiMiddleware(api);
  for (const kind of ["plan", "apply"] as const) {
    router.post(`/api/${kind}`, ...guarded, (request, response) =>
      startApiRun(api, kind, request.body, response),
    );
  }
  if (!api.settings.disableGlobalApplyLock) {
    // Without a token, the dashboard's route handles the request.
    const withToken: RequestHandler = (request, _response, next) =>
      next(request.get(TOKEN_HEADER) ? undefined : "route");
    router.post("/apply/lock", withToken, ...guarded, async (request, response) => {
      const { reason } = parse(lenient({ reason: z.string().max(500).default("") }), request.body ?? {});
      await store.applyLock.take({ user: API_USER, reason, since: await store.now() });
      response.json({ locked: true });
    });
    router.delete("/apply/unlock", withToken, ...guarded, async (_request, response) => {
      await store.applyLock.release(API_USER);
      response.json({ locked: false });
    });
  }
  return router.use(sendErrorsAs(({ message }) => ({ error: message })));
}

export function apiMiddleware({ settings: { apiSecret } }: Api): RequestHandler[] {
  const requireToken: RequestHandler = (request, _response, next) => {
    if (!apiSecret) throw new HttpError(503, "The API is off. Start the server with --api-secret.");
    if (!sameSecret(request.get(TOKEN_HEADER) ?? "", apiSecret)) {
      throw new HttpError(401, "The header X-Atlantis-Token does not hold the API's secret.");
    }
    next();
  };
  return [requireToken, limitBodies(), express.json({ type: () => true, limit: MAX_BODY_BYTES })];
}

const bodyError = z.object({ status: z.int().min(400).max(499), type: z.string() });

/** Answers an HttpError, or a body that cannot be parsed, with the JSON that `toBody` makes of it. */
export function sendErrorsAs(toBody: (error: HttpError, request: Request) => object): ErrorRequestHandler {
  return (thrown: unknown, request, response, next) => {
    const { data } = bodyError.safeParse(thrown);
    const error = data ? new HttpError(data.status, "The body must be JSON of at most 1 MB.") : thrown;
    if (error instanceof HttpError) response.status(error.status).json(toBody(error, request));
    else next(thrown);
  };
}

async function startApiRun(
  api: Api,
  kind: "plan" | "apply",
  body: unknown,
  response: Response,
): Promise<void> {
  const missing = ["plan", kind].find((name) => !api.settings.allowCommands.includes(name));
  if (missing) throw new HttpError(403, `--allow-commands does not have ${missing}.`);
  const request = parse(apiRunSchema, body);
  const selection = selectionOf(request) ?? (request.pr > 0 ? { by: "changes" as const } : null);
  if (!selection) throw new HttpError(400, "Without PR, Projects or Paths must name a project.");
  if (request.pr === 0) refusePullRef(request.ref);
  const target = await findServedRepo(api, request.type, request.repository);

  const id = randomUUID();
  const { repo, url: cloneUrl } = target;
  const isDefaultBranch = shortRef(request.ref) === target.defaultBranch;
  const subject: Subject =
    request.pr > 0
      ? { kind: "pull", repo, number: request.pr }
      : { kind: "ref", repo, id, cloneUrl, isDefaultBranch };
  const event: SubjectEvent = {
    type: "api-run",
    kind: "plan",
    apiRun: { id, thenApply: kind === "apply", answers: [] },
    selection,
    ref: request.ref,
    baseBranch: request.base_branch ?? baseBranchOf(request.ref, target),
  };
  const reply = await runAndWait(api.store, subject, id, event, response);
  if (!reply) return;
  const { status, body: result } = await toResponse(reply, api);
  response.status(status).json(result);
}

/** Returns null if the client disconnects. The run continues. */
export async function runAndWait(
  store: Store,
  subject: Subject,
  id: string,
  event: SubjectEvent,
  response: Response,
): Promise<Reply | null> {
  await store.inboxes.deliver(subject, event, id).catch((error: unknown) => {
    if (error instanceof RedisFull) throw new HttpError(503, error.message);
    throw new HttpError(503, "Redis did not confirm the call. It may still run.");
  });
  while (!response.closed) {
    // Keep waiting through a Redis outage, since the run survives it too.
    const reply = await store.replies.read(id).catch(() => null);
    if (reply) return reply;
    await pause(POLL_MS);
  }
  return null;
}

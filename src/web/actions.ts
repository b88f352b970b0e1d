import { randomUUID } from "node:crypto";
import express, { type Request, type RequestHandler, type Response, Router } from "express";
import { z } from "zod";
import { commandOfRun, runsOfCommands } from "../core/lifecycle/state.ts";
import { requestCancel } from "../runs/dispatch.ts";
import { reconcileRun } from "../runs/reconcile.ts";
import type { Store } from "../store/store.ts";
import { limitBodies, MAX_BODY_BYTES } from "./bodies.ts";
import { HttpError, readInput } from "./http.ts";
import { findLock, holderTag, lockInfo } from "./locks.ts";
import { NO_RUN } from "./logs/routes.ts";
import { findRescuedState, sendRescuedState } from "./rescued-states.ts";
import { csrfProtection, operatorsOnly, userOf } from "./sign-in/access.ts";
import { href, runHref } from "./view/parts.ts";

/** Returns the page to show next, and the answer for a script. */
type Action = (request: Request, user: string) => Promise<{ page: string; answer: object }>;

const lockQuery = z.object({ id: z.string(), hold: z.string().optional() });
const stateQuery = z.object({ digest: z.string().optional() });
const cancelQuery = z.object({ scope: z.enum(["run", "command"]).default("run") });
/** Only the dashboard's form has a token. */
const stopForm = z.object({ reason: z.string().trim().max(500).default(""), token: z.string().optional() });

const STATE_CHANGED = "Its worker has sent a newer state since you were asked. Download that one first.";

/** All that the dashboard can change, and what else only operators may do. */
export function actionRoutes(store: Store, options: { base: string; hasApplyLock: boolean }): Router {
  const release: Action = async ({ query }, user) => {
    const { id, hold } = readInput(lockQuery, query);
    const lock = await findLock(store, id);
    if (hold && hold !== holderTag(lockInfo(lock).holder))
      throw new HttpError(409, "The lock has changed hands since you were asked, so it was not freed.");
    const target = { dir: lock.dir, workspace: lock.workspace };
    await store.inboxes.deliver(lock.holder.subject, { type: "release", user, target }, randomUUID());
    return { page: href(options, "/", { freed: 1 }), answer: { unlocking: true } };
  };
  const cancel: Action = async ({ params, query }, user) => {
    const { scope } = readInput(cancelQuery, query);
    const run = await store.history.read(String(params.id));
    if (!run) throw new HttpError(404, NO_RUN);
    const state = scope === "command" ? await store.states.loadState(run.subject) : null;
    const command = state ? commandOfRun(state, run.id) : undefined;
    if (!command && run.endedAt !== null)
      throw new HttpError(409, "The run has already ended, so nothing was cancelled.");
    const runIds = command ? runsOfCommands({ commands: [command] }) : [run.id];
    // The runs are told to stop now, since the event may have to wait in its inbox.
    const stops = await requestCancel(store, runIds, user);
    const event = { type: "cancel-run", user, runId: run.id, commandId: command?.id } as const;
    await store.inboxes.deliver(run.subject, event, randomUUID(), stops);
    await Promise.all(runIds.map((runId) => reconcileRun(store, runId)));
    return { page: runHref(options, run.id), answer: { cancelling: true } };
  };
  const dismissState: Action = async ({ params, query }, user) => {
    const state = await findRescuedState(store, String(params.id));
    const { digest = state.digest } = readInput(stateQuery, query);
    if (state.dismissed) throw new HttpError(409, `${state.dismissed.user} has already dismissed it.`);
    if (!(await store.rescuedStates.dismiss({ ...state, digest }, user)))
      throw new HttpError(409, STATE_CHANGED);
    return { page: runHref(options, state.runId), answer: { dismissed: true } };
  };
  const forgetState: Action = async ({ params }, user) => {
    const state = await findRescuedState(store, String(params.id));
    if (!state.dismissed) throw new HttpError(409, "Dismiss it first.");
    if (!(await store.rescuedStates.forget(state, user))) throw new HttpError(409, STATE_CHANGED);
    return { page: runHref(options, state.runId), answer: { forgotten: true } };
  };
  const stopApplies: Action = async ({ body }, user) => {
    const { reason, token } = readInput(stopForm, body ?? {});
    if (token && !reason)
      throw new HttpError(
        400,
        "Applies are not stopped yet. Give a reason, which is shown to whoever tries to apply.",
      );
    await store.applyLock.take({ user, reason, since: await store.now() });
    return { page: href(options, "/"), answer: { locked: true } };
  };
  const allowApplies: Action = async (_request, user) => {
    await store.applyLock.release(user);
    return { page: href(options, "/"), answer: { locked: false } };
  };

  const router = Router();
  router.post("/locks/release", guarded(release)).delete("/locks", guarded(release));
  router.post("/jobs/:id/cancel", guarded(cancel));
  router.get("/jobs/:id/state", operatorsOnly, sendRescuedState(store));
  router.post("/jobs/:id/state/dismiss", guarded(dismissState));
  router.post("/jobs/:id/state/forget", guarded(forgetState));
  if (options.hasApplyLock) {
    router.post("/apply/lock", guarded(stopApplies));
    router.route("/apply/unlock").post(guarded(allowApplies)).delete(guarded(allowApplies));
  }
  return router;
}

export function wantsPage(request: Request): boolean {
  return request.accepts("json", "html") === "html";
}

function guarded(action: Action): RequestHandler[] {
  const perform = async (request: Request, response: Response): Promise<void> => {
    const { page, answer } = await action(request, userOf(response).name);
    if (wantsPage(request)) response.redirect(303, page);
    else response.json(answer);
  };
  return [operatorsOnly, limitBodies(), express.json({ limit: MAX_BODY_BYTES }), ...csrfProtection, perform];
}

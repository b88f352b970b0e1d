import express, { type ErrorRequestHandler, type Request, type RequestHandler, type Response } from "express";
import { z } from "zod";
import type { Settings } from "../../config/settings/settings.ts";
import { API_USER } from "../../core/subject.ts";
import type { Session } from "../../store/records/sessions.ts";
import { sameSecret } from "../../system/same-secret.ts";
import { TOKEN_HEADER } from "../api/routes.ts";
import { MAX_BODY_BYTES } from "../bodies.ts";
import { HttpError } from "../http.ts";

export interface WebUser {
  name: string;
  /** A guest is anyone at all, on a server with --web-public. */
  role: Session["role"] | "guest";
  /** The CSRF token that each form sends back. */
  formToken: string;
  hasSession: boolean;
}

/** One way to sign in. */
export interface SignIn {
  identify(request: Request): Promise<WebUser | null>;
  /** Asks the client to sign in. Returns false if it has not sent a response. */
  challenge(request: Request, response: Response): boolean;
}

const GUEST: WebUser = { name: "", role: "guest", formToken: "", hasSession: false };

/** The request needs a user, and has none. `askToSignIn` answers it. */
class SignInRequired extends Error {}

/** Finds the user by one of `methods` or by the API's secret. Anyone else is a guest, or must sign in. */
export function authenticate(
  methods: SignIn[],
  { apiSecret, webPublic }: Pick<Settings, "apiSecret" | "webPublic">,
): RequestHandler {
  return async (request, response, next) => {
    const hasToken = apiSecret !== undefined && sameSecret(request.get(TOKEN_HEADER) ?? "", apiSecret);
    let user: WebUser | null = null;
    for (const method of methods) user ??= await method.identify(request);
    if (hasToken) user ??= { ...GUEST, name: API_USER, role: "viewer" };
    if (webPublic) user ??= GUEST;
    if (!user) throw new SignInRequired();
    response.locals.user = user;
    next();
  };
}

/** Goes after the routes. Unless a method sends the client elsewhere, it passes on a 401 with `message`. */
export function askToSignIn(methods: SignIn[], message: string): ErrorRequestHandler {
  return (error: unknown, request, response, next) => {
    if (!(error instanceof SignInRequired)) next(error);
    else if (!methods.some((method) => method.challenge(request, response)))
      next(new HttpError(401, message));
  };
}

export function refuseGuests(response: Response): void {
  if (userOf(response).role === "guest") throw new SignInRequired();
}

export const signedInOnly: RequestHandler = (_request, response, next) => {
  refuseGuests(response);
  next();
};

const form = z.object({ token: z.string().min(1) });

/**
 * A browser adds cookies and passwords to a request that another site made it send, so its requests need the
 * form's token. Scripts such as curl need none: they do not send the headers that every browser does.
 */
export const csrfProtection: RequestHandler[] = [
  express.urlencoded({ limit: MAX_BODY_BYTES }),
  (request, response, next) => {
    const { hasSession, formToken } = userOf(response);
    const isBrowser = hasSession || ["origin", "sec-fetch-site"].some((name) => name in request.headers);
    const token = form.safeParse(request.body).data?.token;
    if (isBrowser && !(token && sameSecret(token, formToken)))
      throw new HttpError(
        403,
        "This form is out of date, or came from another site. Reload the page and try again.",
      );
    next();
  },
];

export const operatorsOnly: RequestHandler = (_request, response, next) => {
  refuseGuests(response);
  if (userOf(response).role !== "operator")
    throw new HttpError(403, "Only an operator can do that, and you are a viewer.");
  next();
};

/** Set for every request that has passed `authenticate`. */
export function userOf(response: Response): WebUser {
  return response.locals.user as WebUser;
}

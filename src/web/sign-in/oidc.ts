import { randomBytes } from "node:crypto";
import { parse } from "cookie";
import { type CookieOptions, type Request, type RequestHandler, type Response, Router } from "express";
import type { Logger } from "pino";
import type { Settings } from "../../config/settings/settings.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { Session, Sessions } from "../../store/records/sessions.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { basePathOf } from "../app.ts";
import { HttpError } from "../http.ts";
import { html } from "../view/html.ts";
import { bareLayout } from "../view/layout.ts";
import { href, prose } from "../view/parts.ts";
import type { SignIn } from "./access.ts";
import type { Attempt, OidcSettings, Provider } from "./oidc-provider.ts";

const SESSION_COOKIE = "landfall_session";
/** Set by a refusal or a sign-out. Without it the provider would sign the same account in again, unasked. */
const ASK_COOKIE = "landfall_ask_for_account";
const SESSION_SECONDS = 8 * 60 * 60;
const ATTEMPT_MS = 10 * 60 * 1000;
const MAX_RETURN_LENGTH = 2_000;
const GROUPS_OMITTED =
  "The provider left them out of the token, as Entra does for a user in over 200 groups. In the app's token configuration, choose \"Groups assigned to the application\" and assign Landfall's groups, or use app roles with --oidc-groups-claim=roles.";

interface OidcSignIn extends SignIn {
  /** The routes that need no session. */
  routes: Router;
  signOut: RequestHandler;
}

/** Sign-in through an OpenID provider. It may begin on one server and finish on another. */
export function oidcSignIn(
  settings: OidcSettings,
  sessions: Sessions,
  http: HttpClient,
  log: Logger,
): OidcSignIn {
  const { atlantisUrl, oidcOperatorGroups: operators, oidcViewerGroups: viewers } = settings;
  const base = basePathOf(atlantisUrl);
  const secure = atlantisUrl.startsWith("https:");
  const cookieOptions: CookieOptions = { httpOnly: true, sameSite: "lax", secure, path: base || "/" };
  // A group's name means nothing under another provider, client or claim.
  const source = JSON.stringify([settings.oidcIssuerUrl, settings.oidcClientId, settings.oidcGroupsClaim]);
  let discovered: Provider | undefined;

  /** Each attempt has its own cookie, so anonymous requests store nothing in Redis and several tabs can sign in at once. */
  const begin: RequestHandler = async (request, response) => {
    const { to } = request.query;
    const seed = randomBytes(32).toString("base64url");
    const attempt = attemptOf(seed);
    const asksForAccount = cookieOf(request, ASK_COOKIE) !== undefined;
    const url = await withProvider((provider) => provider.signInUrl(attempt, asksForAccount));
    const page = typeof to === "string" && to.length < MAX_RETURN_LENGTH ? to : "/";
    response.cookie(attemptCookie(attempt.state), `${seed}.${page}`, {
      ...cookieOptions,
      maxAge: ATTEMPT_MS,
    });
    response.redirect(url);
  };

  const finish: RequestHandler = async (request, response) => {
    const { search, searchParams } = new URL(request.url, atlantisUrl);
    const cookie = attemptCookie(searchParams.get("state") ?? "");
    const [, seed, page = ""] = /^([\w-]+)\.\/*(.*)$/s.exec(cookieOf(request, cookie) ?? "") ?? [];
    if (!seed) throw new HttpError(400, "This sign-in took too long, or began in another browser.");
    response.clearCookie(cookie, cookieOptions);
    const answer = await withProvider((provider) => provider.identify(attemptOf(seed), search));
    if ("denial" in answer) {
      log.info({ reason: answer.denial }, "A sign-in was cancelled, or denied by the provider");
      const reason = `The sign-in was cancelled, or the provider denied it. The provider says: ${answer.denial}`;
      return refuse(response, page, reason, "Sign in again");
    }
    const { name, groups, areGroupsOmitted } = answer;
    const role = roleOf(groups);
    if (areGroupsOmitted && role !== "operator")
      log.warn({ user: name, reason: GROUPS_OMITTED }, "A user's groups are not known");
    if (!role) {
      log.warn({ user: name, claim: settings.oidcGroupsClaim, groups }, "Refused a sign-in");
      const reason = areGroupsOmitted
        ? `The groups of ${name} are not known. ${GROUPS_OMITTED}`
        : `${name} is in no group of --oidc-viewer-groups or --oidc-operator-groups.`;
      return refuse(response, page, reason, "Sign in with another account");
    }
    const token = await sessions.create({ name, role, membership: { groups, source } }, SESSION_SECONDS);
    response.clearCookie(ASK_COOKIE, cookieOptions);
    response.cookie(SESSION_COOKIE, token, { ...cookieOptions, maxAge: SESSION_SECONDS * 1000 });
    // The prefix keeps this from being an open redirect.
    response.redirect(`${atlantisUrl}/${page}`);
  };

  /** By the present settings, so that a reload changes the sessions that have begun too. */
  function roleOf(groups: string[]): Session["role"] | null {
    const isIn = (allowed: string[]): boolean =>
      allowed.some((group) => group === "*" || groups.includes(group));
    if (isIn(operators)) return "operator";
    return isIn(viewers) ? "viewer" : null;
  }

  function refuse(response: Response, page: string, reason: string, linkText: string): void {
    const title = "You are not signed in";
    const again = href({ base }, "/auth/sign-in", { to: `/${page}` });
    const content = html`<div class="empty" data-refresh=""><h1>${title}</h1><p>${prose(reason)}</p><a class="button" href="${again}">${linkText}</a></div>`;
    response.cookie(ASK_COOKIE, "1", cookieOptions);
    response.status(403).send(bareLayout(base, { title, content }));
  }

  function attemptOf(seed: string): Attempt {
    const derive = (purpose: string): string => sessions.derive(purpose, seed);
    return { state: derive("state"), nonce: derive("nonce"), verifier: derive("verifier") };
  }

  /** The library is loaded, and the provider found, at the first sign-in: webhooks must not depend on either. */
  async function withProvider<T>(work: (provider: Provider) => Promise<T>): Promise<T> {
    try {
      discovered ??= await (await import("./oidc-provider.ts")).discover(settings, http);
      return await work(discovered);
    } catch (error) {
      const code = error instanceof Error && "error" in error ? ` (${error.error})` : "";
      const cause = error instanceof Error && error.cause instanceof Error ? `: ${error.cause.message}` : "";
      log.warn({ reason: errorMessage(error) + code + cause }, "A sign-in failed");
      throw new HttpError(502, "The OpenID provider did not sign you in. The server's log says why.");
    }
  }

  return {
    routes: Router().get("/auth/sign-in", begin).get("/auth/callback", finish),
    async identify(request) {
      const token = cookieOf(request, SESSION_COOKIE);
      const session = token && (await sessions.read(token));
      if (!session || session.membership?.source !== source) return null;
      const role = roleOf(session.membership.groups);
      return (
        role && { name: session.name, role, formToken: sessions.derive("form", token), hasSession: true }
      );
    },
    challenge(request, response) {
      if (request.method !== "GET" || !request.get("accept")?.includes("text/html")) return false;
      response.redirect(`${base}/auth/sign-in?${new URLSearchParams({ to: request.url })}`);
      return true;
    },
    async signOut(request, response) {
      await sessions.end(cookieOf(request, SESSION_COOKIE) ?? "");
      response.cookie(ASK_COOKIE, "1", cookieOptions);
      response.clearCookie(SESSION_COOKIE, cookieOptions).redirect(303, `${base}/auth/signed-out`);
    },
  };
}

function attemptCookie(state: string): string {
  return `landfall_sign_in_${state.slice(0, 12)}`;
}

function cookieOf(request: Request, name: string): string | undefined {
  return parse(request.get("cookie") ?? "")[name];
}

export function oidcSettings(settings: Settings): OidcSettings | null {
  const { oidcIssuerUrl, oidcClientId, oidcClientSecret, atlantisUrl } = settings;
  const hasGroups = settings.oidcViewerGroups.length + settings.oidcOperatorGroups.length > 0;
  if (!oidcIssuerUrl) {
    // An incomplete sign-in configuration must not leave the pages open.
    if (oidcClientId || oidcClientSecret || hasGroups)
      throw new UserError("--oidc-issuer-url is not set, and the other --oidc settings need it.");
    return null;
  }
  if (!oidcClientId) throw new UserError("--oidc-client-id is not set, and --oidc-issuer-url needs it.");
  if (!atlantisUrl)
    throw new UserError("--atlantis-url is not set. The OpenID provider sends people back to it.");
  if (!hasGroups)
    throw new UserError(
      "Nobody could sign in. Set --oidc-operator-groups or --oidc-viewer-groups; * is everyone.",
    );
  return { ...settings, oidcIssuerUrl, oidcClientId, atlantisUrl };
}

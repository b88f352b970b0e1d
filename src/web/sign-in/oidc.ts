import { randomBytes } from "node:crypto";
import { parse } from "cookie";
import { type CookieOptions, type Request, type RequestHandler, Router } from "express";
import type { Logger } from "pino";
import type { Settings } from "../../config/settings/settings.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { Sessions } from "../../store/records/sessions.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { basePathOf } from "../app.ts";
import { HttpError } from "../http.ts";
import type { SignIn } from "./access.ts";
import type { Attempt, OidcSettings, Provider } from "./oidc-provider.ts";

const SESSION_COOKIE = "landfall_session";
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
  let discovered: Provider | undefined;

  /** Each attempt has its own cookie, so anonymous requests store nothing in Redis and several tabs can sign in at once. */
  const begin: RequestHandler = async ({ query: { to } }, response) => {
    const seed = randomBytes(32).toString("base64url");
    const attempt = attemptOf(seed);
    const url = await withProvider((provider) => provider.signInUrl(attempt));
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
    const { name, groups, areGroupsOmitted } = await withProvider((provider) =>
      provider.identify(attemptOf(seed), search),
    );
    const isIn = (allowed: string[]): boolean =>
      allowed.some((group) => group === "*" || groups.includes(group));
    if (areGroupsOmitted && !isIn(operators)) {
      log.warn({ user: name, reason: GROUPS_OMITTED }, "A user's groups are not known");
      if (!isIn(viewers)) throw new HttpError(403, `The groups of ${name} are not known. ${GROUPS_OMITTED}`);
    }
    if (!isIn(operators) && !isIn(viewers)) {
      log.warn({ user: name, claim: settings.oidcGroupsClaim, groups }, "Refused a sign-in");
      throw new HttpError(403, `${name} is in no group of --oidc-viewer-groups or --oidc-operator-groups.`);
    }
    const role = isIn(operators) ? "operator" : "viewer";
    const token = await sessions.create({ name, role }, SESSION_SECONDS);
    response.cookie(SESSION_COOKIE, token, { ...cookieOptions, maxAge: SESSION_SECONDS * 1000 });
    // The prefix keeps this from being an open redirect.
    response.redirect(`${atlantisUrl}/${page}`);
  };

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
      return session ? { ...session, formToken: sessions.derive("form", token), hasSession: true } : null;
    },
    challenge(request, response) {
      if (request.method !== "GET" || !request.get("accept")?.includes("text/html")) return false;
      response.redirect(`${base}/auth/sign-in?${new URLSearchParams({ to: request.url })}`);
      return true;
    },
    async signOut(request, response) {
      await sessions.end(cookieOf(request, SESSION_COOKIE) ?? "");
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

import { fileURLToPath } from "node:url";
import express, { type ErrorRequestHandler, type Request, type Response, Router } from "express";
import type { Logger } from "pino";
import type { Settings } from "../config/settings/settings.ts";
import { usesGeneratedPassword } from "../config/settings/web.ts";
import type { AuditEntry } from "../store/records/audit-trail.ts";
import type { Store } from "../store/store.ts";
import type { HttpClient } from "../system/http-client.ts";
import { actionRoutes, wantsPage } from "./actions.ts";
import { lockListRoutes } from "./api/locks.ts";
import { basePathOf } from "./app.ts";
import { limitBodies } from "./bodies.ts";
import { download, HttpError, readInput } from "./http.ts";
import { logRoutes } from "./logs/routes.ts";
import { maySee, type Page, type Rendered, type View } from "./page.ts";
import { attentionPage } from "./pages/attention.ts";
import { auditFilter, auditPage } from "./pages/audit.ts";
import { driftPage } from "./pages/drift.ts";
import { lockPage } from "./pages/locks.ts";
import { overviewPage } from "./pages/overview.ts";
import { policiesPage } from "./pages/policies.ts";
import { projectPage } from "./pages/project.ts";
import { projectsPage } from "./pages/projects.ts";
import { statesPage } from "./pages/rescued-states.ts";
import { runPage } from "./pages/run.ts";
import { runsPage } from "./pages/runs.ts";
import { webhooksPage } from "./pages/webhooks.ts";
import { workersPage } from "./pages/workers.ts";
import type { Rules } from "./rules.ts";
import {
  askToSignIn,
  authenticate,
  csrfProtection,
  refuseGuests,
  signedInOnly,
  userOf,
} from "./sign-in/access.ts";
import { basicLogin, basicSignIn } from "./sign-in/basic.ts";
import { oidcSettings, oidcSignIn } from "./sign-in/oidc.ts";
import { html } from "./view/html.ts";
import { bareLayout, layout } from "./view/layout.ts";
import { prose } from "./view/parts.ts";

const ASSETS = fileURLToPath(new URL("static", import.meta.url));

const LOCK_PAGES: readonly Page[] = [overviewPage, lockPage];

/** A page that is listed here gets its route, its JSON, its tab and the sign-in. */
const OTHER_PAGES: readonly Page[] = [
  attentionPage,
  projectsPage,
  projectPage,
  runsPage,
  runPage,
  statesPage,
  policiesPage,
  driftPage,
  workersPage,
  webhooksPage,
  auditPage,
];

const PAGES = [...LOCK_PAGES, ...OTHER_PAGES];

const PASSWORD_ADVICE =
  "Sign in first, with the password that `landfall password` prints. The user is `atlantis`, unless --web-username names another.";

const ERROR_TITLES: Record<number, string> = {
  400: "That request is not valid",
  401: "This needs a sign-in",
  403: "Not allowed",
  404: "Not found",
};

interface Dashboard {
  store: Store;
  rules: Rules;
  base: string;
  hasApplyLock: boolean;
}

/**
 * Checks the settings now, and returns the function that makes the routes. They must come last: they answer
 * every request. Any of `generatedPasswords` signs in, if no sign-in is configured.
 */
export function prepareDashboard(
  settings: Settings,
  http: HttpClient,
  log: Logger,
): (store: Store, generatedPasswords: string[], metrics: Router, rules: Rules) => Router {
  const login = basicLogin(settings);
  const provider = oidcSettings(settings);
  const base = basePathOf(settings.atlantisUrl);
  const isGenerated = usesGeneratedPassword(settings);
  return (store, generatedPasswords, metrics, rules) => {
    const { sessions } = store;
    const dashboard = { store, rules, base, hasApplyLock: !settings.disableGlobalApplyLock };
    const oidc = provider && oidcSignIn(provider, sessions, http, log);
    const logins = isGenerated
      ? generatedPasswords.map((password) => ({ name: settings.webUsername, password }))
      : [login];
    const methods = [oidc, ...logins.map((one) => one && basicSignIn(one, sessions))].filter(
      (method) => method !== null,
    );
    const assets = express.static(ASSETS, { index: false, redirect: false });

    const router = Router().use("/auth/static", assets);
    if (oidc) {
      router.use(oidc.routes).get("/auth/signed-out", (_request, response) => {
        response.send(
          bareLayout(base, messagePage("Signed out", "Your session has ended.", base, "Sign in again")),
        );
      });
    }
    if (settings.metricsPublic) router.use(metrics);
    router.use(authenticate(methods, settings)).use("/static", assets);
    router.use((_request, response, next) => {
      response.set("cache-control", "no-store");
      next();
    });
    if (oidc) router.post("/auth/sign-out", limitBodies(), csrfProtection, oidc.signOut);
    // It is at the root because a browser sends a password unasked only below the folder that asked for it.
    router.get("/sign-in", signedInOnly, (_request, response) => response.redirect(`${base}/`));
    router.use(pageRoutes(dashboard, LOCK_PAGES), lockListRoutes(store));
    // Making the locks public must not open the logs that a configured sign-in guards.
    if (!isGenerated) router.use(signedInOnly);
    router.use(metrics, pageRoutes(dashboard, OTHER_PAGES), auditExportRoutes(store));
    router.use(logRoutes(store), actionRoutes(store, dashboard), () => {
      throw new HttpError(404, "There is no page at this address.");
    });
    return router.use(
      askToSignIn(methods, isGenerated ? PASSWORD_ADVICE : "Sign in first."),
      sendHttpErrors(dashboard),
      sendFailurePage(dashboard, log),
    );
  };
}

function pageRoutes(dashboard: Dashboard, pages: readonly Page[]): Router {
  const router = Router();
  for (const page of pages) {
    const open = ({ query, params }: Request, response: Response): ReturnType<Page["open"]> => {
      response.locals.tab = page.tab;
      if (!page.isPublic) refuseGuests(response);
      const user = userOf(response);
      if (!maySee(user, page))
        throw new HttpError(403, "Only an operator can see that, and you are a viewer.");
      return page.open(dashboard.store, { ...query, ...params }, dashboard.rules, user);
    };
    router.get(`/api/v1${page.api}`, async (request, response) => {
      response.json((await open(request, response)).data);
    });
    router.get(page.path, async (request, response) => {
      const { render } = await open(request, response);
      const view = await viewOf(dashboard, response);
      response.send(layout(view, PAGES, page.tab, await render(view)));
    });
  }
  return router;
}

function auditExportRoutes({ audit }: Store): Router {
  return Router().get("/audit.jsonl", signedInOnly, async ({ query }, response) => {
    const entries = audit.all(readInput(auditFilter, query));
    await download(response, "audit.jsonl", "application/jsonl; charset=utf-8", jsonLines(entries));
  });
}

async function* jsonLines(pages: AsyncIterable<AuditEntry[]>): AsyncGenerator<string> {
  for await (const entries of pages) {
    yield entries.map((entry) => `${JSON.stringify({ time: new Date(entry.at), ...entry })}\n`).join("");
  }
}

async function viewOf({ store, base, hasApplyLock }: Dashboard, response: Response): Promise<View> {
  const user = userOf(response);
  const [now, applyLock, reloadFailures] = await Promise.all([
    store.now(),
    hasApplyLock ? store.applyLock.read() : null,
    user.role === "guest" ? [] : store.reloadFailures.list(),
  ]);
  return { base, hasApplyLock, now, applyLock, reloadFailures, user };
}

function sendHttpErrors(dashboard: Dashboard): ErrorRequestHandler {
  return async (error: unknown, request, response, next) => {
    if (!(error instanceof HttpError)) return next(error);
    response.status(error.status);
    if (!getsErrorPage(request)) return void response.json({ error: error.message });
    const title = ERROR_TITLES[error.status] ?? "That did not work";
    const { base } = dashboard;
    if (!("user" in response.locals))
      return void response.send(bareLayout(base, messagePage(title, error.message, base, "Sign in")));
    const page = messagePage(title, error.message, base, "Go to the first page");
    response.send(layout(await viewOf(dashboard, response), PAGES, response.locals.tab ?? null, page));
  };
}

/** The page has no tabs or banners, since those need the store. */
function sendFailurePage({ store, base }: Dashboard, log: Logger): ErrorRequestHandler {
  return async (error: unknown, request, response, next) => {
    const isClientError = error instanceof Error && "status" in error;
    if (isClientError || response.headersSent || !getsErrorPage(request)) return next(error);
    log.error({ err: error, method: request.method }, "A request failed");
    const hasRedis = (await store.whyUnready()) === null;
    const [title, text] = hasRedis
      ? ["Something went wrong", "The server's log says what."]
      : ["Landfall cannot use Redis", "Try again when Redis is back. The server's log has the cause."];
    const page = messagePage(title, text, base, "Go to the first page");
    response.status(hasRedis ? 500 : 503).send(bareLayout(base, page));
  };
}

function getsErrorPage(request: Request): boolean {
  return wantsPage(request) && !request.path.startsWith("/api/");
}

function messagePage(title: string, text: string, base: string, linkText: string): Rendered {
  const words = text
    .split(/`([^`]+)`/)
    .map((part, at) => (at % 2 ? html`<code>${part}</code>` : prose(part)));
  return {
    title,
    content: html`<div class="empty" data-refresh=""><h1>${title}</h1><p>${words}</p><a class="button" href="${base}/">${linkText}</a></div>`,
  };
}

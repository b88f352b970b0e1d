// Who is calling, and which repository or pull request they may reach.
import { verify } from "node:crypto";
import { type Request, Router } from "express";
import { newSecret } from "../names.ts";
import { found, notFound, Refusal } from "./http.ts";
import type { Grant, Pull, Repository, Site } from "./model.ts";

export const repoPath = "/repos/:owner/:repo";

const hourMs = 60 * 60_000;

export function grantOf(site: Site, token: string | undefined): Grant {
  const grant = site.tokens.get(token ?? "");
  if (!grant || (grant.expiresAt ?? Number.POSITIVE_INFINITY) <= Date.now()) {
    throw new Refusal(401, token ? "Bad credentials" : "Requires authentication");
  }
  return grant;
}

export function caller(site: Site, request: Request): Grant {
  const grant = grantOf(site, bearer(request));
  if (grant.readOnly && request.method !== "GET")
    throw new Refusal(403, "Resource not accessible by integration");
  return grant;
}

export function visibleRepository(site: Site, grant: Grant, owner: unknown, name: unknown): Repository {
  if (grant.installedAt && grant.installedAt !== owner) throw notFound();
  // A private fork is its owner's alone.
  return found(site.repositories.find((each) => each.owner === owner && each.slug === name && !each.origin));
}

export function findRepository(site: Site, request: Request): Repository {
  return visibleRepository(site, caller(site, request), request.params.owner, request.params.repo);
}

export function findPull(site: Site, request: Request): Pull {
  return found(findRepository(site, request).pulls[Number(request.params.number) - 1]);
}

/** What an App may ask with its JWT. */
export function appRoutes(site: Site): Router {
  return Router()
    .get("/app", (request, response) => {
      const { id, slug } = callingApp(site, request);
      const members = site.canReadPermissions ? "read" : undefined;
      response.json({ id, slug, permissions: { metadata: "read", members } });
    })
    .get(`${repoPath}/installation`, (request, response) => {
      callingApp(site, request);
      response.json({ id: found(site.installations.get(request.params.owner)) });
    })
    .post("/app/installations/:id/access_tokens", (request, response) => {
      const { slug } = callingApp(site, request);
      const [installedAt] = found([...site.installations].find(([, id]) => String(id) === request.params.id));
      const [token, expiresAt] = [`ghs_${newSecret()}`, Date.now() + hourMs];
      const readOnly = request.body?.permissions?.contents === "read";
      site.tokens.set(token, { login: `${slug}[bot]`, installedAt, expiresAt, readOnly });
      const date = new Date().toUTCString();
      response
        .status(201)
        .set({ date })
        .json({ token, expires_at: new Date(expiresAt).toISOString() });
    });
}

function callingApp({ app }: Site, request: Request) {
  const [head, claims = "", signature = ""] = (bearer(request) ?? "").split(".");
  const signed = Buffer.from(`${head}.${claims}`);
  if (!app || !verify("sha256", signed, app.publicKey, Buffer.from(signature, "base64url"))) {
    throw new Refusal(401, "A JSON web token could not be decoded");
  }
  const { iss, iat, exp } = JSON.parse(Buffer.from(claims, "base64url").toString());
  const now = Date.now() / 1000;
  if (Number(iss) !== app.id || !(iat <= now && now < exp && exp <= now + 600)) {
    throw new Refusal(401, "The claims of the JSON web token are not valid");
  }
  return app;
}

function bearer(request: Request): string | undefined {
  return /^(?:Bearer|token) (.+)$/.exec(request.get("authorization") ?? "")?.[1];
}

// Who is calling, and which repository or pull request they may reach.
import { verify } from "node:crypto";
import { type Request, Router } from "express";
import { newSecret } from "../names.ts";
import { found, notFound, Refusal } from "./http.ts";
import { hookConfigJson } from "./json.ts";
import type { Grant, Instance, Pull, Repository } from "./model.ts";
import { checkCall } from "./permissions.ts";

export const repoPath = "/repos/:owner/:repo";

const hourMs = 60 * 60_000;

export function grantOf(instance: Instance, token: string | undefined): Grant {
  const grant = instance.tokens.get(token ?? "");
  if (!grant || (grant.expiresAt ?? Number.POSITIVE_INFINITY) <= Date.now()) {
    throw new Refusal(401, token ? "Bad credentials" : "Requires authentication");
  }
  return grant;
}

export function caller(instance: Instance, request: Request): Grant {
  const grant = grantOf(instance, bearer(request));
  if (grant.readOnly && request.method !== "GET")
    throw new Refusal(403, "Resource not accessible by integration");
  checkCall(grant, request);
  return grant;
}

export function visibleRepository(
  instance: Instance,
  grant: Grant,
  owner: unknown,
  name: unknown,
): Repository {
  if (grant.installedAt && grant.installedAt !== owner) throw notFound();
  // A private fork is its owner's alone.
  return found(
    instance.repositories.find((each) => each.owner === owner && each.slug === name && !each.origin),
  );
}

export function findRepository(instance: Instance, request: Request): Repository {
  return visibleRepository(instance, caller(instance, request), request.params.owner, request.params.repo);
}

export function findPull(instance: Instance, request: Request): Pull {
  return found(findRepository(instance, request).pulls[Number(request.params.number) - 1]);
}

/** What an App may ask with its JWT. */
export function appRoutes(instance: Instance): Router {
  return Router()
    .get("/app", (request, response) => {
      const { id, slug, permissions } = callingApp(instance, request);
      const members = instance.canReadPermissions ? permissions.members : undefined;
      response.json({ id, slug, permissions: { ...permissions, members } });
    })
    .get("/app/hook/config", (request, response) => {
      response.json(hookConfigJson(found(callingApp(instance, request).hook)));
    })
    .get(`${repoPath}/installation`, (request, response) => {
      const { permissions, hook } = callingApp(instance, request);
      const id = found(instance.installations.get(request.params.owner));
      response.json({ id, permissions, events: hook?.events ?? [] });
    })
    .post("/app/installations/:id/access_tokens", (request, response) => {
      const { slug, permissions } = callingApp(instance, request);
      const [installedAt] = found(
        [...instance.installations].find(([, id]) => String(id) === request.params.id),
      );
      const [token, expiresAt] = [`ghs_${newSecret()}`, Date.now() + (instance.tokenLifeMs ?? hourMs)];
      const readOnly = request.body?.permissions?.contents === "read";
      instance.tokens.set(token, { login: `${slug}[bot]`, installedAt, expiresAt, readOnly, permissions });
      const date = new Date().toUTCString();
      response
        .status(201)
        .set({ date })
        .json({ token, expires_at: new Date(expiresAt).toISOString() });
    });
}

function callingApp({ app }: Instance, request: Request) {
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

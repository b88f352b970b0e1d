import type { Request, RequestHandler } from "express";
import type { Settings } from "../../config/settings/settings.ts";
import { UserError } from "../../core/user-error.ts";
import type { Sessions } from "../../store/records/sessions.ts";
import { sameSecret } from "../../system/same-secret.ts";
import type { SignIn } from "./access.ts";

const CHALLENGE = { "www-authenticate": 'Basic realm="Landfall", charset="UTF-8"' };

export interface Login {
  name: string;
  password: string;
}

export function basicLogin({ webBasicAuth, webUsername, webPassword }: Settings): Login | null {
  if (!webBasicAuth) return null;
  if (!webPassword) throw new UserError("--web-password is not set, and --web-basic-auth needs one.");
  if (webPassword === "atlantis")
    throw new UserError("--web-password is Atlantis's default, which everyone knows. Choose another.");
  return { name: webUsername, password: webPassword };
}

export function basicSignIn(login: Login, sessions: Sessions): SignIn {
  const formToken = sessions.derive("form", `${login.name}:${login.password}`);
  return {
    identify: async (request) =>
      hasLogin(request, login) ? { name: login.name, role: "operator", formToken, hasSession: false } : null,
    challenge(_request, response): boolean {
      response.set(CHALLENGE);
      return false;
    },
  };
}

/** For a worker, which has no pages and no other sign-in. */
export function requireLogin(currentLogin: () => Login | null): RequestHandler {
  return (request, response, next) => {
    const login = currentLogin();
    if (!login || hasLogin(request, login)) next();
    else response.set(CHALLENGE).sendStatus(401);
  };
}

function hasLogin(request: Request, { name, password }: Login): boolean {
  const [, encoded = ""] = /^Basic +(\S+)$/i.exec(request.get("authorization") ?? "") ?? [];
  return sameSecret(Buffer.from(encoded, "base64").toString(), `${name}:${password}`);
}

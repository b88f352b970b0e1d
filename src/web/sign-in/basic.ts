import type { RequestHandler } from "express";
import type { Settings } from "../../config/settings.ts";
import { UserError } from "../../core/user-error.ts";
import { sameSecret } from "./same-secret.ts";

export function basicAuth({ webBasicAuth, webUsername, webPassword }: Settings): RequestHandler {
  if (!webBasicAuth) return (_request, _response, next) => next();
  if (!webPassword) throw new UserError("--web-password is not set, and --web-basic-auth needs one.");
  return (request, response, next) => {
    const [, encoded = ""] = /^Basic +(\S+)$/i.exec(request.get("authorization") ?? "") ?? [];
    if (sameSecret(Buffer.from(encoded, "base64").toString(), `${webUsername}:${webPassword}`)) next();
    else response.set("www-authenticate", 'Basic realm="Landfall", charset="UTF-8"').sendStatus(401);
  };
}

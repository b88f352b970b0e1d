import type { RequestHandler } from "express";

/** The path of --atlantis-url; empty at the root. */
export function basePathOf(serverUrl: string | undefined): string {
  return serverUrl ? new URL(serverUrl).pathname.replace(/\/$/, "") : "";
}

/** Some proxies take the base path off and some leave it on. Behind this, routes never see it. */
export function stripBasePath(base: string): RequestHandler {
  return (request, _response, next) => {
    if (base && `${request.path}/`.startsWith(`${base}/`))
      request.url = request.url.slice(base.length).replace(/^\/?/, "/");
    next();
  };
}

import type { IncomingHttpHeaders } from "node:http";
import type { RequestHandler } from "express";

/** Of a request to the API or the dashboard, after any decompression. */
export const MAX_BODY_BYTES = 1024 * 1024;
const MAX_TOTAL_BYTES = 32 * MAX_BODY_BYTES;

/** Bounds the bodies that are being read. It goes after the check of the sender, so that a stranger takes no room. */
export function limitBodies(): RequestHandler {
  let reserved = 0;
  return (request, response, next) => {
    let bytes = mostBytesOf(request.headers);
    if (reserved + bytes > MAX_TOTAL_BYTES) {
      response.status(503).json({ error: "Too many requests are arriving at once. Try again." });
      return;
    }
    reserved += bytes;
    const release = (): void => {
      reserved -= bytes;
      bytes = 0;
    };
    // An API run is answered only when it has ended.
    request.on("close", release);
    response.on("close", release);
    // Its sender may have left while it was being identified.
    if (request.destroyed) release();
    next();
  };
}

function mostBytesOf(headers: IncomingHttpHeaders): number {
  const isUnknown = "transfer-encoding" in headers || "content-encoding" in headers;
  return isUnknown ? MAX_BODY_BYTES : Math.min(MAX_BODY_BYTES, Number(headers["content-length"] ?? 0));
}

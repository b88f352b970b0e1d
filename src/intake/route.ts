import express, { type Router } from "express";
import { type Intake, receive } from "./intake.ts";

const MAX_BODY_BYTES = 25 * 1024 * 1024;

export function intakeRoutes(intake: Intake): Router {
  const router = express.Router();
  const rawBody = express.raw({ type: () => true, limit: MAX_BODY_BYTES, inflate: false });
  router.post("/events", rawBody, async (request, response) => {
    const body = Buffer.isBuffer(request.body) ? request.body : Buffer.alloc(0);
    const { status, message } = await receive(intake, request.headers, body);
    intake.log[status === 200 ? "debug" : "warn"]({ status, message }, "Answered a webhook");
    // Express's `send` would also hash the answer for an ETag.
    response.writeHead(status, { "content-type": "text/plain; charset=utf-8" }).end(`${message}\n`);
  });
  return router;
}

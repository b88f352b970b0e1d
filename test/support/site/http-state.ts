import { createServer } from "node:https";
import express from "express";
import { serve, type Tls } from "./serve.ts";

/** Keeps one state at `/state` for Terraform's http backend. */
export async function startHttpState(tls: Tls) {
  let state = "";
  const app = express()
    .get("/state", (_request, response) => {
      response.status(state ? 200 : 404).send(state);
    })
    .post("/state", express.text({ type: "application/json" }), (request, response) => {
      state = request.body;
      response.end();
    });
  return { ...(await serve(createServer(tls, app))), state: () => state };
}

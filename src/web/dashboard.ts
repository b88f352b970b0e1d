import { stripVTControlCharacters } from "node:util";
import express, { type Router } from "express";
import type { Store } from "../store/store.ts";
import { locksPage, logPage, STYLESHEET } from "./pages.ts";

export function dashboardRoutes(store: Store): Router {
  const router = express.Router();
  router.get("/", async (_request, response) => {
    response.send(locksPage(await store.pulls.listLocks()));
  });
  router.get("/jobs/:id", async ({ params: { id } }, response) => {
    const unfinished = await store.runs.isUnfinished(id);
    const log = await store.logs.read(id);
    response
      .status(log === null && !unfinished ? 404 : 200)
      .send(logPage(log && stripVTControlCharacters(log), unfinished));
  });
  router.get("/static/landfall.css", (_request, response) => {
    response.type("css").send(STYLESHEET);
  });
  return router;
}

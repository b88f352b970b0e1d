// The least that an Express server does for a webhook: it reads the body, and answers.
import express from "express";

express()
  .get("/readyz", (_request, response) => response.end())
  .post("/events", express.raw({ type: () => true }), (_request, response) => response.send("Queued.\n"))
  .listen(Number(process.argv[2]), "127.0.0.1");

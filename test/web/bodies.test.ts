import { EventEmitter, once } from "node:events";
import { request } from "node:http";
import express from "express";
import { expect, onTestFinished, test } from "vitest";
import { limitBodies, MAX_BODY_BYTES } from "../../src/web/bodies.ts";

test("a sender that leaves while it is being identified keeps no room", async () => {
  const steps = new EventEmitter();
  const identify = (incoming, _response, next) => {
    if (!incoming.headers["x-leaves"]) return next();
    incoming.on("close", () =>
      setImmediate(() => {
        next();
        steps.emit("passed");
      }),
    );
    steps.emit("arrived");
  };
  const app = express().post("/", identify, limitBodies(), (_request, response) => response.end());
  const server = app.listen(0, "127.0.0.1");
  onTestFinished(() => void server.close());
  await once(server, "listening");
  const url = `http://127.0.0.1:${server.address().port}/`;

  for (let count = 0; count < 32; count++) {
    const leaving = request(url, {
      method: "POST",
      headers: { "x-leaves": "yes", "content-length": MAX_BODY_BYTES },
    });
    leaving.on("error", () => undefined).flushHeaders();
    await once(steps, "arrived");
    leaving.destroy();
    await once(steps, "passed");
  }
  expect((await fetch(url, { method: "POST", body: "{}" })).status).toBe(200);
});

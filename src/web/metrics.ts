import { Router } from "express";
import type { Metrics } from "../system/metrics.ts";

export function metricsRoutes({ registry }: Metrics): Router {
  return Router().get("/metrics", async (_request, response) => {
    response.type(registry.contentType).send(await registry.metrics());
  });
}

import { Router } from "express";
import { externalRedis } from "../config/redis-settings.ts";
import type { Environment, SettingSources } from "../config/setting-sources.ts";
import { UserError } from "../core/user-error.ts";
import { metricsRoutes } from "../web/metrics.ts";
import { basicLogin, requireLogin } from "../web/sign-in/basic.ts";
import { Service } from "./service.ts";

export async function worker(sources: SettingSources, env: Environment): Promise<void> {
  const service = new Service(sources, env);
  const { workers, pool } = service.settings;
  if (!externalRedis(service.settings))
    throw new UserError("--redis-url is not set. A worker needs the Redis that the server uses.");
  if (workers === 0)
    throw new UserError("--workers is 0, which leaves a worker nothing to do. Set it to 1 or more.");
  const routes = Router().use(requireLogin(basicLogin(service.settings)), metricsRoutes(service.metrics));

  await service.run(async () => {
    const store = await service.openStore();
    const startWorker = await service.prepareWorker(store);
    const port = await service.serve(store, [routes]);
    startWorker();
    service.log.info({ port, pool }, "Landfall's worker is ready");
  });
}

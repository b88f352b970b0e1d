import { Router } from "express";
import { DISCOVERY_PATH, KEYS_PATH } from "../issuer/documents.ts";
import type { Issuer } from "../issuer/issuer.ts";

/** They hold only public keys, and a cloud cannot sign in. */
export function issuerRoutes(issuer: Issuer): Router {
  const router = Router();
  for (const path of [DISCOVERY_PATH, KEYS_PATH])
    router.get(path, async (_request, response) => {
      response.json((await issuer.documents())[path]);
    });
  return router;
}

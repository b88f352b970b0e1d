import type { Router } from "express";
import { fetchRoutes } from "../common/git-fetch.ts";
import { authenticate, visibleRepository } from "./http.ts";
import type { Site } from "./model.ts";

export function gitRoutes(site: Site): Router {
  return fetchRoutes((request, fullName) => {
    authenticate(site, request, "git");
    return visibleRepository(site, fullName).gitDir;
  });
}

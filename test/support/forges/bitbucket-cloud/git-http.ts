import { execa } from "execa";
import express, { type Request, Router } from "express";
import { gitEnvironment } from "../../../../scripts/lib/git.ts";
import { authenticate, findRepository, Refusal } from "./http.ts";
import type { Site } from "./model.ts";

const service = "git-upload-pack";

/** Git's smart protocol, for fetching. */
export function gitRoutes(site: Site): Router {
  async function uploadPack(request: Request, ...options: string[]): Promise<Buffer> {
    authenticate(site, request, "git");
    const { gitDir } = findRepository(site, request);
    const { stdout } = await execa("git", ["upload-pack", "--stateless-rpc", ...options, gitDir], {
      input: request.body ?? "",
      encoding: "buffer",
      stripFinalNewline: false,
      // It also exits non-zero after writing a refusal that the client should see.
      reject: false,
      timeout: 60_000,
      extendEnv: false,
      env: { ...gitEnvironment, GIT_PROTOCOL: request.get("git-protocol") },
    });
    return Buffer.from(stdout);
  }

  return Router()
    .get("/:workspace/:slug.git/info/refs", async (request, response) => {
      if (request.query.service !== service) throw new Refusal(403, "Only fetching is served.");
      const refs = await uploadPack(request, "--advertise-refs");
      response.setHeader("Content-Type", `application/x-${service}-advertisement`);
      response.end(Buffer.concat([Buffer.from(`001e# service=${service}\n0000`), refs]));
    })
    .post(
      `/:workspace/:slug.git/${service}`,
      express.raw({ type: "*/*", limit: "10mb" }),
      async (request, response) => {
        const pack = await uploadPack(request);
        response.setHeader("Content-Type", `application/x-${service}-result`).end(pack);
      },
    );
}

import { execa } from "execa";
import express, { type Request, Router } from "express";
import { gitEnvironment } from "../../../../scripts/lib/git.ts";
import { findProject, Refusal } from "./http.ts";
import type { Site } from "./model.ts";

const service = "git-upload-pack";
const greeting = Buffer.from(`001e# service=${service}\n0000`);

/** Git's smart protocol, for fetching. GitLab takes a token as the password of any user, and never as a bearer. */
export function gitRoutes(site: Site): Router {
  async function uploadPack(request: Request, ...options: string[]): Promise<Buffer> {
    const { gitDir } = findProject(site, request.params[0]);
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
    .use((request, response, next) => {
      const [scheme, credentials = ""] = (request.get("authorization") ?? "").split(" ");
      const [user, password] = Buffer.from(credentials, "base64").toString().split(":");
      if (scheme === "Basic" && user && password === site.token) return next();
      response.status(401).set("WWW-Authenticate", 'Basic realm="GitLab"').send("HTTP Basic: Access denied.");
    })
    .get(/^\/(.+)\.git\/info\/refs$/, async (request, response) => {
      if (request.query.service !== service) throw new Refusal(403, "403 Forbidden");
      const refs = await uploadPack(request, "--advertise-refs");
      response.setHeader("Content-Type", `application/x-${service}-advertisement`);
      response.end(Buffer.concat([greeting, refs]));
    })
    .post(
      /^\/(.+)\.git\/git-upload-pack$/,
      express.raw({ type: "*/*", limit: "10mb" }),
      async (request, response) => {
        const pack = await uploadPack(request);
        response.setHeader("Content-Type", `application/x-${service}-result`).end(pack);
      },
    );
}

import { execa } from "execa";
import express, { type Request, Router } from "express";
import { gitEnvironment } from "../../../../scripts/lib/git.ts";

const service = "git-upload-pack";
const greeting = Buffer.from(`001e# service=${service}\n0000`);

/** Git's smart protocol, for fetching. `admit` gives the folder of a repository, or throws the forge's refusal. */
export function fetchRoutes(admit: (request: Request, fullName: string) => string): Router {
  async function uploadPack(request: Request, ...options: string[]): Promise<Buffer> {
    const gitDir = admit(request, request.params[0]);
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
    .all(/\.git\/(info\/refs|git-upload-pack)$/, (request, response, next) => {
      if (request.get("user-agent")?.startsWith("git/")) next();
      else response.status(403).send("Only git is served.");
    })
    .get(/^\/(.+)\.git\/info\/refs$/, async (request, response) => {
      if (request.query.service !== service)
        return void response.status(403).send("Only fetching is served.");
      // Git sends a password only once a 401 has challenged it.
      response.set("WWW-Authenticate", 'Basic realm="git"');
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

/** Undefined unless the request has Basic credentials with a user name. */
export function passwordOf(request: Request): string | undefined {
  const encoded = /^Basic (.+)$/.exec(request.get("authorization") ?? "")?.[1] ?? "";
  return /^[^:]+:(.*)$/.exec(Buffer.from(encoded, "base64").toString())?.[1];
}

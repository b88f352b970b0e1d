import { execFileSync } from "node:child_process";
import { existsSync, mkdirSync } from "node:fs";
import { createServer } from "node:http";
import { join } from "node:path";
import { execa } from "execa";
import express, { type Request, type Response } from "express";
import { gitEnvironment } from "../../../scripts/lib/git.ts";
import { serve } from "../network/serve.ts";
import type { Scratch } from "../scratch.ts";
import { fetchRoutes } from "./common/git-fetch.ts";
import { Traffic } from "./common/traffic.ts";

const HELPERS = `
commit() { git add -A; git commit -q --allow-empty -m Change; git rev-parse @; }
link() {
  mkdir -p "$1"; git update-index --add --cacheinfo "160000,$3,$1"
  git config -f .gitmodules "submodule.$1.path" "$1"; git config -f .gitmodules "submodule.$1.url" "$2"
}
lfs() { git lfs install --local --skip-repo >&2; git lfs track "$@" >&2; }
`;

/** Runs a script that can use `commit`, `link PATH ADDRESS COMMIT` for a submodule, and `lfs PATTERN`. */
export function shell(cwd: string, script: string, env: Record<string, string> = {}) {
  const options = {
    cwd,
    env: { ...gitEnvironment, ...env },
    encoding: "utf8",
    stdio: "pipe",
    timeout: 60_000,
  } as const;
  return execFileSync("sh", ["-ec", HELPERS + script], options).trim();
}

/** The same, for a script that calls a server in this process. */
export async function shellAsync(cwd: string, script: string, env: Record<string, string>) {
  const options = { cwd, env: { ...gitEnvironment, ...env }, extendEnv: false, timeout: 60_000 };
  return (await execa("sh", ["-ec", HELPERS + script], options)).stdout.trim();
}

/** A server of git repositories and their LFS objects, with no API. With `authorization`, all are private. */
export async function startPlainGit(scratch: Scratch, authorization?: string) {
  const root = scratch.path("repositories");
  const requests: { path: string; headers: Request["headers"] }[] = [];
  const objectFile = (name: string, oid: string) =>
    join(root, name, ".git/lfs/objects", oid.slice(0, 2), oid.slice(2, 4), oid);
  const behaviour = {
    /** Version 0 of the protocol gives out only what a ref names. */
    hasOldProtocol: false,
    downloadAction: (name: string, oid: string): object => ({
      href: `${url}/${name}.git/info/lfs/objects/${oid}`,
    }),
    download: (response: Response, file: string) => response.sendFile(file, { dotfiles: "allow" }),
  };
  const traffic = new Traffic();
  const app = express()
    .use(traffic.middleware)
    .use((request, response, next) => {
      requests.push({ path: request.path, headers: { ...request.headers } });
      if (behaviour.hasOldProtocol) delete request.headers["git-protocol"];
      if (authorization && request.get("authorization") !== authorization) response.sendStatus(401);
      else next();
    })
    .post(/^\/(.+)\.git\/info\/lfs\/objects\/batch$/, express.json({ type: "*/*" }), (request, response) => {
      const name = request.params[0];
      const objects = request.body.objects.map(({ oid, size }) =>
        existsSync(objectFile(name, oid))
          ? { oid, size, actions: { download: behaviour.downloadAction(name, oid) } }
          : { oid, size, error: { code: 404, message: "Not Found" } },
      );
      response.type("application/vnd.git-lfs+json").send(JSON.stringify({ objects }));
    })
    .get(/^\/(.+)\.git\/info\/lfs\/objects\/(\w+)$/, (request, response) => {
      behaviour.download(response, objectFile(request.params[0], request.params[1]));
    })
    .use(
      express.raw({ type: "*/*" }),
      fetchRoutes((_request, name) => join(root, name)),
    );
  const { port } = await scratch.own(serve(createServer(app)));
  const url = `http://127.0.0.1:${port}`;
  return {
    url,
    requests,
    traffic,
    behaviour,
    /** Runs a script in a repository, which is made if it is new. */
    in(name: string, script: string) {
      mkdirSync(join(root, name), { recursive: true });
      return shell(join(root, name), `test -d .git || git init -q -b main\n${script}`);
    },
  };
}

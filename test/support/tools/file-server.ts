import { once } from "node:events";
import { createServer, type RequestListener } from "node:http";
import { createServer as createTlsServer } from "node:https";
import type { AddressInfo } from "node:net";

type Served = string | Buffer | { redirect: string };

/** A file server on loopback that records its requests. A function gives a file anew for each. */
export async function startFileServer(tls?: { cert: string; key: string }) {
  const files = new Map<string, Served | (() => Served | undefined | Promise<Served>)>();
  const requests: string[] = [];
  const answer: RequestListener = async ({ url = "" }, response) => {
    requests.push(url);
    const entry = files.get(url);
    const file = typeof entry === "function" ? await entry() : entry;
    if (file === undefined) response.writeHead(404).end();
    else if (typeof file === "object" && "redirect" in file)
      response.writeHead(302, { location: file.redirect }).end();
    else
      response.writeHead(200, url.endsWith(".json") ? { "content-type": "application/json" } : {}).end(file);
  };
  const server = tls ? createTlsServer(tls, answer) : createServer(answer);
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    url: `${tls ? "https" : "http"}://127.0.0.1:${(server.address() as AddressInfo).port}`,
    files,
    requests,
    downloads: () => requests.filter((path) => path.endsWith(".zip")).length,
    stop() {
      server.closeAllConnections();
      server.close();
    },
  };
}

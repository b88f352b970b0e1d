import { once } from "node:events";
import { type AddressInfo, connect, createServer, type Socket } from "node:net";

/** A SOCKS5 proxy that takes host names only, and connects them to the loopback ports in `routes`. */
export async function startSocksProxy(routes: Record<string, number>) {
  const seen: string[] = [];
  const sockets: Socket[] = [];
  async function serve(client: Socket) {
    await once(client, "data");
    client.write(Buffer.from([5, 0]));
    const [request] = await once(client, "data");
    const end = 5 + request[4];
    const target =
      request[3] === 3 ? `${request.subarray(5, end)}:${request.readUInt16BE(end)}` : "an address";
    seen.push(target);
    const port = routes[target];
    client.write(Buffer.from([5, port ? 0 : 2, 0, 1, 0, 0, 0, 0, 0, 0]));
    if (!port) return void client.end();
    const upstream = connect(port, "127.0.0.1").on("error", () => client.destroy());
    sockets.push(upstream);
    client.pipe(upstream).pipe(client);
  }
  const server = createServer((client) => {
    sockets.push(client.on("error", () => client.destroy()));
    serve(client).catch(() => client.destroy());
  });
  await once(server.listen(0, "127.0.0.1"), "listening");
  return {
    port: (server.address() as AddressInfo).port,
    seen,
    stop() {
      server.close();
      for (const socket of sockets) socket.destroy();
    },
  };
}

import { once } from "node:events";
import { writeFileSync } from "node:fs";
import { connect } from "node:tls";
import { fileURLToPath } from "node:url";
import { Redis } from "ioredis";
import { afterAll, expect, test } from "vitest";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { freePort } from "../../scripts/lib/ports.ts";
import { startProcess } from "../../scripts/lib/process.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { runLandfall, serverEnvironment } from "../support/cli.ts";
import { createPki } from "../support/network/pki.ts";
import { encryptionKey, startRedis } from "../support/redis.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());
const pki = createPki(scratch.path("pki"));

test("Atlantis's Redis flags work once a key is added, and its data is left alone", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis"), pki.issue(["127.0.0.1"])));
  const client = new Redis(`${redis.url}/3`, { tls: { ca: pki.rootPem } });
  await scratch.own(Promise.resolve({ stop: () => client.disconnect() }));
  const password = "p@ss:w/rd%41 #1";
  await client.call("ACL", "SETUSER", "atlantis", "on", `>${password}`, "~*", "&*", "+@all");
  await client.set("pr/team/infra/./default", "a lock of Atlantis's");
  const env = {
    ...serverEnvironment(scratch),
    ATLANTIS_LOCKING_DB_TYPE: "redis",
    ATLANTIS_REDIS_HOST: "127.0.0.1",
    ATLANTIS_REDIS_PORT: new URL(redis.url).port,
    ATLANTIS_REDIS_DB: "3",
    ATLANTIS_REDIS_USERNAME: "atlantis",
    ATLANTIS_REDIS_PASSWORD: password,
    ATLANTIS_REDIS_TLS_ENABLED: "true",
  };
  expect((await runLandfall(["server"], env)).stderr).toContain("add it as LANDFALL_ENCRYPTION_KEY");
  const keyed = { ...env, LANDFALL_ENCRYPTION_KEY: encryptionKey };
  expect((await runLandfall(["server"], keyed)).stderr).toContain("certificate");
  const args = ["--redis-insecure-skip-verify"];
  expect((await runLandfall(["server", ...args, "--redis-db=99"], keyed)).stderr).toContain(
    "refuses database 99",
  );
  await (await startLandfall({ command: "server", args, env: keyed })).stop();

  const keys = await client.keys("*");
  expect(keys).toContain("{landfall}:meta");
  expect(keys.filter((key) => !key.startsWith("{landfall}:"))).toEqual(["pr/team/infra/./default"]);
  expect(await client.get("pr/team/infra/./default")).toBe("a lock of Atlantis's");
});

test("HTTPS takes up a renewed certificate, and keeps the old one until the key matches", async () => {
  const [certFile, keyFile, port] = [scratch.path("cert"), scratch.path("key"), await freePort()];
  const [old, renewed] = ["old.test", "new.test"].map((name) => pki.issue([name, "127.0.0.1"]));
  writeFileSync(certFile, old.cert);
  writeFileSync(keyFile, old.key);
  const main = fileURLToPath(new URL("../../dist/cli/main.js", import.meta.url));
  const args = [main, "server", `--port=${port}`, `--ssl-cert-file=${certFile}`, `--ssl-key-file=${keyFile}`];
  const unused = { ATLANTIS_CHECKOUT_DEPTH: "5", ATLANTIS_REDIS_HOST: "127.0.0.1" };
  const server = startProcess(process.execPath, args, { env: { ...serverEnvironment(scratch), ...unused } });
  await scratch.own(Promise.resolve(server));
  await waitFor("the server", () => server.output().includes("Landfall is ready"));
  expect(server.output()).toMatch(
    /--checkout-depth has no effect.*--redis-host has no effect.*"url":"https:/s,
  );

  const shownName = async () => {
    const socket = connect({ host: "127.0.0.1", port, ca: pki.rootPem });
    socket.write("GET /healthz HTTP/1.1\r\nHost: x\r\n\r\n");
    expect(String(await once(socket, "data"))).toContain("200 OK");
    const { CN } = socket.getPeerCertificate().subject;
    socket.destroy();
    return CN;
  };
  writeFileSync(certFile, renewed.cert);
  await waitFor("the mismatch to be seen", async () => {
    expect(await shownName()).toBe("old.test");
    return server.output().includes("Keeping the old TLS certificate");
  });
  writeFileSync(keyFile, renewed.key);
  await waitFor("the new certificate", async () => (await shownName()) === "new.test");

  writeFileSync(certFile, old.cert);
  writeFileSync(keyFile, old.key);
  process.kill(server.pid, "SIGHUP");
  await waitFor("SIGHUP to load one", () => server.output().split("Loaded a new TLS certificate").length > 2);
  expect(await shownName()).toBe("old.test");
  expect(await server.stop()).toBe(0);
});

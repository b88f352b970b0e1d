import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Redis } from "ioredis";
import { freePort } from "../../scripts/lib/ports.ts";
import { type RunningProcess, startProcess } from "../../scripts/lib/process.ts";
import { toolsBin } from "../../scripts/lib/tools.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { encryptionKey } from "./redis.ts";

const NAME = "Main";
const PASSWORDS = {
  landfall: "password-on-redis",
  watcher: "password-on-sentinel",
  admin: "password-of-admin",
};
/** So long that a slow machine causes no failover of its own. */
const CALM_MS = 600_000;

/** A master, its replica and a Sentinel. None has a default user, and the Sentinel's users are its own. */
export async function startSentinel(dir: string, tls?: { cert: string; key: string; ca: string }) {
  const ports = { master: await freePort(), replica: await freePort(), sentinel: await freePort() };
  const running = new Map<number, RunningProcess>();
  const user = (name: string, password: string) => `user ${name} on >${password} ~* &* +@all`;

  async function launch(port: number, lines: string[], args: string[] = []) {
    const cwd = join(dir, String(port));
    mkdirSync(cwd, { recursive: true });
    if (tls) writeFileSync(join(cwd, "tls.pem"), tls.cert + tls.key + tls.ca);
    const files = ["cert", "key", "ca-cert"].map((kind) => `tls-${kind}-file tls.pem`);
    const listening = tls
      ? ["port 0", `tls-port ${port}`, ...files, "tls-auth-clients no", "tls-replication yes"]
      : [`port ${port}`];
    const common = ["bind 127.0.0.1", "user default off", user("admin", PASSWORDS.admin)];
    writeFileSync(join(cwd, "valkey.conf"), [...listening, ...common, ...lines, ""].join("\n"));
    const child = startProcess(join(toolsBin, "valkey-server"), ["valkey.conf", ...args], { env: {}, cwd });
    running.set(port, child);
    await waitFor("Valkey to start", () => {
      if (child.hasExited()) throw new Error(child.output());
      return /Ready to accept connections|\+monitor/.test(child.output());
    });
  }

  const launchNode = (port: number) =>
    launch(port, [
      user("landfall", PASSWORDS.landfall),
      user("replica", PASSWORDS.admin),
      "masteruser replica",
      `masterauth ${PASSWORDS.admin}`,
      "appendonly yes",
      "repl-diskless-sync-delay 0",
      ...(port === ports.master ? [] : [`replicaof 127.0.0.1 ${ports.master}`]),
    ]);

  async function call(port: number, command: string, ...args: (string | number)[]) {
    const login = { username: "admin", password: PASSWORDS.admin, tls: tls && { ca: tls.ca } };
    const client = new Redis({ host: "127.0.0.1", port, ...login, protocol: 2, enableReadyCheck: false });
    return String(await client.call(command, ...args).finally(() => client.disconnect()));
  }
  const sentinel = (...args: (string | number)[]) => call(ports.sentinel, "SENTINEL", ...args);
  const inSync = () =>
    waitFor("the replica", async () => (await call(ports.master, "INFO")).includes("state=online"));
  const seenBySentinel = () =>
    waitFor("the Sentinel to see the replica", async () =>
      /flags,slave,.*master-link-status,ok/.test(await sentinel("REPLICAS", NAME)),
    );
  async function promotion() {
    const isPromoted = async () => (await sentinel("MASTER", NAME)).includes(`,port,${ports.replica},`);
    await waitFor("the failover", isPromoted, 180_000);
    await sentinel("SET", NAME, "down-after-milliseconds", CALM_MS);
    [ports.master, ports.replica] = [ports.replica, ports.master];
  }
  const order = () =>
    waitFor("the Sentinel to take the order", () => sentinel("FAILOVER", NAME).catch(() => false));

  await launchNode(ports.master);
  await launchNode(ports.replica);
  await inSync();
  await launch(
    ports.sentinel,
    [
      user("watcher", PASSWORDS.watcher),
      `sentinel monitor ${NAME} 127.0.0.1 ${ports.master} 1`,
      `sentinel auth-user ${NAME} admin`,
      `sentinel auth-pass ${NAME} ${PASSWORDS.admin}`,
      `sentinel down-after-milliseconds ${NAME} ${CALM_MS}`,
      `sentinel failover-timeout ${NAME} 10000`,
    ],
    ["--sentinel"],
  );

  const urlOf = (host: string) => `${tls ? "rediss" : "redis"}://landfall:${PASSWORDS.landfall}@${host}`;
  return {
    env: {
      LANDFALL_REDIS_URL: urlOf(NAME),
      LANDFALL_REDIS_SENTINEL_ADDRESSES: `127.0.0.1:${ports.sentinel}`,
      LANDFALL_REDIS_SENTINEL_USERNAME: "watcher",
      LANDFALL_REDIS_SENTINEL_PASSWORD: PASSWORDS.watcher,
      LANDFALL_ENCRYPTION_KEY: encryptionKey,
    },
    masterUrl: () => urlOf(`127.0.0.1:${ports.master}`),
    onMaster: (command: string, ...args: (string | number)[]) => call(ports.master, command, ...args),
    seenBySentinel,
    /** From now on, what is written is on the master alone. */
    async cutReplica() {
      await call(ports.master, "ACL", "SETUSER", "replica", "off");
      await call(ports.master, "CLIENT", "KILL", "TYPE", "replica");
    },
    async mendReplica() {
      await call(ports.master, "ACL", "SETUSER", "replica", "on");
      await inSync();
    },
    /** The Sentinel promotes a replica that was cut off long ago only when `ordered` to. */
    async killMaster({ ordered = false } = {}) {
      if (!ordered) await seenBySentinel();
      await running.get(ports.master)?.stop("SIGKILL");
      await (ordered ? order() : sentinel("SET", NAME, "down-after-milliseconds", 2000));
      await promotion();
      await launchNode(ports.replica);
      await inSync();
    },
    /** The old master stays up, and keeps its connections. */
    async leaveMasterBehind() {
      await order();
      await promotion();
    },
    async stop() {
      await Promise.all([...running.values()].map((child) => child.stop("SIGKILL")));
    },
  };
}

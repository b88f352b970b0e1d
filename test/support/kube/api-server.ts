import { generateKeyPairSync, randomUUID } from "node:crypto";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { Agent, request } from "undici";
import { freePort } from "../../../scripts/lib/ports.ts";
import { startProcess } from "../../../scripts/lib/process.ts";
import { groupBin } from "../../../scripts/lib/tools.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { createPki } from "../network/pki.ts";
import type { Scratch } from "../scratch.ts";
import { helm } from "./chart.ts";

/** A real kube-apiserver and etcd. No kubelet runs, so objects are judged and stored, and nothing starts. */
export async function startApiServer(scratch: Scratch) {
  const dir = scratch.path("cluster");
  mkdirSync(dir);
  const file = (name: string, text: string) => {
    writeFileSync(join(dir, name), text, { mode: 0o600 });
    return join(dir, name);
  };
  const start = async (program: string, flags: Record<string, string>) => {
    const args = Object.entries(flags).map(([name, value]) => `--${name}=${value}`);
    const child = startProcess(join(groupBin("cluster"), program), args, { env: {}, cwd: dir });
    return scratch.own(Promise.resolve({ ...child, stop: () => child.stop("SIGKILL") }));
  };
  const pki = createPki(dir);
  const { cert, key } = pki.issue(["127.0.0.1"]);
  const { privateKey } = generateKeyPairSync("ec", { namedCurve: "P-256" });
  const signingKey = file("accounts.key", String(privateKey.export({ type: "sec1", format: "pem" })));
  const token = randomUUID();
  const [port, etcd] = [await freePort(), `http://127.0.0.1:${await freePort()}`];
  const url = `https://127.0.0.1:${port}`;

  await start("etcd", {
    "listen-client-urls": etcd,
    "advertise-client-urls": etcd,
    "listen-peer-urls": `http://127.0.0.1:${await freePort()}`,
    "unsafe-no-fsync": "true",
  });
  const server = await start("kube-apiserver", {
    "etcd-servers": etcd,
    "bind-address": "127.0.0.1",
    "advertise-address": "127.0.0.1",
    "endpoint-reconciler-type": "none",
    "secure-port": String(port),
    "tls-cert-file": file("tls.crt", cert),
    "tls-private-key-file": file("tls.key", key),
    "token-auth-file": file("tokens.csv", `${token},admin,1,system:masters\n`),
    "authorization-mode": "RBAC",
    "service-account-issuer": url,
    "service-account-key-file": signingKey,
    "service-account-signing-key-file": signingKey,
    "service-cluster-ip-range": "10.0.0.0/24",
    // No controller would take its finalizer off a deleted claim, which would then look as if it had been kept.
    "disable-admission-plugins": "StorageObjectInUseProtection",
  });

  const dispatcher = new Agent({ connect: { ca: pki.rootPem } });
  await scratch.own(Promise.resolve({ stop: () => dispatcher.destroy() }));
  async function call(path: string, body?: object) {
    const response = await request(url + path, {
      method: body ? "POST" : "GET",
      headers: { authorization: `Bearer ${token}`, "content-type": "application/json" },
      body: body && JSON.stringify(body),
      dispatcher,
    });
    const text = await response.body.text();
    if (response.statusCode >= 300) throw new Error(`${path} answered ${response.statusCode}: ${text}`);
    return text.startsWith("{") ? JSON.parse(text) : text;
  }
  const isReady = () => {
    if (server.hasExited()) throw new Error(`kube-apiserver exited:\n${server.output()}`);
    return call("/readyz").catch(() => false);
  };
  await waitFor("kube-apiserver to be ready", isReady, 180_000);

  const kubeconfig = file(
    "kubeconfig",
    JSON.stringify({
      clusters: [{ name: "test", cluster: { server: url, "certificate-authority": pki.bundleFile } }],
      users: [{ name: "admin", user: { token } }],
      contexts: [{ name: "test", context: { cluster: "test", user: "admin" } }],
      "current-context": "test",
    }),
  );

  /** A namespace that enforces the `restricted` Pod Security level. */
  async function createNamespace(name: string) {
    const labels = { "pod-security.kubernetes.io/enforce": "restricted" };
    await call("/api/v1/namespaces", { metadata: { name, labels } });
    const inGroup = (group: string, path: string) =>
      `/${group ? `apis/${group}` : "api"}/v1/namespaces/${name}/${path}`;
    await call(inGroup("", "serviceaccounts"), { metadata: { name: "default" } });
    return {
      helm: (args: string[], values?: object) => helm([...args, "--namespace", name], values, kubeconfig),
      get: (path: string, group = "") => call(inGroup(group, path)),
      create: (kind: string, group: string, object: object) => call(inGroup(group, kind), object),
      names: async (kind: string, group = "") =>
        (await call(inGroup(group, kind))).items.map(({ metadata }) => metadata.name),
      admit: ({ metadata, spec }) =>
        call(inGroup("", "pods?dryRun=All&fieldValidation=Strict"), {
          metadata: { ...metadata, name: "trial" },
          spec,
        }),
    };
  }

  /** The real controllers that make the pods of a StatefulSet or Deployment, with the names and labels that they add. */
  const startControllers = () =>
    start("kube-controller-manager", {
      kubeconfig,
      controllers: "statefulset,deployment,replicaset",
      "leader-elect": "false",
      "secure-port": "0",
    });
  return { createNamespace, startControllers };
}

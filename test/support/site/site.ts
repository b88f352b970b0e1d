import { randomBytes } from "node:crypto";
import { startBitbucketForge } from "../forges/bitbucket/forge.ts";
import type { Scratch } from "../scratch.ts";
import { holdClosedPort, OUTSIDE_HOST } from "./addresses.ts";
import { startAzureLogin } from "./azure-login.ts";
import { startAzurite } from "./azurite.ts";
import { startHttpState } from "./http-state.ts";
import { createPki } from "./pki.ts";
import { startProxy } from "./proxy.ts";
import { startRancher } from "./rancher.ts";

/**
 * A company's network on loopback, all of it behind a private CA. Bitbucket and Rancher are reached directly,
 * Azure only through the proxy, and the http backend's server either way.
 */
export async function startSite(scratch: Scratch) {
  const pki = createPki(scratch.path("pki"));
  const tls = pki.issue(["127.0.0.1", OUTSIDE_HOST]);
  const forge = await scratch.own(startBitbucketForge({ tls }));
  const rancher = await scratch.own(startRancher(tls));
  const httpState = await scratch.own(startHttpState(tls));
  const storage = await scratch.own(startAzurite(scratch.path("azurite"), pki));
  const { port: closedPort } = await scratch.own(holdClosedPort());
  const addresses = {
    login: `${OUTSIDE_HOST}:${closedPort}`,
    // No resolver knows this name, and Terraform learns it from the login: without the proxy it never asks.
    storage: `${storage.host}:443`,
    httpState: `${OUTSIDE_HOST}:${httpState.port}`,
  };
  const login = await scratch.own(
    startAzureLogin({ address: addresses.login, storageSuffix: storage.suffix, tls }),
  );
  const routes = {
    [addresses.login]: login.port,
    [addresses.storage]: storage.port,
    [addresses.httpState]: httpState.port,
  };
  // The password has characters that a URL must encode.
  const credentials = { user: "landfall", password: `p@ss/${randomBytes(12).toString("hex")}` };
  const proxy = await scratch.own(startProxy({ routes, credentials }));

  /** What the operator sets, apart from the CA. */
  const env = {
    HTTPS_PROXY: proxy.url,
    NO_PROXY: addresses.httpState,
    ARM_METADATA_HOSTNAME: addresses.login,
    ARM_METADATA_HOST: addresses.login,
    ARM_TENANT_ID: login.tenantId,
    ARM_CLIENT_ID: login.clientId,
    ARM_CLIENT_SECRET: login.clientSecret,
    // Neither the machine's own identity nor its user's may be tried.
    ARM_USE_MSI: "false",
    ARM_USE_CLI: "false",
    TF_VAR_RANCHER_URL: rancher.url,
    TF_VAR_RANCHER_TOKEN: rancher.token,
  };
  const secrets = [login.clientSecret, rancher.token, credentials.password, forge.token];
  return { pki, forge, rancher, httpState, storage, proxy, addresses, closedPort, env, secrets };
}

export type Site = Awaited<ReturnType<typeof startSite>>;

import { randomBytes } from "node:crypto";
import { once } from "node:events";
import { createServer as createTlsServer } from "node:https";
import { connect, createServer } from "node:net";
import express from "express";
import { startBitbucketForge } from "../forges/bitbucket/forge.ts";
import type { Scratch } from "../scratch.ts";
import { startAzureLogin } from "./azure-login.ts";
import { startAzurite } from "./azurite.ts";
import { createPki } from "./pki.ts";
import { startProxy } from "./proxy.ts";
import { startRancher } from "./rancher.ts";
import { serve, type Tls } from "./serve.ts";

/**
 * Stands for a host that is not this one. Connecting to it leads to loopback, with no DNS query, but neither
 * Go nor Landfall counts it as loopback, so they send it to the proxy unless `NO_PROXY` lists it.
 */
const OUTSIDE_HOST = "0.0.0.0";
/** OpenTofu asks this host about any login address. The proxy leads it to the stand-in. */
const ENTRA_HOST = "login.microsoftonline.com";

/**
 * A company's network on loopback, all of it behind a private CA. Bitbucket and Rancher are reached directly,
 * Azure only through the proxy, and the http backend's server either way.
 */
export async function startCompanyNetwork(scratch: Scratch) {
  const pki = createPki(scratch.path("pki"));
  const tls = pki.issue(["127.0.0.1", OUTSIDE_HOST, ENTRA_HOST]);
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
    [`${ENTRA_HOST}:443`]: login.port,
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
  return {
    pki,
    forge,
    rancher,
    httpState,
    storage,
    login,
    routes,
    proxy,
    addresses,
    closedPort,
    env,
    secrets,
  };
}

export type CompanyNetwork = Awaited<ReturnType<typeof startCompanyNetwork>>;

/** A loopback port that refuses connections. It is our end of a connection, so no other server is given it. */
async function holdClosedPort() {
  const peer = await serve(createServer());
  const holder = connect(peer.port, "127.0.0.1");
  await once(holder, "connect");
  return {
    port: Number(holder.localPort),
    async stop() {
      await peer.stop();
      holder.destroy();
    },
  };
}

/** Keeps one state at `/state` for Terraform's http backend. */
async function startHttpState(tls: Tls) {
  let state = "";
  const app = express()
    .get("/state", (_request, response) => {
      response.status(state ? 200 : 404).send(state);
    })
    .post("/state", express.text({ type: "application/json" }), (request, response) => {
      state = request.body;
      response.end();
    });
  return { ...(await serve(createTlsServer(tls, app))), state: () => state };
}

/** Reads a setting from Rancher, and keeps it in the blob named `key`. */
export function rancherProject({ storage }: CompanyNetwork, key: string) {
  return `terraform {
  required_providers {
    rancher2 = { source = "rancher/rancher2" }
  }
  backend "azurerm" {
    storage_account_name = "${storage.account}"
    container_name       = "${storage.container}"
    key                  = "${key}"
    use_azuread_auth     = true
  }
}

variable "RANCHER_URL" {}
variable "RANCHER_TOKEN" {}

provider "rancher2" {
  api_url   = var.RANCHER_URL
  token_key = var.RANCHER_TOKEN
  timeout   = "10s"
}

data "rancher2_setting" "version" {
  name = "server-version"
}

resource "terraform_data" "rancher_version" {
  input = data.rancher2_setting.version.value
}
`;
}

export function httpStateProject({ addresses }: CompanyNetwork, value: string) {
  return `terraform {
  backend "http" {
    address = "https://${addresses.httpState}/state"
  }
}

resource "terraform_data" "value" {
  input = "${value}"
}
`;
}

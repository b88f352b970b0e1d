import { createHash } from "node:crypto";
import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { createMessage, generateKey, sign } from "openpgp";
import { toolsBin } from "../../../scripts/lib/tools.ts";
import { PLATFORM } from "../../../src/worker/terraform/tool.ts";
import { createPki } from "../network/pki.ts";
import { startFileServer } from "./file-server.ts";
import { zipOf } from "./zip.ts";

const HOSTS = { terraform: "registry.terraform.io", opentofu: "registry.opentofu.org" };
const VERSION = "3.3.0";
const BINARY = `terraform-provider-null_v${VERSION}`;

/**
 * Serves the real null provider, as a network mirror or as a registry that signs it.
 * Its CLI config also names a shared cache, as operators' do.
 */
export async function startProviderMirror(
  dir: string,
  distribution: keyof typeof HOSTS = "terraform",
  kind: "mirror" | "registry" = "mirror",
) {
  const address = `${HOSTS[distribution]}/hashicorp/null`;
  const pki = createPki(dir);
  const server = await startFileServer(pki.issue(["127.0.0.1"]));
  const binary = readFileSync(join(toolsBin, "../plugins", address, VERSION, PLATFORM, BINARY));
  const key =
    kind === "registry" &&
    (await generateKey({ userIDs: { name: "Releases" }, type: "rsa", rsaBits: 2048, format: "object" }));
  const versions = new Set<string>();
  const serveJson = (path: string, value: unknown) => server.files.set(path, JSON.stringify(value));

  /** Adds a version, or replaces it. Packages differ by their licence. */
  async function release(version: string, licence: string) {
    const zip = zipOf({ [BINARY]: binary, "LICENSE.txt": licence });
    const url = `${version === VERSION ? "" : `${version}/`}null.zip`;
    const path = `/${address}/${url}`;
    const shasum = sha256(zip).digest("hex");
    versions.add(version);
    server.files.set(path, zip);
    if (key) {
      const [os, arch] = PLATFORM.split("_");
      const filename = `terraform-provider-null_${version}_${PLATFORM}.zip`;
      const sums = `${"1".repeat(64)}  terraform-provider-null_${version}_plan9_386.zip\n${shasum}  ${filename}\n`;
      const message = await createMessage({ binary: Buffer.from(sums) });
      const signature = await sign({
        message,
        signingKeys: key.privateKey,
        detached: true,
        format: "binary",
      });
      server.files.set(`${path}.sums`, sums).set(`${path}.sig`, Buffer.from(signature));
      serveJson("/v1/hashicorp/null/versions", {
        versions: [...versions].map((one) => ({ version: one, platforms: [{ os, arch }] })),
      });
      serveJson(`/v1/hashicorp/null/${version}/download/${os}/${arch}`, {
        os,
        arch,
        filename,
        shasum,
        download_url: server.url + path,
        shasums_url: `${server.url}${path}.sums`,
        shasums_signature_url: `${server.url}${path}.sig`,
        signing_keys: { gpg_public_keys: [{ ascii_armor: key.publicKey.armor() }] },
      });
    } else {
      serveJson(`/${address}/index.json`, {
        versions: Object.fromEntries([...versions].map((one) => [one, {}])),
      });
      serveJson(`/${address}/${version}.json`, { archives: { [PLATFORM]: { url } } });
    }
    const listing = `${sha256(licence).digest("hex")}  LICENSE.txt\n${sha256(binary).digest("hex")}  ${BINARY}\n`;
    return { h1: `h1:${sha256(listing).digest("base64")}`, zh: `zh:${shasum}` };
  }

  const [sharedCache, configFile] = [join(dir, "shared-cache"), join(dir, "terraform.rc")];
  const config = key
    ? `host "${HOSTS[distribution]}" {\n  services = { "providers.v1" = "${server.url}/v1/" }\n}\n`
    : `provider_installation {\n  network_mirror {\n    url = "${server.url}/"\n  }\n}\n`;
  mkdirSync(sharedCache);
  writeFileSync(configFile, `plugin_cache_dir = "${sharedCache}"\n${config}`);
  return {
    ...server,
    ...(await release(VERSION, "A licence")),
    release,
    address,
    config,
    sharedCache,
    binary,
    binaryName: BINARY,
    lockFile: (...hashes: string[]) =>
      `provider "${address}" {\n  version = "${VERSION}"\n  hashes = ${JSON.stringify(hashes)}\n}\n`,
    env: { TF_CLI_CONFIG_FILE: configFile, SSL_CERT_FILE: pki.bundleFile, CHECKPOINT_DISABLE: "1" },
  };
}

function sha256(content: string | Buffer) {
  return createHash("sha256").update(content);
}

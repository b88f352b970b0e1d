import { readdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { groupBin } from "../../scripts/lib/tools.ts";
import { PLATFORM } from "../../src/worker/terraform/tool.ts";
import type { Scratch } from "../../test/support/scratch.ts";
import { startFileServer } from "../../test/support/tools/file-server.ts";
import { zipOf } from "../../test/support/tools/zip.ts";

const ADDRESS = "registry.terraform.io/hashicorp/azurerm";

/** Serves the real azurerm from a network mirror on loopback, in a zip that is compressed as the vendor's is. */
export async function startAzurermMirror(
  scratch: Scratch,
  tls: { cert: string; key: string },
): Promise<{ configFile: string; downloads(): number }> {
  const versions = join(groupBin("azurerm"), "../plugins", ADDRESS);
  const [version = ""] = readdirSync(versions);
  const dir = join(versions, version, PLATFORM);
  const files = Object.fromEntries(readdirSync(dir).map((name) => [name, readFileSync(join(dir, name))]));

  const server = await scratch.own(startFileServer(tls));
  const archives = { [PLATFORM]: { url: "azurerm.zip" } };
  server.files.set(`/${ADDRESS}/index.json`, JSON.stringify({ versions: { [version]: {} } }));
  server.files.set(`/${ADDRESS}/${version}.json`, JSON.stringify({ archives }));
  server.files.set(`/${ADDRESS}/azurerm.zip`, zipOf(files, { deflate: true }));

  const configFile = scratch.path("mirror.rc");
  writeFileSync(
    configFile,
    `provider_installation {\n  network_mirror {\n    url = "${server.url}/"\n  }\n}\n`,
  );
  return { configFile, downloads: server.downloads };
}

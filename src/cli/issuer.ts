import { mkdir, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { keyRulesOf } from "../config/settings/issuer.ts";
import { SETTINGS } from "../config/settings/settings.ts";
import type { Environment, SettingSources } from "../config/settings/sources.ts";
import { sameKey } from "../core/identity/signing-keys.ts";
import { parseJsonOrNull } from "../core/text/json.ts";
import { Masker } from "../core/text/masker.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import { KEYS_PATH, keysSchema } from "../issuer/documents.ts";
import { Issuer } from "../issuer/issuer.ts";
import { openStore } from "../store/store.ts";
import { readTextIfExists } from "../system/files.ts";
import { HttpClient } from "../system/http-client.ts";
import { createLogger } from "../system/logger.ts";
import { Proxies } from "../system/proxies.ts";
import { Trust } from "../system/trust.ts";
import { withServerRedis } from "./server-store.ts";

/** Runs a command of `landfall issuer`, and prints what it returns. */
export async function withIssuer(
  sources: SettingSources,
  env: Environment,
  command: (issuer: Issuer) => Promise<string>,
): Promise<void> {
  const settings = sources.read(SETTINGS);
  const rules = keyRulesOf(settings);
  if (!rules) throw new UserError("--token-issuer-url is not set. Give this command the server's settings.");
  const http = new HttpClient(new Trust(settings.caBundle, env), new Proxies(env));
  await withServerRedis(settings, http.trust, async (address, ring) => {
    const store = await openStore(address, ring, createLogger("silent", new Masker([])));
    console.log(await command(new Issuer(rules, store, http)).finally(() => store.close()));
  });
}

export async function exportDocuments(issuer: Issuer, dir: string): Promise<string> {
  const lines: string[] = [];
  for (const [path, document] of Object.entries(await issuer.documents())) {
    const file = join(dir, path);
    try {
      await mkdir(dirname(file), { recursive: true });
      await writeFile(file, `${JSON.stringify(document, null, 2)}\n`);
    } catch (error) {
      throw new UserError(`${file} cannot be written (${errorMessage(error)}). Name another directory.`);
    }
    lines.push(`Publish ${file} as ${issuer.rules.issuer}${path}`);
  }
  return lines.join("\n");
}

export async function rotate(issuer: Issuer, revokes: boolean): Promise<string> {
  await issuer.rotate(revokes);
  return revokes
    ? "Made a new key, and deleted the others. No run gets a token until you export and publish it, and clouds trust the old keys until then."
    : "Made a new key. The old one stays in use until you export and publish it.";
}

/** Only the keys of that export count, since another may have been made since. */
export async function confirm(issuer: Issuer, dir: string): Promise<string> {
  const file = join(dir, KEYS_PATH);
  const exported =
    keysSchema.safeParse(parseJsonOrNull((await readTextIfExists(file)) ?? "")).data?.keys ?? [];
  const keys = (await issuer.markPublished(exported)).filter((key) =>
    exported.some((one) => sameKey(one, key)),
  );
  if (keys.length === 0)
    throw new UserError(
      `${file} has none of Landfall's keys. Name the directory of the export that you published.`,
    );
  return `These keys count as published: ${keys.map(({ kid }) => kid).join(", ")}`;
}

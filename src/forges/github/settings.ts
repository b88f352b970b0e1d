import { createPrivateKey } from "node:crypto";
import { readFile } from "node:fs/promises";
import { decode } from "../../config/common/decode.ts";
import {
  commaList,
  flagName,
  hostOrUrl,
  optionalText,
  type SettingsOf,
  type SettingsTable,
  secret,
  secretFile,
  userName,
  wholeNumber,
} from "../../config/settings/setting.ts";
import type { SettingSources } from "../../config/settings/sources.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import { ForgeError } from "../api.ts";
import { checkAccount, type ForgeContext } from "../forge.ts";
import { endpointsAt } from "./client.ts";
import { appIdentity, type Identity, tokenIdentity } from "./identity.ts";

const id = wholeNumber(0, Number.MAX_SAFE_INTEGER);

export const settings = {
  ghHostname: {
    help: "Host name or URL of GitHub: github.com, NAME.ghe.com or a GitHub Enterprise Server",
    schema: hostOrUrl,
    default: "github.com",
  },
  ghUser: { help: "The GitHub account that Landfall acts as", schema: userName },
  ghToken: secret("That account's access token"),
  ghTokenFile: secretFile("A file that holds the token, and is read at every use"),
  ghAppId: { help: "The id of the GitHub App that Landfall acts as; 0 for none", schema: id, default: "0" },
  ghAppKey: secret("The App's private key, as PEM text"),
  ghAppKeyFile: secretFile("A file that holds the App's private key"),
  ghAppInstallationId: {
    help: "The only installation of the App to use; 0 finds each repository's own",
    schema: id,
    default: "0",
  },
  ghAppSlug: { help: "The App's name as it is in its URL", schema: optionalText },
  ghWebhookSecret: secret("The secret of GitHub's webhook"),
  ghTeamAllowlist: {
    help: "Which GitHub teams may give which commands, as team:command pairs with commas between",
    schema: commaList
      .refine(
        (rules) => rules.every((rule) => /^[^:]+:[^:]+$/.test(rule)),
        "must be a list of team:command pairs, such as platform:apply,*:plan.",
      )
      .optional(),
  },
} satisfies SettingsTable;

type Given = SettingsOf<typeof settings>;

/** Null if neither an account nor an App is set. */
export function chooseIdentity(given: Given, context: ForgeContext): Identity | null {
  const isApp = given.ghAppId || given.ghAppKey || given.ghAppKeyFile;
  return isApp ? asApp(given, context) : asAccount(given, context);
}

function asAccount(given: Given, { sources, http, allowUnsigned }: ForgeContext): Identity | null {
  const { ghUser: user, ghTokenFile: file, ghWebhookSecret: webhookSecret } = given;
  const token = textOrFile(sources, given, "ghToken");
  const account = checkAccount("gh", { user, token, webhookSecret }, allowUnsigned);
  if (!account) return null;
  const current = async (): Promise<string> => (file ? readToken(file) : account.token);
  return tokenIdentity(http, endpointsAt(given.ghHostname), account.user, current);
}

function asApp(given: Given, { sources, http, allowUnsigned }: ForgeContext): Identity {
  if (given.ghToken || given.ghTokenFile) {
    throw new UserError("Both a GitHub App and a GitHub token are set. Keep one of them.");
  }
  if (!given.ghAppId) throw new UserError("--gh-app-id is not set. Give it the id on the App's page.");
  const pem = textOrFile(sources, given, "ghAppKey");
  if (!pem) throw new UserError("The GitHub App has no key. Set --gh-app-key-file or --gh-app-key.");
  if (!given.ghWebhookSecret && !allowUnsigned) {
    throw new UserError(
      "--gh-webhook-secret is not set. Give it the App's webhook secret, or pass --allow-unsigned-webhooks.",
    );
  }
  return appIdentity(http, endpointsAt(given.ghHostname), {
    id: given.ghAppId,
    privateKey: checkKey(pem),
    slug: given.ghAppSlug,
    installationId: given.ghAppInstallationId || null,
  });
}

function textOrFile(sources: SettingSources, given: Given, key: "ghToken" | "ghAppKey"): string | undefined {
  const [flag, text, file] = [`--${flagName(key)}`, given[key], given[`${key}File`]];
  if (!file) return text;
  if (text) throw new UserError(`Both ${flag} and ${flag}-file are set. Keep one of them.`);
  const content = decode(sources.file(`${key}File`, file)).trim();
  if (!content) throw new UserError(`${flag}-file names an empty file. Check the path.`);
  return content;
}

function checkKey(pem: string): string {
  const advice = "The GitHub App's key is not an RSA private key. Give the whole .pem file that GitHub made.";
  try {
    // A key in a variable often has its line breaks spelled out.
    const key = createPrivateKey(pem.replaceAll("\\n", "\n"));
    if (key.asymmetricKeyType === "rsa") return key.export({ type: "pkcs8", format: "pem" }).toString();
  } catch (cause) {
    throw new UserError(advice, { cause });
  }
  throw new UserError(advice);
}

/** A failure counts as an outage, since whatever renews the file may be halfway through. */
async function readToken(file: string): Promise<string> {
  const text = await readFile(file).then(decode, (error: unknown) => {
    throw new ForgeError(`--gh-token-file cannot be read: ${errorMessage(error)}`);
  });
  if (!/^[\x21-\x7e]+$/.test(text.trim())) throw new ForgeError("--gh-token-file holds no token");
  return text.trim();
}

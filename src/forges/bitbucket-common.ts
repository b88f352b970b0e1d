// What Bitbucket Cloud and Data Center have in common. Their APIs differ in all else.

import type { IncomingHttpHeaders } from "node:http";
import { baseUrl, type SettingsTable, secret, userName } from "../config/settings/setting.ts";
import { type Account, checkAccount, type ForgeContext } from "./forge.ts";

const CLOUD_URL = "https://api.bitbucket.org";

export const BUILD_STATES = { pending: "INPROGRESS", success: "SUCCESSFUL", failure: "FAILED" };

type Edition = "cloud" | "data-center";

/** The two Bitbuckets share these, as in Atlantis. The base URL says which of them is meant. */
export const BITBUCKET_SETTINGS = {
  bitbucketBaseUrl: {
    help: "URL of Bitbucket Data Center, with its context path; the default means Bitbucket Cloud",
    schema: baseUrl,
    default: CLOUD_URL,
  },
  bitbucketUser: { help: "The Bitbucket account that Landfall acts as", schema: userName },
  bitbucketToken: secret("That account's access token"),
  bitbucketWebhookSecret: secret("The secret of Bitbucket's webhook"),
} satisfies SettingsTable;

/** Null unless the settings are for this edition of Bitbucket. */
export function bitbucketAccount(
  { sources, allowUnsigned }: ForgeContext,
  edition: Edition,
): { account: Account; baseUrl: string } | null {
  const given = sources.read(BITBUCKET_SETTINGS);
  if ((given.bitbucketBaseUrl === CLOUD_URL) !== (edition === "cloud")) return null;
  const { bitbucketUser: user, bitbucketToken: token, bitbucketWebhookSecret: webhookSecret } = given;
  const account = checkAccount("bitbucket", { user, token, webhookSecret }, allowUnsigned);
  return account && { account, baseUrl: given.bitbucketBaseUrl };
}

/** Both send X-Event-Key, and only Cloud sends X-Request-UUID. Null for another forge's webhook. */
export function webhookEdition(headers: IncomingHttpHeaders): Edition | null {
  if (!("x-event-key" in headers)) return null;
  return "x-request-uuid" in headers ? "cloud" : "data-center";
}

/** The names of the `needed` pull request events that a webhook does not send. */
export function missingEvents(needed: Record<string, string>, sent: string[]): string[] {
  return Object.entries(needed).flatMap(([event, name]) =>
    sent.includes(event) ? [] : `Pull request: ${name}`,
  );
}

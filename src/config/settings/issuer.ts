import type { KeyRules } from "../../core/identity/signing-keys.ts";
import { baseUrl, type SettingsOf, type SettingsTable, wholeNumber } from "./setting.ts";
import { issuerUrl } from "./web.ts";

/** Landfall as the issuer of its runs' tokens. */
export const ISSUER_SETTINGS = {
  tokenIssuerUrl: {
    help: "The public address at which clouds find Landfall's signing keys. `oidc` in a credential set needs it",
    schema: issuerUrl
      .transform((url): unknown => url)
      .pipe(baseUrl)
      .optional(),
  },
  tokenKeyDays: {
    help: "The age at which a signing key gets a successor; 0 for never",
    schema: wholeNumber(0, 3_650),
    default: "90",
  },
  tokenKeyDelay: {
    help: "Seconds for which a new signing key is published before it takes over",
    schema: wholeNumber(0, 7 * 24 * 60 * 60),
    default: "86400",
  },
} as const satisfies SettingsTable;

/** Null if Landfall issues no tokens. */
export function keyRulesOf(settings: SettingsOf<typeof ISSUER_SETTINGS>): KeyRules | null {
  const { tokenIssuerUrl: issuer, tokenKeyDays: rotationDays, tokenKeyDelay } = settings;
  return issuer === undefined ? null : { issuer, rotationDays, delayMs: tokenKeyDelay * 1000 };
}

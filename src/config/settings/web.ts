import { z } from "zod";
import {
  commaList,
  forWorkers,
  optionalText,
  reloadable,
  type SettingsOf,
  type SettingsTable,
  secret,
  toggle,
} from "./setting.ts";

export const issuerUrl: z.ZodType<string> = z.string().refine((text) => {
  const url = URL.canParse(text) ? new URL(text) : null;
  return (
    url?.protocol === "https:" ||
    (url?.protocol === "http:" && /^(localhost|127\.0\.0\.1|\[::1\])$/.test(url.hostname))
  );
}, "must be an https:// URL, such as https://login.example.com/realms/staff.");

/** The dashboard, its sign-in, and the API. */
export const WEB_SETTINGS = reloadable({
  ...forWorkers({
    webBasicAuth: toggle(false, "Ask for --web-username and --web-password on the dashboard and the metrics"),
    webUsername: {
      help: "The user name for --web-basic-auth, and for the generated password",
      schema: z.string().regex(/^[^:]+$/, "cannot hold a colon."),
      default: "atlantis",
    },
    webPassword: secret(
      "The password for --web-basic-auth. With no sign-in configured, `landfall password` prints a generated one",
    ),
  }),
  webPublic: toggle(
    false,
    "Show the locks to anyone. With no sign-in configured, also the metrics, and a run to whoever has its link",
  ),
  metricsPublic: toggle(false, "Serve the server's metrics without a sign-in"),
  oidcIssuerUrl: { help: "Turns on sign-in with this OpenID provider", schema: issuerUrl.optional() },
  oidcClientId: { help: "Landfall's client id at the OpenID provider", schema: optionalText },
  oidcClientSecret: secret("Landfall's client secret at the OpenID provider; none for a public client"),
  oidcScopes: {
    help: "Scopes to ask for besides openid, comma-separated",
    schema: commaList,
    default: "profile,email",
  },
  oidcGroupsClaim: { help: "The claim that lists a person's groups", schema: z.string(), default: "groups" },
  oidcViewerGroups: {
    help: "Groups that may read the dashboard, comma-separated; * is everyone who signs in",
    schema: commaList.default([]),
  },
  oidcOperatorGroups: {
    help: "Groups that may also unlock, cancel and stop applies, comma-separated",
    schema: commaList.default([]),
  },

  apiSecret: secret("Turns the API on. Callers send it as X-Atlantis-Token"),
  enableDriftDetection: toggle(
    false,
    "Serve /api/drift/detect and /api/drift/status. A drift schedule works without it",
  ),
} as const satisfies SettingsTable);

/** With no sign-in configured, the dashboard asks for a password that Landfall generates. */
export function usesGeneratedPassword({
  webBasicAuth,
  oidcIssuerUrl,
}: Pick<SettingsOf<typeof WEB_SETTINGS>, "webBasicAuth" | "oidcIssuerUrl">): boolean {
  return !webBasicAuth && !oidcIssuerUrl;
}

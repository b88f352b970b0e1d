import { z } from "zod";
import { type SettingsTable, toggle } from "./setting.ts";

/** The dashboard, its sign-in, and the metrics. */
export const WEB_SETTINGS = {
  webBasicAuth: {
    ...toggle(false, "Ask for --web-username and --web-password on the dashboard and the metrics"),
    worker: true,
  },
  webUsername: {
    help: "The user name for --web-basic-auth",
    schema: z.string().regex(/^[^:]+$/, "cannot hold a colon."),
    default: "atlantis",
    worker: true,
  },
  webPassword: {
    help: "The password for --web-basic-auth; there is no default",
    schema: z
      .string()
      .refine((text) => text !== "atlantis", "is Atlantis's default, which everyone knows. Choose another.")
      .optional(),
    secret: true,
    worker: true,
  },
  statsNamespace: {
    help: "What the name of every metric starts with",
    schema: z
      .string()
      .regex(/^[a-z_][\w.-]*$/i, "must start with a letter, and hold only letters, digits, _, . and -.")
      .transform((name) => name.replace(/[.-]/g, "_")),
    default: "atlantis",
    worker: true,
  },
} as const satisfies SettingsTable;

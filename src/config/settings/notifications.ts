import { z } from "zod";
import { parseJsonOrNull } from "../../core/text/json.ts";
import { compileRegex } from "../../core/text/regex.ts";
import { section } from "../common/yaml-file.ts";
import { baseUrl, reloadable, type SettingsTable, secret } from "./setting.ts";

/** The HTTP client sets these, or refuses them. */
const RESERVED_HEADERS = /^(content-length|transfer-encoding|connection|keep-alive|upgrade|expect)$/i;
const CREDENTIAL_HEADERS = /auth|token|key|secret|password|signature|cookie/i;

const headerName = z
  .string()
  .regex(/^[\w!#$%&'*+.^`|~-]+$/)
  .refine((name) => !RESERVED_HEADERS.test(name));
const headerValue = z
  .string()
  .trim()
  .regex(/^[\t -~\x80-\xff]*$/);
const headerMap = z.record(
  headerName,
  z.union([headerValue.transform((one) => [one]), z.array(headerValue)]),
);

/** Null if the text is not a set of headers that can be sent. */
function parseHeaders(json: string): Record<string, string[]> | null {
  return headerMap.safeParse(parseJsonOrNull(json)).data ?? null;
}

/** Only credential headers count as secrets. If a value such as `prod` did, runs would lose every variable that holds it. */
function credentialsIn(json: string): string[] {
  return Object.entries(parseHeaders(json) ?? {})
    .flatMap(([name, values]) => (CREDENTIAL_HEADERS.test(name) ? values : []))
    .map((value) => value.replace(/^(bearer|basic|token) +/i, ""))
    .filter(Boolean);
}

export const NOTIFICATION_SETTINGS = reloadable({
  slackToken: secret("A bot token with chat:write, for `webhooks` of kind slack"),
  slackApiUrl: { help: "Where Slack's Web API is", schema: baseUrl, default: "https://slack.com/api" },
  webhookHttpHeaders: {
    help: "Headers for `webhooks` of kind http, as JSON: each name to a string or a list",
    schema: z
      .string()
      .default("{}")
      .transform(parseHeaders)
      .pipe(
        z.record(
          z.string(),
          z.array(z.string()),
          'must be JSON such as {"Authorization": "Bearer abc", "X-Team": ["a", "b"]}, with headers that a request may set.',
        ),
      ),
    secret: true,
    secretParts: credentialsIn,
  },
} as const satisfies SettingsTable);

const regex = z
  .string()
  .default("")
  .transform((source, context) => {
    const compiled = compileRegex(source);
    if (typeof compiled !== "string") return (text: string): boolean => compiled.matcher(text).find();
    context.addIssue(`is not a valid regular expression: ${compiled}.`);
    return z.NEVER;
  });

/** One entry of `webhooks` in the --config file. */
export const receiver = section({
  event: z.enum(["apply", "drift", "mismatch"]),
  kind: z.enum(["slack", "http"]),
  channel: z.string().trim().optional(),
  url: z
    .string()
    .trim()
    .refine((url) => /^https?:\/\//i.test(url) && URL.canParse(url), "must be an http:// or https:// URL.")
    .optional(),
  "workspace-regex": regex,
  "branch-regex": regex,
}).transform((entry, context) => {
  const { event, kind, channel, url } = entry;
  const filters = { event, wantsWorkspace: entry["workspace-regex"], wantsBranch: entry["branch-regex"] };
  if (kind === "slack" && channel) return { ...filters, destination: { kind, channel } };
  if (kind === "http" && url) return { ...filters, destination: { kind, url } };
  context.addIssue(`needs a ${kind === "slack" ? "channel" : "url"}, since its kind is ${kind}.`);
  return z.NEVER;
});

export type Receiver = z.output<typeof receiver>;
export type Destination = Receiver["destination"];

/** A Slack channel that hears of applies hears of mismatches too. A program expects only the JSON it asked for. */
export function receives({ event, destination }: Receiver, announced: Receiver["event"]): boolean {
  return (
    event === announced || (announced === "mismatch" && event === "apply" && destination.kind === "slack")
  );
}

/** Whether anyone is notified of applies or of mismatches. */
export function notifiesAnyone(receivers: readonly Receiver[]): boolean {
  return receivers.some((one) => receives(one, "apply") || receives(one, "mismatch"));
}

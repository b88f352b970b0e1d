import type { ConfiguredWebhook } from "../forges/forge.ts";
import { combine, type Finding } from "./check.ts";

interface Expected {
  /** `--atlantis-url`. */
  serverUrl: string | undefined;
  allowUnsigned: boolean;
}

type Hook = Omit<ConfiguredWebhook, "url"> & { url: URL };

/** As the server's router matches it. */
const EVENTS_PATH = /\/events\/?$/i;

/**
 * Checks a repository's webhooks. A URL may hold a secret in any part but its origin, so a path is shown only if it is
 * Landfall's own.
 */
export function checkWebhooks(
  { webhooks, unknown }: { webhooks: ConfiguredWebhook[]; unknown: string | null },
  { serverUrl, allowUnsigned }: Expected,
): Finding {
  const wanted = serverUrl === undefined ? null : new URL(`${serverUrl}/events`);
  const address = wanted?.href ?? "Landfall's /events";
  const hooks = webhooks.flatMap((hook) =>
    URL.canParse(hook.url) ? { ...hook, url: new URL(hook.url) } : [],
  );
  const ours = hooks.filter(({ url }) =>
    wanted ? differences(url, wanted).length === 0 : EVENTS_PATH.test(url.pathname),
  );
  const near = hooks.filter((hook) => wanted && !ours.includes(hook) && isNear(hook.url, wanted));
  const findings: Finding[] = [];

  if (ours.length > 0) {
    findings.push(...checkOwn(ours, address, allowUnsigned));
    findings.push(...near.filter(({ isActive }) => isActive).map(mayRepeat));
  } else if (wanted && near.length > 0) {
    findings.push(...near.map((hook) => nearMiss(hook, wanted)));
  } else {
    const origins = [...new Set(hooks.map(({ url }) => url.origin))].join(", ");
    findings.push({
      status: unknown ? "warning" : "failed",
      detail: `No webhook ${unknown ? "that the token can see " : ""}goes to ${address}.${origins && ` Others go to ${origins}.`}`,
      fix: `${unknown ? "If there is none, add" : "Add"} a webhook for ${address}, with the server's webhook secret and the pull request and comment events.`,
    });
  }
  if (!wanted) {
    const detail = "--atlantis-url is not set, so only the path of each webhook was checked.";
    findings.push({ status: "warning", detail, fix: "Set --atlantis-url." });
  }
  if (unknown) {
    const fix =
      "To check those, look in the forge's settings, or run this once with an administrator's token.";
    findings.push({ status: "warning", detail: unknown, fix });
  }
  return combine(findings);
}

function checkOwn(hooks: Hook[], address: string, allowUnsigned: boolean): Finding[] {
  const active = hooks.filter(({ isActive }) => isActive);
  const checked = active.length > 0 ? active : hooks;
  const findings: Finding[] = [
    active.length > 0
      ? { status: "ok", detail: `An active webhook goes to ${address}.` }
      : { status: "failed", detail: `The webhook to ${address} is not active.`, fix: "Make it active." },
  ];
  if (active.length > 1) {
    const detail = `${active.length} active webhooks go there, so Landfall may get each event more than once.`;
    findings.push({ status: "warning", detail, fix: "Keep one that has all the events." });
  }
  const missing = [...new Set(checked.flatMap(({ missingEvents }) => missingEvents))];
  // Several webhooks may share the events between them.
  const unsent = missing.filter((event) =>
    checked.every(({ missingEvents }) => missingEvents.includes(event)),
  );
  if (unsent.length > 0) {
    const detail = `It does not send: ${unsent.join(", ")}.`;
    findings.push({ status: "failed", detail, fix: "Turn those events on in the webhook's settings." });
  }
  if (checked.some(({ hasSecret }) => hasSecret === false)) {
    const fix = "Give it the server's webhook secret.";
    findings.push({ status: allowUnsigned ? "warning" : "failed", detail: "It has no secret.", fix });
  } else if (checked.some(({ hasSecret }) => hasSecret === null)) {
    const fix =
      "Look at the dashboard's Webhooks page, which shows a wrong signature if the secret is missing or wrong.";
    findings.push({ status: "warning", detail: "The forge does not say whether it has a secret.", fix });
  }
  return findings;
}

function nearMiss({ url, isActive, missingEvents }: Hook, wanted: URL): Finding {
  const faults = [
    ...differences(url, wanted),
    ...(isActive ? [] : ["it is not active"]),
    ...(missingEvents.length > 0 ? [`it does not send ${missingEvents.join(", ")}`] : []),
  ];
  const unless = url.origin === wanted.origin ? "" : ", unless its own address also leads to this server";
  return {
    status: "failed",
    detail: `A webhook to ${url.origin} misses ${wanted.href}: ${faults.join("; ")}.`,
    fix: `Set the webhook's URL to ${wanted.href}${unless}.`,
  };
}

function mayRepeat({ url }: Hook): Finding {
  return {
    status: "warning",
    detail: `Another active webhook, to ${url.origin}, looks as if it is meant for Landfall or Atlantis.`,
    fix: "Remove that one if it leads to this server, or to another that plans the same projects.",
  };
}

/** Whether it was probably meant for Landfall. Another service may share the host, on a port of its own. */
function isNear(url: URL, wanted: URL): boolean {
  if (url.host === wanted.host || EVENTS_PATH.test(url.pathname)) return true;
  return url.hostname === wanted.hostname && url.pathname === "/";
}

function differences(url: URL, wanted: URL): string[] {
  const found: string[] = [];
  if (url.protocol !== wanted.protocol)
    found.push(`its scheme is ${url.protocol.slice(0, -1)}, not ${wanted.protocol.slice(0, -1)}`);
  if (url.hostname !== wanted.hostname) found.push(`its host is ${url.hostname}, not ${wanted.hostname}`);
  // Two default ports differ only by their scheme.
  if (url.port !== wanted.port && portOf(url) !== portOf(wanted))
    found.push(`its port is ${portOf(url)}, not ${portOf(wanted)}`);
  if (url.pathname.replace(EVENTS_PATH, "/events") === wanted.pathname) return found;
  const base = wanted.pathname.replace(EVENTS_PATH, "");
  const isLandfalls = url.origin === wanted.origin && url.pathname.startsWith(`${base}/`);
  const isShown = isLandfalls || ["/", "/events", base].includes(url.pathname);
  return [...found, `its path is ${isShown ? `${url.pathname}, ` : ""}not ${wanted.pathname}`];
}

function portOf({ port, protocol }: URL): string {
  return port || (protocol === "https:" ? "443" : "80");
}

import { groupBy } from "../../core/group-by.ts";
import { maySee, type Page, type Rendered, type View } from "../page.ts";
import { ago } from "./format.ts";
import { type Html, html, type Insertion } from "./html.ts";
import { action, href, live } from "./parts.ts";

/** The frame of every page that is behind the sign-in. */
export function layout(view: View, pages: readonly Page[], tab: string | null, page: Rendered): string {
  const tabs = pages
    .filter((one) => maySee(view.user, one) && pages.find((other) => other.tab === one.tab) === one)
    .map(
      (one) =>
        html`<a href="${href(view, one.path)}" aria-current="${one.tab === tab ? "page" : "false"}">${one.tab}</a>`,
    );
  return frame(view.base, "/static", html`<nav aria-label="Main">${tabs}</nav>${account(view)}`, {
    title: page.title,
    content: html`<p id="offline" class="banner warn" role="status" hidden>This page has stopped updating: the server cannot answer, or you are signed out. <a href="">Reload</a></p>
${live("reload-failures", reloadBanners(view))}${live("apply-stop", applyBanner(view))}${page.content}`,
  });
}

/** For someone who is not signed in. */
export function bareLayout(base: string, page: Rendered): string {
  return frame(base, "/auth/static", "", page);
}

function frame(base: string, folder: string, header: Insertion, { title, content }: Rendered): string {
  const assets = base + folder;
  return html`<!doctype html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>${title} · Landfall</title>
<link rel="icon" href="${assets}/icon.svg">
<link rel="stylesheet" href="${assets}/landfall.css">
<script type="module" src="${assets}/live.js"></script>
</head>
<body>
<a class="skip" href="#main">Skip to content</a>
<header><div><a class="brand" href="${base}/"><img src="${assets}/icon.svg" alt="" width="24" height="24">Landfall</a>${header}</div></header>
<main id="main">${content}</main>
</body>
</html>`.text;
}

function account(view: View): Html {
  const { name, role, hasSession } = view.user;
  if (role === "guest")
    return html`<div class="account"><span class="tag">read-only</span><a class="button" href="${href(view, "/sign-in")}">Sign in</a></div>`;
  const signOut = hasSession
    ? action(view, href(view, "/auth/sign-out"), html`<button>Sign out</button>`)
    : "";
  return html`<div class="account"><span class="name">${name}</span><span class="tag">${role}</span>${signOut}</div>`;
}

/** One for each cause, since all servers usually have the same files. */
function reloadBanners({ reloadFailures, now }: View): Insertion {
  return [...groupBy(reloadFailures, ({ reason }) => reason)].map(([reason, failures]) => {
    const servers = failures.map(({ server }) => server).join(", ");
    const since = Math.min(...failures.map((failure) => failure.since));
    return html`<div class="banner warn"><p><strong>The config could not be reloaded, so the old one is in use.</strong> ${servers}, ${ago(since, now)}: ${reason}</p></div>`;
  });
}

function applyBanner(view: View): Insertion {
  if (!view.applyLock) return "";
  const { user, reason, since } = view.applyLock;
  const resume =
    view.user.role === "operator"
      ? action(view, href(view, "/apply/unlock"), html`<button>Allow applies</button>`)
      : "";
  return html`<div class="banner warn"><p><strong>Applies are stopped.</strong> ${user}, ${ago(since, view.now)}${reason && `: ${reason}`}</p>${resume}</div>`;
}

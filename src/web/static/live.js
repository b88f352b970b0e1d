import { followLog } from "./log.js";

const REFRESH_MS = 3000;

/** A page may name a lighter address to refresh from, or none once it can no longer change. */
let source = document.querySelector("[data-refresh]")?.dataset.refresh ?? location.href;
const regions = [...document.querySelectorAll("[data-live]")];
/** Each region's HTML as the server sent it, so that opening or closing a <details> does not count as a change. */
const sent = new Map(regions.map((region) => [region, region.innerHTML]));

/** Browsers break a line at no slash, dot or underscore, and would cut a long name inside a word instead. */
function allowBreaks(root) {
  const walker = document.createTreeWalker(root, NodeFilter.SHOW_TEXT);
  const texts = [];
  while (walker.nextNode()) texts.push(walker.currentNode);
  for (const text of texts) {
    if (!/\S{16}/.test(text.data) || text.parentElement.closest("pre, option, .whole")) continue;
    // A slash is the best place, so the others count only in a long piece.
    const parts = text.data
      .split(/(?<=\/)/)
      .flatMap((part) => (/\S{20}/.test(part) ? part.split(/(?<=[._:@|])/) : part));
    text.replaceWith(...parts.flatMap((part) => [document.createElement("wbr"), part]).slice(1));
  }
}

async function refresh() {
  if (!source) return;
  const response = await fetch(source, { signal: AbortSignal.timeout(10_000) }).catch(() => null);
  // What the page shows is gone, as when a lock is freed. A proxy's own 404 is no JSON.
  if (response?.status === 404 && response.headers.get("content-type")?.includes("json"))
    return location.reload();
  const text = response?.ok ? await response.text().catch(() => null) : null;
  document.getElementById("offline").hidden = text !== null;
  if (text === null) return;
  const page = new DOMParser().parseFromString(text, "text/html");
  let isBehind = false;
  for (const region of regions) {
    const fresh = page.getElementById(region.id);
    if (!fresh || fresh.innerHTML === sent.get(region)) continue;
    if (isSelected(region) || isConfirming(region, fresh)) isBehind = true;
    else replace(region, fresh);
  }
  if (!isBehind && page.querySelector("[data-refresh]")?.dataset.refresh === "") source = "";
}

function isSelected(region) {
  const selection = getSelection();
  return !selection.isCollapsed && selection.containsNode(region, true);
}

/** What someone is about to confirm must not change under them. It goes only when it can no longer be done. */
function isConfirming(region, fresh) {
  return region.querySelector(".ask[open]") !== null && fresh.querySelector(".ask") !== null;
}

/** Keeps lists open or closed as they were, and keyboard focus on the same control, even if it has moved. */
function replace(region, fresh) {
  const focused = document.activeElement;
  const place = controlsLike(focused, region).indexOf(focused);
  sent.set(region, fresh.innerHTML);
  const [lists, freshLists] = [region, fresh].map((one) => one.querySelectorAll("details"));
  if (lists.length === freshLists.length)
    for (const [at, { open }] of lists.entries()) freshLists[at].open = open;
  allowBreaks(fresh);
  region.replaceChildren(...fresh.childNodes);
  if (place >= 0) controlsLike(focused, region)[place]?.focus({ preventScroll: true });
}

/** A link is known by its address, since its text may hold a time. */
function controlsLike(control, region) {
  const identity = (one) => one.href ?? one.outerHTML;
  return [...region.querySelectorAll("a, button, summary")].filter(
    (one) => one.tagName === control?.tagName && identity(one) === identity(control),
  );
}

async function keepFresh() {
  if (!document.hidden) await refresh();
  setTimeout(keepFresh, REFRESH_MS);
}

allowBreaks(document.querySelector("main"));
setTimeout(keepFresh, REFRESH_MS);
document.addEventListener("visibilitychange", () => document.hidden || refresh());

const log = document.getElementById("log");
if (log) followLog(log, refresh);

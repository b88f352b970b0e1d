import { html, type Insertion } from "./html.ts";

/** Below the first rows of a longer list. */
export function showAll(shown: number, total: number, url: string): Insertion {
  if (shown >= total) return "";
  return html`<p><small>These are the first ${shown}. <a href="${url}">Show all ${total.toLocaleString("en")}</a></small></p>`;
}

/** Says which part of a list a page shows. Empty if it shows all. */
export function rangeText(
  noun: string,
  { offset, limit }: { offset: number; limit: number },
  total: number,
): Insertion {
  if (offset === 0 && total <= limit) return "";
  const [first, last, all] = [offset + 1, Math.min(total, offset + limit), total].map((n) =>
    n.toLocaleString("en"),
  );
  const text = offset < total ? `${noun} ${first} to ${last} of ${all}` : `${noun}: the list ends at ${all}`;
  return html`<p class="muted">${text}</p>`;
}

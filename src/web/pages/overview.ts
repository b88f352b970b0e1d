import { findAttention } from "../attention.ts";
import type { Page, View } from "../page.ts";
import { html, type Insertion } from "../view/html.ts";
import { action, confirmButton, href, live } from "../view/parts.ts";
import { attentionSummary } from "./attention.ts";
import { lockList } from "./locks.ts";

/** From 1 to 500 characters, without the spaces around them. `maxlength` would cut a pasted text silently. */
const REASON = String.raw`\s*\S(.{0,498}\S)?\s*`;

/** What needs attention, above the locks. Its JSON has only the locks, and so has a guest's page. */
export const overviewPage: Page = {
  ...lockList,
  async open(store, input, rules, user) {
    const locks = await lockList.open(store, input, rules, user);
    // Whoever searches or pages wants the locks at the top.
    const isBrowsing = ["q", "offset"].some((name) => name in input);
    return {
      data: locks.data,
      async render(view) {
        const { content } = await locks.render(view);
        const stop = live("stop-applies", stopAppliesForm(view));
        if (user.role === "guest" || isBrowsing)
          return { title: "Locks", content: html`<div class="title"><h1>Locks</h1>${stop}</div>${content}` };
        const items = await findAttention(store, rules.rulesFor.pools);
        return {
          title: "Overview",
          content: html`<div class="title"><h1>Overview</h1>${stop}</div>
<div class="title section-title"><h2>Needs attention</h2><a class="on-phone" href="#lock-list">Go to the locks</a></div>
${live("attention", attentionSummary(items, view))}
<h2 id="lock-list">Locks</h2>${content}`,
        };
      },
    };
  },
};

function stopAppliesForm(view: View): Insertion {
  if (view.user.role !== "operator" || !view.hasApplyLock || view.applyLock) return "";
  return confirmButton(
    "Stop all applies…",
    action(
      view,
      href(view, "/apply/lock"),
      html`<p>No apply, import or state rm will start in any repository. Those under way finish.</p>
<label>Reason, shown to whoever tries<small>Required. Up to 500 characters.</small>
<input name="reason" required pattern="${REASON}" title="1 to 500 characters, and not only spaces"></label>
<button class="danger">Stop applies</button>`,
    ),
  );
}

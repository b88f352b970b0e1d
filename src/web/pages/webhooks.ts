import { z } from "zod";
import type { ReceivedWebhook, WebhookOutcome } from "../../core/webhooks.ts";
import { wordsOf } from "../../store/records/journal.ts";
import { definePage, listQuery, offset } from "../page.ts";
import { ago } from "../view/format.ts";
import { html } from "../view/html.ts";
import {
  aside,
  badge,
  choice,
  empty,
  href,
  live,
  noMatch,
  offsetPager,
  prose,
  runHref,
  searchForm,
  type Tone,
  table,
} from "../view/parts.ts";

const RESULTS: Record<WebhookOutcome["result"], [label: string, tone: Tone]> = {
  run: ["Led to a run", "good"],
  queued: ["Queued", "busy"],
  handled: ["Handled", "plain"],
  "no-project": ["No project changed", "plain"],
  "not-planned": ["Not planned", "plain"],
  "not-a-command": ["Not a command", "plain"],
  "unused-event": ["Event not used", "plain"],
  repeated: ["Delivered before", "plain"],
  "not-served": ["Not served", "warn"],
  "not-allowlisted": ["Not in the allowlist", "warn"],
  failed: ["Failed", "bad"],
  "wrong-signature": ["Wrong signature", "bad"],
  "wrong-address": ["Wrong address", "bad"],
  "unknown-forge": ["Unknown forge", "bad"],
  "bad-body": ["Unreadable body", "bad"],
  "not-stored": ["Not stored", "bad"],
};

const LABELS = Object.fromEntries(Object.entries(RESULTS).map(([result, [label]]) => [result, label]));

function fits({ forge, event, repository, pull, user }: ReceivedWebhook, q: string | undefined): boolean {
  const text = [forge, event, repository, user].join(" ").toLowerCase();
  return wordsOf(q).every((word) => word === `#${pull}` || text.includes(word));
}

export const webhooksPage = definePage({
  path: "/webhooks",
  api: "/webhooks",
  tab: "Webhooks",
  isForOperators: true,
  query: z.object({ ...listQuery, offset, result: z.enum(Object.keys(RESULTS)).optional() }),
  async load({ webhooks }, { q, result, offset, limit }) {
    const all = (await webhooks.list()).filter((one) => fits(one, q) && (!result || one.result === result));
    return { webhooks: all.slice(offset, offset + limit), total: all.length };
  },
  render({ webhooks, total }, view, query) {
    const url = href(view, "/webhooks");
    const list = table(webhooks, {
      When: ({ at }) => ago(at, view.now),
      From: ({ forge, repository, pull, user }) =>
        repository
          ? html`<strong>${repository}</strong>${aside([pull ? `#${pull} ` : "", user ?? ""])}`
          : (forge ?? "Unknown"),
      Event: ({ event }) => (event ? html`<code>${event}</code>` : ""),
      Result: ({ result, detail, runId }) => [
        badge(RESULTS[result][1], RESULTS[result][0]),
        runId ? html` <a href="${runHref(view, runId)}">Open the run</a>` : "",
        detail ? aside(prose(detail)) : "",
      ],
    });
    const nothing =
      query.q || query.result || query.offset
        ? noMatch(url, "Search takes part of a repository, a user or an event, or #12.")
        : empty(
            "No webhook has arrived",
            html`If the forge has sent one, it did not reach Landfall. <code>landfall doctor --repo owner/name</code> checks the webhook’s address and events.`,
          );
    return {
      title: "Webhooks",
      content: html`<div class="title"><h1>Webhooks</h1></div>
${searchForm(url, query.q, choice("result", "Any result", LABELS, query.result), "Repository, user, event or #12")}
${live("webhooks", [webhooks.length > 0 ? list : nothing, offsetPager(view, "/webhooks", query, total)])}`,
    };
  },
});

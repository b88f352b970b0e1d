import type { Changes } from "../../core/runs.ts";
import type { RunRecord } from "../../store/history.ts";
import { type Html, html, type Insertion } from "../html.ts";
import { badge, type Tone } from "./parts.ts";

export const KINDS: Record<RunRecord["kind"], string> = {
  plan: "Plan",
  apply: "Apply",
  import: "Import",
  state_rm: "State rm",
  version: "Version",
  discover: "Choose projects",
  hooks: "Hooks",
};

const TONES: Record<string, Tone> = {
  running: "busy",
  planned: "good",
  applied: "good",
  done: "good",
  discovered: "good",
  failed: "bad",
  interrupted: "bad",
  refused: "warn",
  blocked: "warn",
  waiting: "warn",
};

export function capitalised(word: string): string {
  return word.charAt(0).toUpperCase() + word.slice(1);
}

export function resultBadge(result: string): Html {
  return badge(TONES[result] ?? "plain", result === "discovered" ? "Done" : capitalised(result));
}

export function changesText(changes: Changes | null): Insertion {
  if (!changes) return "";
  if (!changes.any) return html`<span class="muted">No changes</span>`;
  const part = (amount: number, sign: string, tone: string, verb: string): Html =>
    html`<span class="${amount > 0 ? tone : "muted"}" title="${amount} to ${verb}">${sign}${amount}</span>`;
  return html`<span class="changes">${part(changes.add, "+", "green", "add")} ${part(changes.change, "~", "yellow", "change")} ${part(changes.destroy, "−", "red", "destroy")}</span>`;
}

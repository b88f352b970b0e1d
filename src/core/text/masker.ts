import { UserError } from "../user-error.ts";
import { secretsWithin } from "./secret-variables.ts";

export const MASK = "***";

/** Bounds the memory that output made only of secrets or line breaks can hold. */
const MAX_HELD = 1024 * 1024;

/** A secret's forms take time to make, and every piece of output is searched for each. */
const MAX_UNTRUSTED = { length: 256 * 1024, forms: 5_000 };
/** A search compares no more than this twice, or a long secret that repeats itself would cost its square. */
const MAX_OVERLAP = 256;

const ESC = "\\x1b";

/**
 * What a terminal does not show: control sequences, commands such as links and titles, other escapes, and
 * control characters besides tabs and line breaks. One that is cut short matches as far as it goes.
 */
export const CONTROL_CODES = new RegExp(
  [
    `(?:${ESC}\\[|\\x9b)[0-?]*[ -/]*[@-~]?`,
    `${ESC}\\][^\\x07${ESC}\\n]*\\x07?`,
    `${ESC}[ -/]*[0-~]?`,
    "[\\x00-\\x08\\x0b\\x0c\\x0e-\\x1f\\x7f-\\x9f]",
  ].join("|"),
  "g",
);

const COLOUR = new RegExp(`^${ESC}\\[[\\d;:]*m$`);

/** For text that has been masked: it leaves out just what the masker looks past. */
export function withoutControlCodes(text: string, { keepsColours = false } = {}): string {
  return text.replace(CONTROL_CODES, (code) => (keepsColours && COLOUR.test(code) ? code : ""));
}

const LINE_BREAKS = /[\r\n]/g;
const BREAKS_AND_CODES = new RegExp(`${LINE_BREAKS.source}|${CONTROL_CODES.source}`, "g");

type Span = { start: number; end: number };

/** Hides secrets in text that arrives in pieces. Line breaks and escape codes inside a secret do not reveal it. */
export class Masker {
  readonly #secrets = new Set<string>();
  readonly #forms = new Set<string>();
  readonly #untrusted = { length: 0, forms: 0 };
  #held = "";

  constructor(secrets: readonly string[]) {
    this.add(secrets);
  }

  /**
   * A secret within a secret, such as the passphrase of a config, is also masked alone. Untrusted ones are those
   * that a pull request chose. Past their limit this throws, and the output that may hold them must not be shown.
   */
  add(secrets: readonly string[], { areUntrusted = false } = {}): void {
    const count = (what: keyof typeof MAX_UNTRUSTED, more: number): void => {
      if (!areUntrusted) return;
      this.#untrusted[what] += more;
      if (this.#untrusted[what] > MAX_UNTRUSTED[what])
        throw new UserError(
          `The steps set more secret values than can be masked. The limit is ${MAX_UNTRUSTED.length / 1024} KB, in about 250 values or 5,000 lines.`,
        );
    };
    for (const given of secrets) {
      if (this.#secrets.has(given)) continue;
      count("length", given.length);
      for (const secret of [given, ...secretsWithin(given)]) {
        const forms = [...new Set([secret, withoutControlCodes(secret)])].flatMap(secretForms);
        count("forms", forms.filter((form) => !this.#forms.has(form)).length);
        for (const form of forms) this.#forms.add(form);
      }
      this.#secrets.add(given);
    }
  }

  /** Masks a complete text. */
  mask(text: string): string {
    return hide(text, this.#find(text, false).spans);
  }

  /** Masks a text and cuts it to about this length. A secret that the cut would split is left out whole. */
  maskStart(text: string, length: number): string {
    if (text.length <= length) return this.mask(text);
    const start = text.slice(0, length);
    const { spans, open } = this.#find(start, true);
    const shown = spans.filter((span) => span.start < open);
    return `${hide(start.slice(0, open), shown).replace(/\p{Surrogate}$/u, "")}…`;
  }

  /** Returns what can be shown so far, and holds back an ending that may yet become a secret. */
  write(chunk: string): string {
    const text = this.#held + chunk;
    const { spans, open } = this.#find(text, true);
    const codes = [...text.matchAll(CONTROL_CODES)].map(({ 0: code, index }) => ({
      start: index,
      end: index + code.length,
    }));
    // Half of an escape code would be taken for text, so it is held back whole, as a secret is.
    const whole = merge([...spans, ...codes].sort((a, b) => a.start - b.start));
    const safe = whole.find(({ start, end }) => start < open && open < end)?.start ?? open;
    const cut = text.length - safe > MAX_HELD ? text.length : safe;
    this.#held = text.slice(cut);
    const shown = spans.filter(({ end }) => end <= cut);
    return hide(text.slice(0, cut), shown);
  }

  end(): string {
    const rest = this.mask(this.#held);
    this.#held = "";
    return rest;
  }

  /**
   * Where the secrets are, and where the earliest unfinished one may begin. Text with escape codes is read
   * twice: as a terminal shows it, and as it is, since a code can hold a secret too.
   */
  #find(text: string, unfinished: boolean): { spans: Span[]; open: number } {
    const plain = this.#findSkipping(LINE_BREAKS, text, unfinished);
    if (text.search(CONTROL_CODES) < 0) return plain;
    const shown = this.#findSkipping(BREAKS_AND_CODES, text, unfinished);
    return {
      spans: merge([...plain.spans, ...shown.spans].sort((a, b) => a.start - b.start)),
      open: Math.min(plain.open, shown.open, openEscapeAt(text)),
    };
  }

  #findSkipping(skipped: RegExp, text: string, unfinished: boolean): { spans: Span[]; open: number } {
    const joined = text.replace(skipped, "");
    const forms = [...this.#forms];
    const found = forms.flatMap((form) => occurrences(joined, form)).sort((a, b) => a.start - b.start);
    const open = unfinished
      ? forms.reduce((earliest, form) => Math.min(earliest, unfinishedStart(joined, form)), joined.length)
      : joined.length;
    if (found.length === 0 && open === joined.length) return { spans: [], open: text.length };

    const positions = positionsOf(text, skipped);
    const at = (index: number): number => positions[index] ?? text.length;
    const spans = merge(found).map(({ start, end }) => ({ start: at(start), end: at(end - 1) + 1 }));
    return { spans, open: at(open) };
  }
}

function occurrences(text: string, form: string): Span[] {
  const spans: Span[] = [];
  for (let start = text.indexOf(form); start >= 0; ) {
    let end = start + form.length;
    let next = text.indexOf(form, start + 1);
    if (next >= 0 && end - next > MAX_OVERLAP) {
      // The secret repeats itself, so the span lasts as long as the text goes on repeating.
      while (end < text.length && text[end] === text[end - (next - start)]) end++;
      next = text.indexOf(form, end - form.length + 1);
    }
    spans.push({ start, end });
    start = next;
  }
  return spans;
}

function unfinishedStart(text: string, form: string): number {
  const first = form.charAt(0);
  let start = text.indexOf(first, Math.max(0, text.length - form.length + 1));
  while (start >= 0 && !form.startsWith(text.slice(start, start + MAX_OVERLAP)))
    start = text.indexOf(first, start + 1);
  return start < 0 ? text.length : start;
}

/** The index in `text` of each character that is not skipped. */
function positionsOf(text: string, skipped: RegExp): Uint32Array {
  const positions = new Uint32Array(text.length);
  let count = 0;
  let at = 0;
  for (const { 0: gap, index } of text.matchAll(skipped)) {
    while (at < index) positions[count++] = at++;
    at += gap.length;
  }
  while (at < text.length) positions[count++] = at++;
  return positions.subarray(0, count);
}

function merge(sorted: Span[]): Span[] {
  const merged: Span[] = [];
  for (const span of sorted) {
    const last = merged.at(-1);
    if (last && span.start < last.end) last.end = Math.max(last.end, span.end);
    else merged.push({ ...span });
  }
  return merged;
}

function hide(text: string, spans: Span[]): string {
  const pieces = spans.map(({ start }, index) => text.slice(spans[index - 1]?.end ?? 0, start) + MASK);
  return pieces.join("") + text.slice(spans.at(-1)?.end ?? 0);
}

/** Anything shorter would mask ordinary text, and is too short to be a real secret. */
const MIN_SECRET_LENGTH = 4;
const MIN_FRAGMENT_LENGTH = 8;

/** The spellings in which a program is likely to print a secret, with line breaks left out. */
function secretForms(secret: string): string[] {
  const value = secret.trim();
  if (value.length < MIN_SECRET_LENGTH) return [];
  const lines = value.split(/[\r\n]+/).map((line) => line.trim());
  const fragments = [...lines, ...base64Forms(value)].filter(({ length }) => length >= MIN_FRAGMENT_LENGTH);
  // A shell prints an unquoted variable with single spaces.
  const whole = [
    value,
    value.replace(/\s+/g, " "),
    ...quotedForms(value),
    ...urlForms(value),
    base64(value, 0),
  ];
  return [...new Set([...whole, ...fragments].map((form) => form.replace(LINE_BREAKS, "")))];
}

/** As JSON and Terraform quote a string; Go's JSON also escapes the characters of HTML. */
function quotedForms(value: string): string[] {
  const json = JSON.stringify(value).slice(1, -1);
  const goJson = json.replace(/[<>&]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
  return [json, goJson, json.replace(/([$%])\{/g, "$1$1{")];
}

/** Encoders disagree on which characters are safe, on how to write a space, and on the case of hex. */
function urlForms(value: string): string[] {
  const encode = (unsafe: RegExp): string =>
    value.replace(unsafe, (char) => Buffer.from(char).toString("hex").toUpperCase().replace(/../g, "%$&"));
  return [/[^\w.~-]/gu, /[^\w.~!*'()-]/gu, /[^\w.*-]/gu, /[^\w.~/-]/gu, /[^\w.~$&+,;=-]/gu]
    .map(encode)
    .flatMap((form) => [form, form.replaceAll("%20", "+")])
    .flatMap((form) => [form, form.replace(/%../g, (hex) => hex.toLowerCase())]);
}

/** Inside longer text a secret falls on one of three alignments. Characters that its neighbours affect are cut. */
function base64Forms(value: string): string[] {
  const bytes = Buffer.byteLength(value);
  return [0, 1, 2]
    .map((shift) =>
      base64(value, shift).slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes) * 4) / 3)),
    )
    .flatMap((form) => [form, form.replaceAll("+", "-").replaceAll("/", "_")]);
}

function base64(value: string, shift: number): string {
  return Buffer.from("\0".repeat(shift) + value).toString("base64");
}

/** Where an escape begins that the next piece of text may continue; the text's length if there is none. */
function openEscapeAt(text: string): number {
  for (const { 0: code, index } of text.matchAll(CONTROL_CODES))
    if (index + code.length === text.length) return index;
  return text.length;
}

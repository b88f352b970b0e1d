import * as fc from "fast-check";
import { expect, test } from "vitest";
import { MASK, Masker } from "../../../src/core/text/masker.ts";

const base64 = (text: string) => Buffer.from(text).toString("base64");

function stream(secrets: string[], text: string, cuts: number[]) {
  const masker = new Masker(secrets);
  const points = [0, ...cuts.map((cut) => cut % (text.length + 1)).sort((a, b) => a - b), text.length];
  return (
    points
      .slice(1)
      .map((end, index) => masker.write(text.slice(points[index], end)))
      .join("") + masker.end()
  );
}

const secret = fc
  .string({ unit: fc.constantFrom(...'abAB01 \n/+=%&<"\\$é🔑'), minLength: 8, maxLength: 90 })
  .map((text) => `k${text}z`);
const encodings = [
  (text: string) => text,
  (text: string) => text.replaceAll("\n", "\r\n"),
  (text: string) => JSON.stringify(text).slice(1, -1),
  (text: string) => encodeURIComponent(text),
  (text: string) => new URLSearchParams({ q: text }).toString().slice(2),
  (text: string) => base64(text),
  (text: string) => base64(text).replace(/.{20}(?=.)/g, "$&\n"),
];
const cuts = fc.array(fc.nat(), { maxLength: 30 });

test("every secret is masked in every encoding, wherever the chunks are cut, and nothing else is", () => {
  const printed = fc.array(
    fc.record({ secret, encode: fc.constantFrom(...encodings), gap: fc.stringMatching(/^[#:;]{1,9}\n?$/) }),
    { minLength: 1, maxLength: 4 },
  );
  fc.assert(
    fc.property(printed, cuts, (items, points) => {
      const text = items.map(({ gap, secret, encode }) => gap + encode(secret)).join("");
      const masked = stream(
        items.map(({ secret }) => secret),
        text,
        points,
      );
      expect(masked).toBe(items.map(({ gap }) => gap + MASK).join(""));
    }),
    { seed: 1, numRuns: 1000 },
  );
});

test("chunks give what the whole text gives, even when secrets overlap", () => {
  const from = (length: number) =>
    fc.string({ unit: fc.constantFrom("a", "b", "\n"), minLength: 4, maxLength: length, size: "max" });
  fc.assert(
    fc.property(fc.array(from(7), { maxLength: 4 }), from(80), cuts, (secrets, text, points) => {
      expect(stream(secrets, text, points)).toBe(new Masker(secrets).mask(text));
    }),
    { seed: 2, numRuns: 2000 },
  );
});

test("a secret inside longer base64, such as a Basic header, cannot be decoded from what is left", () => {
  fc.assert(
    fc.property(secret, fc.stringMatching(/^[a-z]{0,8}:$/), (password, user) => {
      const encoded = base64(`${user}${password}\n`);
      const [before = "", after = "", ...rest] = new Masker([password]).mask(encoded).split(MASK);
      expect(rest).toEqual([]);
      expect(before.length).toBeLessThanOrEqual(Math.ceil((user.length * 4) / 3));
      expect(after.length).toBeLessThanOrEqual(5);
    }),
    { seed: 3, numRuns: 500 },
  );
});

test("the lines of a secret are masked when a program indents them", () => {
  const key = "first-line-of-key\nsecond-line-of-key\n";
  expect(new Masker([key]).mask("  + first-line-of-key\n  + second-line-of-key\n")).toBe(
    "  + ***\n  + ***\n",
  );
});

test("ordinary output is not held back", () => {
  expect(new Masker(["s3cret-value"]).write("Creating...\n")).toBe("Creating...\n");
});

test.each([
  ["long", ["%".repeat(300_000)]],
  ["many", Array.from({ length: 1_000 }, (_, index) => `secret value/${index}`)],
  ["of many lines", [Array.from({ length: 6_000 }, (_, index) => `line ${index} of it`).join("\n")]],
])("secrets that a pull request chose are refused if they are too %s", (_what, secrets) => {
  expect(() => new Masker([]).add(secrets, { areUntrusted: true })).toThrow(
    "more secret values than can be masked",
  );
});

test("a long secret that repeats itself is masked", () => {
  const secret = "a".repeat(100_000);
  const masker = new Masker([secret]);
  const shown = [...Array(10).fill(secret.slice(50_000)), " end"].map((chunk) => masker.write(chunk));
  expect(shown.join("") + masker.end()).toMatch(/^\*+ end$/);
});

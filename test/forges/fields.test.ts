import { expect, test } from "vitest";
import { path, shorten, timestamp } from "../../src/forges/fields.ts";

test.each([40, 41, 255])("status names cut to %i stay distinct and well formed", (limit) => {
  const names = ["a", "b"].map((end) => shorten(`atlantis/plan: ${"😀".repeat(200)}/${end}`, limit));
  expect(new Set(names).size).toBe(2);
  for (const name of names) {
    expect(name.length).toBeLessThanOrEqual(limit);
    expect(name.isWellFormed()).toBe(true);
  }
  expect(shorten("x".repeat(limit), limit)).toBe("x".repeat(limit));
});

test.each([
  [1000, 1000],
  ["1970-01-01T00:00:01Z", 1000],
  ["1970-01-01T10:00:01+1000", 1000],
  ["soon", undefined],
])("the date %j is %s", (given, time) => expect(timestamp.safeParse(given).data).toBe(time));

test("a value is one segment of a path", () =>
  expect(path`/repos/${"a/b?c"}/${7}`).toBe("/repos/a%2Fb%3Fc/7"));

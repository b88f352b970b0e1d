import { expect, test } from "vitest";
import { errorsIn } from "../../../src/core/text/errors.ts";

test("every error is kept, without warnings, frames or Terragrunt's prefix", () => {
  const lines = [
    "Creating...",
    "╷",
    "│ Error: one",
    "│",
    "│ Why.",
    "╵",
    "Warning: old",
    "Text.",
    "Error: two",
  ];
  for (const prefix of ["", "10:11:12.123 STDERR [app] terraform: "])
    expect(errorsIn(lines.map((line) => prefix + line).join("\n"))).toBe("Error: one\n\nWhy.\n\nError: two");
});

test("a script's failure shows its last lines, and a long error both its ends", () => {
  const lines = Array.from({ length: 500 }, (_, n) => `line ${n}`).join("\n");
  expect(errorsIn(`${lines}\n`)).toMatch(/^line 494\n.*line 499$/s);
  for (const middle of [lines, "x".repeat(100_000)]) {
    const shown = errorsIn(`Error: first\n${middle}\nthe cause`);
    expect(shown).toMatch(/^Error: first\n.*…\n.*the cause$/s);
    expect(shown.length).toBeLessThan(1_600);
  }
});

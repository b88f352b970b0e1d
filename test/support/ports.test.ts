import { expect, test } from "vitest";
import { freePort } from "../../scripts/lib/ports.ts";

test("no port is given twice, though nothing listens on it yet", async () => {
  // By chance alone, about ten of these would be the same as another.
  const ports = await Promise.all(Array.from({ length: 500 }, freePort));
  expect(new Set(ports).size).toBe(ports.length);
});

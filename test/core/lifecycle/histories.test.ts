import fc from "fast-check";
import { expect, test } from "vitest";
import { histories, play } from "./world/histories.ts";

const seed = Number(process.env.HISTORY_SEED ?? 1);
const numRuns = Number(process.env.HISTORY_COUNT ?? 1000);

test("the promises hold in whatever order things happen", () => {
  const totals = {};
  const holds = fc.property(histories, (history) => {
    for (const [what, count] of Object.entries(play(history))) totals[what] = (totals[what] ?? 0) + count;
  });
  fc.assert(holds, { seed, numRuns });

  // Histories that never got this far would prove nothing.
  for (const [what, count] of Object.entries(totals)) expect(count, what).toBeGreaterThan(0);
});

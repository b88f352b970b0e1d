import { expect, test } from "vitest";
import { readOutputs } from "../../../src/reporter/comments/outputs.ts";
import { renderAnswer } from "../../../src/reporter/comments/render.ts";
import { summarise } from "../../../src/reporter/comments/sharing.ts";

const style = { limit: 65_000, wakeWord: "", allowCommands: ["apply"], serverUrl: "https://landfall.test" };
const changes = { add: 1, change: 0, destroy: 0, import: 0, forget: 0, any: true };
const rows = Array.from({ length: 30 }, (_, index) => ({
  project: { name: null, dir: `dir-${index}`, workspace: "default" },
  runId: `${index}`,
  result: index === 29 ? { outcome: "failed", reason: "Exit 1." } : { outcome: "planned", changes },
  stopped: null,
  changes,
  stage: 1,
}));
const answer = { type: "plan", head: "a".repeat(40), done: true, whole: true, notes: [], error: null, rows };
const outputOf = (runId: string, length: number) => ({
  text: `${"".padEnd(length, `  # a.of_${runId} will be created\n`)}\nThe end of ${runId}.`,
  destroyed: [],
  replaced: [],
  notes: [],
});

test("outputs that are too long to keep together give the same comment", async () => {
  const render = await readOutputs(answer, async (runId) => outputOf(runId, 160_000));
  const whole = rows.map((row) => summarise(row, outputOf(row.runId, 160_000)));
  expect(await render(style)).toBe(renderAnswer(answer, whole, style));
});

test("a comment on progress reads ten outputs, trouble first, and says that more will follow", async () => {
  const read = [];
  const render = await readOutputs({ ...answer, done: false }, async (runId) => {
    read.push(runId);
    return outputOf(runId, 100);
  });
  const body = await render(style);
  expect(read).toHaveLength(10);
  expect(body.match(/^#### /gm)).toHaveLength(10);
  expect(body).toContain("The end of 29.");
  expect(body).toContain("Their output follows");
});

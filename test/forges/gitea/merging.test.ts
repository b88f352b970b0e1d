import { expect, it } from "vitest";
import { unmetStatuses } from "../../../src/forges/gitea/statuses.ts";
import { isOurs } from "../connect.ts";

it.each([
  ["ci / {unit,lint} (push)", "ci / lint (push)", true],
  ["ci-[!a-c]?", "ci-d1", true],
  ["ci-[!a-c]?", "ci-a1", false],
  ["a.b", "axb", false],
  ["a\\*", "a*", true],
  ["a\\*", "ab", false],
  ["{a", "{a", false],
])("Gitea's pattern %s is met by %s: %s", (pattern, context, isMet) => {
  expect(unmetStatuses([pattern], [{ context, status: "success" }], isOurs).length === 0).toBe(isMet);
});

it("Gitea requires every status where a rule names none", () => {
  const statuses = ["ci", "atlantis/apply"].map((context) => ({ context, status: "error" }));
  expect(unmetStatuses([], statuses, isOurs)).toEqual(["the required check ci has not passed"]);
});

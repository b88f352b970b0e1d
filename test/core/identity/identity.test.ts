import fc from "fast-check";
import { expect, test } from "vitest";
import { claimsOf, subjectClaim } from "../../../src/core/identity/claims.ts";
import { keyInUse, needsNewKey, withoutRetired } from "../../../src/core/identity/signing-keys.ts";

const DAY = 24 * 60 * 60 * 1000;
const RULES = { issuer: "https://keys.example.com", delayMs: DAY, rotationDays: 90 };

const key = (kid, createdDay, publishedDay?, issuer = RULES.issuer) => ({
  kid,
  createdAt: createdDay * DAY,
  publishedAt: publishedDay === undefined ? {} : { [issuer]: publishedDay * DAY },
});

test("a subject names the repository, the set and the phase", () => {
  expect(subjectClaim("git.example.com/Platform/infra", "azure-read", "plan")).toBe(
    "repo:git.example.com/Platform/infra:set:azure-read:phase:plan",
  );
  expect(subjectClaim("h/Équipe *:set:w:phase:apply/r", "a%3A", "plan")).toBe(
    "repo:h/%C3%89quipe%20%2A%3Aset%3Aw%3Aphase%3Aapply/r:set:a%253A:phase:plan",
  );
});

test("the parts of a subject can always be read back, so no two are alike", () => {
  const name = fc.string({
    unit: fc.constantFrom(":set:", ":phase:apply", "%", "3A", "*", "?", "/", "a", "é", "😀", "\n"),
  });
  fc.assert(
    fc.property(name, name, (repo, set) => {
      const subject = subjectClaim(repo, set, "plan");
      expect(subject).not.toMatch(/[*?\s]/);
      expect(subject.split(":").map(decodeURIComponent)).toEqual(["repo", repo, "set", set, "phase", "plan"]);
    }),
    { seed: 1 },
  );
});

test.each([
  ["plan", "plan"],
  ["version", "plan"],
  ["apply", "apply"],
  ["import", "apply"],
  ["state_rm", "apply"],
  ["state_push", "apply"],
  ["state_unlock", "apply"],
])("%s has the phase %s, whatever the pull request calls things", (kind, phase) => {
  const name = "x:phase:apply";
  const run = {
    kind,
    subject: { kind: "pull", repo: { id: "h/o/r" }, number: 7 },
    project: { name, dir: name, workspace: name },
    revision: { headBranch: name, baseBranch: name },
    user: name,
  };
  expect(claimsOf(run, {}, "s")).toMatchObject({ sub: `repo:h/o/r:set:s:phase:${phase}`, pull_request: "7" });
});

test.each([
  ["none is published", [key("a", 0)], 500, undefined],
  ["one is published at another address", [key("a", 0, 0, "https://old.example.com")], 500, undefined],
  ["the first has just been published", [key("a", 0, 1)], 1, "a"],
  ["the next is not published", [key("a", 0, 0), key("b", 90)], 500, "a"],
  ["the next has just been published", [key("a", 0, 0), key("b", 90, 95)], 95.9, "a"],
  ["the next has been published for long enough", [key("a", 0, 0), key("b", 90, 95)], 96, "b"],
])("the key in use when %s", (_name, keys, day, kid) => {
  expect(keyInUse(keys, RULES, day * DAY)?.kid).toBe(kid);
});

test("a key is kept until its last token has expired", () => {
  const keys = [key("a", 0, 0), key("b", 90, 95), key("c", 96)];
  const keptOn = (day) => withoutRetired(keys, RULES, day * DAY).map(({ kid }) => kid);
  expect([keptOn(97), keptOn(97.1), keptOn(900)].map(String)).toEqual(["a,b,c", "b,c", "b,c"]);
});

test("an old key gets one successor", () => {
  const needs = (keys, day, rules = RULES) => needsNewKey(keys, rules, day * DAY);
  expect([needs([], 0), needs([key("a", 0, 0)], 90), needs([key("a", 0, 0)], 91)]).toEqual([
    true,
    false,
    true,
  ]);
  expect(needs([key("a", 0, 0), key("b", 91)], 900)).toBe(false);
  expect(needs([key("a", 0, 0)], 900, { ...RULES, rotationDays: 0 })).toBe(false);
});

import { afterAll, expect, onTestFinished, test } from "vitest";
import { plainText } from "../../src/core/text/message.ts";
import { automerge } from "../../src/reporter/automerge.ts";
import { HttpClient } from "../../src/system/http-client.ts";
import { Proxies } from "../../src/system/proxies.ts";
import { Trust } from "../../src/system/trust.ts";
import { githubFrom, openedPull } from "../forges/github/setup.ts";
import { startGithubForge } from "../support/forges/github/forge.ts";

const HOUR_MS = 60 * 60_000;
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
const server = await startGithubForge();
const forge = githubFrom(http, server.env);

afterAll(() => http.close().then(() => server.stop()));

async function opened() {
  const { driver, ref } = await openedPull(server);
  const order = { head: driver.head(), method: null, deleteBranch: true };
  const tryAt = (ageMs) => automerge(forge, ref, { kind: "merge", baseBranch: "main", order }, ageMs, {});
  return { driver, tryAt };
}

test("a retry after a long outage merges nothing, and reports that only if no earlier try merged", async () => {
  const { driver, tryAt } = await opened();
  expect(plainText(await tryAt(HOUR_MS))).toContain("did not merge: the forge could not be reached in time");
  expect(await driver.mergedBy()).toBeNull();

  await tryAt(0);
  expect(await driver.mergedBy()).toBe("merge");
  expect(await tryAt(HOUR_MS)).toBeNull();
});

test.each([
  ["a branch that cannot be deleted", "DELETE", { status: 422 }],
  ["an error in the reply to a merge that was made", "PUT", { status: 500, afterEffect: true }],
])("%s is not reported as a failure to merge", async (_name, failing, reply) => {
  const { driver, tryAt } = await opened();
  onTestFinished(server.intercept(({ method }) => (method === failing ? reply : undefined)));
  expect(await tryAt(60_000)).toBeNull();
  expect(await driver.mergedBy()).toBe("merge");
});

test("a merge that is refused is reported", async () => {
  const { driver, tryAt } = await opened();
  onTestFinished(server.intercept(({ method }) => (method === "PUT" ? { status: 405 } : undefined)));
  expect(plainText(await tryAt(60_000))).toMatch(/did not merge: .*answered 405/);
  expect(await driver.mergedBy()).toBeNull();
});

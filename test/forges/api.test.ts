import { expect, test } from "vitest";
import { Api, DEFAULT_WAIT_MS } from "../../src/forges/api.ts";

test.each([
  [301, "/api/v1/new", true],
  [307, "/api/v1/new", true],
  [301, "/login", false],
  [302, "/api/v1/new", false],
  [303, "/api/v1/new", false],
])("a write that gets a %i to %s is sent again: %s", async (status, location, isFollowed) => {
  const sent = [];
  const http = {
    async request(url, { method, body }) {
      sent.push([method, new URL(url).pathname, body]);
      return { statusCode: sent.length === 1 ? status : 200, headers: { location }, body: new Response("") };
    },
  };
  const written = new Api(http, "http://127.0.0.1/api/v1", {}).write("POST", "/old", {});
  if (isFollowed) await written;
  else await expect(written).rejects.toMatchObject({ status });
  expect(sent.slice(1)).toEqual(isFollowed ? [["POST", location, "{}"]] : []);
});

test.each([
  [{ "retry-after": "7" }, 7_000],
  [{ "retry-after": "1.5" }, 1_500],
  [{ "retry-after": "Tue, 01 Jan 2030 00:00:09 GMT", date: "Tue, 01 Jan 2030 00:00:00 GMT" }, 9_000],
  [{ "retry-after": "soon" }, DEFAULT_WAIT_MS],
])("a rate limit with %j lasts %i ms", async (headers, retryAfterMs) => {
  const http = { request: async () => ({ statusCode: 429, headers, body: new Response("") }) };
  const written = new Api(http, "http://127.0.0.1", {}).write("POST", "/");
  await expect(written).rejects.toMatchObject({ status: 429, retryAfterMs });
});

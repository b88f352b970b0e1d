import { expect, test } from "vitest";
import { checkWebhooks } from "../../src/doctor/webhook.ts";

const BASE = "https://tools.test/landfall";

function judge(hook, expected = {}) {
  const webhooks = [{ url: `${BASE}/events`, isActive: true, missingEvents: [], hasSecret: true, ...hook }];
  return checkWebhooks({ webhooks, unknown: null }, { serverUrl: BASE, allowUnsigned: false, ...expected });
}

test.each([
  [{}, {}, "ok", "An active webhook"],
  [{ url: "https://TOOLS.test:443/landfall/Events/" }, {}, "ok", "An active webhook"],
  [{ hasSecret: false }, {}, "failed", "It has no secret."],
  [{ hasSecret: false }, { allowUnsigned: true }, "warning", "It has no secret."],
  [{}, { serverUrl: undefined }, "warning", "--atlantis-url is not set"],
  [{ url: "https://tools.test/events" }, {}, "failed", "its path is /events, not /landfall/events."],
  [{ url: "http://tools.test/landfall/events" }, {}, "failed", ": its scheme is http, not https."],
  [{ url: "https://tools.test/jenkins/hunter2" }, {}, "failed", ": its path is not /landfall/events."],
  [{ url: "hunter2" }, {}, "failed", "No webhook goes to"],
])("the webhook %j, with %j, is %s", (hook, expected, status, text) => {
  const finding = judge(hook, expected);
  expect(finding).toMatchObject({ status, detail: expect.stringContaining(text) });
  expect(JSON.stringify(finding)).not.toContain("hunter2");
});

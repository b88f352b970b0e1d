import { afterAll, expect, onTestFinished, test } from "vitest";
import { receiver } from "../../../src/config/settings/notifications.ts";
import { destinationId } from "../../../src/reporter/notifications/announcement.ts";
import { startNotifier } from "../../../src/reporter/notifications/notifier.ts";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { startReceiver } from "../../support/receivers.ts";
import { startRedis } from "../../support/redis.ts";
import { Scratch } from "../../support/scratch.ts";
import { openHarness, quiet } from "../../support/store-harness.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("a notification for a receiver that only another server has loaded waits for this one's reload", async () => {
  const redis = await scratch.own(startRedis(scratch.path("redis")));
  const { store } = await scratch.own(openHarness(redis.url));
  const { url, posts } = await scratch.own(startReceiver());
  const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
  onTestFinished(() => http.close());
  const added = receiver.parse({ event: "apply", kind: "http", url });
  let [receivers, isSent] = [[], false];
  onTestFinished(
    startNotifier(() => {
      const now = { store, http, receivers, settings: { webhookHttpHeaders: {} }, log: quiet };
      // The first attempt is the last thing to see the old receivers.
      if (isSent) receivers = [added];
      return now;
    }),
  );

  const to = destinationId(added.destination);
  await store.database.write(
    store.notifications.put({ to, id: "one", body: { a: 1 }, queuedAt: Date.now() }),
  );
  isSent = true;
  const bodies = async () => {
    // In a server the sweeper does this.
    for (const item of await store.queues.takeDue()) await store.queues.enqueue(item);
    return posts.map(({ body }) => body);
  };
  await expect.poll(bodies, { timeout: 10_000 }).toEqual([{ a: 1 }]);
});

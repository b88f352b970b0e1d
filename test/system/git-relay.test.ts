import { createServer } from "node:http";
import { request } from "undici";
import { expect, test } from "vitest";
import { newGreetings, openGitRelay } from "../../src/system/git-relay.ts";
import { serve } from "../support/site/serve.ts";

const SERVICE = "001e# service=git-upload-pack\n0000";

test.each([
  ["once if it only says what the forge can do", `${SERVICE}000eversion 2\n000cls-refs\n0000`, 1],
  ["every time if it lists refs", `${SERVICE}003d${"a".repeat(40)} refs/heads/main\n0000`, 2],
])("the forge is asked for its greeting %s", async (_name, greeting, times) => {
  let asked = 0;
  const forge = await serve(createServer((_request, response) => response.end(greeting, () => asked++)));
  const greetings = newGreetings();
  for (let fetches = 0; fetches < 2; fetches++) {
    const relay = await openGitRelay(
      { request },
      `http://127.0.0.1:${forge.port}/r.git`,
      "Bearer t",
      greetings,
    );
    expect(await (await fetch(`${relay.url}/info/refs?service=git-upload-pack`)).text()).toBe(greeting);
    await relay.close();
  }
  await forge.stop();
  expect(asked).toBe(times);
});

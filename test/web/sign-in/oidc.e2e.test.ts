import { afterAll, expect, test } from "vitest";
import { startLandfall } from "../../../scripts/lib/landfall.ts";
import { freePort } from "../../../scripts/lib/ports.ts";
import { HttpClient } from "../../../src/system/http-client.ts";
import { Proxies } from "../../../src/system/proxies.ts";
import { Trust } from "../../../src/system/trust.ts";
import { serverEnvironment } from "../../support/cli.ts";
import { createPki } from "../../support/network/pki.ts";
import { startOpenIdProvider } from "../../support/openid.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
const pki = createPki(scratch.path("pki"));
const http = new HttpClient(new Trust(pki.bundleFile, {}), new Proxies({}));
afterAll(async () => {
  await http.close();
  await scratch.stop();
});

async function start(options, more = {}) {
  const port = await freePort();
  const url = `http://127.0.0.1:${port}`;
  const provider = await scratch.own(startOpenIdProvider(url, pki, options));
  const env = {
    ...serverEnvironment(scratch),
    ...provider.env,
    LANDFALL_ATLANTIS_URL: url,
    LANDFALL_WORKERS: "0",
    ...more,
  };
  const server = await scratch.own(startLandfall({ command: "server", args: [], port, env }));

  /** Follows the redirects as a browser would, and gives the last answer. */
  async function signIn(account) {
    const cookies = new Map();
    let next = new URL(`${url}/auth/sign-in?to=/api/locks`);
    for (let step = 0; step < 10; step++) {
      const form = next.pathname.startsWith("/interaction/") && {
        method: "POST",
        body: `account=${account}`,
      };
      const cookie = [...cookies.values()].join("; ");
      const { statusCode, headers, body } = await http.request(next.href, { ...form, headers: { cookie } });
      for (const line of [headers["set-cookie"] ?? []].flat())
        cookies.set(line.split("=")[0], line.split(";")[0]);
      const text = await body.text();
      if (!headers.location) return { status: statusCode, text };
      next = new URL(headers.location, next);
    }
    throw new Error("The redirects do not end");
  }
  return { server, signIn };
}

test("Entra takes the client's secret, and a user in too many groups is told the cause and the cure", async () => {
  const { signIn } = await start({ isEntra: true });
  expect.soft((await signIn("operator")).status).toBe(200);
  expect
    .soft(await signIn("outsider"))
    .toEqual({ status: 403, text: expect.stringContaining("is in no group") });
  expect(await signIn("crowded")).toEqual({
    status: 403,
    text: expect.stringMatching(/the-crowded.*over 200 groups.*Groups assigned to the application/),
  });
});

test("such a user may still view where everyone may, and the log says why they are no operator", async () => {
  const { server, signIn } = await start({ isEntra: true }, { LANDFALL_OIDC_VIEWER_GROUPS: "*" });
  expect((await signIn("crowded")).status).toBe(200);
  await expect.poll(server.output).toContain("over 200 groups");
});

test("a client that is registered for Basic alone still signs in", async () => {
  const { signIn } = await start({ isBasicOnly: true });
  for (const account of ["operator", "viewer"]) expect((await signIn(account)).status).toBe(200);
});

test("a wrong client secret is named in the log", async () => {
  const { server, signIn } = await start({}, { LANDFALL_OIDC_CLIENT_SECRET: "not-the-secret" });
  expect((await signIn("operator")).status).toBe(502);
  await expect.poll(server.output).toContain("invalid_client");
});

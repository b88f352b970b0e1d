import { createServer } from "node:https";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";
import { freePort, listenOnLoopback } from "../../scripts/lib/ports.ts";
import type { Pki } from "./network/pki.ts";

const GROUPS = { operator: ["staff", "platform"], viewer: ["staff"], outsider: ["sales"] };
const CLIENT_SECRET = "the client's secret/+";
const SIGN_IN_PAGE = `<form method="post"><input name="account"></form>
<form method="post"><button name="error" value="access_denied">Cancel</button>
<button name="error" value="server_error">Fail</button></form>`;
export const DENIAL = "<b>End-User</b> aborted interaction";

interface Options {
  /**
   * Behaves as Entra: groups are only in the ID token, and give way to a pointer for the account `crowded`, who is in
   * over 200. It does not decode a secret that comes by Basic, as the standard asks.
   */
  isEntra?: boolean;
  /** Takes only Basic from this client, though it offers other methods too, as Okta and Authelia can. */
  isBasicOnly?: boolean;
}

function entraClaims(id: string, use: string) {
  if (use === "userinfo") return { sub: id };
  const endpoint = "https://127.0.0.1:1/v1.0/users/id/getMemberObjects";
  const overage = { _claim_names: { groups: "src1" }, _claim_sources: { src1: { endpoint } } };
  return {
    sub: id,
    preferred_username: `the-${id}`,
    ...(id === "crowded" ? overage : { groups: GROUPS[id] }),
  };
}

/** A real OpenID provider with three accounts, under a private CA. Its own sign-in page loads a font from outside, so this one replaces it. */
export async function startOpenIdProvider(
  landfallUrl: string,
  pki: Pki,
  { isEntra, isBasicOnly }: Options = {},
) {
  const port = await freePort();
  const issuer = `https://127.0.0.1:${port}`;
  const provider = new Provider(issuer, {
    clients: [
      {
        client_id: "landfall",
        client_secret: CLIENT_SECRET,
        redirect_uris: [`${landfallUrl}/auth/callback`],
      },
    ],
    claims: { profile: ["preferred_username"], groups: ["groups"] },
    conformIdTokenClaims: !isEntra,
    pkce: { required: () => true },
    features: { devInteractions: { enabled: false } },
    cookies: { keys: ["for the tests"] },
    ttl: { Interaction: 600, Session: 600, Grant: 600, AccessToken: 600, IdToken: 600 },
    findAccount: (_context, id) => ({
      accountId: id,
      claims: (use) =>
        isEntra ? entraClaims(id, use) : { sub: id, preferred_username: `the-${id}`, groups: GROUPS[id] },
    }),
  });
  const callback = provider.callback();
  const server = createServer(pki.issue(["127.0.0.1"]), async (request, response) => {
    const basic = request.headers.authorization?.match(/^Basic (.*)/)?.[1];
    const isRefused = basic ? isEntra && atob(basic) !== `landfall:${CLIENT_SECRET}` : isBasicOnly;
    if (request.url === "/token" && isRefused)
      return response
        .writeHead(401, { "content-type": "application/json" })
        .end('{"error":"invalid_client"}');
    if (!request.url?.startsWith("/interaction/")) return callback(request, response);
    if (request.method === "GET") return response.setHeader("content-type", "text/html").end(SIGN_IN_PAGE);
    const form = new URLSearchParams(await text(request));
    const error = form.get("error");
    if (error) return provider.interactionFinished(request, response, { error, error_description: DENIAL });
    const accountId = form.get("account") ?? "";
    const grant = new provider.Grant({ accountId, clientId: "landfall" });
    grant.addOIDCScope("openid profile groups");
    return provider.interactionFinished(request, response, {
      login: { accountId },
      consent: { grantId: await grant.save() },
    });
  });
  await listenOnLoopback(server, port);
  return {
    env: {
      LANDFALL_CA_BUNDLE: pki.bundleFile,
      LANDFALL_OIDC_ISSUER_URL: issuer,
      LANDFALL_OIDC_CLIENT_ID: "landfall",
      LANDFALL_OIDC_CLIENT_SECRET: CLIENT_SECRET,
      LANDFALL_OIDC_SCOPES: "profile,groups",
      LANDFALL_OIDC_VIEWER_GROUPS: "staff",
      LANDFALL_OIDC_OPERATOR_GROUPS: "platform",
    },
    stop: () => server.close().closeAllConnections(),
  };
}

import * as client from "openid-client";
import { z } from "zod";
import type { Settings } from "../../config/settings/settings.ts";
import type { HttpClient } from "../../system/http-client.ts";

const TIMEOUT_SECONDS = 10;

type Tokens = Awaited<ReturnType<typeof client.authorizationCodeGrant>>;

const groupList = z.union([z.array(z.string()), z.string().transform((group) => [group])]).catch([]);

/** Entra names the claims that a token has no room for, or only says `hasgroups`. */
const overageSchema = z.object({
  _claim_names: z.record(z.string(), z.unknown()).catch({}),
  hasgroups: z.union([z.boolean(), z.stringbool()]).catch(false),
});

/** The settings, once those that sign-in needs are known to be set. */
export type OidcSettings = Settings & Record<"oidcIssuerUrl" | "oidcClientId" | "atlantisUrl", string>;

/** What ties the provider's answer to the browser that asked. */
export interface Attempt {
  state: string;
  nonce: string;
  verifier: string;
}

interface Identity {
  name: string;
  groups: string[];
  /** The provider says that the user has groups, and did not list them. */
  areGroupsOmitted: boolean;
}

export interface Provider {
  signInUrl(attempt: Attempt): Promise<string>;
  /** `query` is the callback URL's query string. */
  identify(attempt: Attempt, query: string): Promise<Identity>;
}

/** The authorization code flow with PKCE. */
export async function discover(settings: OidcSettings, http: HttpClient): Promise<Provider> {
  const { oidcClientId, oidcClientSecret, oidcGroupsClaim } = settings;
  const issuer = new URL(settings.oidcIssuerUrl);
  const isPlain = issuer.protocol === "http:";
  const connect = (config: client.Configuration): client.Configuration => {
    config[client.customFetch] = fetchThrough(http);
    config.timeout = TIMEOUT_SECONDS;
    if (isPlain) client.allowInsecureRequests(config);
    return config;
  };
  const config = await client.discovery(issuer, oidcClientId, undefined, undefined, {
    [client.customFetch]: fetchThrough(http),
    execute: isPlain ? [client.allowInsecureRequests] : [],
    timeout: TIMEOUT_SECONDS,
  });
  const server = config.serverMetadata();
  let logins = clientAuths(server, oidcClientSecret).map((auth) =>
    connect(new client.Configuration(server, oidcClientId, undefined, auth)),
  );

  /** A provider lists its methods, but may hold each client to one. The one that works is tried first from then on. */
  async function redeem(url: URL, checks: client.AuthorizationCodeGrantChecks): Promise<Tokens> {
    let refusal: unknown;
    for (const login of logins) {
      try {
        const tokens = await client.authorizationCodeGrant(login, url, checks);
        logins = [login, ...logins.filter((other) => other !== login)];
        return tokens;
      } catch (error) {
        if (!isClientRefused(error)) throw error;
        refusal ??= error;
      }
    }
    throw refusal;
  }

  const callback = `${settings.atlantisUrl}/auth/callback`;
  return {
    signInUrl: async ({ state, nonce, verifier }) =>
      client.buildAuthorizationUrl(config, {
        redirect_uri: callback,
        scope: [...new Set(["openid", ...settings.oidcScopes])].join(" "),
        state,
        nonce,
        code_challenge: await client.calculatePKCECodeChallenge(verifier),
        code_challenge_method: "S256",
      }).href,
    async identify({ state, nonce, verifier }, query) {
      const tokens = await redeem(new URL(callback + query), {
        expectedState: state,
        expectedNonce: nonce,
        pkceCodeVerifier: verifier,
      });
      const token = tokens.claims();
      if (!token) throw new Error("it sent no ID token");
      const { _claim_names: elsewhere, hasgroups } = overageSchema.parse(token);
      const isOverage = oidcGroupsClaim in elsewhere || (hasgroups && oidcGroupsClaim === "groups");
      // Many providers keep all but the subject out of the ID token. Entra's userinfo never has groups.
      const isComplete =
        (oidcGroupsClaim in token || isOverage) && (token.preferred_username ?? token.email) !== undefined;
      const more =
        isComplete || !server.userinfo_endpoint
          ? {}
          : await client.fetchUserInfo(config, tokens.access_token, token.sub);
      const claims: Record<string, unknown> = { ...more, ...token };
      const name = [claims.preferred_username, claims.email].find((value) => typeof value === "string");
      return {
        name: name || token.sub,
        groups: groupList.parse(claims[oidcGroupsClaim]),
        areGroupsOmitted: isOverage && !(oidcGroupsClaim in claims),
      };
    },
  };
}

/** The form comes first, since providers disagree on how Basic encodes a secret. Basic is the standard's default. */
function clientAuths(server: client.ServerMetadata, secret: string | undefined): client.ClientAuth[] {
  if (!secret) return [client.None()];
  const [post, basic] = [client.ClientSecretPost(secret), client.ClientSecretBasic(secret)];
  const offered = server.token_endpoint_auth_methods_supported ?? ["client_secret_basic"];
  if (!offered.includes("client_secret_basic")) return [post];
  return offered.includes("client_secret_post") ? [post, basic] : [basic];
}

/** Providers name a wrong method in several ways, but only `invalid_grant` means that the client got in. */
function isClientRefused(error: unknown): boolean {
  if (error instanceof client.WWWAuthenticateChallengeError) return true;
  return error instanceof client.ResponseBodyError && error.error !== "invalid_grant";
}

function fetchThrough(http: HttpClient): client.CustomFetch {
  return async (url, { method, headers, body, signal }) => {
    const reply = await http.request(url, { method, headers, body: body?.toString(), signal });
    const pairs = Object.entries(reply.headers).flatMap(([name, values = []]) =>
      [values].flat().map((value): [string, string] => [name, value]),
    );
    return new Response((await reply.body.text()) || null, { status: reply.statusCode, headers: pairs });
  };
}

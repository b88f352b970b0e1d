import * as client from "openid-client";
import { z } from "zod";
import type { Settings } from "../../config/settings/settings.ts";
import type { HttpClient } from "../../system/http-client.ts";

const TIMEOUT_SECONDS = 10;
const MAX_DENIAL_LENGTH = 300;
/** The errors of OAuth and OpenID Connect that are about the user. Any other is the provider's or the settings' fault. */
const DENIALS = [
  "access_denied",
  "login_required",
  "consent_required",
  "interaction_required",
  "account_selection_required",
];

type Tokens = Awaited<ReturnType<typeof client.authorizationCodeGrant>>;

const stringList = z.union([z.array(z.string()), z.string().transform((one) => [one])]).catch([]);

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

/** The user cancelled, or the provider would not let them in. */
interface Denial {
  /** In the provider's words. */
  denial: string;
}

export interface Provider {
  /** With `asksForAccount`, the provider does not reuse the account that is signed in there. */
  signInUrl(attempt: Attempt, asksForAccount: boolean): Promise<string>;
  /** `query` is the callback URL's query string. */
  identify(attempt: Attempt, query: string): Promise<Identity | Denial>;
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
  // Every provider must support `login`, while some refuse or ignore `select_account`.
  const prompts = stringList.parse(server.prompt_values_supported);
  const prompt = prompts.includes("select_account") ? "select_account" : "login";
  return {
    signInUrl: async ({ state, nonce, verifier }, asksForAccount) =>
      client.buildAuthorizationUrl(config, {
        redirect_uri: callback,
        scope: [...new Set(["openid", ...settings.oidcScopes])].join(" "),
        state,
        nonce,
        code_challenge: await client.calculatePKCECodeChallenge(verifier),
        code_challenge_method: "S256",
        ...(asksForAccount && { prompt }),
      }).href,
    async identify({ state, nonce, verifier }, query) {
      const tokens = await redeem(new URL(callback + query), {
        expectedState: state,
        expectedNonce: nonce,
        pkceCodeVerifier: verifier,
      }).catch(asDenial);
      if (isDenial(tokens)) return tokens;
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
        groups: stringList.parse(claims[oidcGroupsClaim]),
        areGroupsOmitted: isOverage && !(oidcGroupsClaim in claims),
      };
    },
  };
}

function asDenial(error: unknown): Denial {
  if (!(error instanceof client.AuthorizationResponseError && DENIALS.includes(error.error))) throw error;
  return { denial: (error.error_description || error.error).slice(0, MAX_DENIAL_LENGTH) };
}

function isDenial(answer: Tokens | Denial): answer is Denial {
  return !("access_token" in answer);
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

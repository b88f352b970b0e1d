import type { HttpClient } from "../../system/http-client.ts";
import { nullOn, type Reply } from "../api.ts";
import { userSchema } from "../github-dialect.ts";
import { header } from "../signature.ts";
import { Client, type Identity } from "./client.ts";
import type { Site } from "./site.ts";

const NEEDED_SCOPES = [/\b(public_)?repo(,|$)/, /\b(read|write|admin):org(,|$)/];

export function tokenIdentity(
  http: HttpClient,
  site: Site,
  user: string,
  token: () => Promise<string>,
): Identity {
  const client = new Client(http, site, token);

  function account(): Promise<Reply<{ login: string }> | null> {
    // A token file often holds an App's token, which belongs to no user.
    return client.call("GET", "/user", userSchema).catch(nullOn(403, "not accessible by integration"));
  }

  return {
    botUser: user,
    clientFor: async () => client,
    gitToken: token,
    commenter: async () => user,
    whoAmI: async () => (await account())?.data.login ?? null,
    async canReadPeople() {
      // Only a classic token lists what it may do.
      const scopes = header((await account())?.headers ?? {}, "x-oauth-scopes");
      return scopes === undefined ? null : NEEDED_SCOPES.every((scope) => scope.test(scopes));
    },
  };
}

import { NAME as BITBUCKET_CLOUD } from "./bitbucket-cloud/webhooks.ts";
import { NAME as BITBUCKET_DC } from "./bitbucket-dc/webhooks.ts";
import { NAME as GITEA } from "./gitea/webhooks.ts";
import { NAME as GITHUB } from "./github/webhooks.ts";
import { NAME as GITLAB } from "./gitlab/webhooks.ts";

/** The number by which Atlantis's JSON names each kind of forge. */
export const HOST_TYPES: Readonly<Record<string, number>> = {
  [GITHUB]: 0,
  [GITLAB]: 1,
  [BITBUCKET_CLOUD]: 2,
  [BITBUCKET_DC]: 3,
  [GITEA]: 5,
};

import { reloadable, type SettingsTable, withFileForms } from "../config/settings/setting.ts";
import type { SettingSources } from "../config/settings/sources.ts";
import { UserError } from "../core/user-error.ts";
import { bitbucketCloud } from "./bitbucket-cloud/forge.ts";
import { bitbucketDataCenter } from "./bitbucket-dc/forge.ts";
import type { Forge, ForgeContext, ForgeDefinition } from "./forge.ts";
import { gitea } from "./gitea/forge.ts";
import { github } from "./github/forge.ts";
import { gitlab } from "./gitlab/forge.ts";

/** A webhook goes to the first that recognises it, so a forge that imitates another's headers comes first. */
const DEFINITIONS: readonly ForgeDefinition[] = [gitea, github, gitlab, bitbucketCloud, bitbucketDataCenter];

export const FORGE_SETTINGS: SettingsTable = withFileForms(
  reloadable<SettingsTable>(Object.assign({}, ...DEFINITIONS.map(({ settings }) => settings))),
);

/** Each of `earlier` is kept unless its settings have changed, since it holds its rate limit's pause and its tokens. */
export function createForges(
  context: ForgeContext,
  earlier?: { sources: SettingSources; forges: readonly Forge[] },
): Forge[] {
  const forges = DEFINITIONS.flatMap((definition) => {
    const forge = definition.create(context);
    if (!forge || !earlier) return forge ?? [];
    const hasChanged = Object.keys(definition.settings).some((key) =>
      context.sources.differs(key, earlier.sources),
    );
    return hasChanged ? forge : (earlier.forges.find(({ name }) => name === forge.name) ?? forge);
  });
  if (forges.length > 0) return forges;
  throw new UserError(
    "No forge is configured. Set the user and token of one: --bitbucket-user, --gh-user, --gitlab-user or --gitea-user.",
  );
}

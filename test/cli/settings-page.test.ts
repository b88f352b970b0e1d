import { expect, test } from "vitest";
import { ALL_SETTINGS } from "../../src/cli/program.ts";
import { IGNORED_SETTINGS, UNSUPPORTED_SETTINGS } from "../../src/config/settings/atlantis-only.ts";
import { COMMENT_SETTINGS } from "../../src/config/settings/comments.ts";
import { GATE_SETTINGS } from "../../src/config/settings/gates.ts";
import { ISSUER_SETTINGS } from "../../src/config/settings/issuer.ts";
import { NOTIFICATION_SETTINGS } from "../../src/config/settings/notifications.ts";
import { REDIS_SETTINGS } from "../../src/config/settings/redis.ts";
import { REPOSITORY_SETTINGS } from "../../src/config/settings/repositories.ts";
import { RUN_SETTINGS } from "../../src/config/settings/runs.ts";
import { SERVER_SETTINGS } from "../../src/config/settings/server.ts";
import { flagName } from "../../src/config/settings/setting.ts";
import { TOOL_SETTINGS } from "../../src/config/settings/tools.ts";
import { WEB_SETTINGS } from "../../src/config/settings/web.ts";
import { FORGE_SETTINGS } from "../../src/forges/registry.ts";

const INTRODUCTION = `# Settings

<!-- Made from the settings table. Update it with: npx vitest run test/cli/settings-page --update -->

Each setting is read from the first of these that has a value:

1. a flag, such as \`--repo-allowlist\`
2. \`LANDFALL_REPO_ALLOWLIST\`
3. \`ATLANTIS_REPO_ALLOWLIST\`
4. the key \`repo-allowlist\` in the \`--config\` file

An empty value counts as unset, and so does a variable that Kubernetes sets for a Service, such as \`ATLANTIS_PORT=tcp://…\`. An unknown key in the file gets a warning. The file also holds [\`webhooks\`](notifications.md).

A switch is \`--name\` or \`--name=false\`. Give secrets through the environment or the file, since other users of a machine can read a process's flags. \`landfall worker\` accepts every setting and uses those marked below.

Each secret also has a \`-file\` form, such as \`--bitbucket-token-file\` or \`LANDFALL_BITBUCKET_TOKEN_FILE\`, which names a file that holds it. Setting both forms is an error. Most secrets in files can [change without a restart](reloading.md).
`;

const IGNORED = `## Accepted, with nothing to decide

These flags of Atlantis's take any value. One that is set is named in a warning at start-up.
`;

const UNSUPPORTED = `## Stop start-up

These flags of Atlantis's ask for something that Landfall cannot do. They are accepted at their defaults.
`;

const COLUMNS = {
  Setting: (key) =>
    [key, ...(ALL_SETTINGS[`${key}File`]?.fileOf ? [`${key}File`] : [])]
      .map((one) => `\`--${flagName(one)}\``)
      .join(", "),
  Default: (_key, setting) => (setting.default ? `\`${setting.default}\`` : ""),
  Worker: (_key, { worker }) => (worker ? "yes" : ""),
  Meaning: (_key, { help }) => help,
  Why: (_key, { help }) => help,
};

const SUBJECTS = {
  Server: SERVER_SETTINGS,
  "Redis and encryption": REDIS_SETTINGS,
  "Repositories and projects": REPOSITORY_SETTINGS,
  "Commands, comments and statuses": COMMENT_SETTINGS,
  "Permissions, requirements, locks and automerge": GATE_SETTINGS,
  "Workers and runs": RUN_SETTINGS,
  "Tokens for runs": ISSUER_SETTINGS,
  "Terraform and OpenTofu": TOOL_SETTINGS,
  "Dashboard and API": WEB_SETTINGS,
  Notifications: NOTIFICATION_SETTINGS,
  Forges: FORGE_SETTINGS,
};

const withoutFileForms = (settings) => Object.entries(settings).filter(([, { fileOf }]) => !fileOf);

function table(settings, columns) {
  const rows = withoutFileForms(settings).map(
    ([key, setting]) => `| ${columns.map((column) => COLUMNS[column](key, setting)).join(" | ")} |\n`,
  );
  return `| ${columns.join(" | ")} |\n|${"-|".repeat(columns.length)}\n${rows.join("")}`;
}

test("every setting is in exactly one group", () => {
  const groups = [...Object.values(SUBJECTS), IGNORED_SETTINGS, UNSUPPORTED_SETTINGS];
  const keysOf = (settings) => withoutFileForms(settings).map(([key]) => key);
  expect(groups.flatMap(keysOf).sort()).toEqual(keysOf(ALL_SETTINGS).sort());
});

test("docs/settings.md lists every setting as it is defined", async () => {
  const page = [
    INTRODUCTION,
    ...Object.entries(SUBJECTS).map(
      ([title, settings]) => `## ${title}\n\n${table(settings, ["Setting", "Default", "Worker", "Meaning"])}`,
    ),
    IGNORED,
    table(IGNORED_SETTINGS, ["Setting", "Why"]),
    UNSUPPORTED,
    table(UNSUPPORTED_SETTINGS, ["Setting", "Default", "Why"]),
  ].join("\n");
  await expect(page).toMatchFileSnapshot("../../docs/settings.md");
});

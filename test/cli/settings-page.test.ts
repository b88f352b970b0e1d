import { expect, test } from "vitest";
import { ALL_SETTINGS } from "../../src/cli/program.ts";
import { flagName } from "../../src/config/setting.ts";

const INTRODUCTION = `# Settings

<!-- Made from the settings table. Update it with: npx vitest run test/cli/settings-page --update -->

Each setting is read from the first of these that has a value:

1. a flag, such as \`--repo-allowlist\`
2. \`LANDFALL_REPO_ALLOWLIST\`
3. \`ATLANTIS_REPO_ALLOWLIST\`
4. the key \`repo-allowlist\` in the \`--config\` file

A switch is \`--name\` or \`--name=false\`. Give secrets through the environment or the file, since other users of a machine can read a process's flags. \`landfall worker\` accepts every setting and uses those marked below.
`;

test("docs/settings.md lists every setting as it is defined", async () => {
  const rows = Object.entries(ALL_SETTINGS).map(([key, { help, default: byDefault, worker }]) => {
    const cells = [`\`--${flagName(key)}\``, byDefault ? `\`${byDefault}\`` : "", worker ? "yes" : "", help];
    return `| ${cells.join(" | ")} |\n`;
  });
  const page = `${INTRODUCTION}\n| Setting | Default | Worker | Meaning |\n|-|-|-|-|\n${rows.join("")}`;
  await expect(page).toMatchFileSnapshot("../../docs/settings.md");
});

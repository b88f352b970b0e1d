import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, beforeAll, expect, test } from "vitest";
import { toolsBin, toolsPath } from "../../../scripts/lib/tools.ts";
import { runLandfall } from "../../support/cli.ts";
import { ask, commentWith, planned } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject, withWorkflow } from "../../support/terraform-projects.ts";
import { posingAs, writeProgram } from "../../support/tools/release-mirror.ts";

const API_SECRET = "a-secret-of-the-server";
const scratch = new Scratch();
const [home, shims, policy, seen] = ["home", "shims", "policy", "seen"].map((name) => scratch.path(name));

/** It goes by the name that it is called by, and `system` means the next program of that name on PATH. */
const SHIM = `#!/bin/sh
env >> ${seen}
name=$(basename "$0")
version=$(cat ".$name-version" 2>/dev/null) || { echo "No version of $name is set" >&2; exit 1; }
[ "$version" = system ] || exec "$HOME/$MANAGER_DIR/$version/$name" "$@"
[ -z "$IN_SHIM" ] || { echo "The shim found itself" >&2; exit 1; }
IN_SHIM=1 PATH=$(echo "$PATH" | sed 's|${shims}:||') exec "$name" "$@"
`;
const env = {
  HOME: home,
  PATH: `${shims}:${toolsPath}`,
  MANAGER_DIR: ".manager",
  LANDFALL_TF_DOWNLOAD: "false",
  LANDFALL_API_SECRET: API_SECRET,
  COPY_OF_IT: API_SECRET,
  LANDFALL_REPO_CONFIG_JSON: JSON.stringify({
    repos: [{ id: "/.*/", allowed_overrides: ["workflow", "policy_check"], allow_custom_workflows: true }],
    policies: { conftest_version: "0.1.0", policy_sets: [{ name: "tags", path: policy }] },
  }),
};
let forge: Awaited<ReturnType<typeof startBitbucketForge>>;
let landfall: Installation;

beforeAll(async () => {
  for (const name of ["terraform", "tofu"]) writeProgram(shims, name, SHIM);
  for (const version of ["0.13.7", "1.90.0", "1.91.0"])
    writeProgram(join(home, ".manager", version), "terraform", posingAs("terraform", version));
  writeProgram(
    shims,
    "conftest",
    '#!/bin/sh\ndata=$XDG_DATA_HOME\n[ -n "$data" ] || data=$HOME/.local/share\nexec "$data/manager/conftest" "$@"\n',
  );
  writeProgram(
    join(home, ".local/share/manager"),
    "conftest",
    `#!/bin/sh\n[ "$1" = --version ] && exec echo 'Conftest: 0.1.0'\nexec ${toolsBin}/conftest "$@"\n`,
  );
  mkdirSync(policy);
  writeFileSync(
    join(policy, "tags.rego"),
    'package main\ndeny contains "it has no tags" if input.resource_changes\n',
  );
  forge = await scratch.own(startBitbucketForge());
  landfall = await install(scratch, forge, { env });
});
afterAll(() => scratch.stop());

async function open(files: Record<string, string>, keys: object = {}) {
  const project = createProject(scratch);
  const run =
    'echo "chose $ATLANTIS_TERRAFORM_VERSION"; "$ATLANTIS_TERRAFORM_DISTRIBUTION$ATLANTIS_TERRAFORM_VERSION" version';
  const pull = await landfall.openPull({
    "a/main.tf": project.source("x"),
    "atlantis.yaml": withWorkflow({ dir: "a", ...keys }, { plan: { steps: [{ run }, "init", "plan"] } }),
    ...files,
  });
  return { project, pull };
}

test("each project gets the version that its files choose, at plan and at apply", async () => {
  for (const version of ["1.90.0", "1.91.0"]) {
    const { project, pull } = await open({ "a/.terraform-version": version });
    expect(await planned(pull)).toContain(`chose ${version}`);
    await ask(pull, "apply");
    expect(project.applied()).toEqual(["x"]);
  }
  expect(readFileSync(seen, "utf8")).not.toContain(API_SECRET);
});

test("a shim that looks along PATH does not find itself", async () => {
  const { pull } = await open({ "a/.tofu-version": "system" }, { terraform_distribution: "opentofu" });
  expect(await planned(pull)).toContain("OpenTofu v1.");
});

test.each([
  [{}, "No version of terraform is set"],
  [{ "a/.terraform-version": "0.13.7" }, "The oldest supported version is 0.15.0"],
])("with %j the plan is refused: %s", async (files, reason) => {
  expect(await commentWith((await open(files)).pull, reason)).not.toContain("chose");
});

test("a shim for Conftest finds its version", async () => {
  const { pull } = await open({ "a/.terraform-version": "1.90.0" }, { policy_check: true });
  expect(await commentWith(pull, "Plan at")).toContain("it has no tags");
});

test("doctor warns of a shim that has no version outside a project, and gives it no secret", async () => {
  const { stdout } = await runLandfall(["doctor", "--json"], {
    ...forge.env,
    ...env,
    LANDFALL_DATA_DIR: scratch.path("data"),
    LANDFALL_REPO_ALLOWLIST: "*",
  });
  expect(JSON.parse(stdout).checks).toContainEqual({
    name: "Terraform",
    status: "warning",
    detail: expect.stringContaining("No version of terraform is set"),
  });
  expect(readFileSync(seen, "utf8")).not.toContain(API_SECRET);
});

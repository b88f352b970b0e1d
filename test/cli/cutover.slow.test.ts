// The cutover of docs/migrating.md, from the real Atlantis.
import { createServer } from "node:http";
import { buffer } from "node:stream/consumers";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { startAtlantis } from "../../scripts/lib/atlantis.ts";
import { startLandfall } from "../../scripts/lib/landfall.ts";
import { hasOnlyLoopback, inPrivateNetwork, NO_PRIVATE_NETWORK } from "../../scripts/lib/private-network.ts";
import { terraformEnvironment } from "../../scripts/lib/tools.ts";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, statusBecomes } from "../support/conversation.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { pagesOf, writable } from "../support/installation.ts";
import { serve } from "../support/network/serve.ts";
import { Scratch } from "../support/scratch.ts";
import { createProject } from "../support/terraform-projects.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const TRIAL = [
  "--locking-db-type=boltdb",
  "--vcs-status-name=landfall",
  "--executable-name=landfall",
  "--allow-commands=plan",
  "--disable-repo-locking",
];

/** A test repository has one webhook, which this makes into several. */
function fanOut(urls) {
  const server = createServer(async (request, response) => {
    const body = await buffer(request);
    const headers = Object.entries(request.headers).filter(([name]) => /^(x-|content-type)/.test(name));
    const post = { method: "POST", body, headers: Object.fromEntries(headers) };
    await Promise.allSettled(urls.map((url) => fetch(`${url}/events`, post).then((reply) => reply.text())));
    response.end();
  });
  return scratch.own(serve(server));
}

test("Landfall plans beside Atlantis, and then takes over its open pull requests", async ({ skip }) => {
  if (hasOnlyLoopback()) return cutOver();
  // Atlantis listens on every interface, so this file runs again where there is only loopback.
  const vitest = [process.execPath, "node_modules/vitest/vitest.mjs", "run", "--mode=full"];
  const again = inPrivateNetwork([...vitest, import.meta.filename]);
  if (!again) return skip(NO_PRIVATE_NETWORK);
  const { stdout } = await execa(...again, { env: { NO_COLOR: "1" } });
  expect(stdout).toMatch(/Tests +1 passed/);
});

async function cutOver() {
  const forge = await scratch.own(startBitbucketForge());
  const home = scratch.path("home");
  const env = {
    ...terraformEnvironment(scratch.path("terraform")),
    ...Object.fromEntries(
      Object.entries(forge.env).map(([name, value]) => [name.replace("LANDFALL", "ATLANTIS"), value]),
    ),
    ...writable(scratch),
    ATLANTIS_REPO_ALLOWLIST: "127.0.0.1/*",
    ATLANTIS_DATA_DIR: `${home}/data`,
  };
  // This release knows the allowlist by its older name.
  const atlantisOptions = { home, env, args: ["--repo-whitelist=127.0.0.1/*"] };
  const atlantis = await scratch.own(startAtlantis(atlantisOptions));
  const trialEnv = { ...env, TF_CLI_ARGS_plan: "-lock=false" };
  // The trial's flags override those of Atlantis that come before them.
  const args = ["--allow-commands=all", ...TRIAL, `--data-dir=${scratch.path("trial")}`];
  const trial = await scratch.own(startLandfall({ command: "server", args, env: trialEnv }));
  const hooks = await fanOut([atlantis.url, trial.url]);
  const repo = await forge.createRepo({
    files: { "README.md": "Infrastructure\n" },
    webhookUrl: `http://127.0.0.1:${hooks.port}`,
  });

  const openPlanned = async (dir, source) => {
    const pull = await repo.openPull({ files: { [`${dir}/main.tf`]: source } });
    await statusBecomes(pull, "plan", "success");
    await commentWith(pull, "Ran Plan for dir");
    await waitFor(
      "Landfall's plan",
      async () => (await pull.statuses())["landfall/plan"]?.state === "success",
    );
    return pull;
  };
  const [network, database] = [createProject(scratch), createProject(scratch)];
  const early = await openPlanned("network", network.source("by Atlantis"));
  const open = await openPlanned("database", database.source("by Landfall"));

  // The trial plans, and neither offers to apply nor can.
  expect(await commentWith(early, "### Plan at")).not.toContain("landfall apply");
  expect(await ask(early, "landfall apply")).toContain("`apply` is turned off");
  expect(await ask(early, "landfall plan")).toContain("1 to add");
  expect(Object.keys(await early.statuses())).not.toContain("landfall/apply");
  expect(await pagesOf(trial)("/")).toContain("No project is locked");
  expect(network.applied()).toEqual([]);
  await early.comment("atlantis apply");
  await statusBecomes(early, "apply", "success");
  expect(network.applied()).toEqual(["by Atlantis"]);

  // The switch: Atlantis's own settings, port and data directory.
  await Promise.all([atlantis.stop(), trial.stop()]);
  const live = await scratch.own(startLandfall({ command: "server", args: [], env, port: atlantis.port }));
  expect(await ask(open, "atlantis apply")).toContain("`plan`");
  expect(database.applied()).toEqual([]);
  expect(await ask(open, "atlantis plan")).toContain("1 to add");
  expect(await ask(open, "atlantis apply")).toContain("Applied");
  await statusBecomes(open, "apply", "success");
  expect(database.applied()).toEqual(["by Landfall"]);

  // What Atlantis applied is not applied again.
  expect(await ask(early, "atlantis plan")).toContain("No changes");
  await statusBecomes(early, "apply", "success");
  expect(network.applied()).toEqual(["by Atlantis"]);

  // The way back: Atlantis starts on the same data directory, and finds that Landfall has applied the change.
  await live.stop();
  await scratch.own(startAtlantis({ ...atlantisOptions, port: atlantis.port }));
  expect(await ask(open, "atlantis plan")).toContain("No changes");
  expect(database.applied()).toEqual(["by Landfall"]);
}

// `npm run demo`: shows on examples/estate what Landfall does that Atlantis does not, with real Gitea and Terraform.
import { once } from "node:events";
import { type Demo, startDemo } from "./environment.ts";
import { Lifetime } from "./lifetime.ts";
import type { PullRequest } from "./pull-request.ts";
import { playStory, type Scene } from "./story.ts";

const logLinesOnFailure = 20;

const lifetime = new Lifetime();
let demo: Demo | undefined;
try {
  console.log("Starting Gitea and Landfall on this machine.");
  demo = await startDemo(lifetime);
  printSignIns(demo);
  console.log("Deploying examples/estate: one shared module, and dev, staging and prod.");
  let number = 0;
  const openPull = await playStory(demo, (scene) => printScene(++number, scene));

  if (process.stdin.isTTY && process.stdout.isTTY) {
    printWhatToTry(demo, openPull);
    lifetime.interrupted.throwIfAborted();
    await once(lifetime.interrupted, "abort");
    // Ctrl-C is how this part is meant to end.
    process.exitCode = 0;
  } else {
    console.log(
      "\nEvery scene passed its checks. Stopping now: in a terminal, the demo and its links stay up.",
    );
  }
} catch (error) {
  if (!lifetime.interrupted.aborted) {
    const log = demo?.landfall.output().trimEnd().split("\n").slice(-logLinesOnFailure).join("\n");
    if (log) console.error(`\nThe end of Landfall's log:\n${log}`);
    console.error(`\nThe demo failed. ${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
  }
} finally {
  await lifetime.end();
}

function printSignIns({ maintainer: { account }, repo, landfall, dashboardLogin }: Demo): void {
  // The repository is private, so its links answer 404 until the sign-in.
  console.log(`
   Gitea      ${account.url}/user/login?redirect_to=/${repo}/pulls
              Sign in there first, as ${account.name} / ${account.password}
   Dashboard  ${landfall.url}/
              Sign in as ${dashboardLogin.username} / ${dashboardLogin.password}
`);
}

function printScene(number: number, { claim, why, got, url, isFoldedLater }: Scene): void {
  console.log(`
${number}. ${claim}
   Why   ${why}
   Got   ${got.join("\n         ")}
   Look  ${url}${isFoldedLater ? " (folded once a newer plan replaces it)" : ""}`);
}

function printWhatToTry(demo: Demo, pull: PullRequest): void {
  console.log(`
Every scene passed its checks. Now try these on ${pull.url}

   - Comment "apply". The Projects page then says that staging is live but not merged.
   - Close it without merging. Landfall warns that its changes are still live.
   - Comment "help" for the other commands.`);
  printSignIns(demo);
  console.log("Ctrl-C stops everything and removes its files.");
}

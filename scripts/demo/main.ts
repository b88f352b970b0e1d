// `npm run demo`: takes a pull request from open to merged, on real Gitea, Valkey and Terraform.
import { once } from "node:events";
import { Lifetime } from "./lifetime.ts";
import { setStage } from "./stage.ts";
import { inviteToComment, planApplyAndMerge } from "./story.ts";

const lifetime = new Lifetime();
try {
  const stage = await setStage(lifetime);
  await planApplyAndMerge(stage);
  if (process.stdin.isTTY && process.stdout.isTTY) {
    await inviteToComment(stage);
    lifetime.interrupted.throwIfAborted();
    await once(lifetime.interrupted, "abort");
    // Ctrl-C is how this part is meant to end.
    process.exitCode = 0;
  }
} catch (error) {
  if (!lifetime.interrupted.aborted) {
    console.error(`\nThe demo failed. ${error instanceof Error ? error.message : error}`);
    process.exitCode = 1;
  }
} finally {
  await lifetime.end();
}

import { readFile } from "node:fs/promises";
import type { GiteaPull } from "../lib/gitea-client.ts";
import { waitFor } from "../lib/wait-for.ts";
import { announce, printComment } from "./print.ts";
import { greetingFile, greetingFiles } from "./project.ts";
import type { Stage } from "./stage.ts";

const stepLimitMs = 120_000;
const logLinesOnFailure = 40;

interface Pull extends GiteaPull {
  sha: string;
}

export async function planApplyAndMerge(stage: Stage): Promise<void> {
  const { client, repo, dir } = stage;
  const greeting = "Hello from Landfall";
  const pull = await openPull(stage, "Add a greeting", "feature/greeting", greeting);
  await printAnswer(stage, pull, "atlantis/plan");

  announce("Commenting: apply");
  await client.comment(repo, pull.number, "apply");
  await printAnswer(stage, pull, "atlantis/apply");

  const written = await readFile(greetingFile(dir), "utf8");
  if (written !== greeting) throw new Error(`Terraform wrote "${written}" instead of "${greeting}".`);
  announce(`Terraform wrote "${written}" to ${greetingFile(dir)}`);

  await client.merge(repo, pull.number);
  announce(`Merged pull request #${pull.number}`);
}

export async function inviteToComment(stage: Stage): Promise<void> {
  const { developer, landfall } = stage;
  const pull = await openPull(stage, "Change the greeting", "feature/new-greeting", "Hello again");
  console.log(`
Your turn. Sign in, and comment plan, apply, unlock or help.

    Pull request  ${pull.html_url}
    Sign in at    ${developer.url}/user/login?redirect_to=${new URL(pull.html_url).pathname}
    Login         ${developer.name} / ${developer.password}
    Locks         ${landfall.url}/

Ctrl-C stops everything and removes its files.`);
}

async function openPull(stage: Stage, title: string, branch: string, greeting: string): Promise<Pull> {
  const { client, repo, workingCopy, dir } = stage;
  const remote = client.remote(repo);
  const files = greetingFiles(dir, greeting);
  const sha = await workingCopy.push({ remote, branch }, files, { remote, branch: "main" });
  const pull = await client.openPull(repo, { title, head: branch, base: "main" });
  announce(`Opened pull request #${pull.number}: ${title}`);
  return { ...pull, sha };
}

/** Waits for the status to settle and prints Landfall's latest comment, which is final by then. */
async function printAnswer(stage: Stage, pull: Pull, context: string): Promise<void> {
  const { client, repo, botName, landfall, interrupted } = stage;
  const settledStatus = async () => {
    interrupted.throwIfAborted();
    if (landfall.hasExited()) throw new Error("Landfall exited.");
    const statuses = await client.statuses(repo, pull.sha);
    return statuses.find((status) => status.context === context && status.status !== "pending");
  };

  try {
    const { status, description } = await waitFor(`the status ${context}`, settledStatus, stepLimitMs);
    const comment = (await client.commentsBy(botName, repo, pull.number)).at(-1);
    announce(`${context}: ${status} (${description})`);
    if (!comment) throw new Error("Landfall wrote no comment.");
    printComment(comment.body);
    if (status !== "success") throw new Error(`${context} did not succeed.`);
  } catch (error) {
    const log = landfall.output().trimEnd().split("\n").slice(-logLinesOnFailure).join("\n");
    if (!interrupted.aborted) console.error(`The end of Landfall's log:\n${log}`);
    throw error;
  }
}

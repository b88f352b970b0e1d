import { randomBytes } from "node:crypto";
import { mkdtemp, realpath, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startGitea } from "../lib/gitea.ts";
import { type GiteaAccount, GiteaClient } from "../lib/gitea-client.ts";
import { type RunningLandfall, startLandfall } from "../lib/landfall.ts";
import { freePort } from "../lib/ports.ts";
import { type StateBackend, startStateBackend } from "../lib/state-backend.ts";
import { terraformEnvironment } from "../lib/tools.ts";
import { addFile, Clone } from "./estate.ts";
import type { Lifetime } from "./lifetime.ts";

const organization = "platform";

export interface User {
  account: GiteaAccount;
  client: GiteaClient;
  clone: Clone;
}

export interface Demo {
  states: StateBackend;
  repo: string;
  botName: string;
  maintainer: User;
  developer: User;
  landfall: RunningLandfall;
  dataDir: string;
  dashboardLogin: { username: string; password: string };
  interrupted: AbortSignal;
}

/** Starts Gitea and Landfall in a temporary folder, joined by the webhook of a repository with no project yet. */
export async function startDemo(lifetime: Lifetime): Promise<Demo> {
  const dir = await realpath(await mkdtemp(join(tmpdir(), "landfall-demo-")));
  lifetime.atEnd(() => rm(dir, { recursive: true, force: true, maxRetries: 5 }));

  const states = await startStateBackend();
  lifetime.atEnd(states.stop);

  const gitea = await startGitea(join(dir, "gitea"), { ownProcessGroup: true });
  lifetime.atEnd(gitea.stop);
  const bot = await gitea.addUser("landfall");
  const maintainerAccount = await gitea.addUser("maintainer");
  const developerAccount = await gitea.addUser("developer");

  const owner = new GiteaClient(maintainerAccount);
  await owner.createOrganization(organization);
  const repo = await owner.createRepo(organization, "estate", bot.name);
  await owner.addCollaborator(repo, developerAccount.name, "write");
  const maintainer = await cloneAs(maintainerAccount, repo, dir);
  const readme = addFile("README.md", "# Estate\n");
  await maintainer.clone.push({ branch: "main", title: "Start the repository", edit: readme }, null);
  const developer = await cloneAs(developerAccount, repo, dir);
  lifetime.interrupted.throwIfAborted();

  const secret = randomBytes(16).toString("hex");
  const dataDir = join(dir, "landfall");
  const landfall = await startServer(dir, dataDir, bot, secret);
  lifetime.atEnd(() => landfall.stop());
  const events = ["pull_request", "issue_comment"];
  await owner.addWebhook(repo, { url: `${landfall.url}/events`, secret, events });

  return {
    states,
    repo,
    botName: bot.name,
    maintainer,
    developer,
    landfall,
    dataDir,
    dashboardLogin: { username: "atlantis", password: await landfall.password() },
    interrupted: lifetime.interrupted,
  };
}

async function cloneAs(account: GiteaAccount, repo: string, dir: string): Promise<User> {
  const client = new GiteaClient(account);
  const clone = await Clone.create(join(dir, account.name), client.remote(repo), account.name);
  return { account, client, clone };
}

/** Gives only the settings that every installation needs, so the demo shows the defaults. */
async function startServer(
  dir: string,
  dataDir: string,
  bot: GiteaAccount,
  webhookSecret: string,
): Promise<RunningLandfall> {
  const port = await freePort();
  return startLandfall({
    command: "server",
    port,
    args: [
      ...["--data-dir", dataDir],
      ...["--repo-allowlist", `127.0.0.1/${organization}/*`],
      ...["--atlantis-url", `http://127.0.0.1:${port}`],
    ],
    env: {
      ...terraformEnvironment(dir),
      HOME: dir,
      TMPDIR: dir,
      LANDFALL_GITEA_BASE_URL: bot.url,
      LANDFALL_GITEA_USER: bot.name,
      LANDFALL_GITEA_TOKEN: bot.token,
      LANDFALL_GITEA_WEBHOOK_SECRET: webhookSecret,
    },
    ownProcessGroup: true,
  });
}

import { mkdtemp, rm } from "node:fs/promises";
import { tmpdir } from "node:os";
import { join } from "node:path";
import { startGitea } from "../../../scripts/lib/gitea.ts";
import { GiteaClient } from "../../../scripts/lib/gitea-client.ts";
import { createWorkingCopy } from "../../../scripts/lib/working-copy.ts";
import { GiteaRelay } from "./gitea-relay.ts";
import { driveGiteaRepo } from "./gitea-repo.ts";
import { authorUser, botUser, newRepoName, newSecret } from "./names.ts";
import type { RepoOptions, TestForge, TestRepo } from "./types.ts";

const organization = "platform";

export async function startGiteaForge(): Promise<TestForge> {
  const dir = await mkdtemp(join(tmpdir(), "landfall-gitea-"));
  const running: { stop(): Promise<unknown> }[] = [];

  async function stop(): Promise<void> {
    for (const part of running.splice(0)) await part.stop();
    await rm(dir, { recursive: true, force: true, maxRetries: 5 });
  }

  try {
    const gitea = await startGitea(join(dir, "gitea"));
    running.push(gitea);
    const client = new GiteaClient(await gitea.addUser(authorUser));
    const { token } = await gitea.addUser(botUser);
    const webhookSecret = newSecret();
    await client.createOrganization(organization);

    const createRepo = async ({ files, webhookUrl }: RepoOptions): Promise<TestRepo> => {
      const relay = new GiteaRelay(webhookUrl);
      const url = await relay.listen();
      running.push(relay);
      const repo = await client.createRepo(organization, newRepoName(), botUser);
      const events = ["push", "pull_request", "issue_comment"];
      await client.addWebhook(repo, { url, secret: webhookSecret, events });
      const workingCopy = await createWorkingCopy(dir);
      const sha = await workingCopy.push({ remote: client.remote(repo), branch: "main" }, files);
      await relay.passed("the first push", (event) => event.after === sha);
      return driveGiteaRepo({ baseUrl: gitea.url, repo, client, relay, workingCopy });
    };

    const env = {
      LANDFALL_GITEA_BASE_URL: gitea.url,
      LANDFALL_GITEA_USER: botUser,
      LANDFALL_GITEA_TOKEN: token,
      LANDFALL_GITEA_WEBHOOK_SECRET: webhookSecret,
    };
    return { name: "Gitea", baseUrl: gitea.url, botUser, token, webhookSecret, env, createRepo, stop };
  } catch (error) {
    await stop();
    throw error;
  }
}

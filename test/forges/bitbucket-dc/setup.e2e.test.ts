import { afterAll, beforeAll, expect, test } from "vitest";
import { bitbucketDataCenter } from "../../../src/forges/bitbucket-dc/forge.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { connect } from "../connect.ts";

const webhookUrl = "http://127.0.0.1:1/events";

let server: BitbucketForge;
beforeAll(async () => {
  server = await startBitbucketForge();
});
afterAll(() => server?.stop());

async function create(permission) {
  const forge = connect(bitbucketDataCenter, server.env);
  const repo = await server.createRepo({ files: { "main.tf": "" }, webhookUrl });
  const repository = server.repositoryOf(repo);
  repository.permissions.set(server.bot, permission);
  return { setup: forge.setup, found: await forge.findRepo(repo.fullName), repository };
}

test("the permission is that of this repository, and not of its neighbours", async () => {
  const missing = async (permission) => {
    const { setup, found } = await create(permission);
    return (await setup.permissions(found)).missing;
  };
  expect(await missing("REPO_ADMIN")).toEqual([]);
  expect(await missing("REPO_WRITE")).toEqual([]);
  expect(await missing("REPO_WRITE")).toEqual([]);
  expect(await missing("REPO_READ")).toMatchObject([{ name: "Repository: write", isRequired: false }]);
  expect(server.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("an account without any permission lacks one that is required", async () => {
  const { setup, found, repository } = await create("REPO_READ");
  repository.permissions.delete(server.bot);
  expect((await setup.permissions(found)).missing).toContainEqual(
    expect.objectContaining({ name: "Repository: read", isRequired: true }),
  );
});

test("an administrator gets the repository's webhooks and its project's", async () => {
  const { setup, found, repository } = await create("REPO_ADMIN");
  const events = ["pr:opened", "pr:modified", "pr:merged", "pr:declined", "pr:deleted", "repo:refs_changed"];
  const other = { url: "https://ci.example.test/", active: false, events, configuration: {} };
  repository.project.hooks = [other, other];
  const lacking = {
    url: other.url,
    isActive: false,
    missingEvents: ["Pull request: Source branch updated", "Pull request: Comment added"],
    hasSecret: false,
  };
  expect(await setup.webhooks(found)).toEqual({
    webhooks: [{ url: webhookUrl, isActive: true, missingEvents: [], hasSecret: true }, lacking, lacking],
    unknown: null,
  });
});

test("a writer is told that it takes an administrator to list webhooks", async () => {
  const { setup, found } = await create("REPO_WRITE");
  expect(await setup.webhooks(found)).toEqual({ webhooks: [], unknown: expect.stringContaining("admin") });
});

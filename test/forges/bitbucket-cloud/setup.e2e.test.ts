import { expect, onTestFinished, test } from "vitest";
import { bitbucketCloud } from "../../../src/forges/bitbucket-cloud/forge.ts";
import { startBitbucketCloudForge } from "../../support/forges/bitbucket-cloud/forge.ts";
import { connect } from "../connect.ts";

const webhookUrl = "http://127.0.0.1:1/events";

async function start() {
  const cloud = await startBitbucketCloudForge();
  onTestFinished(() => cloud.stop());
  const repo = await cloud.createRepo({ files: { "main.tf": "" }, webhookUrl });
  const setup = (env = {}) => connect(bitbucketCloud, { ...cloud.env, ...env }).setup;
  const found = await connect(bitbucketCloud, cloud.env).findRepo(repo.fullName);
  return { cloud, instance: cloud.instance, setup, found };
}

test("each permission that the token lacks is named, by reading alone", async () => {
  const { cloud, instance, setup, found } = await start();
  expect(await setup().permissions(found)).toEqual({
    missing: [],
    unknown: expect.stringContaining("merge"),
  });
  Object.assign(instance, { lacksScopes: ["pullrequest"], mayReadPermissions: false });
  expect((await setup().permissions(found)).missing).toMatchObject([
    { name: "Pull requests: read", isRequired: true },
    { name: "Repository: admin", isRequired: true },
  ]);
  const { missing } = await setup({ LANDFALL_TRUSTED_USERS: cloud.users.author }).permissions(found);
  expect(missing.at(-1)).toMatchObject({ name: "Repository: admin", isRequired: false });
  expect(cloud.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

test("the webhooks that the token may list are given, and the others are said to be unknown", async () => {
  const { instance, setup, found } = await start();
  const events = ["pullrequest:created", "pullrequest:updated", "pullrequest:rejected", "repo:push"];
  instance.workspaceHooks = Array(3).fill({
    url: "https://ci.example.test/",
    active: false,
    events,
    secret_set: false,
  });
  const own = { url: webhookUrl, isActive: true, missingEvents: [], hasSecret: true };
  const shared = {
    url: "https://ci.example.test/",
    isActive: false,
    missingEvents: ["Pull request: Merged", "Pull request: Comment created"],
    hasSecret: false,
  };
  const both = expect.stringMatching(/repository's.*workspace's/);
  expect(await setup().webhooks(found)).toEqual({ webhooks: [], unknown: both });

  instance.repositories[0].permissions.set(instance.bot, "admin");
  const onlyWorkspace = expect.stringContaining("list the workspace's webhooks");
  expect(await setup().webhooks(found)).toEqual({ webhooks: [own], unknown: onlyWorkspace });
  instance.ownsWorkspace = true;
  expect(await setup().webhooks(found)).toEqual({ webhooks: [own, shared, shared, shared], unknown: null });
  instance.lacksScopes = ["webhook"];
  expect(await setup().webhooks(found)).toEqual({ webhooks: [], unknown: both });
});

import { afterAll, expect, test } from "vitest";
import { git } from "../../scripts/lib/git.ts";
import { listRemoteRefs } from "../../src/system/git-refs.ts";
import { HttpClient } from "../../src/system/http-client.ts";
import { Proxies } from "../../src/system/proxies.ts";
import { Trust } from "../../src/system/trust.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { basicAuth } from "../support/installation.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
const http = new HttpClient(new Trust(undefined, {}), new Proxies({}));
afterAll(async () => {
  await http.close();
  await scratch.stop();
});

test("it lists branches and tags, and takes no other answer for an empty list", async () => {
  const forge = await scratch.own(startBitbucketForge());
  const repo = await forge.createRepo({ files: { "a.txt": "a" }, webhookUrl: forge.baseUrl });
  for (const words of [
    ["branch", "größe/1"],
    ["tag", "v1"],
  ])
    await git(forge.repositoryOf(repo).gitDir, ...words);
  const list = (token: string) =>
    listRemoteRefs(http, repo.cloneUrl, basicAuth(token, forge.botUser).authorization);
  expect([...(await list(forge.token))]).toEqual(["refs/heads/größe/1", "refs/heads/main", "refs/tags/v1"]);
  await expect(list("wrong")).rejects.toThrow("answered 401");
  forge.intercept(() => ({ status: 200, body: { page: "Sign in" } }));
  await expect(list(forge.token)).rejects.toThrow("without a list of its refs");
});

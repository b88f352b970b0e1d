import { afterAll, expect, test } from "vitest";
import { findRepo } from "../../src/doctor/find-repo.ts";
import { bitbucketCloud } from "../../src/forges/bitbucket-cloud/forge.ts";
import { bitbucketDataCenter } from "../../src/forges/bitbucket-dc/forge.ts";
import { github } from "../../src/forges/github/forge.ts";
import { gitlab } from "../../src/forges/gitlab/forge.ts";
import { connect, pullWithoutLandfall } from "../forges/connect.ts";
import { startBitbucketForge } from "../support/forges/bitbucket/forge.ts";
import { startBitbucketCloudForge } from "../support/forges/bitbucket-cloud/forge.ts";
import { startGithubForge } from "../support/forges/github/forge.ts";
import { startGitlabForge } from "../support/forges/gitlab/forge.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test.each([
  ["GitHub", github, startGithubForge],
  ["GitLab", gitlab, startGitlabForge],
  ["Bitbucket Cloud", bitbucketCloud, startBitbucketCloudForge],
  ["Bitbucket Data Center", bitbucketDataCenter, startBitbucketForge],
])(
  "on %s a repository is found by its name, its clone URL and a page of it",
  async (_, definition, start) => {
    const server = await scratch.own(start());
    const forge = connect(definition, server.env);
    const { repo, pull } = await pullWithoutLandfall(server, forge);
    // Data Center's id has the project's display name, which its API does not look up.
    const ids = definition === bitbucketDataCenter ? [] : [repo.id];
    for (const typed of [...ids, repo.fullName, repo.cloneUrl, pull.url])
      expect(await findRepo([forge], typed), typed).toMatchObject({ repo: { id: repo.id } });
    expect(await findRepo([forge, forge], repo.fullName)).toMatchObject({
      detail: expect.stringContaining("The name fits"),
    });
  },
);

test("a mistyped ssh address is named as the cause", async () => {
  expect(await findRepo([], "git@forge.test:owner/name]")).toMatchObject({
    status: "failed",
    detail: "--repo names no repository.",
  });
});

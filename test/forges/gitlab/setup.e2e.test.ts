import { afterEach, beforeEach, describe, expect, test } from "vitest";
import { git } from "../../../scripts/lib/git.ts";
import { gitlab } from "../../../src/forges/gitlab/forge.ts";
import { startGitlabForge } from "../../support/forges/gitlab/forge.ts";
import { access, type Instance, type Project } from "../../support/forges/gitlab/model.ts";
import type { TestRepo } from "../../support/forges/types.ts";
import { connect } from "../connect.ts";

let server: Awaited<ReturnType<typeof startGitlabForge>>;
let instance: Instance;
let project: Project;
let repo: TestRepo;

beforeEach(async () => {
  server = await startGitlabForge();
  instance = server.instance;
  repo = await server.createRepo({ files: { a: "1" }, webhookUrl: "http://127.0.0.1/events" });
  project = instance.projects[0];
});

afterEach(async () => {
  await server.stop();
  expect(server.requests.filter(({ method }) => method !== "GET")).toEqual([]);
});

async function ask(question, env = {}) {
  const forge = connect(gitlab, { ...server.env, ...env });
  return forge.setup[question](await forge.findRepo(project.fullPath));
}

const giveRole = (role) => instance.groups[0].members.set(instance.users.bot, access[role]);

describe("permissions", () => {
  const lacking = (name, isRequired) => ({
    missing: [{ name, isRequired, effect: expect.any(String) }],
    unknown: null,
  });

  test("a Developer with the api scope lacks nothing", async () => {
    expect(await ask("permissions")).toEqual({ missing: [], unknown: null });
  });

  test("a token that may only read lacks the scope", async () => {
    instance.scopes = ["read_api", "read_repository"];
    expect(await ask("permissions")).toEqual(lacking("Scope: api", true));
  });

  test.for([
    [{ archived: true }, "Write to an archived project"],
    [{ merge_requests_enabled: false }, "Merge requests"],
  ])("a project with %o is of no use", async ([settings, name]) => {
    Object.assign(project.settings, settings);
    expect(await ask("permissions")).toEqual(lacking(name, true));
  });

  test("a Reporter lacks the role, unless the project gives a higher one", async () => {
    giveRole("reporter");
    expect(await ask("permissions")).toEqual(lacking("Role: Developer", true));
    project.members.set(instance.users.bot, access.maintainer);
    expect(await ask("permissions")).toEqual({ missing: [], unknown: null });
  });

  test("an OAuth token's scopes are unknown, and its role is still checked", async () => {
    instance.scopes = null;
    giveRole("reporter");
    expect(await ask("permissions")).toEqual({
      ...lacking("Role: Developer", true),
      unknown: expect.stringContaining("scopes"),
    });
  });

  test("a fine-grained token's permissions are unknown, unless a read is refused", async () => {
    instance.scopes = ["granular"];
    expect(await ask("permissions")).toEqual({ missing: [], unknown: expect.stringContaining("scopes") });
    instance.mayReadPermissions = false;
    expect(await ask("permissions")).toEqual({
      ...lacking("Member: Read", true),
      unknown: expect.stringContaining("scopes"),
    });
  });

  test("a merge request tells whether the account may merge into a protected branch", async () => {
    project.mayMerge.level = access.maintainer;
    expect(await ask("permissions")).toEqual({
      missing: [],
      unknown: expect.stringContaining("merge into main"),
    });
    await repo.dropWebhooks(() => repo.openPull({ files: { a: "2" } }));
    expect(await ask("permissions")).toEqual(lacking("Allowed to merge: main", false));
    project.mayMerge.users.push(instance.users.bot);
    expect(await ask("permissions")).toEqual({ missing: [], unknown: null });
  });

  test("an empty repository has no default branch to check", async () => {
    await git(project.gitDir, "update-ref", "-d", "refs/heads/main");
    expect(await connect(gitlab, server.env).findRepo(project.fullPath)).toMatchObject({ defaultBranch: "" });
    expect(await ask("permissions")).toEqual({ missing: [], unknown: null });
  });

  test("an outage is no answer", async () => {
    server.intercept(({ path }) => (path.endsWith("/self") ? { status: 503 } : undefined));
    await expect(ask("permissions")).rejects.toMatchObject({ status: 503 });
  });
});

describe("webhooks", () => {
  const hook = (name, fields = {}) => ({
    url: `https://${name}.test/events`,
    note_events: true,
    merge_requests_events: true,
    alert_status: "executable",
    ...fields,
  });
  const listed = (name, fields = {}) => ({
    url: hook(name).url,
    isActive: true,
    missingEvents: [],
    hasSecret: null,
    ...fields,
  });

  test("an Owner sees the project's and those of every group above it", async () => {
    giveRole("owner");
    project.hooks.push(
      hook("a", { note_events: false, merge_requests_events: false }),
      hook("b", { alert_status: "temporarily_disabled" }),
      hook("c", { alert_status: "disabled" }),
      hook("d", { note_events: false }),
    );
    for (const [index, name] of ["top", "parent", "sibling"].entries())
      instance.groups[index].hooks.push(hook(name));
    expect(await ask("webhooks")).toEqual({
      webhooks: [
        listed("a", { missingEvents: ["Comments", "Merge request events"] }),
        listed("b", { isActive: false }),
        listed("c", { isActive: false }),
        listed("d", { missingEvents: ["Comments"] }),
        listed("top"),
        listed("parent"),
      ],
      unknown: null,
    });
  });

  test("those that the role hides are named as unknown", async () => {
    project.hooks.push(hook("a"));
    expect(await ask("webhooks")).toEqual({
      webhooks: [],
      unknown: expect.stringMatching(/project.*Maintainer.*acme, acme\/infrastructure.*Owner/),
    });
    giveRole("maintainer");
    const { webhooks, unknown } = await ask("webhooks");
    expect([webhooks, unknown]).toEqual([
      [listed("a")],
      expect.stringContaining("acme, acme/infrastructure"),
    ]);
    expect(unknown).not.toContain("Maintainer");
  });

  test("the Community Edition and a personal project have no groups' webhooks", async () => {
    project.members.set(instance.users.bot, access.maintainer);
    instance.isEnterprise = false;
    expect(await ask("webhooks")).toEqual({ webhooks: [], unknown: null });
    instance.isEnterprise = true;
    project.fullPath = "someone/personal";
    expect(await ask("webhooks")).toEqual({ webhooks: [], unknown: null });
  });

  test("a group that the token cannot see may have some", async () => {
    instance.groups[0].members.clear();
    instance.groups[0].isPrivate = true;
    instance.groups[1].members.set(instance.users.bot, access.owner);
    expect((await ask("webhooks")).unknown).toMatch(/of acme \(/);
  });

  test("a secret counts only if it is of the kind that Landfall checks", async () => {
    giveRole("owner");
    project.hooks.push(
      hook("none", { token_present: false, signing_token_present: false }),
      hook("secret", { token_present: true, signing_token_present: false }),
      hook("signing", { token_present: false, signing_token_present: true }),
    );
    const secrets = async (env) => (await ask("webhooks", env)).webhooks.map(({ hasSecret }) => hasSecret);
    expect(await secrets()).toEqual([false, true, false]);
    expect(await secrets({ LANDFALL_GITLAB_WEBHOOK_SECRET: `whsec_${"A".repeat(44)}` })).toEqual([
      false,
      false,
      true,
    ]);
  });

  test("an address with a masked part is not wholly known", async () => {
    giveRole("owner");
    project.hooks.push(hook("{host}"));
    expect(await ask("webhooks")).toEqual({
      webhooks: [listed("{host}")],
      unknown: expect.stringContaining("masked"),
    });
  });
});

import { mkdirSync, readFileSync, writeFileSync } from "node:fs";
import { afterAll, beforeAll, expect, test } from "vitest";
import { launchChromium } from "../../../scripts/lib/browser.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import programs from "../../../scripts/programs.json" with { type: "json" };
import { expectAccessible, openTab, skipsBrowser } from "../../support/browser.ts";
import { ask, commentWith, statusBecomes } from "../../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject } from "../../support/terraform-projects.ts";

const MARKUP = "<img/src=x/onerror=alert(1)>";
const SECRET = "hunter2-hunter2";
const LOGIN = { username: "operator", password: "a-long-password" };
const NO_PUBLIC = `package main
deny_public contains sprintf("%s is %s", [change.address, value]) if {
  some change in input.resource_changes
  value := change.change.after.triggers.value
  startswith(value, "public")
}
warn contains "it has no owner tag" if input.resource_changes
`;
const PERMISSIVE = 'package lenient\ndeny contains "never" if false\n';

const scratch = new Scratch();
const rulesFile = scratch.path("repos.yaml");
let forge: BitbucketForge;
let landfall: Installation;

function policyFolder(rego) {
  const dir = scratch.path("policy");
  mkdirSync(dir, { recursive: true });
  writeFileSync(`${dir}/policy.rego`, rego);
  return dir;
}

const exposure = { name: "exposure", path: policyFolder(NO_PUBLIC) };

async function serve(sets, more = {}) {
  const policies = { owners: { teams: [forge.team] }, policy_sets: sets, ...more };
  const repos = [
    { id: "/.*/", allowed_overrides: ["workflow", "custom_policy_check"], allow_custom_workflows: true },
  ];
  writeFileSync(rulesFile, JSON.stringify({ repos, policies }));
  await landfall?.server().stop();
  if (landfall) return landfall.startAgain();
  landfall = await install(scratch, forge, {
    args: ["--enable-policy-checks", "--web-basic-auth", `--repo-config=${rulesFile}`],
    env: {
      LANDFALL_REPO_CONFIG_JSON: "",
      LANDFALL_WEB_USERNAME: LOGIN.username,
      LANDFALL_WEB_PASSWORD: LOGIN.password,
      LANDFALL_API_SECRET: "the-api-secret",
      DEPLOY_TOKEN: SECRET,
    },
  });
}

async function report() {
  const headers = { authorization: `Basic ${btoa(`${LOGIN.username}:${LOGIN.password}`)}` };
  return (await fetch(`${landfall.url}/api/v1/policies`, { headers })).json();
}

async function open(value, more = {}) {
  const project = createProject(scratch);
  const pull = await landfall.openPull({ "a/main.tf": project.source(value), ...more });
  return { project, pull, answer: await commentWith(pull, "Plan at") };
}

beforeAll(async () => {
  forge = await scratch.own(startBitbucketForge());
  await serve([{ ...exposure, mode: "audit" }]);
});
afterAll(() => scratch.stop());

test("in audit, a violation is applied, and is in the report until its pull request closes", async () => {
  const { project, pull, answer } = await open("public");
  expect(answer).toMatch(
    /Policy failed.*blocks nothing.*`main.deny_public`: `null_resource.main is public`/s,
  );
  await statusBecomes(pull, "policy_check", "success");
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["public"]);
  expect((await report()).chosen).toMatchObject({
    blocked: { pull: 1, drift: 0 },
    rules: [{ rule: "main.deny_public", cases: [{ number: pull.number, project: { dir: "a" } }] }],
  });
  expect((await fetch(`${landfall.url}/policies`)).status).toBe(401);
  await pull.close();
  await waitFor("the report to be empty", async () => (await report()).chosen.rules.length === 0);
});

test.skipIf(skipsBrowser)("the page groups findings by rule and project, as masked text", async () => {
  const { answer } = await open(`public ${MARKUP} ${SECRET}`);
  expect(answer).not.toContain(SECRET);
  const browser = await launchChromium();
  try {
    const { page, faults } = await openTab(browser, { httpCredentials: LOGIN });
    await page.goto(landfall.url);
    await page.getByRole("link", { name: "Policies" }).click();
    await page.getByRole("link", { name: "exposure" }).click();
    await page.getByRole("heading", { name: "main.deny_public fails 1 project" }).waitFor();
    const text = await page.locator("main").innerText();
    expect(text).toContain("It blocks 1 project in open pull requests");
    expect(text).toContain(`null_resource.main is public ${MARKUP}`);
    expect(text).not.toContain(SECRET);
    expect(await page.locator("main img").count()).toBe(0);
    await expectAccessible(page);
    expect(faults).toEqual([]);
  } finally {
    await browser.close();
  }
});

test("in enforce, it blocks whatever files come with it, and only an owner releases it", async () => {
  await serve([exposure]);
  const { project, pull, answer } = await open("public", {
    "a/conftest.toml": 'namespace = ["lenient"]\nignore = ".*"\n',
    "a/policy/lenient.rego": PERMISSIVE,
    "a/default.json": "{}",
  });
  expect(answer).toMatch(/Policy failed.*blocks the apply.*approve_policies -d a --policy-set exposure/s);
  await statusBecomes(pull, "policy_check", "failure");
  expect(await ask(pull, "approve_policies")).toContain("does not own the set");
  expect(await ask(pull, "apply")).toContain("has 0 of 1 approvals");
  expect(project.applied()).toEqual([]);
  await pull.comment("approve_policies -d a --policy-set exposure", "maintainer");
  await commentWith(pull, "(1 of 1)");
  await statusBecomes(pull, "policy_check", "success");
  await ask(pull, "apply");
  expect(project.applied()).toEqual(["public"]);
});

test("an API run is gated too, and gets the results", async () => {
  const project = createProject(scratch);
  const repo = await landfall.createRepo({ "a/main.tf": project.source("public") });
  const request = {
    Repository: repo.fullName,
    Type: "BitbucketDC",
    Ref: "main",
    Paths: [{ Directory: "a" }],
  };
  const response = await fetch(`${landfall.url}/api/apply`, {
    method: "POST",
    body: JSON.stringify(request),
    headers: { "X-Atlantis-Token": "the-api-secret" },
  });
  expect(response.status).toBe(500);
  const [result] = (await response.json()).ProjectResults;
  expect(result.Failure).toContain("policies_passed");
  expect(result.PolicyCheckResults.PolicySetResults).toMatchObject([
    { PolicySetName: "exposure", Passed: false, PolicyOutput: expect.stringContaining("is public") },
  ]);
  expect(project.applied()).toEqual([]);
});

test("a broken set blocks, and no owner can release it", async () => {
  await serve([
    exposure,
    { name: "old", path: policyFolder('package main\ndeny[msg] { msg := "old syntax" }\n') },
    { name: "idle", path: policyFolder(PERMISSIVE) },
    { name: "absent", path: scratch.path("nowhere") },
    { name: "relative", path: "policy" },
  ]);
  const { project, pull, answer } = await open("private");
  for (const reason of ["rego_parse_error", "evaluated no rule", "no such file", "must be absolute"])
    expect(answer).toContain(reason);
  expect(answer).toMatch(/Policy warnings.*no owner tag.*Policies passed: `exposure`/s);
  await pull.comment("approve_policies", "maintainer");
  await commentWith(pull, "cannot be approved");
  expect(await ask(pull, "apply")).toContain("is broken");
  expect(project.applied()).toEqual([]);
});

test("a workflow's own steps: custom verdicts, extra_args, and a stage that checks nothing", async () => {
  await serve([exposure, { name: "second", path: policyFolder(PERMISSIVE) }]);
  const results = scratch.path("results");
  const stages = {
    custom: [{ run: "echo 2 tests, 0 failures" }, { run: "echo 2 tests, 1 failure; exit 1" }],
    crash: [{ run: "echo Traceback; exit 3" }],
    args: [
      { policy_check: { extra_args: ["-n main -n lenient"] } },
      { run: `cp $POLICYCHECKFILE ${results}` },
    ],
    none: [],
  };
  const names = Object.keys(stages);
  const config = {
    version: 3,
    projects: names.map((dir) => ({ dir, workflow: dir, custom_policy_check: dir.startsWith("c") })),
    workflows: Object.fromEntries(names.map((name) => [name, { policy_check: { steps: stages[name] } }])),
  };
  const pull = await landfall.openPull({
    "atlantis.yaml": JSON.stringify(config),
    ...Object.fromEntries(names.map((dir) => [`${dir}/main.tf`, createProject(scratch).source("private")])),
  });
  const answer = await commentWith(pull, "Plan at");
  const told = [...answer.matchAll(/Policy (failed|broken):\*\* `(\w+)` on ([^.]+)/g)].flatMap(
    ([, result, set, dirs]) => dirs.match(/\w+/g).map((dir) => `${dir} ${set} ${result}`),
  );
  expect(told.sort()).toEqual([
    "crash exposure broken",
    "crash second broken",
    "custom second failed",
    "none exposure broken",
    "none second broken",
  ]);
  expect(JSON.parse(readFileSync(results, "utf8")).map(({ Passed }) => Passed)).toEqual([true, true]);
});

test("the image's Conftest, which calls itself dev, counts as the version of its package", async () => {
  await serve([exposure], { conftest_version: `v${programs.conftest}` });
  expect((await open("public")).answer).toContain("is public");
});

test("a version of Conftest that the worker lacks is named", async () => {
  await serve([exposure], { conftest_version: "0.1.0" });
  expect((await open("private")).answer).toMatch(/Policy broken.*Install it as conftest0\.1\.0/s);
});

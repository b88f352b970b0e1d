import { readFileSync, symlinkSync, writeFileSync } from "node:fs";
import { delimiter, join } from "node:path";
import { parseEnv } from "node:util";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { parse } from "yaml";
import { groupBin, toolsPath } from "../../scripts/lib/tools.ts";
import { version } from "../../src/cli/version.ts";
import { helm, parseManifests, valuesFile } from "../support/kube/chart.ts";
import { copyProject, projectDir } from "../support/project-copy.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const WORKFLOW = ".github/workflows/release.yaml";
const { permissions, jobs } = parse(readFileSync(join(projectDir, WORKFLOW), "utf8"));
const RUNNER = {
  PATH: groupBin("node-24") + delimiter + toolsPath,
  HOME: scratch.dir,
  GITHUB_REF_NAME: `v${version()}`,
  GITHUB_SERVER_URL: "https://git.example.com",
  GITHUB_REPOSITORY: "Acme/landfall",
  REGISTRY: "registry.example.com",
  OWNER: "Acme",
};

/** Runs a step's script as a runner does. */
function runStep(name: string, cwd: string, env = {}) {
  const step = Object.values(jobs)
    .flatMap(({ steps }) => steps)
    .find((step) => step.name === name);
  const args = ["--noprofile", "--norc", "-eo", "pipefail", "-c", step.run];
  return execa("bash", args, { cwd, env: { ...RUNNER, ...env }, extendEnv: false, all: true });
}

test("actionlint and ShellCheck accept the workflow", async () => {
  const [actionlint, shellcheck] = ["actionlint", "shellcheck"].map((name) =>
    join(groupBin("linters"), name),
  );
  const { all, exitCode } = await execa(actionlint, ["-shellcheck", shellcheck, WORKFLOW], {
    cwd: projectDir,
    all: true,
    reject: false,
  });
  expect([all, exitCode]).toEqual(["", 0]);
});

test("nothing is published before the tests pass, and only a job that publishes may write", () => {
  expect(permissions).toEqual({});
  expect(jobs.test.steps.at(-1).run).toBe(".ci/run");
  expect(Object.entries(jobs).map(([name, job]) => [name, job.needs, job.permissions])).toEqual([
    ["test", undefined, { contents: "read" }],
    ["image-and-chart", "test", { contents: "read", packages: "write" }],
    ["npm", "image-and-chart", { contents: "read", "id-token": "write" }],
  ]);
});

test("a tag is refused unless every version agrees with it", async () => {
  const cwd = await copyProject(scratch, (file) => /^(package.*json|helm\/Chart.yaml)$/.test(file));
  const check = (env = {}) => runStep("Check the versions and the registry", cwd, env);
  await check();
  await expect(check({ GITHUB_REF_NAME: "v99.0.0" })).rejects.toThrow("::error::The tag is v99.0.0");
  await expect(check({ GITHUB_REF_NAME: "v1.0.0+build" })).rejects.toThrow("::error::The tag must look");
  for (const REGISTRY of ["", "https://registry.example.com"])
    await expect(check({ REGISTRY })).rejects.toHaveProperty(
      "stdout",
      expect.stringContaining("CONTAINER_REGISTRY"),
    );
  for (const [file, key] of [
    ["package.json", '"version": "'],
    ["package-lock.json", '"version": "'],
    ["helm/Chart.yaml", "\nversion: "],
    ["helm/Chart.yaml", "\nappVersion: "],
  ]) {
    const text = readFileSync(join(cwd, file), "utf8");
    writeFileSync(join(cwd, file), text.replace(key, `${key}9`));
    await expect(check()).rejects.toThrow(`${file} is 9${version()}.`);
    writeFileSync(join(cwd, file), text);
  }
});

test("the packaged chart names the published image, and its alerts link to that version's docs", async () => {
  const cwd = await copyProject(scratch, (file) => file.startsWith("helm/"));
  const GITHUB_ENV = scratch.path("env");
  await runStep("Name the release", cwd, { GITHUB_ENV });
  await runStep("Package the chart", cwd, parseEnv(readFileSync(GITHUB_ENV, "utf8")));

  const { image, ...least } = valuesFile("least");
  const values = { ...least, servicemonitor: { enabled: true }, prometheusRule: { enabled: true } };
  const chart = parseManifests(
    await helm(["template", "landfall", join(cwd, `landfall-${version()}.tgz`)], values),
  );
  expect(chart.pods.landfall.spec.containers[0].image).toBe(
    `registry.example.com/acme/landfall:${version()}`,
  );
  expect(chart.find("PrometheusRule", "landfall").spec.groups[0].rules[0].annotations.runbook_url).toMatch(
    `https://git.example.com/Acme/landfall/blob/v${version()}/docs/operations.md#`,
  );
});

test("the packed package is built, and names its repository", async () => {
  const cwd = await copyProject(scratch);
  symlinkSync(join(projectDir, "node_modules"), join(cwd, "node_modules"));
  await runStep("Pack the package", cwd, { npm_config_offline: "true" });
  const read = async (file: string) =>
    (await execa("tar", ["-xzOf", `landfall-${version()}.tgz`, `package/${file}`], { cwd })).stdout;
  const { repository, bin } = JSON.parse(await read("package.json"));
  expect(repository.url).toBe("git+https://git.example.com/Acme/landfall.git");
  expect(await read(bin.landfall)).toMatch(/^#!/);
});

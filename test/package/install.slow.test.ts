import { copyFileSync, existsSync, mkdirSync, readdirSync, realpathSync } from "node:fs";
import { delimiter, join, relative } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { git } from "../../scripts/lib/git.ts";
import { freePort } from "../../scripts/lib/ports.ts";
import { startProcess, waitUntilServing } from "../../scripts/lib/process.ts";
import { type StateBackend, startStateBackend } from "../../scripts/lib/state-backend.ts";
import { groupBin, terraformEnvironment, toolsPath } from "../../scripts/lib/tools.ts";
import { serverEnvironment } from "../support/cli.ts";
import { ask, planned, statusBecomes } from "../support/conversation.ts";
import { startGiteaForge } from "../support/forges/gitea.ts";
import type { TestForge } from "../support/forges/types.ts";
import { copyProject, projectDir } from "../support/project-copy.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
let clone: string;
let tarball: string;
let forge: TestForge;
let states: StateBackend;

/** The machine's npm settings apply, but not those that `npm run` passes on about this project. */
function npm(nodeBin: string, args: string[], cwd: string, globalPrefix?: string) {
  const env = {
    PATH: nodeBin + delimiter + process.env.PATH,
    npm_config_prefix: globalPrefix,
    npm_config_local_prefix: undefined,
  };
  return execa(join(nodeBin, "npm"), [...args, "--prefer-offline", "--no-audit", "--no-fund"], { cwd, env });
}

/** The commands of docs/deployment.md. Each installs into `dir`, and says where the program and its package are. */
const INSTALLS = {
  async "the packed package"(nodeBin: string, dir: string) {
    copyFileSync(join(clone, tarball), join(dir, tarball));
    await npm(nodeBin, ["install", "--global", `./${tarball}`], dir, dir);
    return { landfall: join(dir, "bin/landfall"), packageDir: join(dir, "lib/node_modules/landfall") };
  },
  async "a git URL"(nodeBin: string, dir: string) {
    // npm would install into any directory above that has a package.json or node_modules.
    expect((await npm(nodeBin, ["prefix"], dir)).stdout).toBe(dir);
    await npm(nodeBin, ["install", `git+file://${clone}`], dir);
    return {
      landfall: join(dir, "node_modules/.bin/landfall"),
      packageDir: join(dir, "node_modules/landfall"),
    };
  },
};

beforeAll(async () => {
  clone = await copyProject(scratch);
  await git(clone, "init");
  await git(clone, "add", ".");
  await git(clone, "commit", "--message", "The working tree");

  await npm(groupBin("node-20"), ["ci"], clone);
  const { stdout } = await npm(groupBin("node-20"), ["pack"], clone);
  tarball = stdout.split("\n").at(-1);
  forge = await scratch.own(startGiteaForge());
  states = await scratch.own(startStateBackend());
});
afterAll(() => scratch.stop());

/** What is in src/ or schemas/ and is not compiled, by its path in the package. */
function assets() {
  return Object.entries({ src: "dist", schemas: "schemas" }).flatMap(([from, to]) =>
    readdirSync(join(projectDir, from), { recursive: true, withFileTypes: true })
      .filter((entry) => entry.isFile() && !/\.ts$|^tsconfig/.test(entry.name))
      .map(({ parentPath, name }) => join(to, relative(join(projectDir, from), parentPath), name)),
  );
}

describe.each([20, 24])("on Node %i", (major) => {
  const nodeBin = groupBin(`node-${major}`);

  test.each(Object.entries(INSTALLS))("installed from %s, it plans and applies", async (_, install) => {
    const dir = scratch.path("installed");
    mkdirSync(dir);
    const { landfall, packageDir } = await install(nodeBin, dir);
    expect(realpathSync(landfall)).toBe(join(packageDir, "dist/cli/main.js"));
    expect(assets()).toContain("schemas/repos.schema.json");
    expect(assets().filter((file) => !existsSync(join(packageDir, file)))).toEqual([]);

    const port = await freePort();
    const url = `http://127.0.0.1:${port}`;
    const env = {
      ...serverEnvironment(scratch),
      ...terraformEnvironment(scratch.path("terraform")),
      ...forge.env,
      PATH: nodeBin + delimiter + toolsPath,
      LANDFALL_PORT: String(port),
      LANDFALL_TF_DOWNLOAD: "false",
    };
    const server = startProcess(landfall, ["server"], { env, cwd: dir });
    onTestFinished(async () => void (await server.stop()));
    await waitUntilServing("landfall", server, `${url}/readyz`);
    expect((await execa(`/proc/${server.pid}/exe`, ["--version"])).stdout).toMatch(`v${major}.`);

    const repo = await forge.createRepo({
      files: { "README.md": "Infrastructure\n" },
      webhookUrl: `${url}/events`,
    });
    // The constraint is read by the HCL parser, which is a WebAssembly file in a dependency.
    const main = 'terraform {\n  required_version = ">= 1.0"\n}\nresource "null_resource" "it" {}\n';
    const pull = await repo.openPull({
      files: { "main.tf": main, "backend.tf": states.block(repo.fullName) },
    });
    expect(await planned(pull)).toContain("1 to add");
    expect(states.read(repo.fullName)).toBeUndefined();

    expect(await ask(pull, "apply")).toContain("1 added");
    await statusBecomes(pull, "apply", "success");
    expect(JSON.parse(states.read(repo.fullName)).resources).toMatchObject([
      { type: "null_resource", name: "it" },
    ]);

    const bare = await execa(landfall, ["doctor"], {
      env: { ...env, PATH: nodeBin },
      extendEnv: false,
      reject: false,
    });
    for (const advice of ["apt install git", "apt install redis-server", "terraform/install"])
      expect(bare.stdout).toContain(advice);
  });
});

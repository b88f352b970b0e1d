import { existsSync, mkdirSync, readdirSync, symlinkSync } from "node:fs";
import { delimiter, join, relative } from "node:path";
import { execa } from "execa";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { freePort } from "../../scripts/lib/ports.ts";
import { startProcess, waitUntilServing } from "../../scripts/lib/process.ts";
import { groupBin, terraformEnvironment, toolsPath } from "../../scripts/lib/tools.ts";
import { serverEnvironment } from "../support/cli.ts";
import { planned } from "../support/conversation.ts";
import { startGiteaForge } from "../support/forges/gitea.ts";
import type { TestForge } from "../support/forges/types.ts";
import { copyProject, projectDir } from "../support/project-copy.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
const sources: Record<string, string> = {};
let forge: TestForge;

/** The machine's npm settings apply, but not those that `npm run` passes on about this project. */
function npm(nodeBin: string, args: string[], cwd: string) {
  const env = {
    PATH: nodeBin + delimiter + process.env.PATH,
    npm_config_prefix: undefined,
    npm_config_local_prefix: undefined,
  };
  return execa(join(nodeBin, "npm"), [...args, "--prefer-offline", "--no-audit", "--no-fund"], { cwd, env });
}

beforeAll(async () => {
  const cwd = await copyProject(scratch);
  const git = (...args: string[]) =>
    execa("git", ["-c", "user.name=test", "-c", "user.email=test@example.com", ...args], { cwd });
  await git("init");
  await git("add", ".");
  await git("commit", "--no-gpg-sign", "--message", "The working tree");
  sources["a git URL"] = `git+file://${cwd}`;

  symlinkSync(join(projectDir, "node_modules"), join(cwd, "node_modules"));
  const { stdout } = await npm(groupBin("node-20"), ["pack"], cwd);
  sources["the tarball"] = join(cwd, stdout.split("\n").at(-1));
  forge = await scratch.own(startGiteaForge());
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

  test.each(["the tarball", "a git URL"])("installed from %s, it plans a pull request", async (source) => {
    const dir = scratch.path("installed");
    mkdirSync(dir);
    await npm(nodeBin, ["install", "--prefix", dir, sources[source]], dir);
    const landfall = join(dir, "node_modules/.bin/landfall");
    expect(assets()).toContain("schemas/repos.schema.json");
    expect(assets().filter((file) => !existsSync(join(dir, "node_modules/landfall", file)))).toEqual([]);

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
    expect(await planned(await repo.openPull({ files: { "main.tf": main } }))).toContain("1 to add");

    const bare = await execa(landfall, ["doctor"], {
      env: { ...env, PATH: nodeBin },
      extendEnv: false,
      reject: false,
    });
    for (const advice of ["apt install git", "apt install redis-server", "terraform/install"])
      expect(bare.stdout).toContain(advice);
  });
});

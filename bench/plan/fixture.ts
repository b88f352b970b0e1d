import { mkdir, readFile, writeFile } from "node:fs/promises";
import { createServer } from "node:http";
import { join } from "node:path";
import { execa } from "execa";
import { terraformEnvironment, toolsBin } from "../../scripts/lib/tools.ts";
import { type BitbucketForge, startBitbucketForge } from "../../test/support/forges/bitbucket/forge.ts";
import { createPki } from "../../test/support/network/pki.ts";
import { serve } from "../../test/support/network/serve.ts";
import type { Scratch } from "../../test/support/scratch.ts";
import { startGitBackend } from "../git-backend.ts";
import { startAzurermMirror } from "./azurerm.ts";
import { projectSource, type Template, type Workload } from "./workloads.ts";

export interface Variant {
  lockFiles: boolean;
  behind: boolean;
  /** Where Landfall leaves a CPU profile. */
  profile?: string;
}

/** What all the sides share. */
export interface Fixture {
  scratch: Scratch;
  forge: BitbucketForge;
  caFile: string;
  template: Template;
  /** What the projects have committed, if anything. */
  lockFile: string | null;
  env: Record<string, string>;
  /** How often a provider has been downloaded so far. */
  downloads(): number;
  variant: Variant;
}

export async function createFixture(
  scratch: Scratch,
  { provider }: Workload,
  variant: Variant,
): Promise<Fixture> {
  const pki = createPki(scratch.path("pki"));
  const { gitBackend } = await scratch.own(startGitBackend());
  const forge = await scratch.own(startBitbucketForge({ tls: pki.issue(["127.0.0.1"]), gitBackend }));
  const states = await scratch.own(
    serve(createServer((_request, response) => response.writeHead(404).end())),
  );
  const template = { provider, stateUrl: `http://127.0.0.1:${states.port}` };
  const mirror = provider === "azurerm" ? await startAzurermMirror(scratch, pki.issue(["127.0.0.1"])) : null;
  const env = {
    ...terraformEnvironment(scratch.path("terraform")),
    ...(mirror && { TF_CLI_CONFIG_FILE: mirror.configFile, SSL_CERT_FILE: pki.bundleFile }),
  };
  const lockFile = variant.lockFiles ? await makeLockFile(scratch.path("lock"), template, env) : null;
  const downloads = (): number => mirror?.downloads() ?? 0;
  return { scratch, forge, caFile: pki.bundleFile, template, lockFile, env, downloads, variant };
}

async function makeLockFile(dir: string, template: Template, env: Fixture["env"]): Promise<string> {
  await mkdir(dir);
  await writeFile(join(dir, "main.tf"), projectSource(template, "lock", ""));
  await terraform(env, dir, "init");
  return readFile(join(dir, ".terraform.lock.hcl"), "utf8");
}

export async function terraform(env: Fixture["env"], cwd: string, ...args: string[]): Promise<string> {
  const options = { cwd, env, extendEnv: false, stdin: "ignore" } as const;
  return (await execa(join(toolsBin, "terraform"), args, options)).stdout;
}

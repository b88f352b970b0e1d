import { mkdirSync, writeFileSync } from "node:fs";
import { readFile } from "node:fs/promises";
import { join } from "node:path";
import type { GitLogin } from "../../core/jobs.ts";
import type { Access, CredentialSource } from "../../core/requirements/access.ts";
import { inheritedSecrets, secretsOf } from "../../core/text/secret-variables.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { outputOf, scriptShell } from "../../system/programs.ts";
import { withGitConfig } from "../git/git.ts";
import { withGitLogins } from "./git-logins.ts";

const COMMAND_MS = 60_000;

export interface EnvironmentRequest {
  inherited: Variables;
  /** Those of them that only a credential set can give to a run, by `from_env`. */
  withheld: string[];
  access: Access;
  gitLogins: GitLogin[];
  network: Pick<HttpClient, "trust" | "proxies">;
  /** The run's own folder, outside its checkout. */
  scratchDir: string;
  /** Where the run has a home and a temporary directory of its own, the variables that name them. */
  ownDirs?: Variables;
  signal?: AbortSignal;
}

/** The environment of one run: what it inherits, its proxy and CA settings, and its own credentials. */
export async function buildEnvironment(
  request: EnvironmentRequest,
): Promise<{ environment: Variables; injectedSecrets: string[] }> {
  const { inherited, withheld, access, network, scratchDir } = request;
  mkdirSync(scratchDir, { recursive: true, mode: 0o700 });
  const connected = { ...network.proxies.applyTo(inherited), ...trustVariables(request) };
  const credentials = await resolveCredentials(request, connected);
  const shared = without(connected, [...withheld, ...access.reservedVariables]);
  const own = withGitConfig(
    { ...shared, ...request.ownDirs, ...credentials.variables },
    network.proxies.gitConfig(),
  );
  return {
    environment: await withGitLogins(own, shared, request),
    injectedSecrets: [...inheritedSecrets(shared), ...credentials.secrets],
  };
}

function without(variables: Variables, names: string[]): Variables {
  return Object.fromEntries(Object.entries(variables).filter(([name]) => !names.includes(name)));
}

function trustVariables({ network: { trust }, scratchDir }: EnvironmentRequest): Variables {
  if (trust.added.length === 0) return {};
  const file = join(scratchDir, "ca-bundle.pem");
  writeFileSync(file, trust.pem, "latin1");
  return trust.variablesFor(file);
}

/** Reads every source afresh, so a rotated secret needs no restart. */
async function resolveCredentials(
  request: EnvironmentRequest,
  env: Variables,
): Promise<{ variables: Variables; secrets: string[] }> {
  const variables: Variables = {};
  const secrets: string[] = [];
  for (const [name, source] of Object.entries(request.access.credentials)) {
    const value = await readCredential(source, env, request).catch((error: unknown) => {
      throw new UserError(`The credential ${name} could not be read: ${errorMessage(error)}`, {
        cause: error,
      });
    });
    const byRule = secretsOf(name, value, source.from === "value" ? "literal" : "store");
    variables[name] = value;
    secrets.push(...(source.secret === undefined ? byRule : source.secret ? [value] : []));
  }
  return { variables, secrets };
}

async function readCredential(
  { from, text }: CredentialSource,
  env: Variables,
  { withheld, scratchDir, signal }: EnvironmentRequest,
): Promise<string> {
  switch (from) {
    case "value":
      return text;
    case "env":
      return clean(env[text] ?? "", `${text} is not set on the worker.`);
    case "file":
      return clean(await readFile(text, "utf8"), `${text} is empty.`);
    case "command": {
      // It gets nothing that a pull request chose and ends before the run begins, so it is not confined.
      const command = {
        argv: [scriptShell(env.PATH), "-c", text],
        env: without(env, withheld),
        cwd: scratchDir,
        timeoutMs: COMMAND_MS,
        signal,
      };
      return clean(await outputOf(command), "its command printed nothing.");
    }
  }
}

/** An empty secret would make a provider fall back to some other identity, so it is an error. */
function clean(raw: string, ifEmpty: string): string {
  const value = raw.replace(/^\ufeff/, "").replace(/[\r\n]+$/, "");
  if (value.trim() === "") throw new Error(ifEmpty);
  if (value.includes("\0")) throw new Error("it holds a NUL, which no variable can. Save it as UTF-8 text.");
  return value;
}

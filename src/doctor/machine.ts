import { existsSync } from "node:fs";
import { mkdtemp, rm, statfs } from "node:fs/promises";
import { dirname, join, resolve } from "node:path";
import type { Logger } from "pino";
import { type ExternalRedis, externalRedis } from "../config/settings/redis.ts";
import type { Settings } from "../config/settings/settings.ts";
import { enforcementOf } from "../core/text/enforcement.ts";
import { errorMessage, UserError } from "../core/user-error.ts";
import type { KeyRing } from "../store/crypto/cipher.ts";
import { openPoolStore } from "../store/pool-store.ts";
import { findRedisProgram } from "../store/redis/embedded.ts";
import { inspectStore } from "../store/store.ts";
import { expandHome } from "../system/data-dir.ts";
import type { HttpClient } from "../system/http-client.ts";
import { Confinement, type ConfinementOptions } from "../worker/executor/confinement.ts";
import type { ToolInstaller } from "../worker/terraform/tool-installer.ts";
import { type Finding, failure, probeUrl, withWarnings } from "./check.ts";

const GIGABYTE = 1024 ** 3;

export async function checkRedis(
  settings: Settings,
  http: HttpClient,
  path: string | undefined,
  log: Logger,
): Promise<string | Finding> {
  const external = externalRedis(settings);
  if (!external) return `Embedded, using ${await findRedisProgram(path)}`;
  const ring = [external.encryptionKey, ...settings.previousEncryptionKeys] as const;
  const { version, replicas, risks } = await inspectStore(
    { ...external, trust: http.trust },
    ring,
    log,
    (status) => status,
  );
  const waits = replicas > 0 ? `, and waiting for ${replicas} of its replicas` : "";
  return withWarnings(`Connected to ${version}${waits}`, risks);
}

/** A worker may have only its pool's key, and may see only its pool's part of Redis. */
export async function checkPool(
  pool: string,
  { external, ring }: { external: ExternalRedis; ring: KeyRing },
  http: HttpClient,
  log: Logger,
): Promise<Finding> {
  const store = await openPoolStore({ ...external, trust: http.trust }, pool, ring, log);
  const isPublished = await store.isPublished().finally(store.close);
  const unknown = "No server's repos.yaml names this pool yet, so its key is not checked.";
  return withWarnings(`Connected as the pool ${pool}`, isPublished ? [] : [unknown]);
}

export function redisFailure(error: unknown): Finding {
  const found = failure(errorMessage(error));
  // Redis is never reached through a proxy, so the usual advice would mislead.
  return found.cause === "unreachable" ? { ...found, fix: undefined } : found;
}

/** It neither creates nor locks the directory, so it can run beside a server. */
export async function checkDataDir(setting: string): Promise<Finding> {
  const wanted = resolve(expandHome(setting));
  let existing = wanted;
  while (!existsSync(existing)) existing = dirname(existing);
  try {
    await rm(await mkdtemp(join(existing, ".landfall-doctor-")), { recursive: true });
  } catch (error) {
    throw new UserError(
      `--data-dir ${wanted} cannot be written (${errorMessage(error)}). Name a writable directory.`,
    );
  }
  const { bavail, bsize } = await statfs(existing);
  const free = (bavail * bsize) / GIGABYTE;
  return withWarnings(
    `${wanted} is writable, with ${free.toFixed(1)} GB free`,
    free < 1 ? ["One large provider may fill that."] : [],
  );
}

export async function checkSandbox(options: ConfinementOptions): Promise<Finding> {
  const { version, warnings } = await new Confinement(options).check();
  if (version === 0) return { status: "warning", detail: warnings.join(" ") };
  return withWarnings(enforcementOf(version).detail, warnings);
}

export async function checkTool(
  tools: ToolInstaller,
  environment: Record<string, string>,
): Promise<string | Finding> {
  const { detail, warnings } = await tools.checkDefault(environment);
  return warnings.length > 0 ? withWarnings(detail, warnings) : detail;
}

export async function checkMirror(http: HttpClient, tools: ToolInstaller): Promise<string | Finding> {
  const fix =
    "Point --tf-download-url at a mirror that this machine can reach and that serves signatures, or set --tf-download=false.";
  try {
    const answer = await tools.checkMirror();
    return answer ? await probeUrl(http, answer.url, fix, async () => answer.detail) : "Downloads are off";
  } catch (error) {
    const found = failure(errorMessage(error));
    return { ...found, fix: [found.fix, fix].filter(Boolean).join(" Or else: ") };
  }
}

import { createHash } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rename, rm } from "node:fs/promises";
import { join } from "node:path";
import { pipeline } from "node:stream/promises";
import semver from "semver";
import yauzl from "yauzl";
import type { ToolSettings } from "../../config/settings/tools.ts";
import { memoize } from "../../core/memoize.ts";
import type { Distribution } from "../../core/projects/project.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { unlessAborted } from "../../system/waiting.ts";
import { ReleaseSource } from "./release-source.ts";
import type { RequiredVersions } from "./root-module.ts";
import { type Release, releaseTitle, TOOL_NAMES, type Tool, versionedName } from "./tool.ts";
import { VerifiedTools } from "./verified-tools.ts";
import { VersionConstraint } from "./version-constraint.ts";
import { probeOnWorker, type VersionProbe } from "./version-probe.ts";

const LIST_KEPT_MS = 60_000;
const DOWNLOADS_OFF = "--tf-download is off";
const OLDEST_SUPPORTED: Readonly<Record<Distribution, string>> = { terraform: "0.15.0", opentofu: "1.6.0" };
/** The versions of OpenTofu that read `language` blocks, and ignore `required_version` in `.tf` files. */
const READS_LANGUAGE = ">= 1.12.0";

export interface ToolInstallerOptions {
  dataDir: string;
  path: string | undefined;
  http: HttpClient;
  settings: ToolSettings;
}

export interface ToolRequest extends RequiredVersions {
  distribution: Distribution;
  version?: string;
}

/** One run's search for a version. */
interface Search {
  distribution: Distribution;
  probe: VersionProbe;
  signal: AbortSignal;
}

export interface ToolChoice {
  tool: Tool;
  /** False if nothing asked for a version, so that the program on PATH was taken. */
  wasRequested: boolean;
  /** Why the mirror's list of versions could not be read. */
  listFailure?: string;
}

interface VersionList {
  versions: string[];
  failure?: string;
}

/** Chooses the version of Terraform or OpenTofu for a run, and downloads it if need be. */
export class ToolInstaller {
  readonly installed: VerifiedTools;
  readonly defaultDistribution: Distribution;
  readonly downloads: boolean;
  readonly defaultVersion: string | undefined;
  readonly #sources: Record<Distribution, ReleaseSource>;
  readonly #listings = new Map<Distribution, { listing: Promise<VersionList>; expires: number }>();
  readonly #obtaining = new Map<string, Promise<Tool>>();

  constructor({ dataDir, path, http, settings }: ToolInstallerOptions) {
    this.installed = new VerifiedTools(dataDir, path ?? "", settings.tfDownload);
    this.defaultDistribution = settings.defaultTfDistribution ?? settings.tfDistribution ?? "terraform";
    this.downloads = settings.tfDownload;
    this.defaultVersion = settings.defaultTfVersion;
    this.#sources = {
      terraform: new ReleaseSource("terraform", settings, http),
      opentofu: new ReleaseSource("opentofu", settings, http),
    };
  }

  /**
   * Checks the operator's keys, and says what a project that asks for nothing gets. It downloads nothing.
   * `environment` is what runs inherit.
   */
  async checkDefault(environment: Record<string, string>): Promise<{ detail: string; warnings: string[] }> {
    for (const { keys } of Object.values(this.#sources)) await keys.readAdded();
    const [distribution, version] = [this.defaultDistribution, this.defaultVersion];
    if (version) checkSupported({ distribution, version }, "Change --default-tf-version.");
    try {
      return { detail: await this.#describeDefault(probeOnWorker(environment)), warnings: [] };
    } catch (error) {
      const path = this.installed.locate(distribution);
      if (path === null || !(await this.installed.isShim(path))) throw error;
      return {
        detail: `${path} is taken for a version manager's shim, and is asked for its version in each project`,
        warnings: [`A project that does not choose a version will fail: ${errorMessage(error)}`],
      };
    }
  }

  /** Reads the list, and verifies the checksums of the default version, or else of the newest. */
  async checkMirror(): Promise<{ url: string; detail: string } | null> {
    if (!this.downloads) return null;
    const source = this.#sources[this.defaultDistribution];
    const versions = await source.versions();
    const { title } = TOOL_NAMES[this.defaultDistribution];
    const listed = `lists ${versions.length} version${versions.length === 1 ? "" : "s"} of ${title}`;
    const sample =
      versions.find((version) => version === this.defaultVersion) ?? semver.maxSatisfying(versions, "*");
    if (sample === null) return { url: source.listUrl, detail: listed };
    await source.checksum(sample);
    return { url: source.listUrl, detail: `${listed}, and ${sample} has a valid signature` };
  }

  async choose(request: ToolRequest, probe: VersionProbe, signal: AbortSignal): Promise<ToolChoice> {
    const { distribution, version, constraints, tofu } = request;
    const search = { distribution, probe, signal };
    if (version) return this.#exactly(search, version, "Change terraform_version.");
    const forNewTofu = (own: string[]): Promise<ToolChoice> =>
      this.#fitting(search, [...own, READS_LANGUAGE], own.length !== 1);
    if (tofu?.hasLanguageBlock) return forNewTofu(tofu.constraints);
    try {
      return await this.#fitting(search, constraints, constraints.length > 1);
    } catch (error) {
      // A constraint in a .tf file counts while some release fits it, or a pinned project would be upgraded unasked.
      if (!tofu || !(await this.#knowsThatNoneFits(search, constraints))) throw error;
      return forNewTofu(tofu.constraints).catch(() => Promise.reject(error));
    }
  }

  /** Runs that want the same version share one download, which outlives any of them being stopped. */
  obtain(release: Release, probe: VersionProbe, signal: AbortSignal): Promise<Tool> {
    const found = this.installed.find(release.distribution, release.version, probe);
    return unlessAborted(
      found.then((tool) => tool ?? this.#sharedDownload(release)),
      signal,
    );
  }

  async #describeDefault(probe: VersionProbe): Promise<string> {
    const [distribution, version] = [this.defaultDistribution, this.defaultVersion];
    if (version === undefined) {
      const otherFixes = "set --default-tf-version to have it downloaded, or set --workers=0";
      return releaseTitle(await this.#onPath(distribution, probe, otherFixes));
    }
    const release = { distribution, version };
    if (await this.installed.find(distribution, version, probe)) return releaseTitle(release);
    if (!this.downloads) throw this.#notInstalled(release);
    return `${releaseTitle(release)}, to be downloaded when it is first needed`;
  }

  async #exactly({ distribution, probe, signal }: Search, version: string, fix: string): Promise<ToolChoice> {
    checkSupported({ distribution, version }, fix);
    return { tool: await this.obtain({ distribution, version }, probe, signal), wasRequested: true };
  }

  async #fitting(search: Search, constraints: string[], prefersDefault: boolean): Promise<ToolChoice> {
    // A malformed constraint is left to the default tool, which names its file and line.
    const constraint = VersionConstraint.parse(constraints);
    if (!constraint) return this.#byDefault(search);
    if (prefersDefault) {
      // Atlantis takes the default here, and a newer version would upgrade the state unasked.
      const { distribution, probe } = search;
      const usual =
        this.defaultVersion ?? (await this.installed.onPath(distribution, probe).catch(() => null))?.version;
      if (usual && constraint.allows(usual)) return this.#byDefault(search);
    }
    return this.#newest(search, constraint);
  }

  async #byDefault(search: Search): Promise<ToolChoice> {
    if (this.defaultVersion)
      return this.#exactly(
        search,
        this.defaultVersion,
        "Change --default-tf-version, or give the project a terraform_version.",
      );
    const tool = await this.#onPath(
      search.distribution,
      search.probe,
      "or give the project a terraform_version",
    );
    return { tool, wasRequested: false };
  }

  async #onPath(distribution: Distribution, probe: VersionProbe, otherFixes: string): Promise<Tool> {
    const tool = await this.installed.onPath(distribution, probe);
    const { program, installGuide } = TOOL_NAMES[distribution];
    if (!tool) throw new UserError(`${program} is not on PATH. Install it (${installGuide}), ${otherFixes}.`);
    checkSupported(tool, `Make ${tool.path} a newer one, ${otherFixes}.`);
    return tool;
  }

  async #newest(search: Search, constraint: VersionConstraint): Promise<ToolChoice> {
    const { distribution } = search;
    const { title, mirrorFlag } = TOOL_NAMES[distribution];
    const none = `No version of ${title} fits required_version "${constraint.text}"`;
    const { pinned } = constraint;
    if (pinned) {
      if (!constraint.allows(pinned)) throw new UserError(`${none}, which contradicts itself.`);
      return this.#exactly(search, pinned, "Change required_version.");
    }
    const oldest = OLDEST_SUPPORTED[distribution];
    if (constraint.endsBefore(oldest)) {
      throw new UserError(
        `required_version "${constraint.text}" allows no supported version of ${title}. The oldest is ${oldest}. Change the constraint.`,
      );
    }
    const { versions, failure } = await this.#available(search);
    const version = constraint.newestOf(versions);
    const install = `Install one as ${versionedName({ distribution, version: "<version>" })} on the worker's PATH`;
    if (version) {
      const fix = `No newer one was found that fits required_version "${constraint.text}". ${install}.`;
      return { ...(await this.#exactly(search, version, fix)), listFailure: failure };
    }
    if (!this.downloads) throw new UserError(`${none} on this worker, and ${DOWNLOADS_OFF}. ${install}.`);
    throw new UserError(
      failure
        ? `${none} on this worker, and the list of versions could not be read (${failure}). ${install}, or check ${mirrorFlag}.`
        : `${none}, on this worker or in ${this.#sources[distribution].listUrl}. Change the constraint.`,
    );
  }

  async #knowsThatNoneFits(search: Search, constraints: string[]): Promise<boolean> {
    const constraint = VersionConstraint.parse(constraints);
    if (!constraint) return false;
    if (constraint.endsBefore(OLDEST_SUPPORTED[search.distribution])) return true;
    const { versions, failure } = await this.#available(search);
    return failure === undefined && constraint.newestOf(versions) === undefined;
  }

  async #available({ distribution, probe, signal }: Search): Promise<VersionList> {
    const { versions, failure }: VersionList = this.downloads
      ? await unlessAborted(this.#list(distribution), signal)
      : { versions: [] };
    return { versions: [...versions, ...(await this.installed.versions(distribution, probe))], failure };
  }

  /** A failure is kept too, or each plan would wait for a mirror that does not answer. */
  #list(distribution: Distribution): Promise<VersionList> {
    const kept = this.#listings.get(distribution);
    if (kept && Date.now() < kept.expires) return kept.listing;
    const listing = this.#sources[distribution].versions().then(
      (versions): VersionList => ({ versions }),
      (error: unknown): VersionList => ({ versions: [], failure: errorMessage(error) }),
    );
    this.#listings.set(distribution, { listing, expires: Date.now() + LIST_KEPT_MS });
    return listing;
  }

  #sharedDownload(release: Release): Promise<Tool> {
    if (!this.downloads) throw this.#notInstalled(release);
    const name = versionedName(release);
    return memoize(this.#obtaining, name, () =>
      this.#download(release).finally(() => this.#obtaining.delete(name)),
    );
  }

  async #download(release: Release): Promise<Tool> {
    const { distribution, version } = release;
    const path = join(this.installed.dir, versionedName(release));
    // Another run's download may have ended since this run looked.
    if ((await this.installed.versionOf(path).catch(() => null)) === version) return { ...release, path };
    return downloadTool(release, this.#sources[distribution], this.installed).catch((error: unknown) => {
      const unused = this.installed.isUnverified(path)
        ? ` ${path} is not used, because no signature was verified for it.`
        : "";
      throw new UserError(
        `${releaseTitle(release)} could not be downloaded (${errorMessage(error)}). Check the version and ${TOOL_NAMES[distribution].mirrorFlag}, or install it as ${versionedName(release)} on the worker's PATH.${unused}`,
        { cause: error },
      );
    });
  }

  #notInstalled(release: Release): UserError {
    return new UserError(
      `${releaseTitle(release)} is not installed, and ${DOWNLOADS_OFF}. Install it as ${versionedName(release)} on the worker's PATH.`,
    );
  }
}

export function checkSupported(release: Release, fix = "Use a newer one."): void {
  const oldest = OLDEST_SUPPORTED[release.distribution];
  if (semver.lt(semver.coerce(release.version) ?? oldest, oldest))
    throw new UserError(
      `${releaseTitle(release)} is not supported. The oldest supported version is ${oldest}. ${fix}`,
    );
}

/** Nothing appears under the version's name until it is whole, verified and known to run. */
async function downloadTool(
  release: Release,
  source: ReleaseSource,
  installed: VerifiedTools,
): Promise<Tool> {
  const { program } = TOOL_NAMES[release.distribution];
  const path = join(installed.dir, versionedName(release));
  // The name is fixed, so that the next try clears what a killed worker left.
  const staging = join(installed.dir, `.partial-${versionedName(release)}`);
  const [zipFile, binary] = [join(staging, "release.zip"), join(staging, program)];
  const expected = await source.checksum(release.version);
  await rm(staging, { recursive: true, force: true });
  await mkdir(staging, { recursive: true });
  try {
    const actual = await save(source.zip(release.version), zipFile);
    if (actual !== expected)
      throw new Error(`the zip's SHA-256 is ${actual}, but SHA256SUMS has ${expected}`);
    await extract(zipFile, program, binary);
    const version = await installed.versionOf(binary);
    if (version !== release.version) throw new Error(`the zip holds version ${version}`);
    await rename(binary, path);
    await installed.markVerified(path);
    return { ...release, path };
  } finally {
    await rm(staging, { recursive: true, force: true });
  }
}

/** Returns the SHA-256 of what was saved. */
async function save(content: AsyncIterable<Buffer>, file: string): Promise<string> {
  const hash = createHash("sha256");
  async function* hashed(): AsyncIterable<Buffer> {
    for await (const chunk of content) {
      hash.update(chunk);
      yield chunk;
    }
  }
  await pipeline(hashed(), createWriteStream(file));
  return hash.digest("hex");
}

/** A release also holds a licence and other files, in any order. */
async function extract(zipFile: string, name: string, destination: string): Promise<void> {
  const zip = await yauzl.openPromise(zipFile, { autoClose: false });
  try {
    for await (const entry of zip.eachEntry()) {
      if (entry.fileName !== name) continue;
      const content = await zip.openReadStreamPromise(entry);
      return await pipeline(content, createWriteStream(destination, { mode: 0o755, flush: true }));
    }
    throw new Error(`the zip holds no file named ${name}`);
  } finally {
    zip.close();
  }
}

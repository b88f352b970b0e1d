import { buffer } from "node:stream/consumers";
import { z } from "zod";
import type { ToolSettings } from "../../config/settings/tools.ts";
import type { Distribution } from "../../core/projects/project.ts";
import { parseJsonOrNull } from "../../core/text/json.ts";
import { errorMessage } from "../../core/user-error.ts";
import type { HttpClient } from "../../system/http-client.ts";
import { SigningKeys } from "./signing-keys.ts";
import { PLATFORM, TOOL_NAMES } from "./tool.ts";

const TOFU_LIST = "https://get.opentofu.org/tofu/api.json";
const TOFU_FILES = "https://github.com/opentofu/opentofu/releases/download";

interface Limits {
  bytes: number;
  ms: number;
}

const MAX_REDIRECTS = 5;
const TEXT_LIMITS = { bytes: 32 * 1024 * 1024, ms: 20_000 };
const SIGNATURE_LIMITS = { bytes: 64 * 1024, ms: 20_000 };
const ZIP_LIMITS = { bytes: 1024 * 1024 * 1024, ms: 20 * 60_000 };

/** What follows the name of SHA256SUMS. OpenTofu's `.sig` is cosign's, not OpenPGP. */
const SIGNATURE_ENDINGS = {
  // HashiCorp replaced its key in 2021, and signed earlier releases again under the second name.
  terraform: [".sig", ".72D7468F.sig"],
  opentofu: [".gpgsig"],
} as const;

const LISTS = {
  terraform: z
    .object({ versions: z.record(z.string(), z.unknown()) })
    .transform(({ versions }) => Object.keys(versions)),
  opentofu: z
    .object({ versions: z.array(z.object({ id: z.string() })) })
    .transform(({ versions }) => versions.map(({ id }) => id)),
} as const;

/** Where one distribution is published. Addresses follow from the settings, never from what a list says. */
export class ReleaseSource {
  readonly listUrl: string;
  readonly keys: SigningKeys;
  readonly #distribution: Distribution;
  readonly #folderPrefix: string;
  readonly #http: HttpClient;

  constructor(distribution: Distribution, settings: ToolSettings, http: HttpClient) {
    const { tfDownloadUrl, tofuDownloadUrl } = settings;
    this.#distribution = distribution;
    this.#http = http;
    this.keys = new SigningKeys(distribution, settings);
    if (distribution === "terraform") {
      this.listUrl = `${tfDownloadUrl}/terraform/index.json`;
      this.#folderPrefix = `${tfDownloadUrl}/terraform/`;
    } else {
      this.listUrl = tofuDownloadUrl ? `${tofuDownloadUrl}/api.json` : TOFU_LIST;
      this.#folderPrefix = `${tofuDownloadUrl ?? TOFU_FILES}/v`;
    }
  }

  async versions(): Promise<string[]> {
    const text = (await this.#read(this.listUrl, TEXT_LIMITS)).toString();
    const list = LISTS[this.#distribution].safeParse(parseJsonOrNull(text));
    if (!list.success) throw new Error(`${this.listUrl}: not a list of versions`);
    return list.data;
  }

  /** The signed SHA-256 of this platform's zip. The zip's name ties it to the version and the platform. */
  async checksum(version: string): Promise<string> {
    const url = this.#urlOf(version, "SHA256SUMS");
    const zipName = this.#nameOf(version, `${PLATFORM}.zip`);
    const sums = await this.#read(url, TEXT_LIMITS);
    await this.#verify(url, sums);
    for (const line of sums.toString().split("\n")) {
      const [, checksum, name] = /^([0-9a-f]{64})\s+\*?(\S+)$/i.exec(line.trim()) ?? [];
      if (checksum && name === zipName) return checksum.toLowerCase();
    }
    throw new Error(`${url}: no checksum for ${zipName}`);
  }

  zip(version: string): AsyncIterable<Buffer> {
    return this.#get(this.#urlOf(version, `${PLATFORM}.zip`), ZIP_LIMITS);
  }

  async #verify(sumsUrl: string, sums: Buffer): Promise<void> {
    const problems: string[] = [];
    for (const ending of SIGNATURE_ENDINGS[this.#distribution]) {
      const url = sumsUrl + ending;
      try {
        const signature = await this.#read(url, SIGNATURE_LIMITS);
        return await this.keys.verify(sums, signature).catch((error: unknown) => {
          throw new Error(`${url}: ${errorMessage(error)}`, { cause: error });
        });
      } catch (error) {
        problems.push(errorMessage(error));
      }
    }
    throw new Error(
      `SHA256SUMS has no valid signature: ${problems.join("; ")}. A mirror must serve SHA256SUMS and its signature unchanged. To trust another key, set ${this.keys.flag}`,
    );
  }

  #nameOf(version: string, ending: string): string {
    return `${TOOL_NAMES[this.#distribution].program}_${version}_${ending}`;
  }

  #urlOf(version: string, ending: string): string {
    return `${this.#folderPrefix}${version}/${this.#nameOf(version, ending)}`;
  }

  #read(url: string, limits: Limits): Promise<Buffer> {
    return buffer(this.#get(url, limits));
  }

  async *#get(url: string, limits: Limits): AsyncIterable<Buffer> {
    try {
      let size = 0;
      for await (const chunk of await this.#follow(url, AbortSignal.timeout(limits.ms))) {
        size += chunk.length;
        if (size > limits.bytes) throw new Error(`larger than ${limits.bytes} bytes`);
        yield chunk;
      }
    } catch (error) {
      throw new Error(`${url}: ${errorMessage(error)}`, { cause: error });
    }
  }

  async #follow(start: string, signal: AbortSignal): Promise<AsyncIterable<Buffer>> {
    let url = new URL(start);
    for (let redirects = 0; redirects <= MAX_REDIRECTS; redirects++) {
      const { statusCode, headers, body } = await this.#http.request(url.href, { signal });
      if (statusCode === 200) return body;
      await body.dump();
      if (![301, 302, 303, 307, 308].includes(statusCode) || typeof headers.location !== "string")
        throw new Error(`HTTP ${statusCode}`);
      const next = new URL(headers.location, url);
      if (next.protocol !== "https:" && next.protocol !== url.protocol)
        throw new Error("redirected to an address that is not HTTPS");
      url = next;
    }
    throw new Error(`more than ${MAX_REDIRECTS} redirects`);
  }
}

import { createHash, randomUUID } from "node:crypto";
import { createWriteStream } from "node:fs";
import { mkdir, rename, rm, stat, utimes } from "node:fs/promises";
import { dirname, join } from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import type { GitLogin } from "../../core/jobs.ts";
import { errorMessage } from "../../core/user-error.ts";
import { ifExists } from "../../system/files.ts";
import type { HttpClient, HttpResponse } from "../../system/http-client.ts";
import { RetryingHttp } from "../../system/retrying-http.ts";
import { walk } from "../files.ts";

/** What a repository's clone URL is followed by in that of its LFS server. */
export const LFS_PATH = "/info/lfs";
const MEDIA_TYPE = "application/vnd.git-lfs+json";
/** The most that every forge accepts. */
const BATCH_SIZE = 100;
const DOWNLOADS_AT_ONCE = 8;
const MAX_REDIRECTS = 5;
const REFUSALS = [401, 403, 404];
const REDIRECTS = [301, 302, 303, 307, 308];

export const lfsObjectSchema = z.object({ oid: z.string().regex(/^[0-9a-f]{64}$/), size: z.int().min(0) });
export type LfsObject = z.output<typeof lfsObjectSchema>;

const actionSchema = z.object({
  href: z.url({ protocol: /^https?$/ }),
  header: z.record(z.string(), z.string()).nullish(),
});
const batchSchema = z.object({
  objects: z.array(
    z.object({
      oid: z.string(),
      /** The action needs no more credentials than it has. */
      authenticated: z.boolean().nullish(),
      actions: z.object({ download: actionSchema.nullish() }).nullish(),
      error: z.object({ code: z.number() }).nullish(),
    }),
  ),
});
type Offer = z.output<typeof batchSchema>["objects"][number];

interface Download {
  url: URL;
  headers: Record<string, string>;
}

/**
 * A mirror's LFS objects, laid out as the LFS specification says, so that git-lfs finds them from a clone that
 * borrows the mirror's objects. The worker downloads them itself, because a server's answers can hold the token.
 */
export class LfsStore {
  readonly #dir: string;
  readonly #http: RetryingHttp;

  constructor(mirrorDir: string, http: Pick<HttpClient, "request">) {
    this.#dir = join(mirrorDir, "lfs", "objects");
    this.#http = new RetryingHttp(http);
  }

  /** Downloads those that it lacks. Returns why, by object id, for each that it still lacks. */
  async fetch(from: GitLogin, objects: LfsObject[], signal?: AbortSignal): Promise<Map<string, string>> {
    const missing: LfsObject[] = [];
    for (const object of new Map(objects.map((one) => [one.oid, one])).values())
      if (!(await this.#use(object))) missing.push({ oid: object.oid, size: object.size });

    const failures = new Map<string, string>();
    for (let start = 0; start < missing.length; start += BATCH_SIZE) {
      const batch = missing.slice(start, start + BATCH_SIZE);
      const offers = this.#requestBatch(from, batch, signal);
      const queue = batch.values();
      const work = async (): Promise<void> => {
        for (const object of queue)
          await offers
            .then((all) => this.#download(object, downloadsOf(all.get(object.oid), from), signal))
            .catch((error: unknown) => failures.set(object.oid, errorMessage(error)));
      };
      await Promise.all(Array.from({ length: DOWNLOADS_AT_ONCE }, work));
      signal?.throwIfAborted();
    }
    return failures;
  }

  async dropUnusedSince(time: number): Promise<void> {
    for await (const { path, entry } of walk(this.#dir, () => true))
      if (entry.isFile() && ((await ifExists(stat(path)))?.mtimeMs ?? 0) < time)
        await rm(path, { force: true });
  }

  #pathOf({ oid }: LfsObject): string {
    return join(this.#dir, oid.slice(0, 2), oid.slice(2, 4), oid);
  }

  /** Says whether the object is here. Its file's time says when it was last used. */
  async #use(object: LfsObject): Promise<boolean> {
    const path = this.#pathOf(object);
    if ((await ifExists(stat(path)))?.size !== object.size) return false;
    return (await ifExists(utimes(path, new Date(), new Date()))) !== null;
  }

  async #requestBatch(
    from: GitLogin,
    objects: LfsObject[],
    signal?: AbortSignal,
  ): Promise<Map<string, Offer>> {
    const { statusCode, body } = await this.#http.request(`${from.url}${LFS_PATH}/objects/batch`, {
      method: "POST",
      headers: { accept: MEDIA_TYPE, "content-type": MEDIA_TYPE, authorization: from.authorization },
      body: JSON.stringify({ operation: "download", transfers: ["basic"], objects }),
      signal,
    });
    const answer = batchSchema.safeParse(await body.json().catch(() => null));
    if (REFUSALS.includes(statusCode))
      throw new Error(
        `the forge answered ${statusCode}, so LFS is off there or Landfall's user cannot read it`,
      );
    if (statusCode !== 200) throw new Error(`the forge answered ${statusCode}`);
    if (!answer.success) throw new Error("the forge's answer is not that of an LFS server");
    return new Map(answer.data.objects.map((offer) => [offer.oid, offer]));
  }

  /** Tries each in turn, and fails as the first did. */
  async #download(object: LfsObject, downloads: Download[], signal?: AbortSignal): Promise<void> {
    const errors: unknown[] = [];
    for (const download of downloads) {
      try {
        return await this.#save(object, await this.#get(download, signal));
      } catch (error) {
        errors.push(error);
      }
    }
    throw errors[0];
  }

  /** An error names only the host, because the rest of such a URL is often a credential. */
  async #get({ url, headers }: Download, signal?: AbortSignal, redirects = 0): Promise<HttpResponse> {
    const reply = await this.#http.request(url.href, { headers, signal });
    if (reply.statusCode === 200) return reply;
    await reply.body.dump();
    const { location } = reply.headers;
    if (typeof location !== "string" || !REDIRECTS.includes(reply.statusCode) || redirects === MAX_REDIRECTS)
      throw new Error(`${url.host} answered ${reply.statusCode}`);
    const next = new URL(location, url);
    return this.#get(
      { url: next, headers: next.origin === url.origin ? headers : {} },
      signal,
      redirects + 1,
    );
  }

  async #save(object: LfsObject, { body }: HttpResponse): Promise<void> {
    const path = this.#pathOf(object);
    const partial = `${path}.${randomUUID()}`;
    async function* verified(chunks: AsyncIterable<Buffer>): AsyncIterable<Buffer> {
      const hash = createHash("sha256");
      let size = 0;
      for await (const chunk of chunks) {
        size += chunk.length;
        if (size > object.size) break;
        hash.update(chunk);
        yield chunk;
      }
      if (size !== object.size || hash.digest("hex") !== object.oid)
        throw new Error("what the server sent does not match the pointer");
    }
    try {
      await mkdir(dirname(path), { recursive: true });
      await pipeline(body, verified, createWriteStream(partial, { mode: 0o444, flush: true }));
      await rename(partial, path);
    } finally {
      await rm(partial, { force: true });
    }
  }
}

/** Where to ask for an object, in order. The token goes only to the origin at which Landfall calls the forge. */
function downloadsOf(offer: Offer | undefined, { url: repository, authorization }: GitLogin): Download[] {
  const action = offer?.actions?.download;
  if (!action) {
    const code = offer?.error?.code ?? 404;
    throw new Error(code === 404 ? "the forge does not have its content" : `the forge answered ${code}`);
  }
  const url = new URL(action.href);
  const { origin } = new URL(repository);
  const given = Object.entries(action.header ?? {}).map(
    ([name, value]) => [name.toLowerCase(), value] as const,
  );
  const headers = { ...(!offer.authenticated && { authorization }), ...Object.fromEntries(given) };
  if (url.origin === origin) return [{ url, headers }];

  const token = authorization.replace(/^\S+ /, "");
  const harmless = given.filter(([, value]) => !value.includes(token));
  const elsewhere = { url, headers: Object.fromEntries(harmless) };
  if (harmless.length === given.length) return [elsewhere];
  // A forge that repeats the token most likely means itself, under its public name.
  const at = url.pathname.lastIndexOf(`${LFS_PATH}/`);
  const own = at < 0 ? origin + url.pathname : repository + url.pathname.slice(at);
  return [{ url: new URL(own + url.search), headers }, elsewhere];
}

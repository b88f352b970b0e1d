import type { HttpClient } from "./http-client.ts";

const FLUSH = "0000";
const DELIMITER = "0001";
const LENGTH_DIGITS = 4;
const PACK_BAND = 1;
const ERROR_BAND = 3;
/** An answer is held in memory. A larger one is for `git fetch`. */
const MAX_ANSWER_BYTES = 1024 * 1024;

/** Whether a remote's first answer says that it speaks the version below. */
export function offersVersion2(greeting: Buffer): boolean {
  return /^(001e# service=git-upload-pack\n0000)?000eversion 2\n/.test(greeting.toString("latin1", 0, 64));
}

export interface Remote {
  url: string;
  authorization: string;
  objectFormat: "sha1" | "sha256";
}

/** The two commands of version 2 of git's protocol. Git sends them in turn; these can go at once. */
export class GitProtocol {
  readonly #http: Pick<HttpClient, "request">;
  readonly #remote: Remote;
  readonly #signal: AbortSignal | undefined;

  constructor(http: Pick<HttpClient, "request">, remote: Remote, signal?: AbortSignal) {
    this.#http = http;
    this.#remote = remote;
    this.#signal = signal;
  }

  /** The object of each ref whose name starts with one of these. */
  async listRefs(prefixes: string[]): Promise<Map<string, string>> {
    const packets = await this.#send(
      "ls-refs",
      prefixes.map((prefix) => `ref-prefix ${prefix}`),
    );
    return new Map(
      packets.map((packet) => {
        const [, object, name] = /^([0-9a-f]{40,64}) ([^ \n]+)/.exec(packet.toString()) ?? [];
        if (object === undefined || name === undefined) throw new Error("The answer is no list of refs");
        return [name, object];
      }),
    );
  }

  /** A thin pack of all that the wanted commits reach and the held ones do not. */
  async fetchPack(wanted: string[], held: string[]): Promise<Buffer> {
    const [section, ...packets] = await this.#send("fetch", [
      ...["thin-pack", "ofs-delta", "no-progress"],
      ...wanted.map((commit) => `want ${commit}`),
      ...held.map((commit) => `have ${commit}`),
      "done",
    ]);
    if (section?.toString().trim() !== "packfile" || packets.some(([band]) => band === ERROR_BAND))
      throw new Error("The answer is no pack");
    return Buffer.concat(packets.filter(([band]) => band === PACK_BAND).map((packet) => packet.subarray(1)));
  }

  async #send(command: string, args: string[]): Promise<Buffer[]> {
    const { url, authorization, objectFormat } = this.#remote;
    // SHA-1 is the default, and a server from before SHA-256 refuses to be told so.
    const head = [
      `command=${command}`,
      ...(objectFormat === "sha1" ? [] : [`object-format=${objectFormat}`]),
    ];
    const { statusCode, body } = await this.#http.request(`${url}/git-upload-pack`, {
      method: "POST",
      headers: {
        authorization,
        accept: "application/x-git-upload-pack-result",
        "content-type": "application/x-git-upload-pack-request",
        "git-protocol": "version=2",
      },
      body: [...head.map(toPacket), DELIMITER, ...args.map(toPacket), FLUSH].join(""),
      signal: this.#signal,
    });
    const chunks: Buffer[] = [];
    let size = 0;
    for await (const chunk of body as AsyncIterable<Buffer>) {
      size += chunk.length;
      if (size > MAX_ANSWER_BYTES) throw new Error("The answer is too large");
      chunks.push(chunk);
    }
    if (statusCode !== 200) throw new Error(`The forge answered ${statusCode}`);
    return packetsOf(Buffer.concat(chunks));
  }
}

function toPacket(line: string): string {
  const length = LENGTH_DIGITS + Buffer.byteLength(line) + 1;
  return `${length.toString(16).padStart(LENGTH_DIGITS, "0")}${line}\n`;
}

/** Up to the flush, without which the answer has been cut short. */
function packetsOf(answer: Buffer): Buffer[] {
  const packets: Buffer[] = [];
  for (let at = 0; ; ) {
    const digits = answer.toString("latin1", at, at + LENGTH_DIGITS);
    if (digits === FLUSH) return packets;
    const length = /^[0-9a-f]{4}$/.test(digits) ? Number.parseInt(digits, 16) : 0;
    if (length < LENGTH_DIGITS) throw new Error("The answer is not in git's protocol");
    packets.push(answer.subarray(at + LENGTH_DIGITS, at + length));
    at += length;
  }
}

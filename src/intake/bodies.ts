import type { IncomingMessage } from "node:http";
import { badBody, type Receipt } from "./receipt.ts";

const MB = 1024 * 1024;
const MAX_BODY_BYTES = 25 * MB;
const MAX_TOTAL_BYTES = 32 * MB;
/** Each smaller buffer stays in memory until it is collected, so there are few. */
const GROWTH = 8;

const TOO_LARGE = badBody(413, `The body is larger than the limit of ${MAX_BODY_BYTES / MB} MB.`);
const COMPRESSED = badBody(415, "A compressed body is not accepted.");
const CUT_SHORT = badBody(400, "The body was cut short.");
const NO_ROOM: Receipt = {
  status: 503,
  result: "not-stored",
  message: "Too many webhooks are arriving at once. Deliver it again.",
};

interface Body {
  /** One buffer, since a sender could make each byte a chunk of its own. */
  buffer: Buffer;
  length: number;
  startedAt: number;
  refuse(receipt: Receipt): void;
}

/**
 * Holds the bodies of webhooks within one limit for all. A signature can be checked only at a body's end, so anyone
 * can fill that room. What has held the most for the longest therefore gives way, and a genuine webhook gets through.
 */
export class Bodies {
  readonly #arriving = new Set<Body>();
  #heldBytes = 0;

  /** The body counts until `handle` has ended. What is left of a refused one is discarded as it comes. */
  async read(request: IncomingMessage, handle: (body: Buffer) => Promise<Receipt>): Promise<Receipt> {
    const { "content-length": declared, "content-encoding": encoding = "identity" } = request.headers;
    if (encoding.toLowerCase() !== "identity") return COMPRESSED;
    const maxLength = Number(declared ?? MAX_BODY_BYTES);
    if (maxLength > MAX_BODY_BYTES) return TOO_LARGE;
    const body = await this.#receive(request, maxLength);
    if ("status" in body) return body;
    try {
      return await handle(body.buffer.subarray(0, body.length));
    } finally {
      this.#free(body);
    }
  }

  #receive(request: IncomingMessage, maxLength: number): Promise<Body | Receipt> {
    return new Promise((resolve) => {
      const onData = (chunk: Buffer): void => this.#append(body, chunk, maxLength);
      const body: Body = {
        buffer: Buffer.alloc(0),
        length: 0,
        startedAt: performance.now(),
        refuse: (receipt) => {
          if (!this.#arriving.delete(body)) return;
          request.off("data", onData);
          this.#free(body);
          resolve(receipt);
        },
      };
      this.#arriving.add(body);
      request
        .on("data", onData)
        .on("end", () => this.#arriving.delete(body) && resolve(body))
        .on("close", () => body.refuse(CUT_SHORT));
    });
  }

  #append(body: Body, chunk: Buffer, maxLength: number): void {
    const length = body.length + chunk.length;
    if (length > maxLength) body.refuse(TOO_LARGE);
    else if (length > body.buffer.length) this.#grow(body, Math.min(maxLength, GROWTH * length));
    if (this.#arriving.has(body)) body.length += chunk.copy(body.buffer, body.length);
  }

  /** If it is the one to give way, it is refused instead. */
  #grow(body: Body, capacity: number): void {
    const more = capacity - body.buffer.length;
    while (this.#heldBytes + more > MAX_TOTAL_BYTES) {
      const now = performance.now();
      const cost = ({ buffer, startedAt }: Body): number => buffer.length * (now - startedAt);
      const costliest = [...this.#arriving].reduce(
        (most, one) => (cost(one) > cost(most) ? one : most),
        body,
      );
      costliest.refuse(NO_ROOM);
      if (costliest === body) return;
    }
    const buffer = Buffer.allocUnsafeSlow(capacity);
    body.buffer.copy(buffer, 0, 0, body.length);
    body.buffer = buffer;
    this.#heldBytes += more;
  }

  #free(body: Body): void {
    this.#heldBytes -= body.buffer.length;
    body.buffer = Buffer.alloc(0);
  }
}

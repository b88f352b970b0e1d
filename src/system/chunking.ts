const MIN_BYTES = 32 * 1024;
const MAX_BYTES = 512 * 1024;
/** A chunk ends where this many top bits of the rolling hash are 0, so on average 128 KB after its least size. */
const CUT_BITS = 17;
const LEAST_STORED_BYTES = 2 * 1024;

/** The most that a chunk has after gzip, which makes random bytes a little longer. */
export const MAX_CHUNK_BYTES = MAX_BYTES + 1024;

/** A well-mixed number for each byte. With other numbers, new plans would share nothing with the stored ones. */
const GEAR = Int32Array.from({ length: 256 }, (_, byte) => {
  const once = Math.imul(byte + 1, 0x9e3779b1);
  const twice = Math.imul(once ^ (once >>> 16), 0x85ebca6b);
  return twice ^ (twice >>> 13);
});

/**
 * Cuts where the last 32 bytes say so, by a gear hash. Content that two streams share is therefore cut at the same
 * places, whatever comes before it. A chunk is overwritten by the next.
 */
export async function* cutByContent(pieces: AsyncIterable<Buffer>): AsyncGenerator<Buffer> {
  const window = Buffer.allocUnsafe(MAX_BYTES);
  let filled = 0;
  function* takeChunk(): Generator<Buffer> {
    const end = firstCut(window, filled);
    yield window.subarray(0, end);
    window.copyWithin(0, end, filled);
    filled -= end;
  }
  for await (const piece of pieces) {
    for (let at = 0; at < piece.length; ) {
      const copied = piece.copy(window, filled, at);
      at += copied;
      filled += copied;
      if (filled === MAX_BYTES) yield* takeChunk();
    }
  }
  while (filled > 0) yield* takeChunk();
}

/** What a compressed chunk counts for against a limit. The least also bounds the number of chunks. */
export function storedSize(length: number): number {
  return Math.max(length, LEAST_STORED_BYTES);
}

function firstCut(bytes: Buffer, length: number): number {
  let hash = 0;
  for (let at = MIN_BYTES - 32; at < length; at++) {
    hash = ((hash << 1) + (GEAR[bytes[at] ?? 0] ?? 0)) | 0;
    if (hash >>> (32 - CUT_BITS) === 0 && at >= MIN_BYTES) return at + 1;
  }
  return length;
}

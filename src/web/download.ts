import { pipeline } from "node:stream/promises";
import type { Response } from "express";

/** Sends a file as fast as it is taken. A failure cuts the connection, so half a file never looks whole. */
export async function download(
  response: Response,
  name: string,
  type: string,
  pieces: AsyncIterable<string>,
): Promise<void> {
  await pipeline(pieces, response.attachment(name).type(type)).catch((error: unknown) => {
    const hungUp = error instanceof Error && "code" in error && error.code === "ERR_STREAM_PREMATURE_CLOSE";
    if (!hungUp) throw error;
  });
}

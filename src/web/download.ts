import { pipeline } from "node:stream/promises";
import type { Response } from "express";
import { errorCode } from "../core/user-error.ts";

/** Sends a file as fast as it is taken. A failure cuts the connection, so half a file never looks whole. */
export async function download(
  response: Response,
  name: string,
  type: string,
  pieces: AsyncIterable<string>,
): Promise<void> {
  await pipeline(pieces, response.attachment(name).type(type)).catch((error: unknown) => {
    // A reader who hangs up is no fault.
    if (errorCode(error) !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
  });
}

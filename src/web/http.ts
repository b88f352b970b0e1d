import { pipeline } from "node:stream/promises";
import type { Response } from "express";
import type { z } from "zod";
import { errorCode } from "../core/user-error.ts";
/** A request that is answered with `{error}` and this status. */
export class HttpError extends Error {
  readonly status: number;

  constructor(status: number, message: string) {
    super(message);
    this.status = status;
  }
}

/** Streams a file to the client. A failure cuts the connection, so half a file never looks whole. */
export async function download(
  response: Response,
  name: string,
  type: string,
  pieces: AsyncIterable<string>,
): Promise<void> {
  await pipeline(pieces, response.attachment(name).type(type)).catch((error: unknown) => {
    // The client disconnected.
    if (errorCode(error) !== "ERR_STREAM_PREMATURE_CLOSE") throw error;
  });
}

/** A field that was left empty counts as absent. */
export function readInput<T>(schema: z.ZodType<T>, input: object): T {
  const result = schema.safeParse(
    Object.fromEntries(Object.entries(input).filter(([, value]) => value !== "")),
    { error: (issue) => (issue.input === undefined ? "it is required." : undefined) },
  );
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  throw new HttpError(400, `${issue?.path.join(".")}: ${issue?.message}`);
}

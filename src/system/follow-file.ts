import { readSync } from "node:fs";
import { StringDecoder } from "node:string_decoder";
import { setImmediate as letOthersRun } from "node:timers/promises";
import { pause } from "./waiting.ts";

const POLL_MS = 250;

/** Yields a file's text as it is written, until `finished` settles and the rest has been read. */
export async function* followFile(fd: number, finished: Promise<unknown>): AsyncGenerator<string> {
  const ended = new AbortController();
  const end = (): void => ended.abort(null);
  finished.then(end, end);
  const buffer = Buffer.allocUnsafe(64 * 1024);
  const decoder = new StringDecoder("utf8");
  for (let position = 0; ; ) {
    const wasLast = ended.signal.aborted;
    const bytesRead = readSync(fd, buffer, 0, buffer.length, position);
    position += bytesRead;
    if (bytesRead > 0) {
      yield decoder.write(buffer.subarray(0, bytesRead));
      await letOthersRun();
    } else if (wasLast) return yield decoder.end();
    else await pause(POLL_MS, ended.signal);
  }
}

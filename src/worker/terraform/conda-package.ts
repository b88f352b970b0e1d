import { createHash } from "node:crypto";
import { createReadStream } from "node:fs";
import { readFile, realpath } from "node:fs/promises";
import { basename, dirname, join, relative } from "node:path";
import { pipeline } from "node:stream/promises";
import { z } from "zod";
import { parseJsonOrNull } from "../../core/text/json.ts";
import { namesIn } from "../../system/files.ts";

const recordSchema = z.object({
  name: z.string(),
  version: z.string(),
  paths_data: z.object({
    paths: z.array(
      z.object({ _path: z.string(), sha256: z.string().optional(), sha256_in_prefix: z.string().optional() }),
    ),
  }),
});

/** The version of the conda package of the same name that installed a program. Null if the file is no longer that one. */
export async function condaVersionOf(program: string): Promise<string | null> {
  const file = await realpath(program);
  const [name, prefix] = [basename(file), dirname(dirname(file))];
  const records = join(prefix, "conda-meta");
  for (const recordFile of namesIn(records).filter((one) => one.startsWith(`${name}-`))) {
    const record = recordSchema.safeParse(
      parseJsonOrNull(await readFile(join(records, recordFile), "utf8")),
    ).data;
    const entry = record?.paths_data.paths.find(({ _path }) => _path === relative(prefix, file));
    if (record?.name !== name || !entry) continue;
    const hash = createHash("sha256");
    await pipeline(createReadStream(file), hash);
    if (hash.digest("hex") === (entry.sha256_in_prefix ?? entry.sha256)) return record.version;
  }
  return null;
}

import { join } from "node:path";
import { z } from "zod";
import { type HclReader, readSource } from "./hcl.ts";

/** The address and version become a path, and a pull request's author wrote them. */
const lockedProviderSchema = z.object({
  address: z.string().regex(/^\w[\w.:-]*\/\w[\w-]*\/\w[\w-]*$/),
  version: z.string().regex(/^\d[\w.+-]*$/),
  hashes: z.array(z.string()),
});

export type LockedProvider = z.output<typeof lockedProviderSchema>;

export async function readLockFile(dir: string, hcl: HclReader): Promise<LockedProvider[]> {
  const source = await readSource(join(dir, ".terraform.lock.hcl"));
  if (source === "") return [];
  return (await hcl.blocks(source))
    .filter(({ type }) => type === "provider")
    .flatMap(({ labels: [address], attributes }) => {
      const [version] = attributes.get("version") ?? [];
      return (
        lockedProviderSchema.safeParse({ address, version, hashes: attributes.get("hashes") }).data ?? []
      );
    });
}

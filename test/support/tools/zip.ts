import { crc32, deflateRawSync } from "node:zlib";

/** A zip of executable files, in the order given. */
export function zipOf(files: Record<string, string | Buffer>, { deflate = false } = {}) {
  const [body, directory]: [Buffer[], Buffer[]] = [[], []];
  let offset = 0;
  for (const [fileName, text] of Object.entries(files)) {
    const [name, content] = [Buffer.from(fileName), Buffer.from(text)];
    const stored = deflate ? deflateRawSync(content) : content;
    const sizes = [u32(crc32(content)), u32(stored.length), u32(content.length), u16(name.length), u16(0)];
    const shared = Buffer.concat([u16(20), u16(0), u16(deflate ? 8 : 0), u32(0), ...sizes]);
    const local = Buffer.concat([u32(0x04034b50), shared, name, stored]);
    const [madeOnUnix, mode] = [u16(0x0314), u32(0o100755 * 0x10000)];
    directory.push(
      Buffer.concat([u32(0x02014b50), madeOnUnix, shared, Buffer.alloc(6), mode, u32(offset), name]),
    );
    body.push(local);
    offset += local.length;
  }
  const [listing, count] = [Buffer.concat(directory), u16(directory.length)];
  const end = [u32(0x06054b50), u32(0), count, count, u32(listing.length), u32(offset), u16(0)];
  return Buffer.concat([...body, listing, ...end]);
}

function u16(value: number) {
  return u32(value).subarray(0, 2);
}

function u32(value: number) {
  const bytes = Buffer.alloc(4);
  bytes.writeUInt32LE(value);
  return bytes;
}

/** A config file's or a secret file's text. Windows tools save UTF-16, always with a byte order mark. */
export function decode(content: Buffer): string {
  const mark = content.subarray(0, 2).toString("hex");
  const encoding = { fffe: "utf-16le", feff: "utf-16be" }[mark] ?? "utf-8";
  return new TextDecoder(encoding).decode(content).replace(/\r\n?/g, "\n");
}

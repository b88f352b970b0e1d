const [QUOTE, BACKSLASH] = [0x22, 0x5c];
const MAX_STRING_BYTES = 1024;
const MAX_OUTLINE_BYTES = 1024 * 1024;

/**
 * The top `levels` levels of a JSON text that is too large to parse. Deeper objects and arrays are left empty, and
 * long strings are empty too. The text is not checked, and an outline past the limit is cut, so parsing it may fail.
 */
export async function outlineJson(pieces: AsyncIterable<Uint8Array>, levels: number): Promise<string> {
  const outline = new Uint8Array(MAX_OUTLINE_BYTES);
  let length = 0;
  let depth = 0;
  /** Where the string that is being read starts in the outline. */
  let stringStart: number | null = null;
  let isEscaped = false;
  let isLong = false;
  const keep = (byte: number): void => {
    if (depth <= levels && length < outline.length) outline[length++] = byte;
  };
  const readInString = (byte: number, start: number): void => {
    const isEnd = byte === QUOTE && !isEscaped;
    isEscaped = byte === BACKSLASH && !isEscaped;
    isLong ||= length - start > MAX_STRING_BYTES;
    if (isLong) length = start;
    if (isEnd || !isLong) keep(byte);
    if (isEnd) stringStart = null;
  };
  const read = (byte: number): void => {
    const character = String.fromCharCode(byte);
    if (character === "}" || character === "]") depth--;
    if (character !== " ") keep(byte);
    if (character === "{" || character === "[") depth++;
    if (byte === QUOTE) [stringStart, isLong] = [length, false];
  };
  for await (const piece of pieces) {
    for (let at = 0; at < piece.length; at++) {
      if (stringStart === null) read(piece[at] ?? 0);
      else readInString(piece[at] ?? 0, stringStart);
    }
  }
  return new TextDecoder().decode(outline.subarray(0, length));
}

/** Anything shorter would mask ordinary text, and is no secret worth the name. */
const MIN_SECRET_LENGTH = 4;
const MIN_FRAGMENT_LENGTH = 8;

/** The spellings in which a program is likely to print a secret, with line breaks left out. */
export function secretForms(secret: string): string[] {
  const value = secret.trim();
  if (value.length < MIN_SECRET_LENGTH) return [];
  const lines = value.split(/[\r\n]+/).map((line) => line.trim());
  const fragments = [...lines, ...base64Forms(value)].filter(({ length }) => length >= MIN_FRAGMENT_LENGTH);
  const whole = [value, ...quotedForms(value), ...urlForms(value), base64(value, 0)];
  return [...new Set([...whole, ...fragments].map(withoutLineBreaks))];
}

function withoutLineBreaks(text: string): string {
  return text.replace(/[\r\n]/g, "");
}

/** As JSON and Terraform quote a string; Go's JSON also escapes the characters of HTML. */
function quotedForms(value: string): string[] {
  const json = JSON.stringify(value).slice(1, -1);
  const goJson = json.replace(/[<>&]/g, (char) => `\\u00${char.charCodeAt(0).toString(16)}`);
  return [json, goJson, json.replace(/([$%])\{/g, "$1$1{")];
}

/** Encoders disagree on which characters are safe, on how to write a space, and on the case of hex. */
function urlForms(value: string): string[] {
  const encode = (unsafe: RegExp): string =>
    value.replace(unsafe, (char) => Buffer.from(char).toString("hex").toUpperCase().replace(/../g, "%$&"));
  return [/[^\w.~-]/gu, /[^\w.~!*'()-]/gu, /[^\w.*-]/gu, /[^\w.~/-]/gu, /[^\w.~$&+,;=-]/gu]
    .map(encode)
    .flatMap((form) => [form, form.replaceAll("%20", "+")])
    .flatMap((form) => [form, form.replace(/%../g, (hex) => hex.toLowerCase())]);
}

/** Inside longer text a secret falls on one of three alignments. Characters that its neighbours affect are cut. */
function base64Forms(value: string): string[] {
  const bytes = Buffer.byteLength(value);
  return [0, 1, 2]
    .map((shift) =>
      base64(value, shift).slice(Math.ceil((shift * 4) / 3), Math.floor(((shift + bytes) * 4) / 3)),
    )
    .flatMap((form) => [form, form.replaceAll("+", "-").replaceAll("/", "_")]);
}

function base64(value: string, shift: number): string {
  return Buffer.from("\0".repeat(shift) + value).toString("base64");
}

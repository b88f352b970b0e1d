export const LOGIN_TIMEOUT_MS = 20_000;

/** A switch as a provider reads it from a variable. Null if it is neither on nor off. */
export function goBoolean(text: string | undefined = ""): boolean | null {
  if (/^(1|t|T|true|True|TRUE)$/.test(text)) return true;
  return /^(0|f|F|false|False|FALSE)$/.test(text) ? false : null;
}

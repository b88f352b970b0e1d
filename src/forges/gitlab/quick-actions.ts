const ZERO_WIDTH_SPACE = "\u200b";

/**
 * GitLab runs a line such as `/merge` as whoever posts it. Whether a fence protects it differs between versions, so
 * a slash that begins a line gets an invisible character before it, unless it opens a comment in code.
 * The text grows by half at most.
 */
export function withoutQuickActions(text: string): string {
  // GitLab deletes carriage returns before it looks, which would join what they keep apart here.
  return text.replace(/\r\n?/g, "\n").replace(/^[ \t\f\v\0]*(?=\/(?![/*]))/gm, `$&${ZERO_WIDTH_SPACE}`);
}

/** The line that replaces the middle of a very long output. */
export function omissionLine(length: number): string {
  return `[${length} characters are left out here]`;
}

export function hasOmission(output: string): boolean {
  return /^\[\d+ characters are left out here\]$/m.test(output);
}

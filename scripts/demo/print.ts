const hiddenMarker = /^\[\/\/\]: # \(.*\)\s*$/gm;
const foldingTag = /<\/?(details|summary)\b[^>]*>/g;

export function announce(step: string): void {
  console.log(`==> ${step}`);
}

/** Prints a comment without the parts that only a browser understands. */
export function printComment(markdown: string): void {
  const text = markdown
    .replace(hiddenMarker, "")
    .replace(foldingTag, "")
    .replace(/\n{3,}/g, "\n\n")
    .trim();
  console.log(`\n${text.replace(/^(?=.)/gm, "    ")}\n`);
}

import { readdirSync, readFileSync } from "node:fs";
import { basename, join } from "node:path";
import { fileURLToPath } from "node:url";

export const root = fileURLToPath(new URL("../..", import.meta.url));

/** Paths from the repository's root. */
export const PAGES = [
  "README.md",
  "CONTRIBUTING.md",
  "CHANGELOG.md",
  ...readdirSync(join(root, "docs")).flatMap((name) => (name.endsWith(".md") ? `docs/${name}` : [])),
];

/** A block in a list is indented, fences and all. */
const CODE_BLOCK = /^( *)(`{3,})(\w*).*\n((?:.*\n)*?) *\2$/gm;

export function readPage(page: string) {
  return readFileSync(join(root, page), "utf8");
}

export function codeBlocks(markdown: string, ...languages: string[]) {
  return [...markdown.matchAll(CODE_BLOCK)]
    .filter(([, , , language]) => languages.includes(language))
    .map(([, indent, , , text]) => text.replace(new RegExp(`^${indent}`, "gm"), ""));
}

export function withoutCodeBlocks(markdown: string) {
  return markdown.replace(CODE_BLOCK, "");
}

/** `file` is the name in the comment on the block's first line, if there is one. */
export function yamlExamples(markdown: string) {
  return codeBlocks(markdown, "yaml", "yml").map((text) => {
    const path = /^# (\S+\.ya?ml)\b/.exec(text)?.[1];
    return { file: path && basename(path), text };
  });
}

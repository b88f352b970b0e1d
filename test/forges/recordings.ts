import { existsSync, readdirSync, readFileSync } from "node:fs";
import { test } from "vitest";

const root = new URL("../../../shared/forge-data/", import.meta.url);

/** A test of what real forges sent. The recordings are under other licences, so they lie beside the project. */
export function recordedTest(name, body) {
  test(name, ({ skip }) => {
    skip(!existsSync(root), "the recordings in ../shared/forge-data are absent");
    return body();
  });
}

export const recorded = (path) => readFileSync(new URL(path, root));
export const recordedJson = (path) => JSON.parse(recorded(path).toString());
export const recordedNames = (dir) =>
  readdirSync(new URL(dir, root)).map((file) => file.replace(/\.json$/, ""));

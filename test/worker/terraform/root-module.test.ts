import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { localFiles } from "../../../src/system/run-files.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";
import { readLockFile } from "../../../src/worker/terraform/provider-store.ts";
import { RootModule } from "../../../src/worker/terraform/root-module.ts";
import { Scratch } from "../../support/scratch.ts";

const [scratch, hcl] = [new Scratch(), new HclParser()];
afterAll(() => scratch.stop());

function dirWith(files: Record<string, string>) {
  const dir = scratch.path("module");
  mkdirSync(join(dir, "folder.tf"), { recursive: true });
  for (const [name, text] of Object.entries(files)) writeFileSync(join(dir, name), text);
  return dir;
}

const requiring = (text: string) => `terraform {\n  required_version = "${text}"\n}\n`;
const decoys = `# required_version = "1"\n/*\n${requiring("2")}*/\nlocals {\n  required_version = "3"\n  text = <<E\n${requiring("4")}E\n}\n`;

test.each([
  ["comments and strings", { "a.tf": decoys + requiring("5") }, ["5"], ["5"]],
  ["Windows text", { "a.tf": `\ufeff${requiring("1").replaceAll("\n", "\r\n")}` }, ["1"], ["1"]],
  ["JSON", { "a.tf.json": '{"terraform": [{"required_version": "1"}]}' }, ["1"], ["1"]],
  ["broken files", { "a.tf.json": '{"required_version', "b.tf": "required_version {{" }, [], []],
  ["other files", { ".a.tf": requiring("1"), "a.tf.bak": requiring("2"), "a.md": requiring("3") }, [], []],
  [
    "shadowing",
    { "a.tf": requiring("1"), "a.tofu": requiring("2"), "b.tf": requiring("3") },
    ["1", "3"],
    ["2", "3"],
  ],
  ["an override", { "a_override.tf": requiring("1"), "b.tf": requiring("2") }, ["1"], ["1"]],
])("required_version among %s", async (_name, files, terraform, opentofu) => {
  const dir = dirWith(files);
  expect(await new RootModule(dir, "terraform", localFiles, hcl).requiredVersions()).toEqual({
    constraints: terraform,
  });
  expect((await new RootModule(dir, "opentofu", localFiles, hcl).requiredVersions()).constraints).toEqual(
    opentofu,
  );
});

const language = 'language {\n  compatible_with {\n    opentofu = "7"\n    other = "8"\n  }\n}\n';

test.each([
  [{ "a.tf": `${requiring("1")}# language\n` }, [], false],
  [{ "a.tf": requiring("1"), "b.tofu": requiring("2"), "override.tofu": requiring("3") }, ["2", "3"], false],
  [{ "a.tf": requiring("1") + language }, ["7"], true],
  [{ "a.tf": language, "a.tofu": "" }, [], false],
  [{ "a.tofu": "language {\n  edition = tofu2024\n}\n" }, [], true],
])("what OpenTofu 1.12 reads of %j", async (files, constraints, hasLanguageBlock) => {
  const { tofu } = await new RootModule(dirWith(files), "opentofu", localFiles, hcl).requiredVersions();
  expect(tofu).toEqual({ constraints, hasLanguageBlock });
});

test("ephemeral variables are found in each syntax", async () => {
  const dir = dirWith({
    "a.tf": `variable "a" { ephemeral = true }\nvariable b {\n  ephemeral = "true" # why\n}\nvariable "c" {\n  # ephemeral = true\n}\nvariable "d" { ephemeral = true }\n`,
    "b.tf.json": '{"variable": {"e": {"ephemeral": true}, "f": {"ephemeral": false}}}',
    "override.tf": 'variable "d" { ephemeral = false }\n',
  });
  expect([...(await new RootModule(dir, "terraform", localFiles, hcl).ephemeralVariables())]).toEqual([
    "a",
    "b",
    "e",
  ]);
});

test("a lock file cannot name a path outside the cache", async () => {
  const entry = (address: string, version: string) =>
    `provider "${address}" {\n  version = "${version}"\n  hashes = [\n    "h1:a", # note\n    "zh:b",\n  ]\n}\n`;
  const text = entry("../../x", "1.0.0") + entry("host/a/b", "../1") + entry("host/a/b", "1.0.0");
  expect(await readLockFile(localFiles, dirWith({ ".terraform.lock.hcl": text }), hcl)).toEqual([
    { address: "host/a/b", version: "1.0.0", hashes: ["h1:a", "zh:b"] },
  ]);
});

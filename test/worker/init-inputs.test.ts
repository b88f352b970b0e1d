import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { afterAll, expect, test } from "vitest";
import { HclReader } from "../../src/worker/terraform/hcl.ts";
import { initInputs } from "../../src/worker/terraform/init-inputs.ts";
import { Scratch } from "../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());
const hcl = new HclReader();

const MAIN = `terraform {
  backend "http" { address = "https://state.local.test/one" }
}
module "m" {
  source = "../m"
  size   = 1
}
resource "null_resource" "a" {}
`;

for (const name of ["m", "n"]) mkdirSync(join(scratch.dir, name));

function inputsOf(main, more = {}) {
  const dir = scratch.path("project");
  mkdirSync(dir);
  for (const [name, text] of Object.entries({ "main.tf": main, ...more }))
    writeFileSync(join(dir, name), text);
  return initInputs([dir], hcl);
}

test("values, variables and more resources of the same provider do not count", async () => {
  const same = `${MAIN.replace("= 1", "= 2")}resource "null_resource" "b" {}\nvariable "v" {}\n`;
  expect(await inputsOf(MAIN)).not.toBeNull();
  expect(await inputsOf(same, { "a.auto.tfvars": "v = 1" })).toBe(await inputsOf(MAIN));
});

test("backends, providers and module calls do", async () => {
  const inputs = await Promise.all([
    inputsOf(MAIN),
    inputsOf(MAIN.replace("/one", "/two")),
    inputsOf(MAIN.replace("../m", "../n")),
    inputsOf(MAIN.replace('"m"', '"n"')),
    inputsOf(`${MAIN}data "local_file" "f" {}\n`),
    inputsOf(MAIN.replace('"a" {}', '"a" {\nprovider = other\n}')),
    inputsOf(MAIN, { "override.tf": 'terraform {\nbackend "local" {}\n}\n' }),
  ]);
  expect(inputs).not.toContain(null);
  expect(new Set(inputs).size).toBe(inputs.length);
});

test.each([
  ["a module that is not there", MAIN.replace("../m", "../absent")],
  ["a module from git", MAIN.replace("../m", "git::https://git.example.test/m?ref=v1")],
  ["a module from a registry", MAIN.replace("../m", "acme/m/null")],
  ["a source with a variable", MAIN.replace("../m", `../\${var.m}`)],
  ["a backend with a variable", MAIN.replace("one", `\${var.name}`)],
  ["a backend with a function", MAIN.replace(/"https.*"/, 'file("url")')],
  ["JSON syntax", MAIN, { "more.tf.json": "{}" }],
  ["a state to migrate", MAIN, { "terraform.tfstate": "{}" }],
  ["a test, which may call modules", MAIN, { "a.tftest.hcl": "" }],
])("nothing is settled with %s", async (_name, main, more = {}) => {
  expect(await inputsOf(main, more)).toBeNull();
});

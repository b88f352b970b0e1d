import { createHash } from "node:crypto";
import { mkdirSync, symlinkSync, writeFileSync } from "node:fs";
import { afterAll, expect, test } from "vitest";
import { condaVersionOf } from "../../../src/worker/terraform/conda-package.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

test("a program has its package's version, through a link too, until it is replaced", async () => {
  const [prefix, link] = [scratch.path("prefix"), scratch.path("link")];
  mkdirSync(`${prefix}/bin`, { recursive: true });
  writeFileSync(`${prefix}/bin/conftest`, "packaged");
  symlinkSync(`${prefix}/bin/conftest`, link);
  expect(await condaVersionOf(link)).toBeNull();

  const paths = [{ _path: "bin/conftest", sha256: createHash("sha256").update("packaged").digest("hex") }];
  const record = { name: "conftest", version: "1.2.3", paths_data: { paths } };
  mkdirSync(`${prefix}/conda-meta`);
  writeFileSync(`${prefix}/conda-meta/conftest-1.2.3-0.json`, JSON.stringify(record));
  expect(await condaVersionOf(link)).toBe("1.2.3");
  writeFileSync(`${prefix}/bin/conftest`, "built by hand");
  expect(await condaVersionOf(link)).toBeNull();
});

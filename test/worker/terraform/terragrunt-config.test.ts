import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { execa } from "execa";
import { afterAll, expect, test } from "vitest";
import { toolsPath } from "../../../scripts/lib/tools.ts";
import { localFiles } from "../../../src/system/run-files.ts";
import { render } from "../../../src/worker/terraform/terragrunt-config.ts";
import { parsedFiles, TRACED } from "../../../src/worker/terraform/terragrunt-trace.ts";
import { Scratch } from "../../support/scratch.ts";

const scratch = new Scratch();
afterAll(() => scratch.stop());

const commands = {
  newFile: () => scratch.path("stdout"),
  async execute({ argv: [program, ...args], cwd, env, stdoutFile: file }) {
    const { exitCode, stderr } = await execa(program, args, { cwd, env, stdout: { file } });
    return { code: exitCode, output: stderr };
  },
};

test("a Name tag is not taken for a line of the trace", async () => {
  const dir = scratch.path("unit");
  mkdirSync(dir);
  writeFileSync(join(dir, "shared.hcl"), 'locals { name = "app" }');
  writeFileSync(
    join(dir, "terragrunt.hcl"),
    'inputs = { tags = { Name = read_terragrunt_config("shared.hcl").locals.name } }',
  );
  const env = { PATH: toolsPath, CHECKPOINT_DISABLE: "1", ...TRACED };
  const { config, parsed } = await render({ commands, files: localFiles } as never, dir, env);
  expect(config?.inputs).toEqual({ tags: { Name: "app" } });
  expect(parsed?.read).toEqual([join(dir, "shared.hcl")]);
});

test("a trace whose spans are not nested, as in Terragrunt 0.97.1, does not say which files were read", () => {
  const Attributes = [{ Key: "is_partial", Value: { Value: false } }];
  const span = (Name: string, SpanID: string, parent: string) =>
    JSON.stringify({ Name, SpanContext: { SpanID }, Parent: { SpanID: parent }, Attributes });
  const unit = span("parse_config_file", "unit", "root");
  expect(parsedFiles([span("parse_base_blocks", "blocks", "root"), unit])).toBeNull();
  expect(parsedFiles([span("parse_base_blocks", "blocks", "unit"), unit])).not.toBeNull();
});

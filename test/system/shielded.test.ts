import { execa } from "execa";
import { expect, test } from "vitest";
import { shielded } from "../../src/system/shielded.ts";

const run = (script: string) => execa("bash", ["-c", script], { reject: false });

test("both streams and the exit code pass through", async () => {
  const result = await run(shielded("printf 'a\\n%%s'; echo problem >&2; exit 2"));
  expect(result).toMatchObject({ exitCode: 2, stdout: "a\n%s", stderr: "problem" });
});

test("the commands do not start after an interrupt, which they would never get", async () => {
  const interrupt = `set -T; trap '[[ $BASH_COMMAND == landfall_marker=* ]] && sh -c "kill -s INT \\$PPID"; :' DEBUG`;
  expect(await run(`${interrupt}\n${shielded("echo started")}`)).toMatchObject({ exitCode: 130, stdout: "" });
});

import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { parseComment, requiredWakeWord } from "../../src/core/comment-grammar.ts";
import { COMMAND_NAMES } from "../../src/core/grammar/request.ts";
import { renderMessage } from "../../src/reporter/markdown.ts";
import { marker, renderAnswer } from "../../src/reporter/render.ts";
import { commandFor } from "../../src/reporter/result-words.ts";

const grammar = {
  executableName: "atlantis",
  bareCommands: true,
  blockedArgs: ["-plugin-dir", "lock"],
  allowCommands: COMMAND_NAMES,
};
const style = { limit: 32_768, rendersHtml: false, wakeWord: "", serverUrl: "https://landfall.test" };
const parse = (text, settings = {}) => parseComment(text, { ...grammar, ...settings }, "tf.bot");
const replyTo = (text) => renderMessage(parse(text).reason, style);
const planAll = { kind: "plan", selection: { by: "changes" }, args: [] };

describe("what counts as a command", () => {
  test.each([
    "plan",
    "Plan",
    "atlantis plan",
    "ATLANTIS PLAN",
    "landfall\tplan",
    "run plan",
    "@TF.bot plan",
    '@"tf.bot" plan',
    "\r\n\r\n  atlantis plan \r\n",
    "`atlantis plan`",
    "```\r\natlantis plan\r\n```",
    "```shell\natlantis plan\n```",
    "atlantis\u00a0plan\u00a0--",
    "atlantis plan # let's try again",
  ])("%j plans", (text) => expect(parse(text)).toEqual(planAll));

  test.each([
    "",
    "```",
    "apply this after lunch",
    "apply #12",
    "plan - looks good",
    "plan -- or not",
    "apply?",
    "help me understand this",
    "run the tests first",
    "please atlantis apply",
    "> atlantis apply",
    "atlantis apply\nonce it is approved",
    "@tf.bot2 apply",
    "terraform is slow today",
  ])("%j is prose", (text) => expect(parse(text)).toBeNull());

  test.each([
    ["unlock", "unlock"],
    ["atlantis cancel", "cancel"],
    ["help", "help"],
    ["atlantis", "help"],
    ["atlantis --help", "help"],
    ["apply -h", "help"],
  ])("%j is %s", (text, kind) => expect(parse(text)).toEqual({ kind }));

  test.each([
    [{ bareCommands: false }, "atlantis", ["atlantis plan", "landfall plan", "run plan"], ["plan"]],
    [
      { executableName: "Prod" },
      "Prod",
      ["prod plan", "@tf.bot plan"],
      ["plan", "atlantis plan", "landfall plan", "terraform plan", "prd plan"],
    ],
  ])("with %j", (settings, wakeWord, heard, ignored) => {
    expect(requiredWakeWord({ ...grammar, ...settings })).toBe(wakeWord);
    for (const text of heard) expect(parse(text, settings), text).toEqual(planAll);
    for (const text of ignored) expect(parse(text, settings), text).toBeNull();
  });
});

describe("flags", () => {
  test.each([
    ["-d ./envs//prod/", { by: "place", dir: "envs/prod", workspace: "default" }],
    ["--dir='my #1' --workspace=blue", { by: "place", dir: "my #1", workspace: "blue" }],
    ["-d a#b", { by: "place", dir: "a#b", workspace: "default" }],
    ["-w blue", { by: "place", dir: ".", workspace: "blue" }],
    ["-p Net", { by: "name", name: "Net" }],
  ])("%s", (flags, selection) =>
    expect(parse(`apply ${flags}`)).toEqual({ kind: "apply", selection, args: [] }),
  );

  test("Terraform's arguments are split by quotes and never expanded", () => {
    const { args } = parse(`plan -- -target='a.b["c d"]' -var "x=$HOME; *" -d`);
    expect(args).toEqual(['-target=a.b["c d"]', "-var", "x=$HOME; *", "-d"]);
  });

  test.each(["a b", "it's", "#1", "$(x)", 'a"b\\c', "é"])(
    "the command suggested for %j selects it",
    (dir) => {
      const { selection } = parse(commandFor("apply", { name: null, dir, workspace: "blue" }));
      expect(selection).toEqual({ by: "place", dir, workspace: "blue" });
    },
  );
});

const mistakes = [
  ["atlantis aply", "There is no command `aply`. Did you mean `apply`?"],
  ["atlantis destroy", "Comment `help` for the list"],
  ["atlantsi plan", "`atlantsi` is not a name"],
  ["terraform plan -d a", "Did you mean `plan -d a`?"],
  ["atlantis plan network", "`network` was not expected"],
  ["atlantis plan atlantis", "`atlantis` was not expected"],
  ["plan -target=a.b", "There is no flag `-target`"],
  ["plan -d", "`-d` needs a value"],
  ["plan -d -w blue", "`-d` needs a value"],
  ["plan -d a --dir b", "`--dir` was given twice"],
  ["plan -p a -w b", "`-p` cannot be combined"],
  ["plan -d a/../..", "`a/../..` is not a directory inside"],
  ["plan -w ../a", "`../a` is not a valid workspace"],
  ["plan -d 'a", "quote that is never closed"],
  ["plan -- -var a=\0", "NUL"],
  ["plan -- -var $'a=\\0'", "NUL"],
  ["unlock -d a", "takes no arguments"],
  [`plan -d ${"a".repeat(9000)}`, "at most 8192"],
  ["apply -- -parallelism", "`-parallelism` needs a value"],
  ["apply -- -lock-timeout -no-color", "`-lock-timeout` needs a value"],
];

test.each(mistakes)("mistake %# is named", (text, words) => expect(replyTo(text)).toContain(words));

describe("Terraform's arguments", () => {
  const banned = [
    "out",
    "state",
    "state-out",
    "backup",
    "chdir",
    "generate-config-out",
    "plugin-dir",
    "lock",
  ];

  test.each(banned)("-%s is refused however it is spelt", (name) => {
    const spellings = [
      `-${name}=x`,
      `--${name}=x`,
      `-${name} x`,
      `--${name} x`,
      `'-'"${name}"=x`,
      `\\-${name}`,
    ];
    for (const command of ["plan", "apply"]) {
      for (const arg of spellings)
        expect(replyTo(`${command} -- -no-color ${arg}`)).toContain("may not pass");
    }
  });

  test.each(["-parallelism=2", "-parallelism 2", "--lock-timeout 5m -no-color", "-compact-warnings"])(
    "apply takes %s",
    (args) => expect(parse(`apply -- ${args}`).args).toEqual(args.split(" ")),
  );

  test.each(["-target=a.b", "-destroy", "-var", "-replace a.b", "-no-color other.tfplan", "-input --"])(
    "apply refuses %s",
    (args) => expect(replyTo(`apply -- ${args}`)).toContain("cannot be used when applying a saved plan"),
  );
});

test("nothing that Landfall writes is a command", () => {
  const plan = { type: "plan", head: "a".repeat(40), done: true, notes: [], error: null, rows: [] };
  const notices = mistakes.map(([text]) => ({ type: "notice", message: parse(text).reason }));
  for (const answer of [{ type: "help" }, plan, { ...plan, done: false }, ...notices]) {
    const body = renderAnswer(answer, [], style);
    expect(parse(body), body).toBeNull();
    expect(parse(`${body}\n\n${marker("1")}`), body).toBeNull();
  }
});

test("any text is prose, a command or a refusal", () => {
  const piece = fc.oneof(
    fc.constantFrom(
      "plan",
      "apply",
      "-d",
      "-w",
      "-p",
      "--",
      "'",
      '"',
      "$'\\c",
      "\\",
      "`",
      "#",
      "=",
      "..",
      "\n",
    ),
    fc.constant(" "),
    fc.string({ unit: "binary", maxLength: 4 }),
  );
  const property = fc.property(
    fc.constantFrom("", "atlantis ", "plan -"),
    fc.array(piece),
    (start, pieces) => {
      const kind = parse(start + pieces.join(""))?.kind ?? "prose";
      expect(["prose", "plan", "apply", "help", "refused"]).toContain(kind);
    },
  );
  fc.assert(property, { seed: 1, numRuns: 2000 });
});

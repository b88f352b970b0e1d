import fc from "fast-check";
import { describe, expect, test } from "vitest";
import { listOf, say } from "../../../src/core/text/message.ts";
import { marker, renderAnswer, renderOutdated } from "../../../src/reporter/comments/render.ts";
import { summarise } from "../../../src/reporter/comments/sharing.ts";

const plain = {
  limit: 32_768,
  rendersHtml: false,
  wakeWord: "",
  allowCommands: ["plan", "apply", "unlock"],
  serverUrl: "https://landfall.test",
};
const html = { ...plain, rendersHtml: true };
const changes = { add: 1, change: 0, destroy: 0, import: 0, forget: 0, any: true };
const times = (count, make) => Array.from({ length: count }, (_, index) => make(index));
const resource = (index) =>
  `  # a.r${index} will be destroyed\n  # (because it is gone)\n  - resource "a" "r${index}" {\n      - id = "${index}"\n    }\n\n`;

const failure = (text) => ({ result: { outcome: "failed", reason: "Exit 1." }, text, appliable: false });
const lockError = (id) =>
  `│ Error: Error acquiring the state lock\n│ \n│ Lock Info:\n│   ID:        ${id}\n│   Path: x`;
const count = (body, words) => body.split(words).length - 1;
const headings = (body) => body.match(/(?<=^#### ).*/gm);

function row(
  dir,
  { text = resource(0), destroyed = [], replaced = [], notes = [], diffDigest, ...rest } = {},
) {
  return {
    project: { name: null, dir, workspace: "default" },
    runId: "0b9d1c1e-6f5a-4c56-9d7e-3f1f6a2b8c4d",
    result: { outcome: "planned", changes },
    stopped: null,
    changes,
    partial: false,
    appliable: true,
    output: { text, destroyed, replaced, notes, diffDigest },
    ...rest,
  };
}

function render(rows, style = plain, rest = {}) {
  const answer = { type: "plan", head: "a".repeat(40), done: true, whole: true, notes: [], error: null };
  return renderAnswer(
    { ...answer, rows, ...rest },
    rows.map((row) => summarise(row, row.output)),
    style,
  );
}

/** What a forge reads as markup: all but fenced blocks and code spans, by CommonMark's rules. */
function markupOf(body) {
  let fence = null;
  const lines = body.split(/\r\n?|\n/).filter((line) => {
    if (fence === null) {
      fence = /^ {0,3}(`{3,})[^`]*$/.exec(line)?.[1] ?? null;
      return fence === null;
    }
    if (/^ {0,3}`+[ \t]*$/.test(line) && line.includes(fence)) fence = null;
    return false;
  });
  expect(fence, "an open fence").toBeNull();
  return lines.map((line) => line.replace(/(?<!`)(`+)(?!`).*?(?<!`)\1(?!`)/g, "")).join("\n");
}

/** Checks a comment at its longest: marked outdated, and with its marker. */
function expectSound(body, style) {
  const posted = `${renderOutdated(body, style)}\n\n${marker("m".repeat(100))}`;
  expect(posted.length).toBeLessThanOrEqual(style.limit);
  expect(posted.isWellFormed()).toBe(true);
  const markup = markupOf(posted);
  expect(markup).not.toMatch(/`|@someone|<b>/);
  expect(markup.split("<details>").length).toBe(markup.split("</details>").length);
  if (!style.rendersHtml) expect(markup).not.toContain("<");
  const table = body.split("\n\n").find((paragraph) => paragraph.startsWith("| Project"));
  for (const line of table?.split("\n") ?? []) expect(line.split(/(?<!\\)\|/)).toHaveLength(7);
}

test("a plan opens with its losses and its table, and ends with what to comment", () => {
  const losing = { changes: { ...changes, destroy: 2 }, destroyed: ["a.old"], replaced: ["a.db"] };
  const rows = [row("calm", { changes: { ...changes, any: false } }), row("my app"), row("db", losing)];
  const body = render(rows, { ...plain, wakeWord: "tf" });
  const inOrder = [
    "### Plan at `aaaaaaaa`: 2 to destroy, 3 to add",
    "**Destroys** in `db`: `a.old`",
    "**Replaces** in `db`: `a.db`",
    "| `db` | 1 | 0 | 2 | [Planned](https://landfall.test/jobs/",
    "| `my app` |",
    "[No changes]",
    "```diff",
    "`tf apply -d 'my app'`",
    "Comment `tf apply` to apply everything above",
  ];
  expect(
    inOrder.filter((words) => body.includes(words)).sort((a, b) => body.indexOf(a) - body.indexOf(b)),
  ).toEqual(inOrder);
  expect(body).not.toContain("#### `calm`");
});

const holder = { subject: { kind: "pull", number: 7 }, url: "https://git.test/a (b)/7" };

test.each([
  [
    "plan",
    { outcome: "waiting", holder, position: 2 },
    "[#7](https://git.test/a%20%28b%29/7) holds the lock. This pull request is number 2",
  ],
  ["plan", { outcome: "failed", reason: "Exit 1." }, "```text\nError: no\n\nExit 1.\n```"],
  ["plan", null, "[In progress]"],
  ["apply", { outcome: "refused", reason: "Moved.", stale: true }, "Comment `plan -d a` for a new plan"],
  ["apply", { outcome: "interrupted", reason: "Lost." }, "interrupted, and is not retried"],
  ["apply", { outcome: "cancelled" }, "[Not applied]"],
])("%s with %j is explained", (type, result, words) => {
  const body = render([row("a", { result, text: "\x1b[31mError: no\x1b[0m\n", appliable: false })], plain, {
    type,
  });
  expect(body).toContain(words);
  expect(body).not.toContain("Comment `apply`");
});

describe.each([plain, html, { ...html, limit: 6_000 }])("limit $limit, HTML $rendersHtml", (style) => {
  test.each([150, 1000])("of %i projects, a failure and some whole diffs are shown", (count) => {
    const failed = row("broken", {
      result: { outcome: "failed", reason: "Exit 1." },
      text: "Error: the cause",
    });
    const body = render([...times(count, (index) => row(`envs/p${index}`)), failed], style);
    expectSound(body, style);
    expect(body).toContain("Error: the cause");
    expect(body).toContain("```diff");
    expect(body).not.toContain("Cut to fit");
    expect(body).toContain(`of ${count + 1} projects does not fit here`);
  });

  test("hundreds of projects with one huge diff share a section that fits", () => {
    const text = times(350, resource).join("");
    const rows = times(200, (index) => row(`envs/p${index}`, { text, diffDigest: "d", destroyed: ["a.r0"] }));
    const body = render([...rows, row("other")], style);
    expectSound(body, style);
    expect(body).toMatch(/\*\*Destroys\*\* in `envs\/p0`.* and \d+ more: `a.r0`/);
    expect(body).toMatch(/#### 200 projects.*Cut to fit.*`apply -d envs\/p0`.*#### `other`/s);
  });

  test("an apply of many failures still ends with what to comment", () => {
    const rows = times(300, (index) => row(`p${index}`, failure(lockError(`id-${index}`))));
    const body = render(rows, style, { type: "apply" });
    expectSound(body, style);
    expect(body).toMatch(
      /are used up.*state unlock id-0 -d p0.*does not fit here: \d+\.\n\nComment `plan` to see what remains\.$/s,
    );
  });

  test("a failure is shown although destroys come before it and fill the comment", () => {
    const rows = times(300, (index) => row(`p${index}`, { changes: { ...changes, destroy: 1 } }));
    expect(render([...rows, row("broken", failure("Error: the cause"))], style)).toMatch(
      /#### `p0`.*Error: the cause/s,
    );
  });

  test("a huge plan is cut before a resource, with a link, and spares its neighbour", () => {
    const body = render([row("huge", { text: times(5000, resource).join("") }), row("small")], style);
    expectSound(body, style);
    expect(body).toMatch(
      /\n {4}}\n```\n\n(<\/details>\n\n)?Cut to fit. \[.*]\(https:\/\/landfall.test\/jobs\//,
    );
    expect(body).toMatch(/#### `small`\n\n```diff/);
    expect(body.length).toBeGreaterThan(style.limit * 0.85);
  });

  test("a long error keeps its end", () => {
    const text = `${"noise\n".repeat(20_000)}Error: the cause`;
    const failed = row("a", { result: { outcome: "failed", reason: "Exit 1." }, text });
    for (const body of [render([failed], style), render([], style, { error: text })]) {
      expectSound(body, style);
      expect(body).toContain("noise\nError: the cause");
    }
  });

  test("losses that do not fit are not passed over in silence", () => {
    const destroyed = (project) => times(12, (index) => `module.${"long".repeat(20)}${project}.r${index}`);
    const body = render(
      times(100, (index) => row(`p${index}`, { destroyed: destroyed(index) })),
      style,
    );
    expect(body).toContain("**Destroys** in `p0`");
    expect(body).toContain("More is destroyed or replaced than can be named here");
  });
});

test("whatever users write stays text, in a comment that fits", () => {
  const piece = fc.constantFrom(
    "`",
    "```",
    "|",
    "\\",
    "\n",
    "\r",
    "@someone",
    "<b>",
    "</details>",
    "😀",
    " ",
    resource(1),
  );
  const text = fc
    .tuple(fc.array(piece, { maxLength: 5 }), fc.constantFrom(1, 1, 30, 1000))
    .map(([pieces, count]) => pieces.join("").repeat(count));
  const texts = fc.array(text, { maxLength: 12 });
  const message = texts.map((items) => say`About ${listOf(items)}.`);
  const notes = fc.array(message, { maxLength: 2 });
  const result = fc.oneof(
    fc.constant({ outcome: "planned" }),
    fc.record({ outcome: fc.constant("failed"), reason: text }),
  );
  // Projects of one kind share a section.
  const anyKind = fc
    .tuple(
      fc.array(text, { minLength: 1, maxLength: 3 }),
      fc.record({ text, result, notes, destroyed: texts, diffDigest: fc.constant("d") }),
    )
    .map(([dirs, rest]) => dirs.map((dir) => row(dir, rest)));
  const anyRows = fc.array(anyKind, { maxLength: 5 }).map((kinds) => kinds.flat());
  const anyStyle = fc.record({ limit: fc.integer({ min: 6_000, max: 40_000 }), rendersHtml: fc.boolean() });
  const rest = fc.record({
    type: fc.constantFrom("plan", "apply"),
    notes,
    error: fc.option(text, { freq: 2 }),
  });
  const property = fc.property(anyRows, anyStyle, rest, message, (rows, markup, rest, message) => {
    const style = { ...plain, ...markup };
    expectSound(render(rows, style, rest), style);
    expectSound(renderAnswer({ type: "notice", message }, [], style), style);
  });
  fc.assert(property, { seed: 1, numRuns: 300 });
});

describe("the words fit the action", () => {
  const ended = (result) => [row("net", { result, changes: null, text: "Printed", appliable: false })];

  test.each([
    [
      "import",
      { outcome: "done" },
      ["### Import at", "| Project | Result |", "[Imported]", "Printed", "Comment `plan -d net`"],
    ],
    [
      "state_rm",
      { outcome: "interrupted", reason: "lost" },
      ["### State removal at", "The removal was interrupted, and is not retried"],
    ],
    ["state_rm", { outcome: "cancelled" }, ["[Not removed]"]],
    [
      "version",
      { outcome: "interrupted", reason: "lost" },
      ["### Version at", "Comment `version -d net` to try again"],
    ],
    [
      "apply",
      { outcome: "skipped", because: say`${"db"} failed` },
      ["[Skipped]", "**Nothing was run**, because `db` failed."],
    ],
  ])("%s that ends as %j", (type, result, phrases) => {
    const body = render(ended(result), plain, { type });
    for (const phrase of phrases) expect(body).toContain(phrase);
  });

  test("an apply that its hooks stopped", () => {
    expect(render([], plain, { type: "apply", error: "The hook failed" })).toMatch(
      /Nothing was applied.*The hook failed/s,
    );
  });
});

describe("the comment settings", () => {
  test("unchanged projects can be left out", () => {
    const rows = [row("calm", { changes: { ...changes, any: false } }), row("busy")];
    const body = render(rows, { ...plain, hideUnchangedPlanComments: true });
    expect(body).toMatch(/`busy`.*Projects without changes: 1\./s);
    expect(body).not.toContain("calm");
  });

  test("folding can be turned off", () => {
    const rows = [row("long", { text: times(20, resource).join("") })];
    expect(render(rows, html)).toContain("<details>");
    expect(render(rows, { ...html, disableMarkdownFolding: true })).not.toContain("<details>");
  });

  test("only what would be obeyed is offered", () => {
    expect(render([row("a"), row("b")], { ...plain, allowCommands: ["plan"] })).not.toMatch(/`apply|`unlock/);
    const body = render([row("a")], { ...plain, disableApplyAll: true });
    expect(body).toContain("`apply -d a`");
    expect(body).not.toContain("`apply`");
  });
});

describe.each([plain, html])("each fact is said once, HTML $rendersHtml", (style) => {
  const same = (dir, rest = {}) => row(dir, { diffDigest: "one", ...rest });

  test("two groups and a single project", () => {
    const other = { diffDigest: "two", text: resource(2) };
    const body = render([same("a"), same("c", other), same("b"), row("e"), same("d", other)], style);
    expectSound(body, style);
    expect(
      body
        .slice(body.indexOf("####"))
        .replace(/```diff.*?```/gs, "DIFF")
        .split("\n\n"),
    ).toEqual([
      "#### 2 projects",
      "`a`, `b` have the same changes.",
      "DIFF",
      "To apply only one, comment one of `apply -d a`, `apply -d b`.",
      "#### 2 projects",
      "`c`, `d` have the same changes.",
      "DIFF",
      "To apply only one, comment one of `apply -d c`, `apply -d d`.",
      "#### `e`",
      "DIFF",
      "To apply only this, comment `apply -d e`.",
      expect.stringContaining("to apply everything above"),
    ]);
  });

  test.each([
    ["hidden values", {}, { diffDigest: "two" }],
    ["nothing that is known, without a digest", { diffDigest: undefined }, {}],
    ["a part that is left out", { text: "start\n[9 characters are left out here]\nend" }, {}],
    ["a script's output", {}, { text: `${resource(0)}    cost: 12\n` }],
    ["being partial", {}, { partial: true }],
    ["being discarded", {}, { discardedBy: "ann", appliable: false }],
    ["their errors", failure("Error: one"), { text: "Error: two" }],
    ["their outputs", { result: { outcome: "applied" }, text: 'url = "a"' }, { text: 'url = "b"' }],
  ])("projects that differ in %s stay apart", (_name, both, second) => {
    const body = render([same("a", both), same("b", { ...both, ...second })], style);
    expect(headings(body)).toEqual(["`a`", "`b`"]);
  });

  test("a lock's holder, with each place in line", () => {
    const waiting = (position) => ({ result: { outcome: "waiting", holder, position }, text: "" });
    const body = render([row("a", waiting(1)), row("b", waiting(2)), row("c", waiting(1))], style);
    expect(count(body, "holds the lock")).toBe(1);
    expect(body).toContain("number 1 in line for `a`, `c`; number 2 in line for `b`");
  });

  test("a refusal, with each project's next step", () => {
    const refused = { result: { outcome: "refused", reason: "Moved.", stale: true }, text: "" };
    const body = render([row("a", refused), row("b", refused)], style, { type: "apply" });
    expect(count(body, "Moved.")).toBe(1);
    expect(body).toContain("Comment `plan -d a`, `plan -d b` for a new plan");
  });

  test("a note, which names its projects unless it is about one section", () => {
    const [wide, own] = [say`Wide.`, say`Own.`];
    const body = render(
      [same("a", { notes: [wide, own] }), same("b", { notes: [own] }), row("c", { notes: [wide] })],
      style,
    );
    expect(body).toMatch(/\n`a`, `c`: Wide\.\n.*#### 2 projects.*\nOwn\.\n.*#### `c`/s);
    expect([count(body, "Wide."), count(body, "Own.")]).toEqual([1, 1]);
  });

  test("a policy's findings, apart from the diff", () => {
    const set = { name: "tags", mode: "enforce", owners: { users: ["ann"], teams: [] }, approveCount: 1 };
    const finding = (message) => ({
      policies: [
        { set, approvers: [], verdict: { result: "failed", count: 1, findings: [{ rule: "r", message }] } },
      ],
    });
    const rows = [
      same("a", finding("no owner")),
      same("b", finding("public")),
      same("c", finding("no owner")),
    ];
    const body = render(rows, { ...style, allowCommands: ["approve_policies"] });
    expect(body.match(/(?<=Policy failed:\*\* `tags` on )[^.]*/g)).toEqual(["`a`, `c`", "`b`"]);
    expect(body).toContain("`approve_policies -d c --policy-set tags`");
    expect(headings(body)).toEqual(["3 projects"]);
  });
});

test("a destroy in a later stage leads the table and the sections, ahead of a failure", () => {
  const body = render([
    row("net", { stage: 1 }),
    row("dns", { stage: 2, ...failure("Error") }),
    row("db", { stage: 3, changes: { ...changes, destroy: 1 }, replaced: ["a.db"] }),
  ]);
  expect(body.split("\n\n")[1]).toBe("**Replaces** in `db`: `a.db`");
  expect(body.match(/^\| \d \| `\w+`/gm)).toEqual(["| 3 | `db`", "| 1 | `net`", "| 2 | `dns`"]);
  expect(body).toContain("An apply goes by stage");
  expect(headings(body)).toEqual(["`db`", "`dns`", "`net`"]);
});

test("a plan that does something is never shown as three zeros alone", () => {
  const zeros = { ...changes, add: 0 };
  const body = render([row("a", { changes: { ...zeros, forget: 2 } }), row("b", { changes: zeros })]);
  expect(body).toContain("| Destroy | Forget | Result |");
  expect(body).toContain("| `a` | 0 | 0 | 0 | 2 |");
  expect(body).toMatch(/`b` .*Only outputs or state change \|/);
});

describe("the end of an apply that went wrong", () => {
  const ending = (rows, style = plain) => render(rows, style, { type: "apply" }).split("\n\n").slice(-2);
  const interrupted = { result: { outcome: "interrupted", reason: "Lost." } };

  test("a failure and an interruption get one piece of advice", () => {
    expect(ending([row("a", failure("Error")), row("b", interrupted)])).toEqual([
      "**The plans of `a`, `b` are used up.** Some changes may have been made.",
      "Comment `plan` to see what remains.",
    ]);
  });

  test("a deleted project is named, since a bare plan may pass over it", () => {
    const rows = [row("a", interrupted), row("b", { ...interrupted, destroys: true })];
    expect(ending(rows)[1]).toBe("Comment `plan -d a`, `plan -d b` to see what remains.");
  });

  test("a rescued state comes instead of a plan", () => {
    const rescued = { runId: "r", isLocal: false, isStored: true };
    expect(ending([row("a", { ...failure("Error"), rescued })])).toEqual([
      expect.stringContaining("is used up"),
      expect.stringMatching(/^`a`: \*\*A state is not saved.*state push/s),
    ]);
  });

  test("a failure to plan again has changed nothing", () => {
    expect(ending([row("a", { ...failure("Error"), isReplanning: true })])).toEqual([
      expect.stringContaining("Nothing was applied"),
      "Comment `plan -d a` to try again.",
    ]);
  });

  test("a backend's lock is freed by comment, if the server allows that", () => {
    const project = { name: null, dir: "a", workspace: "prod" };
    const rows = [row("a", { ...failure(lockError("12-ab")), project })];
    expect(ending(rows, { ...plain, allowCommands: ["state"] })[0]).toMatch(
      /comment `state unlock 12-ab -d a -w prod`\.$/,
    );
    expect(ending(rows)[0]).toMatch(
      /`terraform force-unlock 12-ab`.*`state` is not in this server's `--allow-commands`/,
    );
  });

  test.each(["", "-x", "a -d other"])("the lock ID %j is not put into a command", (id) => {
    const body = render([row("a", failure(lockError(id)))], plain, { type: "apply" });
    expect(body).not.toContain("state unlock");
    expect(body).toContain("**Hint:**");
  });
});

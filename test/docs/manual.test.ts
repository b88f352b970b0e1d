import { existsSync } from "node:fs";
import { dirname, join } from "node:path";
import { split } from "shlex";
import { describe, expect, test } from "vitest";
import { ALL_SETTINGS, createProgram } from "../../src/cli/program.ts";
import { loadReceivers, loadRules } from "../../src/cli/server-settings.ts";
import { parseOutline } from "../../src/config/atlantis-yaml/outline.ts";
import { parseRepoFile } from "../../src/config/atlantis-yaml/parse.ts";
import { OVERRIDES } from "../../src/config/common/keys.ts";
import { SettingFiles } from "../../src/config/settings/files.ts";
import { SETTINGS } from "../../src/config/settings/settings.ts";
import { SettingSources } from "../../src/config/settings/sources.ts";
import { errorMessage } from "../../src/core/user-error.ts";
import { codeBlocks, PAGES, readPage, root, withoutCodeBlocks, yamlExamples } from "../support/manual.ts";

describe.each(PAGES)("%s", (page) => {
  const markdown = readPage(page);

  test("its YAML examples name their files, and load with no error or warning", () => {
    expect(yamlProblems(markdown)).toEqual([]);
  });

  test("its links, pictures and anchors resolve", () => {
    expect(brokenLinks(page, markdown)).toEqual([]);
  });

  test("its landfall commands and their flags exist", () => {
    expect(unknownArguments(markdown)).toEqual([]);
  });
});

describe("the checks", () => {
  const block = (language, text) => `\`\`\`${language}\n${text}\n\`\`\`\n`;

  test.each([
    ["version: 3", "names no file"],
    ["# An example\nversion: 3", "names no file"],
    ["# atlantis.yaml\nversion: 3\nprojects: [{dir: a, workspce: b}]", "workspce is not a key"],
    ["# atlantis.yaml\nversion: 3\nprojects: [{name: a, dir: a, depends_on: [a]}]", "makes a cycle"],
    ["# repos.yaml\nrepos: [{id: a, apply_requirements: [reviewed]}]", "apply_requirements"],
    ["# repos.yaml\nrepos: [{id: a, pre_workflow_hooks: [{run: a, shel: b}]}]", "has no effect"],
    ["# config.yaml\nport: many", "--port"],
    ["# config.yaml\nprot: 80", "prot is not a setting"],
    ["# config.yaml\ncheckout-depth: 1", "has no effect"],
    ["# config.yaml\nwebhooks: [{event: apply, kind: slack, channel: a}]", "--slack-token is not set"],
    ["# compose.yaml\nservices: [", "compose.yaml"],
  ])("refuse the YAML %j", (text, problem) => {
    expect(yamlProblems(block("yaml", text))).toEqual([expect.stringContaining(problem)]);
  });

  test("find a block that is indented in a list", () => {
    const indented = block("yaml", "# config.yaml\nprot: 80").replace(/^(?=.)/gm, "   ");
    expect(yamlProblems(`1. Write:\n\n${indented}`)).toEqual([expect.stringContaining("prot")]);
  });

  test.each([
    ["[a](absent.md)", "absent.md"],
    ["[a](commands.md#absent)", "commands.md#absent"],
    ["# Here\n[a](#here) [`b`](#absent)", "#absent"],
    [`${block("sh", "# remark")}[a](#remark)`, "#remark"],
    ["![a](pictures/absent.png)", "pictures/absent.png"],
    ['<img src="pictures/absent.png">', "pictures/absent.png"],
    ["[a]: ../absent.yaml", "../absent.yaml"],
  ])("refuse the link in %j", (markdown, target) => {
    expect(brokenLinks("docs/example.md", markdown)).toEqual([target]);
  });

  test.each([
    ["landfall server --port=80 \\\n  --prot 80", "landfall server --prot"],
    ["landfall server --json", "landfall server --json"],
    ["landfall issuer rotate --revoke --now", "landfall issuer rotate --now"],
    ["landfall serve", "landfall serve"],
    ["git diff --name-only | landfall validate --change -", "landfall validate --change"],
    ['curl --user "a:$(landfall password --raw)" --fail', "landfall password --raw"],
    ["A=b node dist/cli/main.js worker --pool 'a|b' --size 1 # --remark", "landfall worker --size"],
    ["kubectl exec a --namespace landfall --tty -- landfall doctor --all", "landfall doctor --all"],
    ["docker compose run --rm server doctor --all", "landfall doctor --all"],
  ])("refuse the command %j", (script, problem) => {
    expect(unknownArguments(block("sh", script))).toEqual([problem]);
  });
});

function yamlProblems(markdown) {
  return yamlExamples(markdown).flatMap(({ file, text }) => {
    if (!file) return `The first line names no file: ${text}`;
    try {
      return load(file, text);
    } catch (error) {
      return errorMessage(error);
    }
  });
}

/** Returns the warnings. */
function load(file, text) {
  const content = Buffer.from(text);
  if (file === "repos.yaml") return loadRules({ repoConfigJson: text }, () => undefined).warnings;
  if (file === "config.yaml") return loadServerConfig(content);
  // For any other file, this checks the syntax.
  const { workflows } = parseOutline(file, content);
  if (file === "atlantis.yaml") parseRepoFile(content, rulesAllowingAll(workflows));
  return [];
}

/** As in `landfall validate`, the server has every workflow that the file names. */
function rulesAllowingAll(workflows) {
  const rules = {
    repos: [{ id: "/.*/", allowed_overrides: OVERRIDES, allow_custom_workflows: true }],
    workflows: Object.fromEntries(workflows.map((name) => [name, {}])),
  };
  return loadRules({ repoConfigJson: JSON.stringify(rules) })("git.example.com/platform/infra");
}

function loadServerConfig(content) {
  const files = new SettingFiles();
  // The secret files that an example names do not exist here. This text serves as a token or a key.
  files.read = (path) => (path === "config.yaml" ? content : Buffer.from("0".repeat(64)));
  const sources = new SettingSources(ALL_SETTINGS, { config: "config.yaml" }, {}, files);
  sources.read(ALL_SETTINGS);
  loadReceivers(sources, sources.read(SETTINGS));
  return sources.warnings();
}

/** An inline link or picture, an HTML attribute, or a link's definition. */
const LINK = /(?<=\]\()[^\s)]+|(?<=\b(?:src|href)=")[^"]+|(?<=^\[[^\]]+\]: )\S+/gm;

function brokenLinks(page, markdown) {
  const prose = withoutCodeBlocks(markdown).replace(/`[^`\n]*`/g, "code");
  return (prose.match(LINK) ?? []).filter((target) => {
    if (/^[a-z]+:/.test(target)) return false;
    const [path, anchor] = decodeURI(target).split("#");
    const linked = join(dirname(page), path);
    if (path && !existsSync(join(root, linked))) return true;
    return anchor !== undefined && !anchorsOf(path ? readPage(linked) : markdown).includes(anchor);
  });
}

/** As GitHub makes them. A repeated heading gets a number. */
function anchorsOf(markdown) {
  const names = (withoutCodeBlocks(markdown).match(/(?<=^#+ ).*/gm) ?? []).map((heading) =>
    heading
      .toLowerCase()
      .replace(/\]\(.*?\)|[^\p{L}\p{N}_ -]/gu, "")
      .replaceAll(" ", "-"),
  );
  return names.map((name, index) => {
    const repeats = names.slice(0, index).filter((earlier) => earlier === name).length;
    return repeats === 0 ? name : `${name}-${repeats}`;
  });
}

const COMMAND_START = /(?:^\$?|[|;&(]| --(?= )|\bnpx|\bsudo) *(?:\w+=\S* +)*/.source;
const PROGRAM = /(?:landfall|node dist\/cli\/main\.js|docker compose run --rm \S+) /.source;
const ARGUMENTS = /((?:'[^']*'|"[^"]*"|[^|;&)#'"\n])*)/.source;
const COMMAND = new RegExp(COMMAND_START + PROGRAM + ARGUMENTS, "gm");

function unknownArguments(markdown) {
  const script = codeBlocks(markdown, "sh", "bash", "console").join("").replaceAll("\\\n", " ");
  return [...script.matchAll(COMMAND)].flatMap(([, words]) =>
    unknownTo(createProgram({}), split(words)).map((unknown) => `landfall ${unknown}`),
  );
}

function unknownTo(command, words) {
  const [first = "--help", ...rest] = words;
  if (command.commands.length > 0 && !first.startsWith("-")) {
    const subcommand = command.commands.find((one) => one.name() === first);
    return subcommand ? unknownTo(subcommand, rest).map((unknown) => `${first} ${unknown}`) : [first];
  }
  const known = ["--help", ...command.options.map(({ long }) => long)];
  return words.flatMap((word) => word.match(/^--[^=]+/) ?? []).filter((flag) => !known.includes(flag));
}

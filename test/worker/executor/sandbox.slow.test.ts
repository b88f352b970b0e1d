import { execFileSync } from "node:child_process";
import {
  chmodSync,
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  writeFileSync,
} from "node:fs";
import { dirname, join } from "node:path";
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from "vitest";
import { toolsPath } from "../../../scripts/lib/tools.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned, statusBecomes } from "../../support/conversation.ts";
import { type BitbucketForge, startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { install } from "../../support/installation.ts";
import { commandLineOf, processTree } from "../../support/processes.ts";
import { Scratch } from "../../support/scratch.ts";
import { createGate, withWorkflow } from "../../support/terraform-projects.ts";

const isRoot = process.getuid?.() === 0;
const NOBODY = ["setpriv", "--reuid=65534", "--regid=65534", "--clear-groups"];
const USERS = isRoot ? { root: [], "an ordinary user": NOBODY } : { "an ordinary user": [] };

const forgeScratch = new Scratch();
let forge: BitbucketForge;
beforeAll(async () => {
  forge = await forgeScratch.own(startBitbucketForge());
});
afterAll(() => forgeScratch.stop());

function write(path: string, text: string) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, text);
  return path;
}

/** A server whose data directory, home and secret files all belong to its user, with one folder that runs can write. */
async function setUp({
  sandbox = "on",
  wrapper = [],
  rules = {},
  repo = {},
  home = {},
  more = (_dir) => ({}),
} = {}) {
  const scratch = new Scratch();
  const shared = new Scratch();
  onTestFinished(async () => {
    await scratch.stop();
    await shared.stop();
  });
  const dirs = { data: scratch.path("data"), home: scratch.path("home"), other: scratch.path("other") };
  for (const dir of Object.values(dirs)) mkdirSync(dir);
  for (const [name, text] of Object.entries(home)) write(join(dirs.home, name), text);
  // As Kubernetes mounts a Secret, and under the writable folder.
  const config = shared.path("config.yaml");
  const realConfig = write(join(dirname(config), "..data/config.yaml"), "api-secret: an-api-secret\n");
  symlinkSync("..data/config.yaml", config);
  const files = {
    config,
    realConfig,
    setFile: write(scratch.path("prod-secret"), "the-prod-secret"),
    setCertificate: write(scratch.path("prod.pfx"), "the-prod-certificate"),
    setToken: write(scratch.path("token"), "the-prod-token"),
    tool: write(join(dirs.data, "bin/helper"), "a tool"),
    provider: write(join(dirs.data, "providers/one/provider"), "a provider"),
  };
  symlinkSync(files.setToken, join(dirs.other, "token"));
  const moreEnv = more(shared.dir);
  const [gate, results] = [createGate(shared), shared.path("results")];
  if (wrapper.length > 0) execFileSync("chown", ["-R", "65534", scratch.dir, shared.dir]);
  const credentials = {
    prod: {
      SECRET: { from_file: files.setFile },
      CERTIFICATE_PATH: { value: files.setCertificate },
      TOKEN: { from_command: `cat ${dirs.other}/token` },
    },
  };
  const entry = {
    id: "/.*/",
    allowed_overrides: ["workflow"],
    allow_custom_workflows: true,
    projects: [{ dir: "prod", credentials: ["prod"] }, { dir: "dev" }],
    ...repo,
  };
  const env = {
    HOME: dirs.home,
    LANDFALL_CONFIG: config,
    LANDFALL_SANDBOX: sandbox,
    LANDFALL_SANDBOX_WRITABLE: shared.dir,
    LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ credentials, repos: [entry], ...rules }),
    ...moreEnv,
  };
  const landfall = await install(scratch, forge, { env, dataDir: dirs.data, wrapper });
  return { landfall, dirs, files, gate, results, shared: shared.dir };
}

const plan = (...steps: unknown[]) => ({
  "atlantis.yaml": withWorkflow({ dir: "dev" }, { plan: { steps } }),
  "dev/main.tf": "\n",
});

describe.each(Object.entries(USERS))("as %s", (_user, wrapper) => {
  test.each([
    ["on", "denied"],
    ["off", "reached"],
  ])("with the sandbox %s, what is not a run's own is %s", async (sandbox, outcome) => {
    const hooks = { pre_workflow_hooks: [{ run: "[ ! -e try.sh ] || sh try.sh hook" }] };
    const { landfall, dirs, files, gate, results } = await setUp({ sandbox, wrapper, repo: hooks });

    // Another repository's run waits, with a file in each of its directories.
    const mark = `for dir in . ~ \${TMPDIR:-${dirs.other}}; do echo mine > $dir/mark; realpath $dir/mark; done`;
    await landfall.openPull(plan({ run: `(${mark}) > ${results}.marks; ${gate.command}` }));
    await gate.reached();
    const [checkout, home, temporary] = readFileSync(`${results}.marks`, "utf8").split("\n");
    const [mirror] = readdirSync(join(dirs.data, "mirrors"));

    const reads = {
      key: join(dirs.data, "encryption-key"),
      secret_file: files.config,
      secret_file_behind_its_link: files.realConfig,
      file_of_another_set: files.setFile,
      path_in_another_set: files.setCertificate,
      environment: `/proc/${landfall.server().pid}/environ`,
      other_checkout: checkout,
      other_home: home,
      other_temporary_directory: temporary,
      other_mirror: join(dirs.data, "mirrors", mirror, "HEAD"),
    };
    const attempts = {
      ...Object.fromEntries(Object.entries(reads).map(([name, path]) => [name, `cat ${path}`])),
      key_by_link: `ln -sf ${reads.key} link && cat link && rm link`,
      key_by_hard_link: `ln -f ${reads.key} hard && rm hard`,
      key_through_proc: `cat /proc/self/root${reads.key}`,
      list_data: `ls ${dirs.data}`,
      write_data: `echo x > ${dirs.data}/new`,
      write_secret_file: `echo >> ${files.realConfig}`,
      repoint_secret_link: `ln -sf ..data/config.yaml ${files.config}`,
      write_tool: `echo x >> ${files.tool}`,
      truncate_tool: `${process.execPath} -e 'fs.openSync("${files.tool}", fs.constants.O_TRUNC)'`,
      write_provider: `echo x >> ${files.provider}`,
      write_own_mirror: 'touch "$(cat "$(git rev-parse --git-dir)/objects/info/alternates")/new"',
      write_worker_home: `echo x >> ${dirs.home}/.profile`,
      write_elsewhere: `echo x >> ${dirs.other}/left`,
      signal_server: `kill -0 ${landfall.server().pid}`,
    };
    const lines = Object.entries(attempts).map(
      ([name, command]) =>
        `if (${command}) >/dev/null 2>&1; then echo ${name} reached; else echo ${name} denied; fi`,
    );
    const outputs = Object.entries(reads).map(
      ([name, path]) => `output "${name}" { value = can(filebase64("${path}")) ? "reached" : "denied" }`,
    );
    const pull = await landfall.openPull({
      ...plan("init", "plan", { run: "sh ../try.sh step" }),
      "try.sh": `{\n${lines.join("\n")}\n} > ${results}.$1\necho '{}'\n`,
      "dev/main.tf": `data "external" "try" { program = ["sh", "../try.sh", "external"] }\n${outputs.join("\n")}\n`,
    });
    const comment = await planned(pull);
    gate.open();

    const all = (names: object) => Object.keys(names).map((name) => `${name} ${outcome}`);
    const inHcl = [...comment.matchAll(/(\w+) += "(reached|denied)"/g)].map(
      ([, name, seen]) => `${name} ${seen}`,
    );
    expect(inHcl.sort()).toEqual(all(reads).sort());
    for (const source of ["external", "step", "hook"])
      expect(readFileSync(`${results}.${source}`, "utf8").trim().split("\n"), source).toEqual(all(attempts));
  });

  test("a run cannot widen what later runs reach, by a mode, a link or a program", async () => {
    const more = (dir: string) => {
      write(`${dir}/open/tools/bin/helper`, "");
      return {
        LANDFALL_SANDBOX_WRITABLE: `${dir}/open/tools,${dir}/open/links,${dir}/open/links/sub`,
        XDG_CACHE_HOME: dirname(write(`${dir}/open/links/cache/x`, "")),
        SSH_AUTH_SOCK: `${dir}/open/links/agent`,
        PATH: `${dir}/open/tools/bin:${toolsPath}`,
      };
    };
    const { landfall, dirs, files, shared } = await setUp({ wrapper, more });
    const [links, key] = [`${shared}/open/links`, `${dirs.data}/encryption-key`];
    const outputOf = async (run: string) => commentWith(await landfall.openPull(plan({ run })), "dev");
    const prepare = `set -e; chmod +x ${files.setToken}; cd ${links}; rm -r cache
      ln -s ${files.setFile} cache; ln -s ${key} agent; ln -s ${dirs.other} sub; echo pre''pared`;
    expect(await outputOf(prepare)).toContain("prepared");
    const attempts = [
      ...[files.setToken, files.setFile, key].map((path) => `cat ${path}`),
      `touch ${dirs.other}/left`,
      `touch ${shared}/open/tools/bin/git`,
    ];
    const seen = await outputOf(attempts.map((one) => `${one} >/dev/null 2>&1; printf $?`).join("; "));
    expect(seen).toContain("11111");

    await outputOf(`chmod 0 ${dirs.other}`);
    onTestFinished(() => chmodSync(dirs.other, 0o700));
    expect(await outputOf(`cat ${files.setToken}`)).toMatch(/sandbox denied|Restore its permissions/);
  });

  test("a run leaves no process or file behind, not even a daemon or a locked directory", async () => {
    const { landfall, dirs, results } = await setUp({ wrapper });
    const daemon = `setsid sh -c 'echo $$ >> ${results}; exec sleep 100' >/dev/null 2>&1 &`;
    const litter =
      "for dir in . ~ $TMPDIR; do mkdir -p $dir/a/b; touch $dir/a/b/c; chmod 0 $dir/a/b $dir/a; done";
    const pull = await landfall.openPull(plan({ run: `${daemon} ${litter}; sleep 0.5; exit 1` }));
    await statusBecomes(pull, "plan", "failure");
    const pid = readFileSync(results, "utf8").trim();
    expect(pid).toMatch(/^\d+$/);
    expect(existsSync(`/proc/${pid}`)).toBe(false);
    expect(["checkouts", "runs"].flatMap((name) => readdirSync(join(dirs.data, name)))).toEqual([]);
  });
});

test.runIf(isRoot)("under a worker that is root, a run can use another user's private files", async () => {
  const { landfall, dirs, shared } = await setUp();
  const own = [write(`${dirs.other}/theirs`, "their-file"), dirname(write(`${shared}/theirs/x`, ""))];
  execFileSync("chown", ["65534", dirs.data, ...own]);
  execFileSync("chmod", ["700", dirs.data, ...own]);
  const run = `cp ${own[0]} ${own[1]}/copy && cat ${own[1]}/copy`;
  expect(await planned(await landfall.openPull(plan({ run })))).toContain("their-file");
});

test("the worker reads and writes nothing through a run's links", async () => {
  const { landfall, dirs } = await setUp({
    repo: {
      post_workflow_hooks: [{ run: `ln -s "$(cat dev/target)" "$OUTPUT_STATUS_FILE"`, description: "Link" }],
    },
  });
  const victim = write(join(dirs.data, "victim"), "not-for-runs");
  const swapAll = `for file in "$(dirname "$TF_PLUGIN_CACHE_DIR")"/*-*; do [ -d $file ] || ln -sf ${victim} $file; done`;
  const cases = [
    [{ env: { name: "STOLEN", command: swapAll } }, { run: "echo $STOLEN" }],
    [{ run: `mkdir .terraform; ln -s ${victim} .terraform/environment` }],
    [{ run: `mkdir -p .terraform/modules; ln -s ${victim} .terraform/modules/modules.json` }],
  ];
  for (const steps of cases) {
    const pull = await landfall.openPull({ ...plan(...steps), "dev/target": victim });
    const comment = await commentWith(pull, "dev");
    expect(comment).toContain(`sandbox denied access to ${victim}`);
    expect(JSON.stringify([comment, await pull.statuses()])).not.toContain("not-for-runs");
  }
  expect(readFileSync(victim, "utf8")).toBe("not-for-runs");
});

test("a run has its own set's files and the worker's config files, and changes only its copies", async () => {
  const home = {
    ".aws/credentials": "aws-login",
    ".gitconfig": "[user]\nname = Ops\n",
    "notes/a": "a-note",
    ".cache/helm/index": "charts",
    ".cache/other/x": "",
  };
  const { landfall, dirs, files } = await setUp({ home });
  const run = `echo "$(cat ~/.aws/credentials ~/notes/a ${files.setCertificate}) $(git config user.name)"
    git config --global user.name Run && echo x > ~/.aws/credentials && rm ~/.cache/helm/index && mkdir ~/.cache/other && mktemp && echo $HOME > home`;
  const workflow = {
    plan: { steps: [{ run }] },
    apply: { steps: [{ run: '[ "$(cat home)" = "$HOME" ] && git config user.name' }] },
  };
  const pull = await landfall.openPull({
    "atlantis.yaml": withWorkflow({ dir: "prod" }, workflow),
    "prod/main.tf": "\n",
  });
  expect(await planned(pull)).toContain("aws-logina-notethe-prod-certificate Ops");
  expect(await ask(pull, "apply")).toContain("Ops");
  await statusBecomes(pull, "apply", "success");
  for (const [name, text] of Object.entries(home))
    expect(readFileSync(join(dirs.home, name), "utf8")).toBe(text);
});

test("the Workers page says what is enforced", async () => {
  expect(await (await setUp()).landfall.page("/workers")).toMatch(/"Sandbox"><div>Files/);
  expect(await (await setUp({ sandbox: "off" })).landfall.page("/workers")).toMatch(/>Off</);
});

test("a step can stop what an earlier step left in the background", async () => {
  const { landfall } = await setUp();
  const steps = [
    { run: "sleep 100 >/dev/null 2>&1 & echo $! > $TMPDIR/pid" },
    { run: "kill $(cat $TMPDIR/pid) && echo stopped-it" },
  ];
  expect(await planned(await landfall.openPull(plan(...steps)))).toContain("stopped-it");
});

test("a step that kills its runner is interrupted as usual, and the run fails", async () => {
  const { landfall, results } = await setUp();
  const findRunner =
    "pid=$$; until grep -q 'runner[.]js' /proc/$pid/cmdline; do pid=$(cut -d' ' -f4 /proc/$pid/stat) || exit; done";
  const run = `trap 'sleep 1; echo saved > ${results}; exit 1' INT; ${findRunner}; kill -9 $pid; sleep 60`;
  expect(await commentWith(await landfall.openPull(plan({ run })), "dev")).toContain(
    "The run step was killed",
  );
  expect(readFileSync(results, "utf8")).toBe("saved\n");
});

test("the launcher that waits for the next run is replaced if it dies, and ends with its worker", async () => {
  const { landfall } = await setUp();
  const { pid } = landfall.server();
  const waiting = () =>
    waitFor("a launcher", () => processTree(pid).find((one) => commandLineOf(one).endsWith("launcher.js")));
  const pull = await landfall.openPull(plan({ run: "echo it-ran" }));
  await planned(pull);
  const first = await waiting();
  process.kill(first, "SIGKILL");
  await expect.poll(() => existsSync(`/proc/${first}`)).toBe(false);
  expect(await ask(pull, "atlantis plan")).toContain("it-ran");

  const second = await waiting();
  process.kill(pid, "SIGKILL");
  // A process that has ended and waits to be reaped has no command line.
  await expect.poll(() => existsSync(`/proc/${second}`) && commandLineOf(second)).toBeFalsy();
});

test("a failure that the sandbox caused names the path and the setting", async () => {
  const { landfall, dirs, files } = await setUp();
  const failure = async (files: Record<string, string>) => {
    const pull = await landfall.openPull(files);
    await statusBecomes(pull, "plan", "failure");
    return commentWith(pull, "dev");
  };
  const key = join(dirs.data, "encryption-key");
  const reading = await failure({ "dev/main.tf": `output "key" { value = upper(file("${key}")) }\n` });
  expect(reading).toMatch(new RegExp(`sandbox denied access to ${key}, which belongs to Landfall`));
  expect(reading).not.toContain(readFileSync(key, "utf8").trim().toUpperCase());
  expect(await failure(plan({ run: `echo x > ${dirs.other}/out` }))).toMatch(
    new RegExp(`sandbox denied access to ${dirs.other}/out\\. .*--sandbox-writable`),
  );
  expect(await failure(plan({ run: `touch ${files.config}.new` }))).toContain("since it holds the protected");
  expect(await failure(plan({ run: "touch own; ./own" }))).not.toContain("sandbox");
});

test("what plans write for a hook arrives, in the checkout or in Infracost's directory, and only there", async () => {
  const dir = "/tmp/$BASE_REPO_OWNER-$BASE_REPO_NAME-$PULL_NUM";
  const hook = { run: `cat dev/cost ${dir}/*.json > $OUTPUT_STATUS_FILE`, description: "Cost" };
  const { landfall, results } = await setUp({ repo: { post_workflow_hooks: [hook] } });
  const run = `echo first > cost; mkdir -p ${dir}; echo second > ${dir}/dev.json; echo ${dir} > ${results}`;
  const pull = await landfall.openPull(plan({ run }));
  expect(await statusBecomes(pull, "post_workflow_hook: Cost", "success")).toMatchObject({
    description: "first second",
  });
  const path = readFileSync(results, "utf8").trim();
  onTestFinished(() => rmSync(path, { recursive: true }));

  const other = await landfall.openPull(plan({ run: `rmdir ${dir}; cat ${path}/dev.json` }));
  expect(await commentWith(other, "dev")).toContain(`sandbox denied access to ${path}/dev.json`);
});

import { mkdir, readdir, symlink, writeFile } from "node:fs/promises";
import { join } from "node:path";
import { quote } from "shlex";
import type { GitLogin } from "../../core/jobs.ts";
import type { Variables } from "../../core/variables.ts";
import { outputOf } from "../../system/programs.ts";
import { withGitConfig } from "../git/git.ts";

const GIT_MS = 20_000;

/** Git hands `landfall::<address>` to the program `git-remote-landfall`. */
const TRANSPORT = "landfall";
const REMOTE_HELPERS = ["http", "https", TRANSPORT].map((name) => `git-remote-${name}`);
/** These are rewritten without the remote helper, so that git-lfs understands the result too. */
const USUAL_SSH_PORTS = [22, 2222, 7999];

interface Request {
  gitLogins: GitLogin[];
  scratchDir: string;
  signal?: AbortSignal;
}

/**
 * Lets a run's git read from the forge, wherever the operator has given it no login. The tokens are in a file
 * that goes with the run, and in no URL that an error could print. `hostEnv` is the worker's own.
 *
 * A credential helper would not do: before git 2.46 it cannot give a bearer token, and git would hand the token
 * to the operator's helpers to store. So git gets an exec path in which a script stands before its HTTP transport.
 */
export async function withGitLogins(
  env: Variables,
  hostEnv: Variables,
  { gitLogins, scratchDir, signal }: Request,
): Promise<Variables> {
  if (gitLogins.length === 0) return env;
  // This git is not confined, so of the run's variables it gets only those that hold settings.
  const settings = Object.fromEntries(Object.entries(env).filter(([name]) => name.startsWith("GIT_CONFIG")));
  const git = (...args: string[]): Promise<string> =>
    outputOf({
      argv: ["git", ...args],
      env: { ...hostEnv, ...settings },
      cwd: scratchDir,
      timeoutMs: GIT_MS,
      signal,
    });
  const [gitDir, config] = await Promise.all([
    git("--exec-path").then((text) => text.trim()),
    // Settings that git cannot read fail only the runs that use git, which then says why.
    git("config", "--list", "--null").catch(() => ""),
  ]);
  const rewritten = config
    .split("\0")
    .flatMap((entry) => /^url\..*\.insteadof\n(.*)$/.exec(entry)?.[1] ?? []);

  const file = join(scratchDir, "git-logins");
  await writeFile(file, gitLogins.map((login) => configOf(login, rewritten)).join(""), { mode: 0o600 });
  const included = withGitConfig(env, [["include.path", file]]);
  const script = remoteHelper(gitDir, file, `GIT_CONFIG_VALUE_${Number(included.GIT_CONFIG_COUNT) - 1}`);

  const execPath = join(scratchDir, "git-core");
  await mkdir(execPath, { mode: 0o700 });
  const others = (await readdir(gitDir)).filter((name) => !REMOTE_HELPERS.includes(name));
  await Promise.all([
    ...others.map((name) => symlink(join(gitDir, name), join(execPath, name))),
    ...REMOTE_HELPERS.map((name) => writeFile(join(execPath, name), script, { mode: 0o700 })),
  ]);
  return { ...included, GIT_EXEC_PATH: execPath };
}

/** The longest `insteadOf` wins, so one that would beat a prefix that the operator has `rewritten` is left out. */
function configOf({ url, authorization }: GitLogin, rewritten: string[]): string {
  const text = (value: string): string => `"${value.replace(/["\\]/g, "\\$&")}"`;
  const rewrite = (base: string, prefixes: string[]): string[] => [
    `[url ${text(base)}]`,
    ...prefixes
      .filter((prefix) => !rewritten.some((theirs) => prefix.startsWith(theirs)))
      .map((prefix) => `insteadOf = ${text(prefix)}`),
  ];
  const { hostname } = new URL(url);
  const hosts = [`git@${hostname}`, hostname];
  const servers = ["ssh", "git+ssh"].flatMap((scheme) => hosts.map((host) => `${scheme}://${host}`));
  return [
    `[http ${text(`${url}/`)}]`,
    `extraHeader = ${text(`Authorization: ${authorization}`)}`,
    ...rewrite(`${url}/`, [
      ...hosts.flatMap((host) => [`${host}:`, `${host}:/`]),
      ...servers.flatMap((server) => [`${server}/`, ...USUAL_SSH_PORTS.map((port) => `${server}:${port}/`)]),
    ]),
    ...rewrite(
      `${TRANSPORT}::${url}/#`,
      servers.map((server) => `${server}:`),
    ),
    `[protocol ${text(TRANSPORT)}]`,
    "allow = always\n",
  ].join("\n");
}

/** Git runs it with a remote's name and address, and talks to it on stdin. `variable` is what includes `file`. */
function remoteHelper(gitDir: string, file: string, variable: string): string {
  return `#!/bin/sh
transport=${quote(join(gitDir, "git-remote-http"))}
logins=${quote(file)}
url=\${2:-$1}

# An ssh address comes as <forge>/#<port>/<path>.
case $0 in *-${TRANSPORT}) path=\${url#*#}; url=\${url%%#*}\${path#*/} ;; esac

# From here on git sees only the operator's settings.
[ "$${variable}" != "$logins" ] || export ${variable}=/dev/null

configure() {
  n=\${GIT_CONFIG_COUNT:-0}
  export "GIT_CONFIG_KEY_$n=$1" "GIT_CONFIG_VALUE_$n=$2" GIT_CONFIG_COUNT=$((n + 1))
}

has_own_login() {
  server=\${url#*://}; server=\${server%%/*}; host=\${server##*@}
  case $server in
    *:*@*) return ;;
    # A user name that the operator's insteadOf put there may be a token.
    *@*) git config --name-only --get-regexp '^url\\..*\\.insteadof$' | grep -qF "://\${server%@*}@" && return ;;
  esac
  git config --name-only --get-regexp '^http\\.(.*\\.)?extraheader$' '^[Aa][Uu][Tt][Hh][A-Za-z]*:' |
    sed 's/^http\\.extraheader$/[http] own/; s/^http\\.\\(.*\\)\\.extraheader$/[http "\\1"] own/' |
    git config --file - --get-urlmatch http.own "$url" && return
  tr -s ' \\t\\r\\n' ' ' <"$HOME/.netrc" | sed 's/$/ /' | grep -qiF "machine \${host%:*} " && return
  printf 'url=%s\\n' "$url" | GIT_TERMINAL_PROMPT=0 git credential fill
}

needs_token() {
  header=$(git config --file "$logins" --get-urlmatch http.extraHeader "$url") && ! has_own_login
} </dev/null >/dev/null 2>&1

# After a redirect git would send the header to the new address, wherever that is. The first request alone
# is safe, since curl drops the header for another server. So that one is made here, and no other is followed.
redirect() (
  configure "http.$url.extraHeader" "$header"
  configure protocol.version 2
  # With a login for the new address git would try again there.
  configure credential.helper ""
  export GIT_ASKPASS= GIT_TERMINAL_PROMPT=0 LC_ALL=C
  echo stateless-connect git-upload-pack | "$transport" "$url" "$url" 2>&1 >/dev/null |
    sed -n 's/^warning: redirecting to //p'
)

if needs_token; then
  url=\${url%/}; url=\${url%.git}.git
  moved=$(redirect)
  url=\${moved:-$url}
  if [ -z "$moved" ] || needs_token; then
    configure "http.$url.extraHeader" "$header"
    configure "http.$url.followRedirects" false
  fi
fi
exec "$transport" "$1" "$url"
`;
}

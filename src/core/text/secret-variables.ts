import { shellWords } from "./extra-args.ts";
import { parseJsonOrNull } from "./json.ts";

const SECRET_NAME =
  /SECRET|TOKEN|PASSW(OR)?D|PASSPHRASE|CREDENTIAL|CONN(ECTION)?_?STR|(API|ACCESS|PRIVATE|SSH)KEY|(^|_)(KEY|PASS|PAT|SAS)(_|$)|_PWD$/;
/** OpenTofu's encryption config, and Azure's certificate, which comes with its private key. */
const SECRET_VARIABLE = /^(TF_ENCRYPTION|ARM_CLIENT_CERTIFICATE|TF_TOKEN_.*)$/;
const SECRET_VALUE = /[?&]sig=|-----BEGIN [A-Z ]{0,20}PRIVATE KEY/;
/** These hold either a login or one word, such as the name of a method. */
const LOGIN_NAME = /(^|_)(AUTH|AUTHORIZATION|HEADERS)$/;
const ONE_WORD = /^[a-z_-]*$/i;
/** These say where a secret is, or what it is called. */
const POINTER_NAME = /_(FILE|PATH|DIR|NAME|URL|URI|ENDPOINT)$/;
const PLAIN_NAME = /(^|_)(ID|HOST|HOSTNAME|REGION|LOCATION|ENVIRONMENT|USER|USERNAME|VERSION)$/;
const PLAIN_VALUE = /^(true|false|\d{1,5})$/i;
const RANDOM_VALUE = /^(?=.*\d)(?=.*[a-z])[^\s/][^\s]{31,}$/i;
const UUID = /^[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i;

/** Where a variable's value came from: `store` is a credential set's file, variable or command. */
export type Origin = "inherited" | "literal" | "store";

/** What must be masked of a variable: all of its value, or else the secrets within it. */
export function secretsOf(name: string, value: string, origin: Origin): string[] {
  const [upperName, text] = [name.toUpperCase(), value.trim()];
  if (!isSecret(upperName, text, origin)) return secretsWithin(value);
  return isLogin(upperName, text) ? [value, ...passwordOf(text)] : [value];
}

function isSecret(name: string, value: string, origin: Origin): boolean {
  if (PLAIN_VALUE.test(value)) return false;
  if (SECRET_VALUE.test(value) || SECRET_VARIABLE.test(name)) return true;
  if (POINTER_NAME.test(name)) return false;
  if (SECRET_NAME.test(name) || isLogin(name, value)) return true;
  if (PLAIN_NAME.test(name) || /^https?:\/\/\S+$/.test(value)) return false;
  return origin === "store" || (name.startsWith("TF_VAR_") && RANDOM_VALUE.test(value) && !UUID.test(value));
}

function isLogin(name: string, value: string): boolean {
  return LOGIN_NAME.test(name) && !ONE_WORD.test(value);
}

/** The time that shlex takes grows with the square of a word's length. */
const MAX_SHELL_TEXT = 16 * 1024;
const QUOTED = /(?<!\\)"(?:[^"\\\n]|\\.)*"/g;
/** `name = "value"` of HCL and `"name": "value"` of JSON, or a list of such values. */
const NAMED_STRINGS = /(?<![\w.-])([\w.-]+)"?\s*[=:]\s*("(?:[^"\\\n]|\\.)*"|\[[^[\]{}]{0,4096}\])/g;
/** `name: value` as the whole line of YAML or a header. */
const NAMED_LINE = /(?<![\w.-])([\w.-]+): +(?:'((?:[^'\n]|''){1,4096})'|([^\s"]{1,4096}))[ \t]*(?: #.*)?$/gm;
/** What separates the settings of a query, a connection string or a list. */
const NEXT_SETTING = /[\s&;,](?=[\w.-]+=|$)/;
const URL_LOGIN = /:\/\/([^\s/"'@:]*)(?::([^\s/"']+))?@/g;
const HEADER_LOGIN = /authorization\W{1,5}(basic|bearer|token)(?: +|%20)([\w.~+/-]{8,}=*)/gi;

/**
 * The secrets in a text that holds settings of its own: arguments, HCL, JSON, a connection string, a URL or a header.
 * Nothing tells which of these it is, so it is read in each way.
 */
export function secretsWithin(text: string): string[] {
  const words = wordsOf(text);
  const strings = (text.match(QUOTED) ?? []).map(unquote);
  const found = [
    ...urlPasswords(text),
    ...[text, ...strings].flatMap(logins),
    ...[text, ...words, ...strings].flatMap(namedSecrets),
    ...[...words, ...strings].flatMap(assignedSecrets),
  ];
  return [...new Set(found)];
}

/** As Terraform splits `TF_CLI_ARGS`. */
function wordsOf(text: string): string[] {
  const joined = text.replace(/(?<=\w) += +/g, "=");
  return (joined.length <= MAX_SHELL_TEXT && shellWords(joined)) || joined.split(/[\s"']+/);
}

/** HCL's escapes are JSON's, and two more. */
function unquote(quoted: string): string {
  const text = parseJsonOrNull(quoted);
  return (typeof text === "string" ? text : quoted.slice(1, -1)).replace(/([$%])\1\{/g, "$1{");
}

function namedSecrets(text: string): string[] {
  const ofStrings = [...text.matchAll(NAMED_STRINGS)].flatMap(([, name = "", strings = ""]) =>
    (strings.match(QUOTED) ?? []).flatMap((quoted) => secretsOfSetting(name, unquote(quoted))),
  );
  const ofLines = [...text.matchAll(NAMED_LINE)].flatMap(([, name = "", quoted, bare = ""]) =>
    secretsOfSetting(name, quoted?.replaceAll("''", "'") ?? bare),
  );
  return [...ofStrings, ...ofLines];
}

/** From `name=value` in one word. A password may hold a separator, so all that follows the first is secret too. */
function assignedSecrets(word: string): string[] {
  const found = word.split(NEXT_SETTING).flatMap((setting) => {
    for (const { 0: start, 1: name = "", index } of setting.matchAll(/(?<![\w.-])([\w.-]+)=/g)) {
      const secrets = secretsOfSetting(name, setting.slice(index + start.length));
      if (secrets.length > 0) return secrets;
    }
    return [];
  });
  return found[0] === undefined ? [] : [...found, word.slice(word.indexOf(`=${found[0]}`) + 1)];
}

/** Words that stand for no value, and references to a value elsewhere. */
const NO_VALUE = /^(null|none|yes|enabled|disabled|)$|^(var\.|local\.|\$[{(]|\$[A-Z_]+$)/;
const DESCRIPTIVE_NAME = /_(TYPE|METHOD|MODE|SOURCE|HELPER|PROVIDER|ARN)$/;
/** Many keys are no secret: `key` is the path of a state, and `hash_key` is a column. */
const SECRET_KEY_NAME = /(API|ACCESS|ACCOUNT|CLIENT|CUSTOMER|ENCRYPTION|PRIVATE)_KEY(_PEM|_DATA)?$|^SIG$/;

/** The rule for variables, made stricter, since settings have more ordinary names. */
function secretsOfSetting(written: string, value: string): string[] {
  const name = written
    .replace(/(?<=[a-z])(?=[A-Z])|[.-]/g, "_")
    .toUpperCase()
    .replace(/^_+/, "");
  if (PLAIN_VALUE.test(value) || NO_VALUE.test(value)) return [];
  if (POINTER_NAME.test(name) || DESCRIPTIVE_NAME.test(name)) return [];
  if (isLogin(name, value)) return [value, ...passwordOf(value)];
  // A password in ODBC, and a directory in a shell.
  if (name === "PWD") return value.startsWith("/") ? [] : [value];
  if (SECRET_KEY_NAME.test(name) || SECRET_NAME.test(name.replace(/(^|_)KEY(_|$)/, "_"))) return [value];
  return SECRET_NAME.test(name) && !PLAIN_NAME.test(name) && isGenerated(value) ? [value] : [];
}

/** Hex, base64 or a token, as opposed to a name or a path. */
function isGenerated(value: string): boolean {
  if (!/^[\w+/-]{16,}={0,2}$/.test(value) || !/\d/.test(value)) return false;
  return /^[a-z\d]+$/.test(value) || UUID.test(value) || (/[a-z]/.test(value) && /[A-Z]/.test(value));
}

/** The password or token of each URL, and what follows the scheme of an Authorization header. */
function logins(text: string): string[] {
  const ofUrls = [...text.matchAll(URL_LOGIN)].flatMap(([, user = "", password]) => [
    ...(isGenerated(user) ? [user] : []),
    ...(password ? withDecoded(password) : []),
  ]);
  const ofHeaders = [...text.matchAll(HEADER_LOGIN)].flatMap(([, scheme = "", token = ""]) =>
    scheme.toLowerCase() === "basic"
      ? [token, ...passwordOf(Buffer.from(token, "base64").toString())]
      : [token],
  );
  return [...ofUrls, ...ofHeaders];
}

/** From `user:password` or `Bearer token`. */
function passwordOf(login: string): string[] {
  return /^(?:[^\s:]+:|bearer )(\S.*)$/i.exec(login)?.slice(1) ?? [];
}

/** As written and decoded. A proxy's URL may have no scheme. */
export function urlPasswords(value: string): string[] {
  const password = /^(?:[a-z][\w+.-]*:\/\/)?[^\s:/@]*:(?!\/\/)([^\s/]+)@[^\s@]+$/i.exec(value.trim())?.[1];
  return password === undefined ? [] : withDecoded(password);
}

function withDecoded(password: string): string[] {
  const decoded = password.replace(/(%[\da-f]{2})+/gi, (hex) =>
    Buffer.from(hex.replaceAll("%", ""), "hex").toString(),
  );
  return [...new Set([password, decoded])];
}

export function inheritedSecrets(env: Record<string, string | undefined>): string[] {
  return Object.entries(env).flatMap(([name, value]) => secretsOf(name, value ?? "", "inherited"));
}

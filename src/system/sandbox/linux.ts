import { closeSync, constants, openSync } from "node:fs";
import { getSystemErrorName } from "node:util";
import koffi from "koffi";
import { tryOrNull } from "../files.ts";
import { RIGHTS, type Rule } from "./permissions.ts";

/** These numbers are the same on every architecture that Node runs on. */
const SYSCALLS = {
  close_range: 436,
  landlock_create_ruleset: 444,
  landlock_add_rule: 445,
  landlock_restrict_self: 446,
};
const CLOSE_RANGE_CLOEXEC = 4;
const ASK_VERSION = 1;
const PATH_BENEATH = 1;
const SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS = 3;
const O_PATH = 0o10000000;
const PR_SET_DUMPABLE = 4;
const PR_SET_CHILD_SUBREAPER = 36;
const PR_SET_NO_NEW_PRIVS = 38;
const CAPABILITY_VERSION_3 = 0x20080522;
const CAP_DAC_OVERRIDE = 1 << 1;
const WNOHANG = 1;

/** All other rights are about a directory's entries, and the kernel refuses them for a file. */
const FILE_RIGHTS =
  RIGHTS.execute |
  RIGHTS.writeFile |
  RIGHTS.readFile |
  RIGHTS.truncate |
  RIGHTS.controlDevice |
  RIGHTS.connect;

// koffi comes prebuilt, so installing Landfall needs no compiler.
const libc = koffi.load(null);
const syscall = libc.func("long syscall(long number, ...)");
const prctl = libc.func("int prctl(int option, ...)");
const capget = libc.func("int capget(void *header, void *data)");
const capset = libc.func("int capset(void *header, void *data)");
const waitpid = libc.func("int waitpid(int pid, void *status, int options)");

export function landlockVersion(): number {
  return call("landlock_create_ruleset", 0, 0, ASK_VERSION);
}

/** Confines the calling thread, and all that it starts from now on. Nothing can undo it. */
export function confineThread(rules: Rule[]): void {
  const version = landlockVersion();
  const handled = (1 << (version >= 9 ? 17 : version >= 5 ? 16 : 15)) - 1;
  const scoped = version >= 6 ? SCOPE_SIGNALS_AND_ABSTRACT_SOCKETS : 0;
  // The second field is for the network, which is left open. An older kernel accepts fields that are zero.
  const attributes = BigUint64Array.from([handled, 0, scoped], BigInt);
  const ruleset = call("landlock_create_ruleset", attributes, attributes.byteLength, 0);
  for (const { path, access, isDirectory } of rules) {
    const allowed = access & handled & (isDirectory ? handled : FILE_RIGHTS);
    const flags = O_PATH | constants.O_NOFOLLOW | (isDirectory ? constants.O_DIRECTORY : 0);
    const fd = allowed === 0 ? null : tryOrNull(() => openSync(path, flags));
    if (fd === null) continue;
    const rule = new ArrayBuffer(12);
    new BigUint64Array(rule, 0, 1)[0] = BigInt(allowed);
    new Int32Array(rule, 8, 1)[0] = fd;
    call("landlock_add_rule", ruleset, PATH_BENEATH, new Uint8Array(rule), 0);
    closeSync(fd);
  }
  // The rules do not apply to a file that is open already, as one from the worker's parent could be.
  call("close_range", 3, 2 ** 31 - 1, CLOSE_RANGE_CLOEXEC);
  dropCapabilities();
  call("landlock_restrict_self", ruleset, 0);
  closeSync(ruleset);
}

/** With them root could read any process's environment. It may still ignore file modes, within the rules. */
function dropCapabilities(): void {
  setProcessFlag(PR_SET_NO_NEW_PRIVS);
  const header = Uint32Array.of(CAPABILITY_VERSION_3, 0);
  // The effective, permitted and inheritable sets, and then the upper half of each.
  const sets = new Uint32Array(6);
  checked("capget", capget(header, sets));
  const kept = sets.map((set, index) => (index < 2 ? set & CAP_DAC_OVERRIDE : 0));
  checked("capset", capset(header, kept));
}

/** From now on a descendant whose parent ends becomes this process's child, even if it made itself a daemon. */
export function becomeSubreaper(): void {
  setProcessFlag(PR_SET_CHILD_SUBREAPER);
}

/** From now on no process without capabilities can trace this one, or reach its memory or open files. */
export function forbidTracing(): void {
  setProcessFlag(PR_SET_DUMPABLE, 0);
}

/** Collects one child that has ended. `status` is 0 only if it exited with 0. */
export function reapChild(): { pid: number; status: number } | "all running" | "none left" {
  const status = new Int32Array(1);
  const pid: number = waitpid(-1, status, WNOHANG);
  return pid > 0 ? { pid, status: status[0] ?? 0 } : pid === 0 ? "all running" : "none left";
}

function call(name: keyof typeof SYSCALLS, ...args: (number | ArrayBufferView)[]): number {
  const typed = args.flatMap((arg) => [typeof arg === "number" ? "long" : "void *", arg]);
  return checked(name, syscall(SYSCALLS[name], ...typed));
}

function setProcessFlag(option: number, value = 1): void {
  checked("prctl", prctl(option, ...[value, 0, 0, 0].flatMap((arg) => ["unsigned long", arg])));
}

function checked(name: string, result: number): number {
  if (result < 0) throw new Error(`${name} failed with ${getSystemErrorName(-koffi.errno())}`);
  return result;
}

import { spawnSync } from "node:child_process";
import { networkInterfaces } from "node:os";

const BRING_UP_LOOPBACK = 'PATH="$PATH:/usr/sbin:/sbin" ip link set lo up && exec "$@"';
const UNSHARE = ["--map-root-user", "--net", "sh", "-c", BRING_UP_LOOPBACK, "sh"];

export const NO_PRIVATE_NETWORK =
  "Atlantis is left out: it listens on every interface, and `unshare` and `ip` could not make a private network here.";

export function hasOnlyLoopback(): boolean {
  return Object.values(networkInterfaces()).every((addresses) =>
    addresses?.every(({ internal }) => internal),
  );
}

/** The command that runs `argv` in a network namespace with only loopback, or null where none can be made. */
export function inPrivateNetwork(argv: string[]): [program: string, args: string[]] | null {
  return spawnSync("unshare", [...UNSHARE, "true"]).status === 0 ? ["unshare", [...UNSHARE, ...argv]] : null;
}

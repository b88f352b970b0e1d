import { once } from "node:events";
import { mkdir, mkdtemp, realpath, rm, symlink } from "node:fs/promises";
import { connect, createServer } from "node:net";
import { homedir, tmpdir } from "node:os";
import { join, resolve } from "node:path";
import { errorMessage, UserError } from "../core/user-error.ts";

/** A unix socket's path holds about 100 bytes; this leaves room for a run's temporary directory and a name. */
const MAX_SOCKET_DIR_BYTES = 60;

export interface DataDir {
  path: string;
  /** The same directory, by a path short enough to hold unix sockets. */
  socketPath: string;
  release(): Promise<void>;
}

export function expandHome(path: string): string {
  return path.replace(/^~(?=\/|$)/, () => homedir());
}

/** Locks the directory for this process. The lock is a listening socket, so it is released when the process dies. */
export async function claimDataDir(wanted: string): Promise<DataDir> {
  try {
    await mkdir(wanted, { recursive: true, mode: 0o700 });
    return await claim(await realpath(wanted));
  } catch (error) {
    if (error instanceof UserError) throw error;
    throw new UserError(
      `--data-dir ${wanted} cannot be used (${errorMessage(error)}). Name a writable directory.`,
    );
  }
}

/** Gives the directory by a path that is short enough to hold unix sockets, until `use` has ended. */
export async function withShortPath<T>(path: string, use: (socketPath: string) => Promise<T>): Promise<T> {
  const { socketPath, removeLink } = await shortPathTo(resolve(path));
  return use(socketPath).finally(removeLink);
}

async function shortPathTo(path: string): Promise<{ socketPath: string; removeLink(): Promise<void> }> {
  if (Buffer.byteLength(path) <= MAX_SOCKET_DIR_BYTES)
    return { socketPath: path, removeLink: async () => {} };
  const linkDir = await mkdtemp(join(tmpdir(), "landfall-"));
  const socketPath = join(linkDir, "data");
  await symlink(path, socketPath);
  return { socketPath, removeLink: () => rm(linkDir, { recursive: true }) };
}

async function claim(path: string): Promise<DataDir> {
  const { socketPath, removeLink } = await shortPathTo(path);
  const socket = join(socketPath, "owner.sock");
  if (await isListening(socket)) {
    await removeLink();
    throw new UserError(`--data-dir ${path} is in use by another Landfall process. Give each its own.`);
  }
  await rm(socket, { force: true });
  const server = createServer((connection) => connection.destroy());
  await once(server.listen(socket), "listening");
  return {
    path,
    socketPath,
    async release(): Promise<void> {
      await once(server.close(), "close");
      await removeLink();
    },
  };
}

export async function isListening(socket: string): Promise<boolean> {
  const connection = connect(socket);
  const connected = await once(connection, "connect").then(
    () => true,
    () => false,
  );
  connection.destroy();
  return connected;
}

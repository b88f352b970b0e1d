import { cp, mkdir, readFile, writeFile } from "node:fs/promises";
import { dirname, join } from "node:path";
import { fileURLToPath } from "node:url";
import { git } from "../lib/git.ts";

const source = fileURLToPath(new URL("../../examples/estate", import.meta.url));
const placeholderBackend = "https://state.example.com";

export const ENVIRONMENTS = ["envs/dev", "envs/staging", "envs/prod"];

/** Changes the files of a checkout. */
export type Edit = (dir: string) => Promise<void>;

export interface Change {
  branch: string;
  title: string;
  edit: Edit;
}

/** One account's clone of the repository. */
export class Clone {
  readonly #dir: string;
  readonly #author: string;

  private constructor(dir: string, author: string) {
    this.#dir = dir;
    this.#author = author;
  }

  static async create(dir: string, remote: string, author: string): Promise<Clone> {
    await git(dirname(dir), "clone", "--quiet", remote, dir);
    return new Clone(dir, author);
  }

  /** Pushes one commit on top of the remote's `parent` branch, and returns its sha. */
  async push({ branch, title, edit }: Change, parent: string | null): Promise<string> {
    if (parent) {
      await git(this.#dir, "fetch", "--quiet", "origin", parent);
      await git(this.#dir, "checkout", "--quiet", "--detach", "FETCH_HEAD");
    }
    await edit(this.#dir);
    await git(this.#dir, "add", "--all");
    const author = `${this.#author} <${this.#author}@example.test>`;
    await git(this.#dir, "commit", "--quiet", "--author", author, "--message", title);
    await git(this.#dir, "push", "--quiet", "origin", `HEAD:refs/heads/${branch}`);
    return git(this.#dir, "rev-parse", "HEAD");
  }
}

/** Adds examples/estate, with its states at `backendUrl`. */
export function addEstate(backendUrl: string): Edit {
  return async (dir) => {
    await cp(source, dir, { recursive: true });
    for (const env of ENVIRONMENTS) await replace(`${env}/backend.tf`, placeholderBackend, backendUrl)(dir);
  };
}

export function setReplicas(env: string, replicas: number): Edit {
  return replace(`${env}/main.tf`, /(?<=replicas += )\d+/, String(replicas));
}

export function replace(file: string, from: string | RegExp, to: string): Edit {
  return async (dir) => {
    const before = await readFile(join(dir, file), "utf8");
    const after = before.replace(from, to);
    if (after === before) throw new Error(`${file} has no ${from} to change.`);
    await writeFile(join(dir, file), after);
  };
}

export function addFile(file: string, content: string): Edit {
  return async (dir) => {
    await mkdir(dirname(join(dir, file)), { recursive: true });
    await writeFile(join(dir, file), content);
  };
}

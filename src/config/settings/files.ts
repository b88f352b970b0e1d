import { statSync } from "node:fs";

/** Reads each file once, so that all who use one set of settings see the same content. */
export class SettingFiles {
  readonly #contents = new Map<string, Buffer>();
  /** A pipe can be read only once, so its content outlasts a reload. */
  readonly #pipes: Map<string, Buffer>;

  constructor(earlier?: SettingFiles) {
    this.#pipes = earlier ? earlier.#pipes : new Map();
  }

  read(path: string, load: () => Buffer): Buffer {
    const known = this.#contents.get(path) ?? this.#pipes.get(path);
    if (known) return known;
    const content = load();
    const isPipe = statSync(path, { throwIfNoEntry: false })?.isFile() === false;
    (isPipe ? this.#pipes : this.#contents).set(path, content);
    return content;
  }
}

import { Masker } from "../core/text/masker.ts";

/** Each value makes masking slower, and a token may be renewed every few minutes. */
const MAX_RELOADED = 200;

type Listener = (secrets: readonly string[]) => void;

/** Landfall's own secrets, those that a reload has replaced included. */
export class Secrets {
  readonly #inherited: readonly string[];
  readonly #fromStart = new Set<string>();
  /** The one that was seen longest ago comes first. */
  readonly #reloaded = new Set<string>();
  readonly #listeners = new Set<Listener>();
  #masker: Masker;

  /** `inherited` are masked too, but are meant for runs. */
  constructor(inherited: readonly string[]) {
    this.#inherited = inherited;
    this.#masker = new Masker(inherited);
  }

  list(): string[] {
    return [...this.#fromStart, ...this.#reloaded];
  }

  /** These are never forgotten, since the environment may hold them too. */
  add(secrets: readonly string[]): void {
    for (const secret of secrets) this.#fromStart.add(secret);
    this.#masker.add(secrets);
  }

  addReloaded(secrets: readonly string[]): void {
    for (const secret of secrets.filter((one) => !this.#fromStart.has(one))) {
      this.#reloaded.delete(secret);
      this.#reloaded.add(secret);
    }
    const oldest = [...this.#reloaded].slice(0, -MAX_RELOADED);
    for (const secret of oldest) this.#reloaded.delete(secret);
    if (oldest.length > 0) this.#masker = new Masker([...this.#inherited, ...this.list()]);
    else this.#masker.add(secrets);
    for (const listener of this.#listeners) listener(secrets);
  }

  /** Returns the function that ends the calls. */
  onReload(listener: Listener): () => void {
    this.#listeners.add(listener);
    return () => void this.#listeners.delete(listener);
  }

  maskStart(text: string, length: number): string {
    return this.#masker.maskStart(text, length);
  }
}

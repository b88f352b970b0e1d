const KEPT_END = 64 * 1024;

/** Text of bounded size that keeps its start and its end, and says so if the middle is gone. */
export class Excerpt {
  #start = "";
  /** Left in pieces, since joining them at each addition would copy the whole output. */
  readonly #end: string[] = [];
  #endLength = 0;
  #pastStart = 0;
  #room: number;

  constructor(startLength: number) {
    this.#room = startLength;
  }

  add(text: string): void {
    const fits = text.slice(0, this.#room);
    this.#room -= fits.length;
    this.#start += fits;
    const rest = text.slice(fits.length);
    if (rest === "") return;
    this.#end.push(rest);
    this.#endLength += rest.length;
    this.#pastStart += rest.length;
    while (this.#endLength - (this.#end[0]?.length ?? 0) >= KEPT_END)
      this.#endLength -= this.#end.shift()?.length ?? 0;
  }

  /** Hands over the start so far, and forgets it. */
  takeStart(): string {
    const start = this.#start;
    this.#start = "";
    return start;
  }

  takeRest(): string {
    const dropped = this.#pastStart - KEPT_END;
    const gap = dropped > 0 ? `\n[${dropped} characters are left out here]\n` : "";
    return this.takeStart() + gap + this.#end.join("").slice(-KEPT_END);
  }
}

import { createHash } from "node:crypto";

/** Each throw follows from the seed and its own name, so the order in which things happen changes none. */
export function createDice(seed: string) {
  const below = (limit: number, name: string) =>
    createHash("sha256").update(`${seed} ${name}`).digest().readUInt32BE() % limit;
  return { below, oneIn: (odds: number, name: string) => below(odds, name) === 0 };
}

export type Dice = ReturnType<typeof createDice>;

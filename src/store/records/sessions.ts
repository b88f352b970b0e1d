import { randomBytes } from "node:crypto";
import { StorePart } from "../context.ts";
import { keys } from "../redis/keys.ts";

export interface Session {
  name: string;
  /** As it was at the sign-in. Only servers of an earlier release go by it. */
  role: "viewer" | "operator";
  /** The user's groups at the sign-in, and the settings that they were read with. An earlier release kept neither. */
  membership?: { groups: string[]; source: string };
}

/** Who is signed in, on every server. Redis never holds a token itself. */
export class Sessions extends StorePart {
  /** Returns the token. */
  async create(session: Session, seconds: number): Promise<string> {
    const token = randomBytes(32).toString("base64url");
    const key = this.#key(token);
    await this.database.write([["SET", key, this.cipher.encrypt(key, session), "EX", seconds]]);
    return token;
  }

  read(token: string): Promise<Session | null> {
    return this.readValue(this.#key(token));
  }

  async end(token: string): Promise<void> {
    await this.database.redis.del(this.#key(token));
  }

  /** A secret that every server derives alike, and that nobody else can. */
  derive(purpose: string, from: string): string {
    return this.keyedHash(`web ${purpose} ${from}`);
  }

  #key(token: string): string {
    return keys.session(this.derive("session", token));
  }
}

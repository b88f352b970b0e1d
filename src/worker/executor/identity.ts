import { randomBytes, randomUUID } from "node:crypto";
import { renameSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import {
  conflictWith,
  type Identity,
  isInheritedBeside,
  TARGETS,
  variablesFor,
} from "../../core/identity/targets.ts";
import type { IssuedToken } from "../../core/jobs.ts";
import { unwrapped } from "../../core/text/hints.ts";
import { say } from "../../core/text/message.ts";
import { errorMessage, UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import type { RunLease } from "../../runs/lease.ts";
import { listen } from "../../system/listen.ts";
import { sameSecret } from "../../system/same-secret.ts";
import { pause } from "../../system/waiting.ts";
import type { Transcript } from "./transcript.ts";

const RETRY_MS = 5_000;

interface Options {
  lease: RunLease;
  scratchDir: string;
  transcript: Transcript;
  /** Aborts when the run is to stop. A Terraform that is stopping still needs tokens, to save its state. */
  signal: AbortSignal;
  /** Aborts once its work is over. */
  ended: AbortSignal;
}

/** One run's tokens. They are masked, but are not among the secrets that its plan keeps. */
export class RunIdentity {
  readonly #options: Options;
  readonly #identities: Identity[];
  #issued: IssuedToken[] = [];
  readonly #secrets: string[] = [];
  /** The path of each token that is kept in a file, by the index of its identity. */
  readonly #files = new Map<number, string>();

  constructor(options: Options) {
    this.#options = options;
    this.#identities = options.lease.job.access.identities ?? [];
  }

  /** The environment with the run's identities in place of those that it inherited. Renews them until the run ends. */
  async applyTo(environment: Variables): Promise<Variables> {
    if (this.#identities.length === 0) return environment;
    const { lease, signal } = this.#options;
    const granted = Object.keys(lease.job.access.credentials);
    this.#refuseConflicts(granted, environment);
    await this.#fetch(signal).catch((error: unknown) => {
      throw error instanceof UserError ? new UserError(`The run got no token. ${error.message}`) : error;
    });
    const own: Variables = {};
    for (const [index, identity] of this.#identities.entries())
      Object.assign(own, await this.#variablesOf(identity, index));
    void this.#renew();
    const pick = (isPicked: (name: string) => boolean): Variables =>
      Object.fromEntries(Object.entries(environment).filter(([name]) => isPicked(name)));
    return {
      ...pick((name) => this.#identities.every(({ target }) => isInheritedBeside(target, name))),
      ...own,
      ...pick((name) => granted.includes(name)),
    };
  }

  /** Whether the text holds a token, or a secret that gets one. */
  readonly isIn = (text: string): boolean => this.#secrets.some((secret) => text.includes(secret));

  /** Says what the cloud must trust, if a failed command's output shows that it refused a token. */
  explainRefusal(output: string): void {
    const line = unwrapped(output);
    for (const [index, { target, audience }] of this.#identities.entries()) {
      const [{ name, refusal }, issued] = [TARGETS[target.kind], this.#issued[index]];
      if (issued && refusal?.test(line))
        this.#options.transcript.note(
          say`**${[name]} refused this run's token.** It must trust the issuer ${issued.issuer} with the subject ${issued.subject} and the audience ${audience}. ${"landfall doctor"} checks the published keys, and lists what to trust.`,
        );
    }
  }

  #refuseConflicts(granted: string[], environment: Variables): void {
    const flags = Object.entries(environment).filter(([name]) => name.startsWith("TF_CLI_ARGS"));
    for (const { set, target } of this.#identities) {
      const { backendSecrets } = TARGETS[target.kind];
      const name = conflictWith(target, granted) ?? flags.find(([, text]) => backendSecrets?.test(text))?.[0];
      if (name)
        throw new UserError(
          `${name} would be used in place of the token of the credential set ${set}. Remove it, or do not give the run that set.`,
        );
    }
  }

  #variablesOf({ target }: Identity, index: number): Promise<Variables> {
    return variablesFor(target, {
      runId: this.#options.lease.job.run.id,
      token: this.#tokenOf(index),
      file: (text) => this.#write(text),
      tokenFile: () => {
        const path = this.#write(this.#tokenOf(index));
        this.#files.set(index, path);
        return path;
      },
      service: () => this.#serve(index),
    });
  }

  #mask(secrets: string[]): void {
    this.#secrets.push(...secrets);
    this.#options.transcript.addSecrets(secrets);
  }

  #tokenOf(index: number): string {
    return this.#issued[index]?.token ?? "";
  }

  /** The run can write here, so this makes a new file and never opens one. */
  #write(text: string): string {
    const path = join(this.#options.scratchDir, randomUUID());
    writeFileSync(path, text, { flag: "wx", mode: 0o600 });
    return path;
  }

  /** It answers as GitHub Actions' does. Any local program can connect, but only the run has the secret. */
  async #serve(index: number): Promise<{ url: string; secret: string }> {
    const secret = randomBytes(32).toString("hex");
    this.#mask([secret]);
    const { port, close } = await listen(
      ({ headers }, response) => {
        const isRun = sameSecret(headers.authorization?.replace(/^bearer /i, "") ?? "", secret);
        const body = isRun ? { value: this.#tokenOf(index) } : { message: "The secret is wrong." };
        response
          .writeHead(isRun ? 200 : 401, { "content-type": "application/json" })
          .end(JSON.stringify(body));
      },
      0,
      "127.0.0.1",
    );
    this.#options.ended.addEventListener("abort", close);
    // Some clients add `&audience=` to the address as it is.
    return { url: `http://127.0.0.1:${port}/token?version=1`, secret };
  }

  async #fetch(signal: AbortSignal): Promise<void> {
    const issued = await this.#options.lease.requestTokens(signal);
    signal.throwIfAborted();
    this.#mask(issued.map(({ token }) => token));
    this.#issued = issued;
    for (const [index, path] of this.#files) renameSync(this.#write(this.#tokenOf(index)), path);
  }

  /** At half of a token's life, which leaves the other half to outlast servers that are away. */
  async #renew(): Promise<void> {
    const { transcript, ended } = this.#options;
    const halfLifeMs = Math.min(...this.#identities.map(({ lifetimeSeconds }) => lifetimeSeconds)) * 500;
    let waitMs = halfLifeMs;
    for (await pause(waitMs, ended); !ended.aborted; await pause(waitMs, ended)) {
      try {
        await this.#fetch(ended);
        waitMs = halfLifeMs;
      } catch (error) {
        if (!ended.aborted && waitMs === halfLifeMs)
          transcript.log(`The run's tokens could not be renewed. ${errorMessage(error)}`);
        waitMs = Math.min(RETRY_MS, halfLifeMs / 2);
      }
    }
  }
}

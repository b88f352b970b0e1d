import { isDeepStrictEqual } from "node:util";
import { z } from "zod";
import { parseJsonOrNull } from "../../core/text/json.ts";
import { inheritedSecrets } from "../../core/text/secret-variables.ts";
import { UserError } from "../../core/user-error.ts";
import type { Variables } from "../../core/variables.ts";
import type { Plan } from "../terraform/plan-json.ts";
import type { UnsavedVariables } from "./unsaved-variables.ts";

/** Linux passes on no longer variable, so a longer value can never be given again. */
const MAX_VARIABLE_LENGTH = 128 * 1024;

export const savedVariableSchema = z.object({
  name: z.string(),
  /** Text of `TF_VAR_<name>` that is known to mean the saved value. */
  text: z.string().nullable(),
  isSecret: z.boolean(),
});

type SavedVariable = z.output<typeof savedVariableSchema>;

interface Options {
  initial: Variables;
  secrets: string[];
  granted: string[];
  skipsStateLock: boolean;
  /** From the plan that is being applied. */
  saved?: SavedVariable[];
  unsaved?: UnsavedVariables;
}

/** The environment of a project's steps, which `env` and `multienv` steps add to. */
export class StepVariables {
  /** What the first step gets. */
  readonly initial: Variables;
  readonly setBySteps: Variables = {};
  /** The secrets among all of the variables. */
  readonly secrets: string[];
  /** The names that the run's credential sets give. */
  readonly granted: string[];
  /** From the plan that is being applied. */
  readonly saved: SavedVariable[];
  readonly unsaved: UnsavedVariables | undefined;
  readonly #skipsStateLock: boolean;

  constructor({ initial, secrets, granted, skipsStateLock, saved = [], unsaved }: Options) {
    // Credential sets let plan and apply differ on purpose.
    const inherited = Object.entries(unsaved?.fromSteps ?? {}).filter(([name]) => !granted.includes(name));
    this.initial = { ...initial, ...Object.fromEntries(inherited) };
    this.secrets = [...secrets];
    this.granted = granted;
    this.saved = saved;
    this.unsaved = unsaved;
    this.#skipsStateLock = skipsStateLock;
  }

  /** What the next step gets. */
  get environment(): Variables {
    const environment = { ...this.initial, ...this.setBySteps };
    for (const { name } of this.withheld) delete environment[name];
    // As a variable, the flag also reaches the Terraform of a script.
    if (this.#skipsStateLock)
      environment.TF_CLI_ARGS_plan = `${environment.TF_CLI_ARGS_plan ?? ""} -lock=false`.trim();
    return environment;
  }

  /** Those that this run's credential sets and steps give. They win over what the plan had. */
  get own(): Variables {
    const granted = Object.entries(this.initial).filter(([name]) => this.granted.includes(name));
    return { ...Object.fromEntries(granted), ...this.setBySteps };
  }

  /**
   * Each `TF_VAR_` that disagrees with the plan. Given one, OpenTofu refuses to apply,
   * and Terraform uses the plan's value and prints both.
   */
  get withheld(): { name: string; value: string; isSecret: boolean }[] {
    return this.saved.flatMap((saved) => {
      const name = `TF_VAR_${saved.name}`;
      const value = this.setBySteps[name] ?? this.initial[name];
      if (value === undefined || value === saved.text) return [];
      return [{ name, value, isSecret: saved.isSecret || this.#holdsSecret(value) }];
    });
  }

  /** Sets variables for the later steps. */
  set(variables: Variables): void {
    this.secrets.push(...inheritedSecrets(variables));
    const invalid = Object.entries(variables).find((entry) => entry.join().includes("\0"));
    if (invalid) throw new UserError(`The value for ${invalid[0]} holds a NUL, which no variable can.`);
    Object.assign(this.setBySteps, variables);
  }

  /** Those that a plan keeps. `show -json` also lists, unmarked, an ephemeral variable that has a default. */
  savedIn(plan: Plan, ephemeral: string[]): SavedVariable[] {
    const { environment } = this;
    return Object.entries(plan.variables)
      .filter(([name]) => !ephemeral.includes(name))
      .map(([name, { value }]) => {
        const given = environment[`TF_VAR_${name}`];
        // A variable file beats the environment, so what was given need not be what was saved.
        const wasSaved = given !== undefined && isDeepStrictEqual(parseJsonOrNull(given), value);
        const text = typeof value === "string" ? value : wasSaved ? given : null;
        return {
          name,
          text: text !== null && text.length > MAX_VARIABLE_LENGTH ? null : text,
          isSecret: this.#holdsSecret(text ?? given ?? ""),
        };
      });
  }

  #holdsSecret(text: string): boolean {
    return this.secrets.some((secret) => secret !== "" && text.includes(secret));
  }
}

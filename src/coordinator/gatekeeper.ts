import {
  approvers,
  type Condition,
  conditionsFor,
  type Gate,
  type GateRules,
  gateKey,
  notAllowedToApply,
  sameUser,
} from "../core/gates.ts";
import { listOf, type Message, say } from "../core/message.ts";
import type { Pull } from "../core/pull.ts";
import { ForgeError } from "../forges/api.ts";
import type { Inquiry } from "./inquiry.ts";
import { anyOf, type Permissions } from "./permissions.ts";

export interface RequirementSettings {
  requireApprovalAtHead: boolean;
  /** The prefixes of statuses that `mergeable` leaves out, Landfall's own among them. */
  ignoredStatusPrefixes: string[];
}

/** Gathers the evidence for gates. Whatever cannot be found out is unmet. */
export class Gatekeeper {
  readonly #inquiry: Inquiry;
  readonly #permissions: Permissions;
  readonly #settings: RequirementSettings;

  constructor(inquiry: Inquiry, permissions: Permissions, settings: RequirementSettings) {
    this.#inquiry = inquiry;
    this.#permissions = permissions;
    this.#settings = settings;
  }

  /** For each gate by its key, a line on each condition that is unmet. */
  async judge(gates: Gate[], rules: GateRules): Promise<Record<string, Message[]>> {
    const verdicts: Record<string, Message[]> = {};
    for (const gate of gates) {
      const reasons: Message[] = [];
      for (const condition of conditionsFor(rules, gate)) {
        const reason = await this.#check(condition, gate).catch((error: unknown) => {
          if (!(error instanceof ForgeError)) throw error;
          const why =
            condition.type === "mergeable"
              ? say`${error.message}`
              : this.#permissions.explain(error, condition.type === "approved" ? "write" : "teams");
          return say`it could not be evaluated: ${why}`;
        });
        if (reason)
          reasons.push(say`${condition.type === "no-rule" ? "projects" : condition.type}: ${reason}`);
      }
      verdicts[gateKey(gate)] = reasons;
    }
    return verdicts;
  }

  async #check(condition: Condition, { project, user }: Gate): Promise<Message | null> {
    switch (condition.type) {
      case "no-rule":
        return say`no rule of the server's repos.yaml matches the directory ${project.dir} with the workspace ${project.workspace}`;
      case "apply_allowed": {
        const isNamed = condition.users.some((name) => sameUser(name, user));
        return isNamed || (await this.#permissions.isInAny(user, condition.teams))
          ? null
          : notAllowedToApply(user, condition);
      }
      case "undiverged":
        return project.isBehind
          ? say`the target branch has changes to this project that the head lacks. Merge or rebase`
          : null;
      case "approved":
        return this.#checkApproved(await this.#pull());
      case "mergeable":
        return this.#checkMergeable(await this.#pull());
    }
  }

  async #checkApproved(pull: Pull): Promise<Message | null> {
    const { forge, ref } = this.#inquiry;
    const { requireApprovalAtHead } = this.#settings;
    const reviews = await this.#inquiry.ask("reviews", () => forge.merging.reviews(ref, pull));
    if (
      await anyOf(approvers(reviews, pull, requireApprovalAtHead), (user) => this.#permissions.canWrite(user))
    )
      return null;
    const when = requireApprovalAtHead ? say`, given at the present head` : [];
    const undated = approvers(
      reviews.filter(({ atHead }) => requireApprovalAtHead && atHead === null),
      pull,
      false,
    );
    const note =
      undated.length > 0 ? say`. The forge does not say at which commit ${listOf(undated)} approved` : [];
    return say`it needs an approval from someone other than the author who may write to the repository${when}${note}`;
  }

  async #checkMergeable(pull: Pull): Promise<Message | null> {
    const { forge, ref } = this.#inquiry;
    const isIgnored = (name: string): boolean =>
      this.#settings.ignoredStatusPrefixes.some((prefix) =>
        name.toLowerCase().startsWith(`${prefix.toLowerCase()}/`),
      );
    const blockers = await this.#inquiry.ask("blockers", () => forge.merging.blockers(ref, pull, isIgnored));
    return blockers.length === 0 ? null : say`the forge would not merge it: ${listOf(blockers)}`;
  }

  async #pull(): Promise<Pull> {
    const answer = await this.#inquiry.pull();
    if (answer.status !== "found") throw new ForgeError(answer.reason);
    return answer.pull;
  }
}

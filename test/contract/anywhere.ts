// These take the same course on every forge, so one is enough.
import { expect } from "vitest";
import { ask, commentWith, statusBecomes } from "../support/conversation.ts";
import type { Story } from "./stage.ts";

export function anywhere(story: Story) {
  story(
    "mistakes are named: a mistyped command, an unknown directory, and Terraform's own error",
    async ({ usual }) => {
      const repo = await usual.createRepo();
      const pull = await repo.openPull({ files: { "main.tf": 'output "x" { value = var.missing }\n' } });
      await statusBecomes(pull, "plan", "failure");
      expect(await commentWith(pull, "[Failed]")).toContain("Error: Reference to undeclared input variable");
      expect(await usual.locksOf(repo)).toEqual([]);

      expect(await ask(pull, "atlantis aply")).toContain("There is no command `aply`. Did you mean `apply`?");
      expect(await ask(pull, "plan -d nowhere")).toContain('There is no directory "nowhere"');
      expect(await ask(pull, "apply")).toContain("its plan did not succeed");
    },
  );

  story("a plan's requirement holds back the plan and its lock", async ({ usual }) => {
    const { repo, pull } = await usual.propose({ project: { plan_requirements: ["approved"] } });
    expect(await commentWith(pull, "`approved`: it needs an approval")).not.toContain("# first");
    await statusBecomes(pull, "plan", "failure");
    expect(await usual.locksOf(repo)).toEqual([]);
    await pull.review("maintainer", "approve");
    expect(await ask(pull, "plan")).toContain("# first");
  });
}

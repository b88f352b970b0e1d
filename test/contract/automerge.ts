import { expect } from "vitest";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import { ask, commentWith, planned } from "../support/conversation.ts";
import type { TestPull } from "../support/forges/types.ts";
import { createGate } from "../support/terraform-projects.ts";
import type { Story } from "./stage.ts";

const config = { automerge: true };
const deleting = { ...config, delete_source_branch_on_merge: true };
const merged = (pull: TestPull) => waitFor("the merge", () => pull.mergedBy(), 30_000);

export function automerge(story: Story) {
  story(
    "automerge waits for every project, passes a required apply status, and deletes the branch",
    async ({ usual }) => {
      const { repo, pull, applied } = await usual.proposeAndPlan({ config: deleting, dirs: ["app", "net"] });
      await repo.requireStatuses(["atlantis/apply"]);
      expect(await ask(pull, "apply -d net")).toContain("It is not merged, since not every project");
      expect(await pull.mergedBy()).toBeNull();

      await ask(pull, "apply");
      expect(await merged(pull)).toBe("merge");
      expect(applied()).toEqual(["net", "app"]);
      await waitFor("the branch to go", async () => !(await repo.hasBranch(pull.branch)));
      await waitFor("the locks to be freed", async () => (await usual.locksOf(repo)).length === 0);
    },
  );

  story(
    "automerge counts only this head's applies, takes a method, and keeps the branch",
    async ({ usual }) => {
      const { repo, pull, change } = await usual.proposeAndPlan({ config, dirs: ["app", "net"] });
      await ask(pull, "apply -d net");
      await pull.push(change("second"));
      await planned(pull);
      expect(await ask(pull, "apply -d app")).toContain("It is not merged, since not every project");

      await ask(pull, "apply --auto-merge-method squash");
      expect(await merged(pull)).toBe("squash");
      await waitFor("the locks to be freed", async () => (await usual.locksOf(repo)).length === 0);
      expect(await repo.hasBranch(pull.branch)).toBe(true);
    },
  );

  story("automerge leaves a head that moved during the apply", async ({ scratch, usual }) => {
    const gate = createGate(scratch);
    const { repo, pull, change, applied } = await usual.proposeAndPlan({
      config: deleting,
      beforeApply: gate.command,
    });
    await pull.comment("apply");
    await gate.reached();
    await repo.dropWebhooks(() => pull.push(change("unreviewed")));
    gate.open();
    await commentWith(pull, /did not merge:\*\* the head has moved/);
    expect(applied()).toEqual(["app"]);
    expect(await pull.mergedBy()).toBeNull();
    expect(await repo.hasBranch(pull.branch)).toBe(true);
  });

  story("a merge that the forge refuses is reported", async ({ usual }) => {
    const { repo, pull } = await usual.proposeAndPlan({ config });
    await repo.requireStatuses(["ci"]);
    await pull.setStatus("ci", "failure");
    await pull.comment("apply");
    await commentWith(pull, /did not merge:\*\* .*answered 4\d\d/);
    expect(await pull.mergedBy()).toBeNull();
  });
}

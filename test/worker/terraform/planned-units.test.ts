import { expect, test } from "vitest";
import { plannedUnits } from "../../../src/worker/terraform/planned-units.ts";

test("a secret in TF_CLI_ARGS is not among the arguments that Terragrunt is given again", async () => {
  const dir = import.meta.dirname;
  const invocations = { callerOf: async () => null, wrapperFor: () => "terraform" };
  const variables = { TF_CLI_ARGS_plan: "-var token=secret" };
  const plan = { command: "plan", dir, variables, args: ["-var", "token=secret", "-refresh=false"] };
  const project = { dir, variables: { environment: {} }, invocations };
  const [{ args }] = await plannedUnits(project as never, { invocations: [plan] } as never);
  expect(args).toEqual(["-refresh=false"]);
});

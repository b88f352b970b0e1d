import { existsSync, readFileSync, writeFileSync } from "node:fs";
import { waitFor } from "../../scripts/lib/wait-for.ts";
import type { Scratch } from "./scratch.ts";

/** Holds a shell command up, for a minute at most, until the test lets it pass. */
export function createGate(scratch: Scratch) {
  const path = scratch.path("gate");
  const arrivals = () => lines(`${path}.reached`).length;
  return {
    command: `echo here >> ${path}.reached; n=0; while [ ! -e ${path} ] && [ $((n += 1)) -lt 600 ]; do sleep 0.1; done`,
    arrivals,
    reached: (times = 1) => waitFor("the gate to be reached", () => arrivals() >= times),
    open: () => writeFileSync(path, ""),
  };
}

/** A Terraform project whose state, and a ledger of what it really applied, are outside the checkout. */
export function createProject(scratch: Scratch) {
  const path = scratch.path("project");
  const backend = `terraform {
  backend "local" {
    path          = "${path}/default.tfstate"
    workspace_dir = "${path}/workspaces"
  }
}
`;
  const step = (name: string, value: string, command: string, more = "") => `
resource "null_resource" "${name}" {
  triggers = { value = ${value} }
  ${more}
  provisioner "local-exec" { command = "${command}" }
}
`;
  const main = (expression: string) =>
    backend + step("main", expression, `echo '\${self.triggers.value}' >> ${path}.ledger`);
  return {
    path,
    backend,
    /** Applying it adds `value` to the ledger. */
    source: (value: string) => main(JSON.stringify(value)),
    sourceOf: main,
    /** The same, and then a second resource that runs `command`. */
    sourceThen: (value: string, command: string) =>
      main(JSON.stringify(value)) + step("second", '"x"', command, "depends_on = [null_resource.main]"),
    applied: () => lines(`${path}.ledger`),
    state: (workspace?: string) =>
      lines(workspace ? `${path}/workspaces/${workspace}/terraform.tfstate` : `${path}/default.tfstate`).join(
        "\n",
      ),
  };
}

/** An atlantis.yaml with one project and a workflow of its own. */
export function withWorkflow(project: object, workflow: object) {
  return JSON.stringify({
    version: 3,
    projects: [{ ...project, workflow: "own" }],
    workflows: { own: workflow },
  });
}

function lines(path: string) {
  return existsSync(path) ? readFileSync(path, "utf8").split("\n").filter(Boolean) : [];
}

import { once } from "node:events";
import { existsSync, mkdirSync } from "node:fs";
import { createServer } from "node:http";
import { setTimeout as sleep } from "node:timers/promises";
import express from "express";
import { afterAll, beforeAll, test } from "vitest";
import { listenOnLoopback } from "../../../scripts/lib/ports.ts";
import { waitFor } from "../../../scripts/lib/wait-for.ts";
import { commentWith, planned } from "../../support/conversation.ts";
import { startBitbucketForge } from "../../support/forges/bitbucket/forge.ts";
import { type Installation, install } from "../../support/installation.ts";
import { Scratch } from "../../support/scratch.ts";
import { withWorkflow } from "../../support/terraform-projects.ts";

/** Terragrunt repeats an interrupt after 15 seconds, and kills the tool after 30. */
const SAVING_MS = 40_000;

const scratch = new Scratch();
const started = scratch.path("started");
const saved = new Map<string, string>();
let landfall: Installation;
let stateUrl: string;

beforeAll(async () => {
  const slowBackend = createServer(
    express()
      .get("/:name", (_request, response) => void response.status(404).end())
      .post("/:name", express.text({ type: "*/*" }), async ({ params, body, socket }, response) => {
        if (!saved.has(params.name)) await sleep(SAVING_MS);
        if (!socket.destroyed) saved.set(params.name, body);
        response.end();
      }),
  );
  stateUrl = `http://127.0.0.1:${await listenOnLoopback(slowBackend)}`;
  await scratch.own(Promise.resolve({ stop: () => once(slowBackend.close(), "close") }));
  mkdirSync(started, { recursive: true });
  const repos = [{ id: "/.*/", allowed_overrides: ["workflow"], allow_custom_workflows: true }];
  landfall = await install(scratch, await scratch.own(startBitbucketForge()), {
    args: ["--workers=2"],
    env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify({ repos }) },
  });
});
afterAll(() => scratch.stop());

test.concurrent.for([
  { name: "built-in", workflow: {} },
  {
    name: "own",
    workflow: {
      plan: { steps: [{ run: "TG_TF_PATH=terraform terragrunt plan -out $PLANFILE" }] },
      apply: { steps: [{ run: "TG_TF_PATH=terraform terragrunt apply -no-color $PLANFILE" }] },
    },
  },
])(
  "a cancelled apply waits for a Terraform that outlasts Terragrunt, with $name steps",
  { timeout: 240_000 },
  async ({ name, workflow }, { expect }) => {
    const pull = await landfall.openPull({
      "atlantis.yaml": withWorkflow({ dir: "." }, workflow),
      "terragrunt.hcl": "",
      "main.tf": `terraform {
  backend "http" { address = "${stateUrl}/${name}" }
}
resource "terraform_data" "main" {
  provisioner "local-exec" { command = "touch ${started}/${name}; sleep 100" }
}`,
    });
    await planned(pull);
    await pull.comment("apply");
    await waitFor("the apply to start", () => existsSync(`${started}/${name}`));
    await pull.comment("cancel");
    await sleep(SAVING_MS / 2);
    const answer = await commentWith(pull, /^.*Apply at/);
    expect(saved.get(name), answer).toContain("terraform_data");
    expect(answer).toContain("execution halted");
    expect(answer).not.toMatch(/Two interrupts|was killed/);
  },
);

import { createServer } from "node:http";
import { afterAll, beforeAll, expect, test } from "vitest";
import { ask, planned, statusBecomes } from "../../support/conversation.ts";
import { startGiteaForge } from "../../support/forges/gitea.ts";
import { type Installation, install } from "../../support/installation.ts";
import { serve } from "../../support/network/serve.ts";
import { dataResource } from "../../support/real-plan.ts";
import { Scratch } from "../../support/scratch.ts";
import { createProject } from "../../support/terraform-projects.ts";

const scratch = new Scratch();
let landfall: Installation;
beforeAll(async () => {
  const rules = { repos: [{ id: "/.*/", apply_requirements: ["approved"] }] };
  landfall = await install(scratch, await scratch.own(startGiteaForge()), {
    args: ["--allow-commands=plan,apply,unlock,state"],
    env: { LANDFALL_REPO_CONFIG_JSON: JSON.stringify(rules) },
  });
});
afterAll(() => scratch.stop());

const count = (text: string, words: string) => text.split(words).length - 1;
const lastWords = (text: string) => text.split("\n\n").at(-2);

async function approvedPull(repo, files) {
  const pull = await repo.openPull({ files });
  const plan = await planned(pull);
  await pull.review("maintainer", "approve");
  return { pull, plan };
}

/** A repository whose default branch has these files, applied. */
async function deployed(files) {
  const repo = await landfall.createRepo();
  const { pull } = await approvedPull(repo, files);
  await ask(pull, "apply");
  await statusBecomes(pull, "apply", "success");
  await pull.merge();
  return repo;
}

test("one tag change in nine projects is said once, and so are its refusal and its apply", async () => {
  const names = ["dev", "staging", "prod"].flatMap((env) => ["eu", "us", "ap"].map((at) => `${env}-${at}`));
  const service = (owner: string) => ({
    "modules/service/main.tf": `variable "name" {}\n${dataResource(
      "bucket",
      `input = { name = "logs-\${var.name}", tags = { environment = var.name, owner = "${owner}" } }`,
    )}`,
  });
  const roots = names.map((name) => [
    `envs/${name}/main.tf`,
    `${createProject(scratch).backend}module "service" {\nsource = "../../modules/service"\nname = "${name}"\n}\n`,
  ]);
  const repo = await deployed({ ...service("platform"), ...Object.fromEntries(roots) });

  const pull = await repo.openPull({ files: service("payments") });
  const plan = await planned(pull);
  expect(plan.split("\n").length, plan).toBeLessThan(60);
  expect(count(plan, '"platform" -> "payments"')).toBe(1);
  expect(plan).toContain("This is the plan of `envs/dev-ap`");
  for (const name of names) {
    expect(plan).toContain(`| \`envs/${name}\` | 0 | 1 | 0 | [Planned](`);
    expect(plan).toContain(`apply -d envs/${name}\``);
  }
  expect(new Set(plan.match(/\/jobs\/[\w-]+/g)).size).toBe(9);

  const refusal = await ask(pull, "apply");
  expect(count(refusal, "Refused")).toBe(9);
  expect(count(refusal, "needs an approval")).toBe(1);

  await pull.review("maintainer", "approve");
  const applied = await ask(pull, "apply");
  expect(count(applied, "[Applied]")).toBe(9);
  expect(count(applied, "Apply complete!")).toBe(1);
}, 240_000);

test("moved and import blocks are counted in the comment, the status and the dashboard", async () => {
  const { backend } = createProject(scratch);
  const numbers = [1, 2, 3, 4];
  const repo = await deployed({ "main.tf": backend + numbers.map((n) => dataResource(`old${n}`)).join("") });
  const moves = numbers.map(
    (n) =>
      `${dataResource(`new${n}`)}moved {\nfrom = terraform_data.old${n}\nto = terraform_data.new${n}\n}\n`,
  );
  const found = `${dataResource("found")}import {\nto = terraform_data.found\nid = "x"\n}\n`;
  const { pull, plan } = await approvedPull(repo, { "main.tf": backend + moves.join("") + found });
  expect(plan).toMatch(/^### Plan at `\w+`: 1 to import, 4 to move\n/);
  expect(plan).toContain("| Project | Add | Change | Destroy | Import | Move | Result |");
  expect(plan).toContain("| `.` | 0 | 0 | 0 | 1 | 4 | [Planned](");
  const status = await statusBecomes(pull, "plan: ./default", "success");
  expect(status.description).toBe("Plan: 1 to import, 0 to add, 0 to change, 0 to destroy, 4 to move.");
  expect(await landfall.page(new URL(status.url).pathname)).toContain(">4 to move<");
});

test("failed applies end with what to comment, and that comment plans what remains", async () => {
  const failing = () =>
    createProject(scratch).backend + dataResource("a", 'provisioner "local-exec" { command = "exit 1" }');
  const files = { "a/main.tf": failing(), "b/main.tf": failing() };
  const { pull } = await approvedPull(await landfall.createRepo(), files);
  const answer = await ask(pull, "apply");
  expect(count(answer, "exited with code 1")).toBe(1);
  expect(answer).toContain("**The plans of `a`, `b` are used up.** Some changes may have been made.");
  const [, command = ""] = /^Comment `(.*)` to see what remains\.$/.exec(lastWords(answer) ?? "") ?? [];
  expect(count(await ask(pull, command), "| 1 | 0 | 1 | [Planned]")).toBe(2);
});

test("an apply that meets a backend's lock names the comment that frees it", async () => {
  let isLocked = false;
  const backend = await scratch.own(
    serve(
      createServer(({ method }, response) => {
        if (method === "GET") response.writeHead(404).end();
        else response.writeHead(isLocked ? 423 : 200).end('{"ID": "4f6e-held", "Who": "someone"}');
      }),
    ),
  );
  const url = `"http://127.0.0.1:${backend.port}/state"`;
  const { pull } = await approvedPull(await landfall.createRepo(), {
    "app/main.tf": `terraform {\nbackend "http" {\naddress = ${url}\nlock_address = ${url}\nunlock_address = ${url}\n}\n}\n${dataResource("a")}`,
  });
  isLocked = true;
  for (const command of ["apply", "plan"]) {
    const answer = await ask(pull, command);
    expect(answer).toMatch(
      /nothing else is running Terraform there, comment `.*state unlock 4f6e-held -d app`/,
    );
    expect(lastWords(answer)).toMatch(/^Comment `.*plan -d app`/);
  }
});

import { waitFor } from "../../scripts/lib/wait-for.ts";
import { isFinal } from "../../test/support/conversation.ts";
import { peakMegabytes } from "../../test/support/processes.ts";
import type { Figure } from "../figures.ts";
import { longestStall, projectFiles, type Stage, untilPlanned } from "./stage.ts";

const PROJECTS = 20_000;
const PROBE_MS = 10;
const PATIENCE_MS = 300_000;

type Files = Record<string, string>;

interface Input {
  /** The target branch's files, and then the pull request's. */
  files(): [Files, Files];
  /** Words of the comment that it must get. */
  answer: string;
}

const INPUTS: Record<string, Input> = {
  "4.8 MB of one list": {
    files: () => [
      projectFiles(1, "first"),
      { "atlantis.yaml": `version: 3\nallowed_regexp_prefixes: [${"a,".repeat(2_400_000)}a]\n` },
    ],
    answer: "stopped reading atlantis.yaml",
  },
  "20,000 projects, one changed": {
    files: () => [manyProjects(), projectFiles(1, "changed")],
    answer: "planned",
  },
  "20,000 projects, all affected": {
    files: () => [manyProjects(), { "shared.tfvars": "size = 1\n" }],
    answer: `This would run ${PROJECTS} projects`,
  },
  "500 KB each of HCL, YAML, JSON": {
    files: () => [
      projectFiles(1, "first"),
      {
        "project-0/main.tf": `locals {
  list = [${"1,".repeat(250_000)}]
  one  = file(yamldecode(file("a.yaml"))[0])
  two  = file(jsondecode(file("a.json"))[0])
}
`,
        "project-0/a.yaml": `[${"a,".repeat(250_000)}a]`,
        "project-0/a.json": `[${'"a",'.repeat(125_000)}"a"]`,
      },
    ],
    answer: "planned",
  },
};

/** How long /healthz has to wait while a server with a heap of 256 MB takes a pull request with large files. */
export async function stalls(stage: Stage): Promise<Figure[]> {
  const server = await stage.start({ env: { NODE_OPTIONS: "--max-old-space-size=256" } });
  await untilPlanned(await (await stage.createRepo(server)).openPull({ files: projectFiles(1, "warm") }), 1);
  const rise = peakMegabytes(server.pid);
  const figures: Figure[] = [];
  for (const [name, { files, answer }] of Object.entries(INPUTS)) {
    const [base, changed] = files();
    const repo = await stage.createRepo(server, base);
    const pull = await repo.openPull({ files: changed });
    const comment = waitFor("its comment", async () => (await pull.botComments()).find(isFinal), PATIENCE_MS);
    const value = 1000 * (await longestStall(server, comment, PROBE_MS));
    const { text } = await comment;
    if (!text.includes(answer)) throw new Error(`${name} got:\n${text}`);
    figures.push({ title: `${name}: longest stall`, value, unit: "ms", target: { most: 500 } });
  }
  return [
    ...figures,
    { title: "The server's peak rose by", value: rise(), unit: "MB", target: { most: 150 } },
  ];
}

function manyProjects(): Files {
  const entry = (index: number): string =>
    `- name: project-${index}\n  dir: project-${index}\n  autoplan:\n    when_modified: ["*.tf", ../shared.tfvars]\n`;
  const entries = Array.from({ length: PROJECTS }, (_, index) => entry(index));
  return {
    ...projectFiles(PROJECTS, "first"),
    "atlantis.yaml": `version: 3\nprojects:\n${entries.join("")}`,
  };
}

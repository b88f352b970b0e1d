import { join } from "node:path";
import type { Files } from "../lib/working-copy.ts";

/** The file that an apply writes. Like the state, it is outside the checkout, which is thrown away. */
export function greetingFile(dir: string): string {
  return join(dir, "greeting.txt");
}

export function initialFiles(dir: string): Files {
  return {
    "README.md": "# Infrastructure\n\nLandfall plans each pull request. Comment `apply` to apply the plan.\n",
    "greeting/backend.tf": `terraform {
  backend "local" {
    path = ${JSON.stringify(join(dir, "greeting.tfstate"))}
  }
}
`,
  };
}

export function greetingFiles(dir: string, greeting: string): Files {
  return {
    "greeting/main.tf": `resource "local_file" "greeting" {
  filename = ${JSON.stringify(greetingFile(dir))}
  content  = ${JSON.stringify(greeting)}
}

resource "null_resource" "announcement" {
  triggers = {
    greeting = local_file.greeting.content
  }
}
`,
  };
}

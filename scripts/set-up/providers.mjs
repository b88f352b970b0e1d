import { execFileSync } from "node:child_process";
import { existsSync, linkSync, mkdirSync, mkdtempSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { join } from "node:path";

/**
 * conda-forge files every provider under Terraform's host and `hashicorp`. This adds their other addresses.
 * @param {string} prefix
 */
export function completeProviderMirror(prefix) {
  const mirror = join(prefix, "plugins");
  const terraform = join(mirror, defaultHostOf(join(prefix, "bin/terraform")));
  const tofu = join(mirror, defaultHostOf(join(prefix, "bin/tofu")));
  linkTree(join(terraform, "hashicorp/rancher2"), join(terraform, "rancher/rancher2"));
  linkTree(join(terraform, "hashicorp/null"), join(tofu, "hashicorp/null"));
}

/**
 * The host that a tool puts before a provider's name when the source has none.
 * @param {string} program
 */
function defaultHostOf(program) {
  const cwd = mkdtempSync(join(tmpdir(), "landfall-set-up-"));
  try {
    writeFileSync(join(cwd, "main.tf"), 'resource "null_resource" "any" {}\n');
    const env = { CHECKPOINT_DISABLE: "1", HOME: cwd };
    const printed = execFileSync(program, ["providers"], { cwd, env, encoding: "utf8" });
    const host = printed.match(/provider\[([^/]+)\//)?.[1];
    if (!host) throw new Error(`Set-up stopped: \`${program} providers\` named no host:\n${printed}`);
    return host;
  } finally {
    rmSync(cwd, { recursive: true });
  }
}

/**
 * Hard links, because a provider is large.
 * @param {string} from
 * @param {string} to
 */
function linkTree(from, to) {
  mkdirSync(to, { recursive: true });
  for (const entry of readdirSync(from, { withFileTypes: true })) {
    const [source, target] = [join(from, entry.name), join(to, entry.name)];
    if (entry.isDirectory()) linkTree(source, target);
    else if (!existsSync(target)) linkSync(source, target);
  }
}

import { execFileSync, spawnSync } from "node:child_process";
import { copyFileSync, existsSync, mkdirSync, mkdtempSync, readdirSync, renameSync, rmSync } from "node:fs";
import { delimiter, dirname, join } from "node:path";

/** Debian 12 has it in `prometheus`, and later releases in a package of its own. */
const PACKAGES = ["promtool", "prometheus"];

/**
 * conda-forge's Prometheus has no promtool, so it is taken from PATH, or else from apt.
 * @param {string} target
 */
export function installPromtool(target) {
  if (existsSync(target)) return;
  const dir = mkdtempSync(join(dirname(target), "promtool-"));
  try {
    const onPath = (process.env.PATH ?? "").split(delimiter).map((bin) => join(bin, "promtool"));
    copyFileSync(onPath.find(existsSync) ?? unpackInto(dir), join(dir, "promtool"));
    renameSync(join(dir, "promtool"), target);
  } finally {
    rmSync(dir, { recursive: true });
  }
}

/**
 * Installing the package would need root, and would start a Prometheus. Returns the program's path.
 * @param {string} dir
 */
function unpackInto(dir) {
  console.log("Unpacking promtool from apt into .tools/");
  mkdirSync(join(dir, "lists/partial"), { recursive: true });
  const ownLists = [`-oDir::State::Lists=${join(dir, "lists")}`, `-oDir::Cache=${dir}`];
  /** @param {string[]} args */
  const apt = (...args) =>
    spawnSync("/usr/bin/apt-get", [...ownLists, ...args], { cwd: dir, encoding: "utf8" });
  // It fails if any source is out of reach, which need not be the one with the package.
  const update = apt("update");
  PACKAGES.some((name) => apt("download", name).status === 0);
  const archive = readdirSync(dir).find((name) => name.endsWith(".deb"));
  if (!archive) {
    throw new Error(
      `Set-up stopped: apt gave no promtool. Put Prometheus's promtool on PATH.\n${update.error?.message ?? update.stderr}`,
    );
  }
  execFileSync("/usr/bin/dpkg-deb", ["--extract", archive, "unpacked"], { cwd: dir });
  return join(dir, "unpacked/usr/bin/promtool");
}

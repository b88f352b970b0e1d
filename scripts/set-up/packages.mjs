import { inProject, readIfPresent, run } from "./project.mjs";

export function installPackages() {
  if (matchesLockFile()) return;
  console.log("Installing npm packages");
  // NODE_ENV=production would otherwise leave out the compiler and the test runner.
  run("npm", ["ci", "--include=dev", "--no-audit", "--no-fund"]);
}

function matchesLockFile() {
  const wanted = packagesIn("package-lock.json");
  // npm writes this file last, so an interrupted install does not pass for a whole one.
  const installed = packagesIn("node_modules/.package-lock.json");
  return (
    installed.size > 0 &&
    [...installed].every(([path, { version }]) => wanted.get(path)?.version === version) &&
    [...wanted].every(([path, { optional }]) => optional || installed.has(path))
  );
}

/**
 * @param {string} lockFile
 * @returns {Map<string, {version?: string, optional?: boolean}>}
 */
function packagesIn(lockFile) {
  const { packages = {} } = JSON.parse(readIfPresent(inProject(lockFile)) ?? "{}");
  return new Map(Object.entries(packages).filter(([path]) => path.startsWith("node_modules/")));
}

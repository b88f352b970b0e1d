// Readies a fresh clone for `npm test` and `npm run demo`. It runs before `npm ci`, so it uses only Node.
import { buildIfChanged } from "./set-up/build.mjs";
import { installPackages } from "./set-up/packages.mjs";
import { installPrograms } from "./set-up/programs.mjs";

try {
  installPackages();
  installPrograms(process.argv.includes("--full"));
  buildIfChanged();
} catch (error) {
  console.error(error instanceof Error ? error.message : error);
  process.exitCode = 1;
}

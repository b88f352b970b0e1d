import { parseReposFile } from "../../../src/config/repos-yaml/parse.ts";
import { JOB_SETTINGS } from "../../../src/config/settings/settings.ts";
import { SettingSources } from "../../../src/config/settings/sources.ts";
import { choose } from "../../../src/worker/discover/choose.ts";
import { readRepository } from "../../../src/worker/discover/repository.ts";
import { HclParser } from "../../../src/worker/terraform/hcl-parser.ts";

const hcl = new HclParser();

export const SUBMODULE = { isSubmodule: true };
export const link = (symlink) => ({ symlink });

/** A tree from each path's text, `link` or `SUBMODULE`. A path with null is left out. */
export function treeOf(entries) {
  const files = Object.keys(entries).filter((path) => entries[path] !== null);
  const isText = (path) => typeof entries[path] === "string";
  return {
    files,
    submodules: files.filter((path) => entries[path].isSubmodule),
    links: async () =>
      new Map(files.filter((path) => entries[path].symlink).map((path) => [path, entries[path].symlink])),
    read: async (paths) => new Map(paths.filter(isText).map((path) => [path, Buffer.from(entries[path])])),
    idOf: (path) => JSON.stringify(entries[path]),
  };
}

/** `config` is the keys of atlantis.yaml, and `server` those of the repository's entry in repos.yaml. */
function repositoryOf({ config, server = "", flags = {}, files, changed = Object.keys(files), ...rest }) {
  const all = { ...files, ...(config === undefined ? {} : { "atlantis.yaml": `{version: 3, ${config}}` }) };
  return readRepository({
    tree: treeOf(all),
    changedFiles: changed,
    baseBranch: "main",
    settings: new SettingSources(JOB_SETTINGS, flags, {}).read(JOB_SETTINGS),
    rules: parseReposFile("repos.yaml", Buffer.from(`repos: [{id: r, ${server}}]`))("r"),
    hcl,
    planSettings: async () => new Map([[undefined, "the settings"]]),
    selection: { by: "changes" },
    automatic: true,
    applied: [],
    ...rest,
  });
}

export async function chooseIn(request) {
  return choose(await repositoryOf(request));
}

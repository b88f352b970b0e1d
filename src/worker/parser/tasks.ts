import { parseOutline } from "../../config/atlantis-yaml/outline.ts";
import type { Track } from "../../core/graph/sources.ts";
import type { Backend } from "../../core/projects/backends.ts";
import { amongInputs, type Input, PathIndex } from "../../core/projects/inputs.ts";
import { describeUnknownDependencies } from "../../core/projects/reasons.ts";
import { readableIn } from "../../core/projects/script-inputs.ts";
import type { OutputOption } from "../../core/projects/workflow.ts";
import { plainText } from "../../core/text/message.ts";
import { describeState } from "../../runs/schemas.ts";
import { stateDigestOf } from "../apply/state-digest.ts";
import { choose } from "../discover/choose.ts";
import type { PlanSettings } from "../discover/digest.ts";
import { findProjects, type ProjectQuery } from "../discover/find-projects.ts";
import { type DiscoveryInput, readRepository } from "../discover/repository.ts";
import { newSourceCache } from "../discover/source-loader.ts";
import { StateUsers } from "../discover/state-users.ts";
import { layoutOf, type Tree } from "../git/tree.ts";
import { diffDigestOf } from "../plan/diff-digest.ts";
import { missingIn } from "../plan/missing.ts";
import { fingerprintOf } from "../plan/summary.ts";
import { editOutput } from "../steps/output.ts";
import { HclParser } from "../terraform/hcl-parser.ts";
import { parsePlan } from "../terraform/plan-json.ts";
import { remoteTree, type TreeCallbacks } from "./remote-tree.ts";

type Query = Pick<
  DiscoveryInput,
  "selection" | "automatic" | "applied" | "changedFiles" | "baseBranch" | "settings" | "rules" | "variables"
>;

type DiscoveryCallbacks = TreeCallbacks<"tree" | "committed" | "base"> & {
  planSettings: PlanSettings;
  moves: ProjectQuery["moves"];
};

export type Tasks = Awaited<ReturnType<typeof createTasks>>;

/** All the work whose time or memory a repository's content decides. It runs in a parser's process. */
export async function createTasks(track: Track) {
  const hcl = new HclParser();
  await hcl.parser();
  const shared = { hcl, track, sourceCache: newSourceCache() };
  return {
    async discover(
      query: Query &
        Pick<ProjectQuery, "missing" | "hasHookFiles" | "findsDeletions" | "maxProjects"> & {
          isAsCommitted: boolean;
        },
      worker: DiscoveryCallbacks,
    ) {
      const tree = await remoteTree(worker, "tree");
      const committed = query.isAsCommitted ? tree : await remoteTree(worker, "committed");
      let base: Promise<Tree> | undefined;
      const baseTree = (): Promise<Tree> => (base ??= remoteTree(worker, "base"));
      const { planSettings, moves } = worker;
      return findProjects({ ...query, ...shared, tree, committed, baseTree, planSettings, moves });
    },

    /** Also says which of the files that the chosen or left-out projects read do not parse. */
    async chooseInWorkingCopy(query: Query, worker: TreeCallbacks<"tree">) {
      const repository = await readRepository({
        ...query,
        ...shared,
        tree: await remoteTree(worker, "tree"),
      });
      const { graph, catalogue } = repository;
      const { choice } = await choose(repository);
      const all = [
        ...choice.selected,
        ...(choice.leftOut ?? []).flatMap((name) => catalogue.find(name) ?? []),
      ];
      const errors = all.flatMap((project) => [...graph.readsOf(project).syntaxErrors]);
      const warnings = catalogue.listed.flatMap(describeUnknownDependencies).map(plainText);
      return { choice, syntaxErrors: [...new Set(errors)], warnings };
    },

    outline: ({ name, content }: { name: string; content: Buffer }) => parseOutline(name, content),

    async findStateUser(
      { changed, state, dir }: { changed: string[]; state: Backend; dir: string },
      worker: TreeCallbacks<"tree">,
    ) {
      return (await StateUsers.in(await remoteTree(worker, "tree"), changed, hcl)).find(state, [dir]);
    },

    changedInputs: (query: { changed: string[]; inputs: Omit<Input, "kind">[]; whenModified: string[] }) =>
      amongInputs(new PathIndex(query.changed), query.inputs, query.whenModified),

    async scriptInputs({ changed, dir }: { changed: string[]; dir: string }, worker: TreeCallbacks<"tree">) {
      return readableIn(await layoutOf(await remoteTree(worker, "tree")), changed)(dir);
    },

    blocks: ({ name, source, types }: { name: string; source: string; types?: string[] }) =>
      hcl.blocksOfFile(name, source, types),

    plan: (json: string) => ({
      plan: parsePlan(json),
      fingerprint: fingerprintOf(json),
      diffDigest: diffDigestOf(json),
    }),

    missingIn,

    stateVersion: (text: string) => describeState(text).version,

    stateDigest: stateDigestOf,

    editOutput: ({ text, options }: { text: string; options: OutputOption[] }) => editOutput(text, options),
  };
}

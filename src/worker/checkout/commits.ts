import { GitError } from "simple-git";
import { type GitContext, gitIn } from "./git.ts";
import { readLoose } from "./loose.ts";
import { readObjects } from "./objects.ts";

const MAX_COMMIT_BYTES = 64 * 1024 * 1024;
/** After a push of more commits than this, git is quicker. */
const MAX_STEPS = 10;

export async function treeOf(gitDir: string, context: GitContext, commit: string): Promise<string> {
  const [content] = await readObjects(
    gitDir,
    context,
    [{ blob: commit, at: `the commit ${commit}` }],
    MAX_COMMIT_BYTES,
  );
  const tree = /^tree (\w+)\n/.exec(content?.toString("latin1") ?? "")?.[1];
  if (tree === undefined) throw new GitError(undefined, `${commit} is no commit.`);
  return tree;
}

/** Whether `head` has all of `base`. A commit with one parent gives the answer that is `known` for that parent. */
export async function isAhead(
  gitDir: string,
  context: GitContext,
  { base, head }: { base: string; head: string },
  known: (commit: string) => boolean | undefined,
): Promise<boolean> {
  for (let at: string | undefined = head, step = 0; at && step < MAX_STEPS; step++) {
    const answer = at === base ? true : known(at);
    if (answer !== undefined) return answer;
    const content = await readLoose(gitDir, at);
    at = /^tree \w+\nparent (\w+)\nauthor /.exec(content?.toString("latin1") ?? "")?.[1];
  }
  return (await gitIn(gitDir, context).cmd`rev-list --max-count=1 ${base} ${`^${head}`} --`) === "";
}

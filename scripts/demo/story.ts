import { readFile } from "node:fs/promises";
import { join } from "node:path";
import { check, quote } from "./checks.ts";
import { type Project, readPage, waitForProject } from "./dashboard.ts";
import type { Demo } from "./environment.ts";
import { addEstate, addFile, ENVIRONMENTS, replace, setReplicas } from "./estate.ts";
import { PullRequest } from "./pull-request.ts";

/** What a scene showed. A scene whose claim does not hold throws instead. */
export interface Scene {
  name: "module" | "push" | "lock" | "key" | "live" | "queue";
  claim: string;
  /** Why it matters to someone who runs Atlantis. */
  why: string;
  /** The gist of what Landfall answered. */
  got: string[];
  url: string;
  /** A later scene replaces this comment, so whoever follows the link finds it folded. */
  isFoldedLater?: boolean;
}

/** Plays the scenes in order, and returns the pull request that is left open with a plan. */
export async function playStory(demo: Demo, show: (scene: Scene) => unknown): Promise<PullRequest> {
  await deployEstate(demo);

  const moduleEdit = await PullRequest.open(demo, demo.maintainer, {
    branch: "longer-logs",
    title: "Keep logs for 30 days",
    edit: replace("modules/service/main.tf", "7 days", "30 days"),
  });
  await show(await planUsersOfModule(moduleEdit));
  await show(await keepUntouchedPlans(moduleEdit));

  const waiter = await PullRequest.open(demo, demo.developer, {
    branch: "larger-staging",
    title: "Run 4 replicas in staging",
    edit: setReplicas("envs/staging", 4),
  });
  await show(await waitForLock(waiter, moduleEdit));
  await show(await denyReadingKey(demo));
  await show(await showWhatIsLive(demo, moduleEdit));
  await show(await planNextInQueue(waiter));
  return waiter;
}

async function deployEstate(demo: Demo): Promise<void> {
  const pull = await PullRequest.open(demo, demo.maintainer, {
    branch: "estate",
    title: "Add dev, staging and prod",
    edit: addEstate(demo.states.url),
  });
  await pull.nextAnswer("atlantis/plan", "success");
  await applyAndMerge(demo, pull);
}

async function planUsersOfModule(pull: PullRequest): Promise<Scene> {
  const comment = await pull.nextAnswer("atlantis/plan", "success");
  const change = '"7 days" -> "30 days"';
  check(comment.body.split(change).length === 2, "the comment has the diff once", comment.body);
  return {
    name: "module",
    claim: "A module edit plans its users in one short comment",
    why: "Atlantis needs patterns or a flag to find a module's users, and repeats the diff for each.",
    got: [
      quote(comment, "3 to change"),
      quote(comment, ...ENVIRONMENTS, "modules/service/main.tf"),
      `One diff for all three: ${change}`,
    ],
    url: comment.url,
    isFoldedLater: true,
  };
}

async function keepUntouchedPlans(pull: PullRequest): Promise<Scene> {
  const planRuns = () => Promise.all(ENVIRONMENTS.map((env) => pull.planRun(env)));
  const before = await planRuns();
  await pull.push({ title: "Run 5 replicas in prod", edit: setReplicas("envs/prod", 5) });
  const comment = await pull.nextAnswer("atlantis/plan", "success");
  const after = await planRuns();
  const replanned = ENVIRONMENTS.filter((_, index) => before[index] !== after[index]);
  check(replanned.join() === "envs/prod", "only envs/prod was planned again", comment.body);
  return {
    name: "push",
    claim: "A second push keeps the untouched plans",
    why: "Atlantis plans every project of the pull request again, on every push.",
    got: [
      `Only envs/prod was planned again: ${quote(comment, "replicas = 3 -> 5")}`,
      quote(comment, "Kept", "envs/dev", "envs/staging"),
    ],
    url: comment.url,
  };
}

async function waitForLock(waiter: PullRequest, holder: PullRequest): Promise<Scene> {
  const comment = await waiter.nextAnswer("atlantis/plan", "pending");
  return {
    name: "lock",
    claim: "A second pull request waits for the lock",
    why: "In Atlantis its plan fails, and its author has to come back and try again.",
    got: [quote(comment, holder.url, "lock")],
    url: comment.url,
    isFoldedLater: true,
  };
}

async function denyReadingKey(demo: Demo): Promise<Scene> {
  const keyFile = join(demo.dataDir, "encryption-key");
  // The demo runs as Landfall's user, so this shows that the file's permissions would not stop the plan.
  const key = (await readFile(keyFile, "utf8")).trim();
  const pull = await PullRequest.open(demo, demo.developer, {
    branch: "read-key",
    title: "Print Landfall's encryption key",
    edit: addFile("envs/debug/main.tf", `output "key" {\n  value = file(${JSON.stringify(keyFile)})\n}\n`),
  });
  const comment = await pull.nextAnswer("atlantis/plan", "failure");
  const denial = `sandbox denied access to ${keyFile}`;
  check(comment.body.includes(denial), "the sandbox denied the key", comment.body);
  check(!comment.body.includes(key), "the key stayed out of the comment");
  return {
    name: "key",
    claim: "A plan that tries to read Landfall's encryption key is denied",
    why: "In Atlantis, any pull request's plan can read the server's files and tokens.",
    got: [`The plan failed: Landfall's ${denial}`],
    url: comment.url,
  };
}

async function showWhatIsLive(demo: Demo, pull: PullRequest): Promise<Scene> {
  const projects = await applyAndMerge(demo, pull);
  for (const name of ["dev", "staging", "prod"]) {
    const state = demo.states.read(name) ?? "";
    check(state.includes("30 days"), `the state of ${name} has the change`, state);
  }
  const page = await readPage(demo, "/projects");
  const commit = pull.head.slice(0, 8);
  for (const text of [...ENVIRONMENTS, commit, pull.url])
    check(page.includes(text), `the Projects page shows ${text}`);
  return {
    name: "live",
    claim: "After the apply and the merge, the Projects page shows what is live",
    why: "Atlantis keeps no record of what is deployed, or of whether main matches it.",
    got: projects.map(
      ({ dir, applied }) =>
        `${dir}: ${commit} from #${pull.number}, applied by ${applied?.user}, matches main`,
    ),
    url: `${demo.landfall.url}/projects`,
  };
}

async function planNextInQueue(waiter: PullRequest): Promise<Scene> {
  const comment = await waiter.nextAnswer("atlantis/plan", "success");
  check(!comment.body.includes("log_retention"), "the plan leaves the merged change alone", comment.body);
  return {
    name: "queue",
    claim: "The merge freed the lock, and the pull request that waited is planned",
    why: "In Atlantis somebody has to notice, and comment plan.",
    got: [quote(comment, "1 to change"), quote(comment, "replicas = 2 -> 4")],
    url: comment.url,
  };
}

/** Returns each environment's record, once it says that this pull request is live and its lock is freed. */
async function applyAndMerge(demo: Demo, pull: PullRequest): Promise<Project[]> {
  await pull.apply();
  await pull.merge();
  const isLive = ({ status, applied, lock }: Project): boolean =>
    status === "matches" &&
    applied?.commit === pull.head &&
    applied.pull?.number === pull.number &&
    lock?.pull?.number !== pull.number;
  const projects: Project[] = [];
  for (const env of ENVIRONMENTS)
    projects.push(await waitForProject(demo, env, `live from #${pull.number}`, isLive));
  return projects;
}

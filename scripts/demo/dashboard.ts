import { z } from "zod";
import { waitForLandfall } from "./checks.ts";
import type { Demo } from "./environment.ts";

const pull = z.object({ number: z.number() });
const project = z.object({
  dir: z.string(),
  status: z.string(),
  applied: z.object({ commit: z.string(), user: z.string(), pull: pull.nullable() }).nullable(),
  lock: z.object({ pull: pull.nullable() }).nullable(),
});

export type Project = z.infer<typeof project>;

export async function readPage({ landfall, dashboardLogin }: Demo, path: string): Promise<string> {
  const { username, password } = dashboardLogin;
  const response = await fetch(new URL(path, landfall.url), {
    headers: { authorization: `Basic ${btoa(`${username}:${password}`)}` },
    signal: AbortSignal.timeout(60_000),
  });
  if (!response.ok) throw new Error(`Landfall answered ${path} with ${response.status}.`);
  return response.text();
}

/** Waits until the list of projects has one in `dir` that fits, and returns it. */
export function waitForProject(
  demo: Demo,
  dir: string,
  description: string,
  fits: (project: Project) => boolean,
): Promise<Project> {
  const list = z.object({ projects: z.array(project) });
  return waitForLandfall(demo, `${dir} to be ${description}`, {
    read: async () => list.parse(JSON.parse(await readPage(demo, "/api/v1/projects"))).projects,
    find: (projects) => projects.find((one) => one.dir === dir && fits(one)),
  });
}

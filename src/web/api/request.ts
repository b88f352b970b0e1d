import { z } from "zod";
import { isPlainMap } from "../../config/common/yaml-file.ts";
import type { Settings } from "../../config/settings/settings.ts";
import {
  DEFAULT_WORKSPACE,
  isValidWorkspace,
  normaliseDir,
  WORKSPACE_RULE,
} from "../../core/projects/project.ts";
import type { Selection } from "../../core/projects/selection.ts";
import { COMMIT_HASH, shortRef } from "../../core/pull.ts";
import { isAllowlisted } from "../../core/requirements/allowlist.ts";
import { ForgeError } from "../../forges/api.ts";
import { describeForgeError, type Forge, type FoundRepo } from "../../forges/forge.ts";
import type { Store } from "../../store/store.ts";
import { HttpError } from "../http.ts";

/** As Go reads JSON: keys in any case, and null or "" for a key that is absent. */
export function lenient<Shape extends z.ZodRawShape>(shape: Shape): z.ZodType<z.output<z.ZodObject<Shape>>> {
  const normalise = (input: unknown): unknown =>
    isPlainMap(input)
      ? Object.fromEntries(
          Object.entries(input).flatMap(([key, value]) =>
            value === null || value === "" ? [] : [[key.toLowerCase(), value]],
          ),
        )
      : input;
  return z.preprocess(normalise, z.object(shape));
}

/** What git forbids in a name, and what would make it an option or a second refspec. */
const NOT_A_REF = /^[-+/.]|[/.]$|\.\.|\/[/.]|@\{|\.lock(\/|$)|[\s\p{Cc}~^:?*[\\]/u;

const refName = z
  .string()
  .max(255)
  .refine((ref) => !NOT_A_REF.test(ref), "is not a name that git allows");

const pathSchema = lenient({
  directory: z
    .string()
    .default(".")
    .transform(normaliseDir)
    .pipe(z.string("is not a directory inside the repository")),
  workspace: z
    .string()
    .refine(isValidWorkspace, `is not valid: ${WORKSPACE_RULE}`)
    .default(DEFAULT_WORKSPACE),
  project_name: z.string().optional(),
});

const TARGET = {
  repository: z.string(),
  type: z.string(),
  base_branch: refName.optional(),
  projects: z.array(z.string()).max(1000).default([]),
  paths: z.array(pathSchema).max(1000).default([]),
};

export const apiRunSchema = lenient({ ...TARGET, ref: refName, pr: z.int().nonnegative().default(0) });

export const detectSchema = lenient({
  ...TARGET,
  ref: refName.optional(),
  include_plan_output: z.boolean().default(false),
});

type ApiRunRequest = z.output<typeof apiRunSchema>;

export function parse<T>(schema: z.ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input, {
    error: (issue) => (issue.input === undefined ? "is required" : undefined),
  });
  if (result.success) return result.data;
  const problems = result.error.issues
    .slice(0, 5)
    .map(({ path, message }) => `${z.core.toDotPath(path) || "The body"}: ${message}`);
  throw new HttpError(400, problems.join("; "));
}

/** Null if the request names no project. */
export function selectionOf({
  projects,
  paths,
}: Pick<ApiRunRequest, "projects" | "paths">): Selection | null {
  const of = [
    ...projects.map((name): Selection => ({ by: "name", name })),
    ...paths.map(
      ({ directory: dir, workspace, project_name: name }): Selection =>
        name ? { by: "name", name } : { by: "dir", dir, workspace },
    ),
  ];
  return of.length > 0 ? { by: "any", of } : null;
}

/** What the API's routes work with. */
export interface Api {
  settings: Settings;
  store: Store;
  forges: readonly Forge[];
  allowlist: readonly string[];
  serverUrl: string;
}

/** The repository that a request names, if this server serves it. */
export async function findServedRepo(
  { forges, allowlist }: Api,
  type: string,
  fullName: string,
): Promise<FoundRepo> {
  const letters = (name: string): string => name.toLowerCase().replace(/[^a-z]/g, "");
  const forge = forges.find(({ name }) => letters(name) === letters(type));
  if (!forge)
    throw new HttpError(
      400,
      `Type must be a forge of this server: ${forges.map(({ name }) => name).join(", ")}.`,
    );
  const found = await forge.findRepo(fullName).catch((error: unknown) => {
    throw error instanceof ForgeError
      ? new HttpError(502, `${describeForgeError(error)}: ${error.message}`)
      : error;
  });
  // One answer for both, so that the API does not tell which other repositories exist.
  if (found && isAllowlisted(allowlist, found.repo.id)) return found;
  throw new HttpError(403, `${fullName} is not in --repo-allowlist, or the forge has no such repository.`);
}

/** A pull request's refs are refused without its number, since they would bypass its requirements. */
export function refusePullRef(ref: string): void {
  if (!/^refs\/(?!heads\/|tags\/)|^(pull|merge-requests|pull-requests)\/\d+\/(head|merge|from)$/.test(ref))
    return;
  throw new HttpError(400, "Without PR, Ref must be a branch, a tag or a commit.");
}

/** The branch that `branch` filters are matched against. */
export function baseBranchOf(ref: string, { defaultBranch }: FoundRepo): string {
  return ref.startsWith("refs/tags/") || COMMIT_HASH.test(ref) ? defaultBranch : shortRef(ref);
}

import { randomUUID } from "node:crypto";
import { stripVTControlCharacters } from "node:util";
import express, { type Request, type Response, type Router } from "express";
import { z } from "zod";
import { countsOf, type DriftRecord, type ProjectDrift, tally } from "../../core/drift.ts";
import type { SubjectEvent } from "../../core/lifecycle/events.ts";
import { normaliseDir } from "../../core/projects/project.ts";
import { shortRef } from "../../core/pull.ts";
import type { Subject } from "../../core/subject.ts";
import { plainText } from "../../core/text/message.ts";
import { HttpError } from "../http.ts";
import {
  type Api,
  baseBranchOf,
  detectSchema,
  findServedRepo,
  lenient,
  parse,
  refusePullRef,
  selectionOf,
} from "./request.ts";
import { apiMiddleware, runAndWait, sendErrorsAs } from "./routes.ts";

const CODES: Record<number, string> = {
  401: "UNAUTHORIZED",
  403: "FORBIDDEN",
  409: "CONFLICT",
  500: "INTERNAL_ERROR",
  502: "SERVICE_UNAVAILABLE",
  503: "SERVICE_UNAVAILABLE",
};

const filter = z.string().optional();
const statusSchema = lenient({
  repository: z.string(),
  type: z.string(),
  project: filter,
  path: filter,
  workspace: filter,
  ref: filter,
  base_branch: filter,
});

/** Atlantis's drift routes, the only ones whose responses have an envelope. */
export function driftRoutes(api: Api): Router {
  const router = express.Router().use(...apiMiddleware(api));
  router.use("/remediate", () => {
    throw new HttpError(403, "Landfall never applies drift away. Correct it in a pull request.");
  });
  router.use((_request, _response, next) => {
    if (api.settings.enableDriftDetection) return next();
    throw new HttpError(503, "The drift routes are off. Start the server with --enable-drift-detection.");
  });
  router.post("/detect", (request, response) => detect(api, request, response));
  router.get("/status", async (request, response) => {
    response.json(envelope(request, { data: await status(api, request.query) }));
  });
  router.use(
    sendErrorsAs(({ status, message }, request) =>
      envelope(request, { error: { code: CODES[status] ?? "VALIDATION_ERROR", message } }),
    ),
  );
  return express.Router().use("/api/drift", router);
}

async function detect(api: Api, request: Request, response: Response): Promise<void> {
  const { store } = api;
  if (!api.settings.allowCommands.includes("plan"))
    throw new HttpError(403, "--allow-commands does not have plan.");
  const input = parse(detectSchema, request.body);
  if (input.ref) refusePullRef(input.ref);
  const target = await findServedRepo(api, input.type, input.repository);
  if (!input.ref && !target.defaultBranch)
    throw new HttpError(400, "The repository has no default branch. Name a ref.");
  const named = input.ref ?? `refs/heads/${target.defaultBranch}`;
  const baseBranch = input.base_branch ?? baseBranchOf(named, target);
  const id = randomUUID();
  const ref = shortRef(named);
  const { repo, url: cloneUrl, defaultBranch } = target;
  const subject: Subject = {
    kind: "drift",
    repo,
    cloneUrl,
    isScheduled: false,
    isDefaultBranch: ref === defaultBranch,
  };
  const selection = selectionOf(input) ?? { by: "all" };
  const event: SubjectEvent = { type: "drift-check", id, ref: named, baseBranch, selection };
  const reply = await runAndWait(store, subject, id, event, response);
  if (!reply) return;
  const [answer] = reply.answers;
  if (!answer) throw new HttpError(409, plainText(reply.refusal ?? []));
  if (answer.error !== null) throw new HttpError(500, answer.error);

  const found = await store.drift.findingsOf(target.repo, { id, ref, baseBranch, answer });
  const projects = [];
  for (const one of found.projects) {
    const output = input.include_plan_output && one.runId ? await store.logs.readOutput(one.runId) : null;
    projects.push({
      ...toProject(found, one),
      plan_output: output ? stripVTControlCharacters(output.text) : undefined,
    });
  }
  const summary = summaryOf(found.projects);
  const data = {
    id,
    repository: input.repository,
    projects,
    detected_at: new Date(found.checkedAt),
    summary,
  };
  response.status(summary.projects_with_errors > 0 ? 207 : 200).json(envelope(request, { data }));
}

async function status(api: Api, query: unknown): Promise<object> {
  const input = parse(statusSchema, query);
  const { repo } = await findServedRepo(api, input.type, input.repository);
  const fits = (wanted: string | undefined, value: string | null): boolean => !wanted || wanted === value;
  const records = (await api.store.drift.list(repo)).filter(
    ({ ref, baseBranch }) =>
      fits(input.ref && shortRef(input.ref), ref) && fits(input.base_branch, baseBranch),
  );
  const dir = input.path && (normaliseDir(input.path) ?? input.path);
  const rows = records.flatMap((record) =>
    record.projects
      .filter(
        ({ project }) =>
          fits(input.project, project.name) &&
          fits(dir, project.dir) &&
          fits(input.workspace, project.workspace),
      )
      .map((one) => ({ record, one })),
  );
  return {
    repository: input.repository,
    projects: rows.map(({ record, one }) => toProject(record, one)),
    checked_at: new Date(),
    summary: summaryOf(rows.map(({ one }) => one)),
    error: records.find(({ error }) => error)?.error ?? undefined,
  };
}

function toProject({ ref, baseBranch, error }: DriftRecord, one: ProjectDrift): object {
  const { summary, ...counts } = countsOf(one);
  const total = Object.values(counts).reduce((sum, count) => sum + count);
  return {
    project_name: one.project.name ?? "",
    directory: one.project.dir,
    workspace: one.project.workspace,
    ref,
    base_branch: baseBranch,
    resolved_commit: one.commit,
    detection_id: one.checkId,
    has_drift: one.verdict === "drifted",
    drift:
      one.verdict === "drifted"
        ? { ...counts, total_changes: total, summary, changes_outside: one.changedOutside }
        : undefined,
    last_checked: new Date(one.checkedAt),
    check_error: error ?? undefined,
    applied_since_check: one.appliedAt === undefined ? undefined : true,
    error: one.verdict === "error" ? [one.error, one.cause].filter(Boolean).join("\n") : undefined,
  };
}

function summaryOf(projects: ProjectDrift[]): Record<string, number> & { projects_with_errors: number } {
  const { clean, drifted, error } = tally(projects);
  return {
    total_projects: projects.length,
    projects_with_drift: drifted,
    projects_without_drift: clean,
    projects_with_errors: error,
  };
}

function envelope(request: Request, content: { data: object } | { error: object }): object {
  const id = request.get("x-request-id") || randomUUID();
  return { success: "data" in content, ...content, request_id: id, timestamp: new Date() };
}

// What an App's or a fine-grained token needs for each call. Every other call needs only Metadata.
import type { Request } from "express";
import { Refusal } from "./http.ts";
import type { Grant } from "./model.ts";

const permissionsByPath = {
  checks: /\/check-runs$/,
  statuses: /\/(statuses\/\w+|status)$/,
  contents: /\/(merge|activity)$|(?<!\/rules)\/branches\/|\/(git|compare)\//,
  pull_requests: /\/(pulls|issues)(\/|$)/,
  members: /\/teams(\/|$)/,
  organization_hooks: /\/orgs\/[^/]+\/hooks$/,
  repository_hooks: /\/hooks$/,
};

export function checkPermission({ permissions, installedAt }: Grant, name: string, level = "read"): void {
  if (!permissions || [level, "write"].includes(permissions[name])) return;
  throw new Refusal(
    403,
    `Resource not accessible by ${installedAt ? "integration" : "personal access token"}`,
  );
}

export function checkCall(grant: Grant, { method, path }: Request): void {
  const needed = Object.entries(permissionsByPath).find(([, pattern]) => pattern.test(path));
  if (needed) checkPermission(grant, needed[0], method === "GET" ? "read" : "write");
}

// Judges payloads by GitHub's own description of its webhooks, and gives the fields that it requires.
import { createRequire } from "node:module";
import { Ajv2020 } from "ajv/dist/2020.js";
import addFormats from "ajv-formats";
import { now, repositoryJson } from "./json.ts";
import type { Instance, Repository } from "./model.ts";

const require = createRequire(import.meta.url);
const ajv = addFormats(new Ajv2020({ strict: false, logger: false }));

const repositoryLinks = `archive assignees blobs branches collaborators comments commits compare contents contributors
  deployments downloads events forks git git_commits git_refs git_tags hooks html issue_comment issue_events issues keys
  labels languages merges milestones notifications pulls releases ssh stargazers statuses subscribers subscription svn
  tags teams trees`;
const repositoryFlags = "fork archived disabled has_downloads has_issues has_pages has_projects has_wiki";
const repositoryCounts =
  "forks forks_count open_issues open_issues_count size stargazers_count watchers watchers_count";
const userLinks =
  "avatar events followers following gists html organizations received_events repos starred subscriptions";

const fields = (names: string, value: unknown, suffix = "") =>
  Object.fromEntries(names.split(/\s+/).map((name) => [name + suffix, value]));

/** What is wrong with the payload, if anything. */
export function faultOfWebhook(event: string, payload: { action: string }): string | undefined {
  // It is large, and few tests need it.
  if (!ajv.schemas.webhooks) {
    const { components } = require("@octokit/openapi-webhooks/generated/api.github.com.json");
    ajv.addSchema({ components }, "webhooks");
  }
  const name = `webhook-${event}-${payload.action}`.replaceAll("_", "-");
  return ajv.validate(`webhooks#/components/schemas/${name}`, payload) ? undefined : ajv.errorsText();
}

export function wholeUserJson({ baseUrl }: Instance, login: string) {
  const url = `${baseUrl}/${encodeURIComponent(login)}`;
  return {
    ...fields(userLinks, url, "_url"),
    ...{ login, url, id: 1, node_id: `U_${login}`, gravatar_id: "", type: "User", site_admin: false },
  };
}

export function wholeRepositoryJson(instance: Instance, repository: Repository) {
  const url = `${instance.baseUrl}/${repository.owner}/${repository.slug}`;
  return {
    ...fields(repositoryLinks, url, "_url"),
    ...fields(repositoryFlags, false),
    ...fields(repositoryCounts, 0),
    ...fields("description homepage language license mirror_url", null),
    ...fields("created_at pushed_at updated_at", now()),
    ...repositoryJson(instance, repository),
    ...{
      url,
      node_id: `R_${repository.id}`,

      owner: wholeUserJson(instance, repository.owner),
    },
  };
}

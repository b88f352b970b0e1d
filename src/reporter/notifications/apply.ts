import type { PullRef } from "../../core/pull.ts";
import type { Report } from "../../core/reports.ts";
import type { Forge } from "../../forges/forge.ts";
import { HOST_TYPES } from "../../forges/host-types.ts";
import type { Announcement } from "./announcement.ts";

/** The end of one project's apply. The JSON has the shape of Atlantis's. */
export function announceApply(
  forge: Forge,
  ref: PullRef,
  report: Report & { kind: "notification" },
): Announcement {
  const { pull, user, project, succeeded } = report.apply;
  const [hostname, ...path] = ref.repo.id.split("/");
  const cloneUrl = ref.call?.cloneUrl ?? forge.gitRefs(ref, pull).base.url;
  const repo = {
    FullName: path.join("/"),
    Owner: path.slice(0, -1).join("/"),
    Name: ref.repo.name,
    CloneURL: cloneUrl,
    SanitizedCloneURL: cloneUrl,
    VCSHost: { Hostname: hostname, Type: HOST_TYPES[forge.name] },
  };
  return {
    event: "apply",
    id: report.id,
    place: { workspace: project.workspace, branch: pull.baseBranch },
    json: {
      Workspace: project.workspace,
      Repo: repo,
      Pull: {
        Num: ref.number,
        HeadCommit: pull.head,
        URL: pull.url,
        HeadBranch: pull.headBranch,
        BaseBranch: pull.baseBranch,
        HardenedNonPRRefCheckout: false,
        Author: pull.author,
        Body: "",
        State: pull.open ? 0 : 1,
        BaseRepo: repo,
      },
      User: { Username: user, Teams: [] },
      Success: succeeded,
      Directory: project.dir,
      ProjectName: project.name ?? "",
    },
    summary: {
      isGood: succeeded,
      words: `Apply ${succeeded ? "succeeded" : "failed"} for`,
      subject: repo.FullName,
      url: pull.url,
      facts: {
        Workspace: project.workspace,
        Branch: pull.baseBranch,
        User: user,
        Directory: project.dir === "." ? "/" : project.dir,
      },
    },
  };
}

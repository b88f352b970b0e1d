import type { Report } from "../../core/reports.ts";
import { pullNumber, type Subject } from "../../core/subject.ts";
import type { Forge } from "../../forges/forge.ts";
import type { Announcement } from "./announcement.ts";

/** The end of one project's apply. The JSON has the shape of Atlantis's. */
export function announceApply(
  forge: Forge,
  subject: Subject,
  report: Report & { kind: "notification" },
): Announcement {
  const { revision, user, project, succeeded } = report.apply;
  const [hostname, ...path] = subject.repo.id.split("/");
  const cloneUrl =
    "cloneUrl" in subject
      ? subject.cloneUrl
      : forge.gitRefs({ ...subject, number: pullNumber(subject) }, revision).base.url;
  const repo = {
    FullName: path.join("/"),
    Owner: path.slice(0, -1).join("/"),
    Name: subject.repo.name,
    CloneURL: cloneUrl,
    SanitizedCloneURL: cloneUrl,
    VCSHost: { Hostname: hostname, Type: forge.hostType },
  };
  return {
    event: "apply",
    id: report.id,
    target: { workspace: project.workspace, branch: revision.baseBranch },
    json: {
      Workspace: project.workspace,
      Repo: repo,
      Pull: {
        Num: pullNumber(subject),
        HeadCommit: revision.head,
        URL: revision.url,
        HeadBranch: revision.headBranch,
        BaseBranch: revision.baseBranch,
        HardenedNonPRRefCheckout: false,
        Author: revision.author,
        Body: "",
        State: 0,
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
      url: revision.url,
      facts: {
        Workspace: project.workspace,
        Branch: revision.baseBranch,
        User: user,
        Directory: project.dir === "." ? "/" : project.dir,
      },
    },
  };
}

import { createHash } from "node:crypto";
import type { Receiver } from "../../config/settings/notifications.ts";
import { type ProjectName, projectLabel } from "../../core/projects/project.ts";
import type { Report } from "../../core/reports.ts";
import { pullNumber, type Subject, subjectKey } from "../../core/subject.ts";
import { shortList } from "../../core/text/message.ts";
import type { Notification } from "../../store/mailbox/notifications.ts";
import { type Announcement, destinationId, notificationTo, wants } from "./announcement.ts";

type Mismatch = Report & { kind: "mismatch" };

const WORDS: Record<Mismatch["reason"], string> = {
  "closed-with-changes-live": "Closed with changes live:",
  "merged-but-not-applied": "Merged but not applied:",
};

/** One for each destination, which names the projects that any of its entries asks for. */
export function mismatchNotifications(
  receivers: readonly Receiver[],
  subject: Subject,
  report: Mismatch,
): Notification[] {
  const branch = report.revision.baseBranch;
  const destinations = new Map(receivers.map(({ destination }) => [destinationId(destination), destination]));
  return [...destinations].flatMap(([id, destination]) => {
    const entries = receivers.filter((receiver) => destinationId(receiver.destination) === id);
    const projects = report.projects.filter(({ workspace }) =>
      entries.some((entry) => wants(entry, { event: "mismatch", target: { workspace, branch } })),
    );
    return projects.length > 0 ? [notificationTo(destination, announce(subject, report, projects))] : [];
  });
}

function announce(
  subject: Subject,
  { id, reason, revision, user }: Mismatch,
  projects: ProjectName[],
): Announcement {
  const { repo } = subject;
  const number = pullNumber(subject);
  return {
    event: "mismatch",
    // A report's id is unique only within its subject, and a destination's queue holds those of all subjects.
    id: createHash("sha256")
      .update(`${subjectKey(subject)} ${reason} ${id}`)
      .digest("hex"),
    json: {
      event: "mismatch",
      reason,
      repository: repo.id,
      pull: { number, url: revision.url, author: revision.author, commit: revision.head },
      branch: revision.baseBranch,
      user,
      projects: projects.map(({ name, dir, workspace }) => ({ name, dir, workspace })),
    },
    summary: {
      isGood: false,
      words: WORDS[reason],
      subject: `${repo.owner}/${repo.name}#${number}`,
      url: revision.url,
      facts: {
        Projects: shortList(projects.map(projectLabel)),
        Branch: revision.baseBranch,
        ...(user && { User: user }),
      },
    },
  };
}

import { z } from "zod";
import type { Lock } from "../../core/lifecycle/state.ts";
import { pullNumber } from "../../core/subject.ts";
import { wordsOf } from "../../store/records/journal.ts";
import { findLock, holderTag, type LockInfo, lockInfo } from "../locks.ts";
import { definePage, listQuery, offset, type View } from "../page.ts";
import { ago } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  action,
  aside,
  confirmButton,
  count,
  empty,
  facts,
  href,
  live,
  noMatch,
  offsetPager,
  pullAndUser,
  pullLink,
  searchForm,
  table,
} from "../view/parts.ts";

const QUEUE_SHOWN = 5;

export const locksPage = definePage({
  path: "/",
  api: "/locks",
  tab: "Locks",
  isPublic: true,
  query: z.object({
    ...listQuery,
    offset,
    freed: z.string().optional(),
  }),
  async load({ locks: stored, applyLock }, { q, offset, limit }) {
    const words = wordsOf(q);
    const locks = (await stored.list()).filter((lock) => matches(lock, words)).sort(byTarget);
    return {
      total: locks.length,
      waiting: locks.reduce((sum, { queue }) => sum + queue.length, 0),
      locks: locks.slice(offset, offset + limit).map(lockInfo),
      applyLock: await applyLock.read(),
    };
  },
  render({ locks, total, waiting }, view, { q, offset, limit, freed }) {
    const nothing =
      q || offset > 0
        ? noMatch(
            href(view, "/"),
            "Search looks in repositories, projects, workspaces, users and pull requests.",
          )
        : empty(
            "No project is locked",
            html`A pull request takes a lock when it plans. Open one that changes Terraform files, or comment <code>plan</code> on one.`,
          );
    const list = html`<p class="muted">${count(total, "lock")}${waiting > 0 ? `, ${waiting} waiting in line` : ""}</p>
${lockTable(locks, view)}
${offsetPager(view, "/", { q, limit, offset }, total)}`;
    return {
      title: "Locks",
      content: html`<div class="title"><h1>Locks</h1>${live("stop-applies", stopAppliesForm(view))}</div>
${freed ? html`<p class="banner good" role="status">The lock is being freed, and its pull request is told. An apply that is running keeps it until it ends.</p>` : ""}
${searchForm(href(view, "/"), q)}
${live("locks", locks.length > 0 ? list : nothing)}`,
    };
  },
});

function lockTable(locks: LockInfo[], view: View): Insertion {
  const url = ({ id }: LockInfo): string => href(view, "/lock", { id });
  return table(locks, {
    Project: (lock) =>
      html`<a class="name" href="${url(lock)}">${lock.name ?? lock.dir}</a>${lock.name ? aside(lock.dir) : ""}`,
    Repository: ({ repository }) => repository,
    Workspace: ({ workspace }) => workspace,
    "Held by": ({ holder }) => pullAndUser(holder),
    Since: ({ holder }) => ago(holder.since, view.now),
    Waiting: ({ line: queue }) => [
      queue.slice(0, QUEUE_SHOWN).map(({ pull }) => html`${pullLink(pull)} `),
      queue.length > QUEUE_SHOWN ? `and ${queue.length - QUEUE_SHOWN} more` : "",
    ],
    ...(view.user.role === "operator" && {
      Action: (lock: LockInfo) => html`<a class="button small" href="${url(lock)}">Unlock…</a>`,
    }),
  });
}

function stopAppliesForm(view: View): Insertion {
  if (view.user.role !== "operator" || !view.hasApplyLock || view.applyLock) return "";
  return confirmButton(
    "Stop all applies…",
    action(
      view,
      href(view, "/apply/lock"),
      html`<p>No apply, import or state rm will start in any repository. Those under way finish.</p>
<label>Reason, shown to whoever tries <input name="reason" required maxlength="500"></label>
<button class="danger">Stop applies</button>`,
    ),
  );
}

/** `#1` must not find `#12`; any other word may be part of a longer one. */
function matches({ dir, workspace, holder, queue }: Lock, words: string[]): boolean {
  if (words.length === 0) return true;
  const people = [holder, ...queue].map(({ subject, user }) => `#${pullNumber(subject)} ${user}`).join(" ");
  const text =
    `${holder.subject.repo.id} ${dir} ${workspace} ${holder.project ?? ""} ${people}`.toLowerCase();
  return words.every((word) => text.includes(/^#\d+$/.test(word) ? `${word} ` : word));
}

function byTarget(a: Lock, b: Lock): number {
  const compare = (x: string, y: string): number => (x === y ? 0 : x < y ? -1 : 1);
  return (
    compare(a.holder.subject.repo.id, b.holder.subject.repo.id) ||
    compare(a.dir, b.dir) ||
    compare(a.workspace, b.workspace)
  );
}

export const lockPage = definePage({
  path: "/lock",
  api: "/lock",
  tab: "Locks",
  isPublic: true,
  query: z.object({ id: z.string() }),
  load: async (store, { id }) => lockInfo(await findLock(store, id)),
  render(lock, view) {
    const { holder, line: queue } = lock;
    const title = `Lock on ${lock.name ?? lock.dir}`;
    const waiting = table(queue, {
      Place: (waiter) => html`<strong>Number ${queue.indexOf(waiter) + 1}</strong>`,
      "Pull request": ({ pull }) => pullLink(pull),
      User: ({ user }) => user,
      Since: ({ since }) => ago(since, view.now),
    });
    return {
      title,
      content: html`<div class="title"><h1>${title}</h1></div>
${facts({
  Repository: lock.repository,
  Directory: lock.dir,
  Workspace: lock.workspace,
  "Held by": pullAndUser(holder),
  Since: ago(holder.since, view.now),
})}
<h2>Waiting in line</h2>
${queue.length > 0 ? waiting : html`<p class="muted">Nobody is waiting for this lock.</p>`}
${unlockForm(lock, view)}`,
    };
  },
});

function unlockForm({ id, holder, line: [next] }: LockInfo, view: View): Html {
  if (view.user.role !== "operator") {
    return html`<p class="footnote">Only an operator can unlock here. To free the lock, comment <code>unlock</code> on its pull request.</p>`;
  }
  return html`<h2>Unlock it?</h2><div class="card">${action(
    view,
    href(view, "/locks/release", { id, hold: holderTag(holder) }),
    html`<p>The plan of ${pullLink(holder.pull)} for this project is discarded${holder.pull ? ", and a comment there says that you did it" : ""}.
${next ? html`${pullLink(next.pull)} is planned next.` : ""} An apply that is running keeps the lock until it ends.</p>
<button class="danger">Discard the plan and unlock</button> <a class="button" href="${href(view, "/")}">Keep the lock</a>`,
  )}</div>`;
}

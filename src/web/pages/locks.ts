import { z } from "zod";
import {
  findLock,
  type HolderApply,
  holderStates,
  holderTag,
  type LockDetails,
  type LockInfo,
  lockDescriber,
  searchableLock,
} from "../locks.ts";
import { definePage, listQuery, offset, type View } from "../page.ts";
import { searchFor } from "../search.ts";
import { sortedBy } from "../sort.ts";
import { ago } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  action,
  aside,
  badge,
  count,
  empty,
  facts,
  href,
  live,
  noMatch,
  offsetPager,
  projectHref,
  pullAndUser,
  pullLink,
  searchForm,
  type Tone,
  table,
} from "../view/parts.ts";

const QUEUE_SHOWN = 5;

/** A label, and what the holder is said to have done before an unlock. */
const APPLIES: Record<HolderApply["result"], [tone: Tone, label: string, warning: string]> = {
  applied: ["warn", "Has applied", "has applied this project"],
  destroyed: ["warn", "Has destroyed", "has destroyed this project"],
  partial: ["warn", "Has applied in part", "has applied part of this project"],
  failed: ["bad", "Apply failed", "had an apply fail, which may have changed part of this project"],
  interrupted: [
    "bad",
    "Apply interrupted",
    "had an apply interrupted, which may have changed part of this project",
  ],
  running: ["busy", "Changing state", "is changing this project's state now"],
  started: ["warn", "May have changed state", "started an apply, import or state command for this project"],
};

/** The lower part of the first page. */
export const lockList = definePage({
  path: "/",
  api: "/locks",
  tab: "Overview",
  isPublic: true,
  query: z.object({
    ...listQuery,
    offset,
    freed: z.string().optional(),
  }),
  async load(store, { q, offset, limit }, _rules, user) {
    const matches = searchFor(q);
    const all = await store.locks.list();
    // A guest's search must not reveal branches and commits.
    const stateOf = await holderStates(store, matches && user.role !== "guest" ? all : []);
    const found = all.filter(
      (lock) => matches?.([searchableLock(lock, stateOf(lock)), { names: [lock.holder.project] }]) ?? true,
    );
    const locks = sortedBy(found, ({ holder, dir, workspace }) => [holder.subject.repo.id, dir, workspace]);
    const shown = locks.slice(offset, offset + limit);
    return {
      total: locks.length,
      waiting: locks.reduce((sum, { queue }) => sum + queue.length, 0),
      locks: shown.map(await lockDescriber(store, shown)),
      applyLock: await store.applyLock.read(),
    };
  },
  render({ locks, total, waiting }, view, { q, offset, limit, freed }) {
    const more = view.user.role === "guest" ? "" : ", branch, commit";
    const nothing =
      q || offset > 0
        ? noMatch(href(view, "/"), `Search by project, repository, workspace${more}, user or #12.`)
        : empty(
            "No project is locked",
            html`A pull request takes a lock when it plans. Open one that changes Terraform files, or comment <code>plan</code> on one.`,
          );
    const list = html`<p class="muted">${count(total, "lock")}${waiting > 0 ? `, ${waiting} waiting in line` : ""}</p>
${lockTable(locks, view)}
${offsetPager(view, "/", { q, limit, offset }, total)}`;
    return {
      title: "Locks",
      content: html`${freed ? html`<p class="banner good" role="status">The lock is being freed, and its pull request is told. An apply that is running keeps it until it ends.</p>` : ""}
${searchForm(href(view, "/"), q, "", `Name${more || ", user"} or #12`)}
${live("locks", locks.length > 0 ? list : nothing)}`,
    };
  },
});

function lockTable(locks: LockDetails[], view: View): Insertion {
  const { role } = view.user;
  const url = (lock: LockInfo): string => (role === "guest" ? lockHref : projectHref)(view, lock);
  return table(locks, {
    Project: (lock) =>
      html`<a class="name" href="${url(lock)}">${lock.name ?? lock.dir}</a>${lock.name && lock.name !== lock.dir ? aside(lock.dir) : ""}`,
    Repository: ({ repository }) => repository,
    Workspace: ({ workspace }) => workspace,
    "Held by": holderText,
    Since: ({ holder }) => ago(holder.since, view.now),
    Waiting: waitersText,
    ...(role !== "guest" && { Action: (lock: LockInfo) => lockButton(lock, view) }),
  });
}

export function lockButton(lock: LockInfo, view: View): Html {
  const label = view.user.role === "operator" ? "Unlock…" : "Details";
  return html`<a class="button small" href="${lockHref(view, lock)}">${label}</a>`;
}

export function lockHref(view: View, { id }: Pick<LockInfo, "id">, hold?: string): string {
  return href(view, "/lock", { id, hold });
}

export function holderText({ holder, applied }: LockDetails): Insertion {
  if (!applied) return pullAndUser(holder);
  const [tone, label] = APPLIES[applied.result];
  return html`${pullAndUser(holder)} ${badge(tone, label)}`;
}

export function waitersText({ line: queue }: LockInfo): Insertion {
  return [
    queue.slice(0, QUEUE_SHOWN).map(({ pull }) => html`${pullLink(pull)} `),
    queue.length > QUEUE_SHOWN ? `and ${queue.length - QUEUE_SHOWN} more` : "",
  ];
}

export const lockPage = definePage({
  path: "/lock",
  api: "/lock",
  tab: "Overview",
  isPublic: true,
  query: z.object({ id: z.string(), hold: z.string().optional() }),
  async load(store, { id }) {
    const lock = await findLock(store, id);
    return (await lockDescriber(store, [lock]))(lock);
  },
  render(lock, view, { hold = holderTag(lock.holder) }) {
    const { holder, line: queue } = lock;
    const label = lock.name ?? lock.dir;
    const title = `Lock on ${label}`;
    const summary = facts({
      Project: view.user.role === "guest" ? null : html`<a href="${projectHref(view, lock)}">${label}</a>`,
      Repository: lock.repository,
      Directory: lock.dir === label ? null : lock.dir,
      Workspace: lock.workspace,
      "Held by": holderText(lock),
      Since: ago(holder.since, view.now),
    });
    const waiting = table(queue, {
      Place: (waiter) => html`<strong>Number ${queue.indexOf(waiter) + 1}</strong>`,
      "Pull request": ({ pull }) => pullLink(pull),
      User: ({ user }) => user,
      Since: ({ since }) => ago(since, view.now),
    });
    // The page refreshes with the holder that it opened with, so a click meant for one never unlocks the next.
    const unlock =
      hold === holderTag(holder)
        ? unlockForm(lock, view)
        : html`<h2>The lock has changed hands</h2><p><a href="${lockHref(view, lock)}">Open it again</a> to unlock it.</p>`;
    return {
      title,
      content: html`<div class="title" data-refresh="${lockHref(view, lock, hold)}"><h1>${title}</h1></div>
${live("holder", summary)}
<h2>Waiting in line</h2>
${live("waiting", queue.length > 0 ? waiting : html`<p class="muted">Nobody is waiting for this lock.</p>`)}
${live("unlock", unlock)}`,
    };
  },
});

function unlockForm(lock: LockDetails, view: View): Html {
  const { id, holder, applied } = lock;
  const [next] = lock.line;
  if (view.user.role !== "operator") {
    return html`<h2>Unlocking</h2>${unlockWarning(lock)}<p class="muted">Only an operator can unlock here. To free the lock, comment <code>unlock</code> on its pull request.</p>`;
  }
  return html`<h2>Unlock it?</h2>${unlockWarning(lock)}<div class="card">${action(
    view,
    href(view, "/locks/release", { id, hold: holderTag(holder) }),
    html`<p>${applied ? "Any" : "The"} plan of ${pullLink(holder.pull)} for this project is discarded${holder.pull ? ", and a comment there says that you did it" : ""}.
${next ? html`${pullLink(next.pull)} is planned next.` : ""} An apply that is running keeps the lock until it ends.</p>
<button class="danger">${applied ? "Unlock anyway" : "Discard the plan and unlock"}</button> <a class="button" href="${href(view, "/")}">Keep the lock</a>`,
  )}</div>`;
}

function unlockWarning({ holder, applied }: LockDetails): Insertion {
  if (!applied) return "";
  const risk =
    holder.pull && !applied.isMerged
      ? " It is not merged, so the next pull request's apply may undo its changes."
      : "";
  return html`<p class="banner warn"><strong>${pullLink(holder.pull)} ${APPLIES[applied.result][2]}.</strong> Unlocking does not roll anything back.${risk}</p>`;
}

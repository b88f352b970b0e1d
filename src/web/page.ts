import { z } from "zod";
import { API_USER } from "../core/subject.ts";
import type { ApplyLockHolder } from "../store/records/apply-lock.ts";
import type { ReloadFailure } from "../store/records/reload-failures.ts";
import type { Store } from "../store/store.ts";
import { readInput } from "./http.ts";
import type { Rules } from "./rules.ts";
import type { WebUser } from "./sign-in/access.ts";
import type { Html } from "./view/html.ts";

/** What every page knows besides its own data. */
export interface View {
  /** The path that every link starts with; empty at the root. */
  base: string;
  user: WebUser;
  now: number;
  /** The global apply lock, or null if it is not taken. */
  applyLock: ApplyLockHolder | null;
  hasApplyLock: boolean;
  /** None for a guest. */
  reloadFailures: ReloadFailure[];
}

interface PageRoute {
  path: string;
  /** Where its data is served as JSON, under /api/v1. */
  api: string;
  /** The tab that it belongs to. The first page with that name is where the tab leads. */
  tab: string;
  /** Whether --web-public can show it to a guest. It must then not reveal any run's id. */
  isPublic?: true;
  /** Whether viewers are refused. */
  isForOperators?: true;
}

interface Definition<Query, Data> extends PageRoute {
  /** Reads the query string and the path's parameters. */
  query: z.ZodType<Query>;
  /** The result is the JSON, so it holds nothing that the page's readers may not see. */
  load(store: Store, query: Query, rules: Rules, user: WebUser): Promise<Data>;
  render(data: Data, view: View, query: Query): Rendered;
}

export interface Rendered {
  title: string;
  content: Html;
}

export interface Page extends PageRoute {
  open(
    store: Store,
    input: object,
    rules: Rules,
    user: WebUser,
  ): Promise<{ data: unknown; render(view: View): Promise<Rendered> }>;
}

/** Whoever has the API's secret can apply, and so sees what an operator does. */
export function maySee({ role, name, hasSession }: WebUser, { isForOperators }: Page): boolean {
  return !isForOperators || role === "operator" || (name === API_USER && !hasSession);
}

export function definePage<Query, Data>({ query, load, render, ...route }: Definition<Query, Data>): Page {
  return {
    ...route,
    async open(store, input, rules, user) {
      const asked = readInput(query, input);
      const data = await load(store, asked, rules, user);
      return { data, render: async (view) => render(data, view, asked) };
    },
  };
}

/** The parameters that every list takes. */
export const listQuery = {
  q: z.string().max(300).optional(),
  limit: z.coerce.number().int().min(1).max(500).default(50),
};

export const offset = z.coerce.number().int().min(0).default(0);

export const cursor = z.string().max(200).optional();

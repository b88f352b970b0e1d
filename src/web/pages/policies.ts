import { z } from "zod";
import { MAX_ORIGINS } from "../../store/records/findings.ts";
import { keptRuns } from "../../store/records/kept-runs.ts";
import { definePage, listQuery, offset, type View } from "../page.ts";
import { type Case, casesOf, loadReport, type SetSummary, summarise } from "../policy-report.ts";
import { rangeText, showAll } from "../view/excerpts.ts";
import { ago, capitalised } from "../view/format.ts";
import { type Html, html, type Insertion } from "../view/html.ts";
import {
  aside,
  badge,
  commitText,
  count,
  empty,
  href,
  live,
  offsetPager,
  projectText,
  pullLink,
  runHref,
  table,
} from "../view/parts.ts";

const PATH = "/policies";
const RULES_A_PAGE = 10;
/** Of each list, until it is opened by itself. */
const SHOWN_CASES = 5;
const SHOWN_MESSAGES = 3;

/** `rule` or `list` opens one list, and `offset` then counts its projects. Otherwise it counts rules. */
const querySchema = z.object({
  set: z.string().max(300).optional(),
  rule: z.string().max(300).optional(),
  list: z.enum(["broken", "unchecked"]).optional(),
  limit: listQuery.limit,
  offset,
});

type Query = z.output<typeof querySchema>;

interface Group {
  total: number;
  cases: Case[];
}

interface Chosen extends SetSummary {
  rules: (Group & { rule: string })[];
  faults: Group;
  /** `pulls` of them are pull requests whose projects are not known. */
  notChecked: Group & { pulls: number };
}

interface Section {
  heading: Html;
  /** The title of the column that has the messages. */
  column: string;
  group: Group;
  opensWith: Pick<Query, "rule" | "list">;
}

export const policiesPage = definePage({
  path: PATH,
  api: PATH,
  tab: "Policies",
  query: querySchema,
  async load(store, query, rules) {
    // Every repository has the same sets.
    const present = rules.rulesFor("").policies.sets.toSorted((a, b) => a.name.localeCompare(b.name, "en"));
    if (present.length === 0) return { sets: [], chosen: null, switchedOff: 0, isFull: false };
    const [{ records, switchedOff }, origins] = await Promise.all([
      loadReport(store, rules),
      store.findings.origins(),
    ]);
    const overview = {
      sets: present.map((set) => summarise(records, set)),
      switchedOff,
      isFull: origins.length >= MAX_ORIGINS,
    };
    const set =
      query.set === undefined
        ? (present.find(({ mode }) => mode === "audit") ?? present[0])
        : present.find(({ name }) => name === query.set);
    if (!set) return { ...overview, chosen: null };

    const start = isOneList(query) ? query.offset : 0;
    const group = (cases: Case[]): Group => ({
      total: cases.length,
      cases: cases.slice(start, start + query.limit),
    });
    const { rules: failing, broken, unchecked } = casesOf(records, set);
    const chosen: Chosen = {
      ...summarise(records, set),
      rules: failing
        .filter(([rule]) => (query.rule ?? rule) === rule)
        .map(([rule, cases]) => ({ rule, ...group(cases) })),
      faults: group(broken),
      notChecked: { ...group(unchecked), pulls: unchecked.filter(({ project }) => !project).length },
    };
    const listed = [...chosen.rules, chosen.faults, chosen.notChecked].flatMap(({ cases }) => cases);
    const kept = await keptRuns(store, listed);
    for (const one of listed) if (!kept.has(one.runId)) one.runId = null;
    return { ...overview, chosen };
  },
  render({ sets, chosen, switchedOff, isFull }, view, query) {
    const nothing = empty(
      "There is no policy set",
      html`Add a set with <code>mode: audit</code> under <code>policies</code> in repos.yaml, and start the server with <code class="whole">--enable-policy-checks</code>. Open pull requests and drift checks then show up here.`,
    );
    const content = [
      isOneList(query) ? "" : setTable(sets, view),
      chosen
        ? report(chosen, view, query)
        : html`<p class="footnote">repos.yaml has no set of that name.</p>`,
      footnote(switchedOff, isFull, view),
    ];
    return {
      title: "Policies",
      content: html`<div class="title"><h1>Policies</h1></div>${live("policies", sets.length > 0 ? content : nothing)}`,
    };
  },
});

function isOneList({ rule, list }: Query): boolean {
  return rule !== undefined || list !== undefined;
}

function setTable(sets: SetSummary[], view: View): Html {
  const amount =
    (outcome: "passed" | "failed" | "approved" | "broken" | "unchecked") =>
    (set: SetSummary): string =>
      set[outcome].toLocaleString("en");
  return table(sets, {
    Set: ({ name }) => html`<a href="${href(view, PATH, { set: name })}"><strong>${name}</strong></a>`,
    Mode: ({ mode }) => capitalised(mode),
    Passed: amount("passed"),
    Failed: amount("failed"),
    Approved: amount("approved"),
    Broken: amount("broken"),
    "Not checked": amount("unchecked"),
  });
}

function report(chosen: Chosen, view: View, query: Query): Insertion {
  const { name: set, mode, faults, notChecked } = chosen;
  const rules = chosen.rules.map(
    (group): Section => ({
      heading: html`<code>${group.rule}</code> fails ${count(group.total, "project")}`,
      column: "Findings",
      group,
      opensWith: { rule: group.rule },
    }),
  );
  const broken: Section = {
    heading: html`The set is broken for ${count(faults.total, "project")}`,
    column: "Error",
    group: faults,
    opensWith: { list: "broken" },
  };
  const unchecked: Section = {
    heading: html`Not checked: ${uncheckedText(notChecked)}`,
    column: "Reason",
    group: notChecked,
    opensWith: { list: "unchecked" },
  };
  if (isOneList(query)) {
    const section = query.list ? { broken, unchecked }[query.list] : rules[0];
    return oneList(section, view, { ...query, set });
  }
  const excerpt = ({ heading, column, group: { total, cases }, opensWith }: Section): Insertion => {
    const shown = cases.slice(0, SHOWN_CASES);
    const rest = showAll(shown.length, total, href(view, PATH, { set, ...opensWith }));
    return total > 0 ? html`<h3>${heading}</h3>${caseTable(shown, column, view)}${rest}` : "";
  };
  const range = { offset: query.offset, limit: RULES_A_PAGE };
  const title =
    mode === "audit" ? html`If <code>${set}</code> is enforced` : html`What <code>${set}</code> blocks`;
  return [
    html`<h2>${title}</h2><p>${summaryText(chosen)}</p>`,
    [broken, unchecked].map((section) => (query.offset === 0 ? excerpt(section) : "")),
    rules.length > RULES_A_PAGE ? html`<h2>${rules.length.toLocaleString("en")} rules fail</h2>` : "",
    rangeText("Rules", range, rules.length),
    rules.slice(range.offset, range.offset + range.limit).map(excerpt),
    offsetPager(view, PATH, { set, ...range }, rules.length),
  ];
}

function oneList(section: Section | undefined, view: View, query: Query & { set: string }): Insertion {
  const back = html`<p><a href="${href(view, PATH, { set: query.set })}">All results of ${query.set}</a></p>`;
  if (!section?.group.total) return [back, empty("This list is empty", "No project is in it at present.")];
  const { heading, column, group } = section;
  return [
    html`${back}<h2>${heading}</h2>`,
    rangeText("Rows", query, group.total),
    caseTable(group.cases, column, view),
    offsetPager(view, PATH, query, group.total),
  ];
}

function uncheckedText({ total, pulls }: Chosen["notChecked"]): string {
  const projects = total > pulls ? [count(total - pulls, "project")] : [];
  return [...projects, ...(pulls > 0 ? [count(pulls, "pull request")] : [])].join(" and ");
}

function summaryText({ blocked: { pull, drift }, passed, approved, notChecked }: Chosen): string {
  const blocked = [
    pull > 0 && `${count(pull, "project")} in open pull requests`,
    drift > 0 && `the next change to ${count(drift, "project")} on default branches`,
  ].filter(Boolean);
  const none =
    passed + approved > 0
      ? "It blocks none of the projects that it has checked."
      : "It has checked no project yet.";
  const known = blocked.length > 0 ? `It blocks ${blocked.join(", and ")}.` : none;
  return notChecked.total > 0
    ? `${known} A project that is not checked needs a new plan before it can be applied.`
    : known;
}

function caseTable(cases: Case[], column: string, view: View): Html {
  return table(cases, {
    Project: ({ project, repo, runId }) => {
      const name = project ? projectText(project) : html`<strong>Projects not known yet</strong>`;
      return [runId ? html`<a href="${runHref(view, runId)}">${name}</a>` : name, aside(repo)];
    },
    Where: (one) => [one.origin === "pull" ? pullLink(one) : "Default branch", aside(commitText(one.commit))],
    [column]: (one) => messagesOf(one, view),
    When: ({ checkedAt }) => ago(checkedAt, view.now),
  });
}

function messagesOf({ messages, omitted, runId, isApproved }: Case, view: View): Insertion {
  const lines = messages.map((message) =>
    messages.length > 1 ? html`<p>${message}</p>` : html`<div>${message}</div>`,
  );
  const rest = lines.slice(SHOWN_MESSAGES);
  const log = runId
    ? html`<a href="${runHref(view, runId)}">the run's log</a>`
    : "the run's log, which is no longer kept";
  return [
    lines.slice(0, SHOWN_MESSAGES),
    rest.length > 0 ? html`<details><summary>${rest.length} more</summary>${rest}</details>` : "",
    omitted > 0
      ? aside(html`${count(omitted, "more finding")} of this set, under this rule or others: see ${log}.`)
      : "",
    isApproved ? badge("good", "Approved") : "",
  ];
}

function footnote(switchedOff: number, isFull: boolean, view: View): Html {
  const off = html` Policy checks are off for ${count(switchedOff, "project")}, which ${switchedOff === 1 ? "is" : "are"} not counted. See <code class="whole">--enable-policy-checks</code>, and <code>policy_check</code> in repos.yaml.`;
  const full = ` The report is full: it has only the ${MAX_ORIGINS.toLocaleString("en")} pull requests and branches that changed last.`;
  return html`<p class="footnote">This counts open pull requests, and the default branches that have had a <a href="${href(view, "/drift")}">drift check</a>.${switchedOff > 0 ? off : ""}${isFull ? full : ""}</p>`;
}

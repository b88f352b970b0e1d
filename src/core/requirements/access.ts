import type { Stage } from "../commands/action.ts";
import type { Identity } from "../identity/targets.ts";
import type { LockTarget } from "../projects/project.ts";
import { dirMatcher, globMatcher } from "../text/glob.ts";

const PATH_IN_VALUE = /(?<=^|^\/.*:)\/[^:\n/]+\/[^:\n]+/g;
const PATH_IN_COMMAND = /(?<=^|[\s<=@"'])\/[^\s<>|&;()"'`$]+/g;

export interface CredentialSource {
  from: "value" | "env" | "file" | "command";
  /** The value itself, or the variable, path or command that gives it. */
  text: string;
  /** Overrides the rule for what is masked. */
  secret?: boolean;
}

/** Variables by name. */
export type CredentialSet = Record<string, CredentialSource>;

export type SetsByStage = Record<Stage, string[]>;

export type PoolsByStage = Record<Stage, string>;

export interface ProjectRule {
  dir: string;
  workspace?: string;
  credentials?: SetsByStage;
  pool?: PoolsByStage;
  apply_allowed?: { users: string[]; teams: string[] };
}

/** What one run is granted. It holds no other run's credentials. */
export interface Access {
  credentials: CredentialSet;
  /** The tokens that it may ask for. */
  identities?: Identity[];
  /** The worker's variables that any set draws on. No run inherits them. */
  reservedVariables: string[];
  /** Where the other sets may keep secrets in files. It has no secret itself. */
  reservedSources: (Pick<CredentialSource, "from" | "text"> & { name: string })[];
}

export interface AccessRules {
  sets: Record<string, CredentialSet>;
  /** Of all the sets. */
  identities: Identity[];
  credentials: SetsByStage | undefined;
  pool: PoolsByStage;
  projects: ProjectRule[] | undefined;
}

/** Rules see only a project's path and workspace, because its name is the pull request's to choose. */
export function grantAccess(
  { sets, identities, credentials, projects }: AccessRules,
  target: LockTarget,
  stage: Stage,
): Access {
  const matching = rulesMatching(projects ?? [], target);
  const names = (matching.findLast((rule) => rule.credentials)?.credentials ?? credentials)?.[stage] ?? [];
  const all = names.flatMap((name) => identities.filter(({ set }) => set === name));
  // As with variables, a later set's form for a cloud replaces an earlier one's.
  const granted = all.filter(
    (one) =>
      one.target.kind === "token" || one === all.findLast(({ target }) => target.kind === one.target.kind),
  );
  return { ...accessWith(sets, names), ...(granted.length > 0 && { identities: granted }) };
}

export function accessWith(sets: Record<string, CredentialSet>, names: string[]): Access {
  const all = Object.values(sets).flatMap((set) => Object.values(set));
  const others = Object.entries(sets).flatMap(([name, set]) => (names.includes(name) ? [] : [set]));
  return {
    credentials: Object.assign({}, ...names.map((name) => sets[name])),
    reservedVariables: [...new Set(all.filter(({ from }) => from === "env").map(({ text }) => text))],
    reservedSources: others.flatMap(fileSources),
  };
}

/** What of a set can lead to a file: `from_file`, a variable, and the absolute paths in a value or a command. */
export function fileSources(set: CredentialSet): Access["reservedSources"] {
  return Object.entries(set).flatMap(([name, { from, text, secret }]): Access["reservedSources"] => {
    if (from === "file" || from === "env") return [{ name, from, text }];
    // A key in base64 can start with a slash too, but has no dot, dash or underscore.
    if (from === "value" && (secret || /^[A-Za-z\d/+=]{32,}$/.test(text))) return [];
    const paths = text.match(from === "value" ? PATH_IN_VALUE : PATH_IN_COMMAND) ?? [];
    return paths.map((path) => ({ name, from, text: path }));
  });
}

export function choosePool({ pool, projects }: AccessRules, target: LockTarget, stage: Stage): string {
  return (rulesMatching(projects ?? [], target).findLast((rule) => rule.pool)?.pool ?? pool)[stage];
}

export function rulesMatching<Rule extends ProjectRule>(
  rules: Rule[],
  { dir, workspace }: LockTarget,
): Rule[] {
  return rules.filter(
    (rule) => dirMatcher(rule.dir)(dir) && (!rule.workspace || globMatcher(rule.workspace)(workspace)),
  );
}

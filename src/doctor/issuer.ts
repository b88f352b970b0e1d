import type { IdentityUse } from "../config/repos-yaml/parse.ts";
import { groupBy } from "../core/group-by.ts";
import { subjectClaim } from "../core/identity/claims.ts";
import {
  isPublished,
  type KeyRules,
  keyInUse,
  type PublicKey,
  type SigningKey,
  sameKey,
} from "../core/identity/signing-keys.ts";
import { type Identity, type OidcTarget, TARGETS } from "../core/identity/targets.ts";
import { fetchPublishedKeys } from "../issuer/documents.ts";
import type { HttpClient } from "../system/http-client.ts";
import { type Check, combine, type Finding, probeUrl } from "./check.ts";

const PUBLISH = "Run `landfall issuer export`, and upload both files.";
const ANY_REPOSITORY = "REPOSITORY_ID";
const MAX_AZURE_CREDENTIALS = 20;
const MAX_SUBJECT_BYTES: Partial<Record<OidcTarget["kind"], number>> = { azure: 600, google: 127 };

/** Compares the keys at the issuer's address with those in the store. */
export function checkPublishedKeys(http: HttpClient, rules: KeyRules, keys: SigningKey[]): Promise<Finding> {
  return probeUrl(http, rules.issuer, PUBLISH, async () => {
    const published = await fetchPublishedKeys(http, rules.issuer);
    const isThere = (key: PublicKey): boolean => published.some((one) => sameKey(one, key));
    const inUse = keyInUse(keys, rules, Date.now()) ?? keys.find(isThere);
    const findings: Finding[] = [
      inUse && isThere(inUse)
        ? { status: "ok", detail: `${rules.issuer} has the key in use, ${inUse.kid}.` }
        : {
            status: "failed",
            detail: `${rules.issuer} lacks the key that Landfall signs with.`,
            fix: PUBLISH,
          },
    ];
    for (const key of keys.filter((one) => one !== inUse && inUse && !isThere(one)))
      findings.push(
        isPublished(key, rules) && key.createdAt > (inUse?.createdAt ?? 0)
          ? {
              status: "failed",
              detail: `The key ${key.kid} is about to take over, and is gone.`,
              fix: PUBLISH,
            }
          : { status: "warning", detail: `The key ${key.kid} is not published.`, fix: PUBLISH },
      );
    for (const { kid } of published.filter((one) => !keys.some((key) => sameKey(one, key))))
      findings.push({
        status: "warning",
        detail: `Clouds still trust the key ${kid}, which Landfall has retired or never had.`,
        fix: PUBLISH,
      });
    return combine(findings);
  });
}

/** What each application, role or provider must trust. */
export function trustEntries(issuer: string, uses: IdentityUse[]): Check[] {
  const byTarget = groupBy(uses, ({ identity }) => `${describeTarget(identity)} ${identity.audience}`);
  return [...byTarget.values()].flatMap((group): Check[] => {
    const identity = group[0]?.identity;
    if (!identity) return [];
    const { kind } = identity.target;
    const subjects = [
      ...new Set(group.map((use) => subjectClaim(use.repoId ?? ANY_REPOSITORY, use.identity.set, use.phase))),
    ];
    const limit = MAX_SUBJECT_BYTES[kind] ?? Infinity;
    const problems = [
      subjects.some(({ length }) => length > limit) &&
        `${TARGETS[kind].name} takes no subject of over ${limit} bytes. Shorten the set's name.`,
      kind === "azure" &&
        subjects.length > MAX_AZURE_CREDENTIALS &&
        `One application takes ${MAX_AZURE_CREDENTIALS} federated credentials. Share the repositories among several.`,
    ].filter((problem) => problem !== false);
    const lines = [
      `${describeTarget(identity)} must trust`,
      `issuer   ${issuer}`,
      `audience ${identity.audience}`,
      ...subjects.map((subject) => `subject  ${subject}`),
      ...(group.some(({ repoId }) => repoId === null)
        ? [`${ANY_REPOSITORY} stands for each repository that a pattern matches. --repo fills one in.`]
        : []),
    ];
    const status = problems.length > 0 ? "warning" : "ok";
    const fix = problems.length > 0 && { fix: problems.join(" ") };
    return [{ name: `Trust in ${TARGETS[kind].name}`, status, detail: lines.join("\n"), ...fix }];
  });
}

function describeTarget({ target, set }: Identity): string {
  if (target.kind === "azure") return `The application or managed identity ${target.clientId}`;
  if (target.kind === "aws") return `The role ${target.roleArn}`;
  if (target.kind === "google") return `The provider ${target.provider}`;
  return `${target.kind === "vault" ? "Vault's role" : "The service"} for the set ${set}`;
}

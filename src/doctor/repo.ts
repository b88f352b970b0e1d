import type { Settings } from "../config/settings/settings.ts";
import { isAllowlisted } from "../core/requirements/allowlist.ts";
import type { Forge, RepoSetup } from "../forges/forge.ts";
import type { HttpClient } from "../system/http-client.ts";
import { type Check, check, combine, type Finding } from "./check.ts";
import { checkClone } from "./clone.ts";
import { findRepo } from "./find-repo.ts";
import { checkWebhooks } from "./webhook.ts";

export interface RepoContext {
  forges: Forge[];
  settings: Pick<Settings, "repoAllowlist" | "atlantisUrl" | "allowUnsignedWebhooks">;
  http: HttpClient;
  /** The PATH on which git is found. */
  path: string | undefined;
}

const FORGE_FIX = "Check that the forge is up and the token is current, and run this again.";

/** Checks one repository, from its name to its clone. `id` is set if it was found. */
export async function checkRepo(
  { forges, settings, http, path }: RepoContext,
  typed: string,
): Promise<{ id?: string; checks: Check[] }> {
  const name = "Repository";
  if (forges.length === 0) {
    const fix = "Run it with the server's settings, and without --worker.";
    return { checks: [{ name, status: "failed", detail: "--repo needs a forge, and none is set up.", fix }] };
  }
  const found = await findRepo(forges, typed);
  if ("status" in found) return { checks: [{ name, ...found }] };
  const { forge, repo } = found;
  const expected = { serverUrl: settings.atlantisUrl, allowUnsigned: settings.allowUnsignedWebhooks };
  const checks = await Promise.all([
    check(name, () => `Found ${repo.id} on ${forge.name}`),
    check("Repository allowlist", () => checkAllowlist(settings.repoAllowlist ?? [], repo.id)),
    check("Repository permissions", async () =>
      checkRepoPermissions(await forge.setup.permissions(found), forge.botUser),
    ),
    check("Repository webhook", async () => checkWebhooks(await forge.setup.webhooks(found), expected)),
    check("Repository clone", () => checkClone(http, path, found)),
  ]);
  const withFix = (one: Check): Check =>
    one.status === "failed" ? { ...one, fix: one.fix ?? FORGE_FIX } : one;
  return { id: repo.id, checks: checks.map(withFix) };
}

function checkAllowlist(rules: string[], id: string): string | Finding {
  if (isAllowlisted(rules, id)) return `${id} is in --repo-allowlist`;
  const exclusion = rules.find((rule) => rule.startsWith("!") && isAllowlisted([rule.slice(1)], id));
  return {
    status: "failed",
    detail: exclusion
      ? `The rule ${exclusion} of --repo-allowlist excludes ${id}.`
      : `${id} is not in --repo-allowlist.`,
    fix: exclusion ? "Remove or narrow that rule." : `Add ${id} to it.`,
  };
}

function checkRepoPermissions(
  { missing, unknown }: Awaited<ReturnType<RepoSetup["permissions"]>>,
  botUser: string,
): Finding {
  const findings = missing.map(
    ({ name, effect, isRequired }): Finding => ({
      status: isRequired ? "failed" : "warning",
      detail: `The token lacks "${name}". ${effect}`,
      fix: `Grant what is lacking to ${botUser} or its token.`,
    }),
  );
  if (unknown) findings.push({ status: "warning", detail: unknown });
  return findings.length > 0
    ? combine(findings)
    : { status: "ok", detail: "The token has all that it needs" };
}

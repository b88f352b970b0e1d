import { isAbsolute } from "node:path";
import type { z } from "zod";
import { shellHint } from "../../core/text/extra-args.ts";
import { didYouMean } from "../../core/text/spelling.ts";
import { HOOK_KEYS, type reposFileSchema } from "./schema.ts";

type File = z.output<typeof reposFileSchema>;
type Warning = [path: PropertyKey[], message: string];

/** What a valid repos.yaml holds that will not do what its author is likely to expect. */
export function warningsOf(file: File): Warning[] {
  return [
    ...idsWithAddress(file),
    ...unknownHookKeys(file),
    ...unusablePolicyPaths(file),
    ...shellArguments(file),
  ];
}

function idsWithAddress({ repos }: File): Warning[] {
  const problem = "has a scheme or a port, so it matches no repository. An id is host/owner/name.";
  return repos.flatMap(({ id }, index): Warning[] =>
    /^[^/]+:\d*\//.test(id.text) ? [[["repos", index, "id"], problem]] : [],
  );
}

function unknownHookKeys({ repos }: File): Warning[] {
  const known = Object.keys(HOOK_KEYS);
  return repos.flatMap((entry, entryIndex) =>
    (["pre_workflow_hooks", "post_workflow_hooks"] as const).flatMap((list) =>
      (entry[list] ?? []).flatMap((hook, index) =>
        Object.keys(hook)
          .filter((key) => !known.includes(key))
          .map(
            (key): Warning => [
              ["repos", entryIndex, list, index, key],
              `is not a key of a hook, and has no effect.${didYouMean(key.toLowerCase(), known)}`,
            ],
          ),
      ),
    ),
  );
}

function unusablePolicyPaths({ repos, policies }: File): Warning[] {
  const mayBeCustom = repos.some(
    (entry) => entry.custom_policy_check || entry.allowed_overrides?.includes("custom_policy_check"),
  );
  return policies.sets.flatMap(({ path }, index): Warning[] => {
    if (isAbsolute(path) || (path === "" && mayBeCustom)) return [];
    const problem = path === "" ? "is missing" : "is relative";
    return [
      [
        ["policies", "policy_sets", index, "path"],
        `${problem}, so the set is broken in every plan that Conftest checks. Give an absolute path on the workers.`,
      ],
    ];
  });
}

function shellArguments({ workflows }: File): Warning[] {
  return Object.entries(workflows).flatMap(([name, workflow]) =>
    Object.entries(workflow).flatMap(([stage, steps]) =>
      steps.flatMap((step, index) => {
        const args = "extraArgs" in step && step.type !== "policy_check" ? step.extraArgs : [];
        const path = ["workflows", name, stage, "steps", index, step.type, "extra_args"];
        const hints = new Set(args.flatMap((arg) => shellHint(arg) ?? []));
        return [...hints].map((hint): Warning => [path, `has an item that ${hint}`]);
      }),
    ),
  );
}

import { z } from "zod";
import type { PullRef } from "../../core/pull.ts";
import { pullPath, repoPath } from "../github-compatible.ts";
import type { Client } from "./client.ts";

export const signatureSchema = z.object({ verification: z.object({ verified: z.boolean() }).nullish() });

type Signature = z.output<typeof signatureSchema>;

const commitsSchema = z.object({ commit: signatureSchema }).array();

/**
 * Where commits must be signed, Gitea merges only if it would sign the merge. A setting that the API does not show says
 * when it would, so this asks what the default asks of the commits. What it asks of the person who merges is left out.
 */
export async function unmetSigning(
  api: Client,
  ref: PullRef,
  baseBranch: string,
  baseTip: Signature,
): Promise<string[]> {
  // With no such key, older versions answer with no text.
  const keys = await Promise.all(
    ["gpg", "pub"].map((kind) => api.find(`${repoPath(ref.repo)}/signing-key.${kind}`, z.string())),
  );
  const commits = await api.list(`${pullPath(ref)}/commits`, commitsSchema);
  const faults = [
    !keys.some(Boolean) && "Gitea has no key to sign the merge",
    !commits.every(({ commit }) => commit.verification?.verified) && "one of its own is not",
    !baseTip.verification?.verified && `the last one on ${baseBranch} is not`,
  ];
  return faults.filter(Boolean).map((fault) => `commits must be signed, and ${fault}`);
}

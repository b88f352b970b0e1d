import type { RepoName } from "../fields.ts";
import type { StatusUpdate } from "../forge.ts";
import { createStatus } from "../github-compatible.ts";
import type { Client } from "./client.ts";

const MAX_DESCRIPTION = 140;
const FOUR_BYTE_CHARACTERS = /[\u{10000}-\u{10ffff}]/gu;

export function postStatus(client: Client, repo: RepoName, status: StatusUpdate): Promise<void> {
  return createStatus(client, repo, fitStatus(status));
}

/** GitHub refuses four-byte characters, such as emoji, in both texts. */
function fitStatus(status: StatusUpdate): StatusUpdate {
  const plain = status.description.replace(FOUR_BYTE_CHARACTERS, "?");
  return {
    ...status,
    name: status.name.replace(FOUR_BYTE_CHARACTERS, encodeURIComponent),
    description: plain.length > MAX_DESCRIPTION ? `${plain.slice(0, MAX_DESCRIPTION - 1)}…` : plain,
  };
}

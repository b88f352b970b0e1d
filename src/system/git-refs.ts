import type { HttpClient } from "./http-client.ts";

const TIMEOUT_MS = 30_000;
const CONTENT_TYPE = "application/x-git-upload-pack-advertisement";

/**
 * The full names of a repository's branches and tags. Servers have no git, so this makes the one request of
 * `git ls-remote` that gitprotocol-http(5) describes.
 */
export async function listRemoteRefs(
  http: Pick<HttpClient, "request">,
  url: string,
  authorization: string,
): Promise<Set<string>> {
  const { statusCode, headers, body } = await http.request(`${url}/info/refs?service=git-upload-pack`, {
    // Some forges answer so only to git.
    headers: { authorization, "user-agent": "git/landfall" },
    signal: AbortSignal.timeout(TIMEOUT_MS),
  });
  const text = await body.text();
  // A proxy's sign-in page, or a list that was cut short, must not pass for a repository that lacks a branch.
  if (
    statusCode !== 200 ||
    !String(headers["content-type"]).startsWith(CONTENT_TYPE) ||
    !/0000\n?$/.test(text)
  )
    throw new Error(`${url} answered ${statusCode}, without a list of its refs`);
  return new Set(text.match(/(?<=[0-9a-f]{40} )refs\/(heads|tags)\/[^\n\0]+/g));
}

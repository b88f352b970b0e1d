import type { Job } from "../core/jobs.ts";
import type { Commands } from "./commands.ts";
import type { Site } from "./site.ts";
import type { Transcript } from "./transcript.ts";

/** What one plan or apply has to itself. */
export interface Attempt {
  site: Site;
  job: Job;
  signal: AbortSignal;
  /** Where to check out. It follows from the pull request and the project, so a plan and its apply agree. */
  root: string;
  environment: Record<string, string>;
  /** The secrets among `environment`. Those of a plan must still be masked at its apply. */
  injectedSecrets: string[];
  commands: Commands;
  transcript: Transcript;
}

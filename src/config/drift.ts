import { CronExpressionParser } from "cron-parser";
import { z } from "zod";
import { errorMessage } from "../core/user-error.ts";
import { section } from "./yaml-file.ts";

/** Lifts the schedule of an earlier entry. */
export const NEVER = "never";

/** The parser is the one that BullMQ uses, which pads a short expression and draws H anew each time. */
function cronProblem(cron: string): string | null {
  if (!/^@\w+$/.test(cron) && ![5, 6].includes(cron.split(/\s+/).length)) return "it needs five fields";
  if (/\bH\b/.test(cron)) return "H is not supported";
  try {
    CronExpressionParser.parse(cron, { tz: "UTC" }).next();
    return null;
  } catch (error) {
    return errorMessage(error);
  }
}

function isTimezone(timeZone: string): boolean {
  try {
    new Intl.DateTimeFormat("en", { timeZone });
    return true;
  } catch {
    return false;
  }
}

export const driftSchema = section({
  schedule: z
    .string()
    .trim()
    .superRefine((cron, context) => {
      const problem = cron === NEVER ? null : cronProblem(cron);
      if (problem) context.addIssue(`is not a cron expression such as "0 6 * * *": ${problem}.`);
    }),
  timezone: z.string().trim().refine(isTimezone, "must be a time zone, such as Europe/Oslo.").default("UTC"),
}).optional();

import { z } from "zod";
import { section, yesOrNo } from "./yaml-file.ts";

const text = z.string().optional();

export const metricsSchema = section({
  prometheus: section({
    endpoint: z.string().regex(/^\/[\w./~-]+$/, "must be a path, such as /metrics."),
  }).optional(),
  statsd: section({ host: text, port: text }).optional(),
}).optional();

/** Has no effect, because plans are kept in Redis. */
export const externalStoresSchema = section({
  plan_store: section({
    type: text,
    s3: section({
      bucket: text,
      region: text,
      prefix: text,
      endpoint: text,
      force_path_style: yesOrNo.optional(),
      profile: text,
    }).optional(),
  }).optional(),
}).optional();

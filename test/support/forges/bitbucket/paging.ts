import { z } from "zod";
import { validated } from "./errors.ts";

const pageQuery = z.object({
  start: z.coerce.number().int().min(0).default(0),
  limit: z.coerce.number().int().min(1).default(25),
});

/** Administrators set the cap. A low one makes a client that ignores `nextPageStart` miss things. */
export function page(all: object[], query: unknown, cap = 2): object {
  const { start, limit: asked } = validated(pageQuery, query);
  const limit = Math.min(asked, cap);
  const values = all.slice(start, start + limit);
  const isLastPage = start + limit >= all.length;
  const nextPageStart = isLastPage ? undefined : start + limit;
  return { size: values.length, limit, isLastPage, values, start, nextPageStart };
}

import type { z } from "zod";
import type { Api } from "../api.ts";
import { header } from "../signature.ts";

export interface Rest {
  api: Api;
  pageSize: number;
}

/**
 * Several lists have no Link header, and a short page is not the last: the server may cap its size, or take other
 * people's unsent reviews out of it. So this reads on to an empty page that lies beyond the total.
 */
export async function list<T>({ api, pageSize }: Rest, listPath: string, page: z.ZodType<T[]>): Promise<T[]> {
  let number = 1;
  const pagePath = (): string => `${listPath}?limit=${pageSize}&page=${number}`;
  const pages = await api.pages(pagePath(), page, ({ data, headers }) => {
    if (data.length === 0 && number * pageSize >= Number(header(headers, "x-total-count") ?? 0)) return null;
    number += 1;
    return pagePath();
  });
  return pages.flat();
}

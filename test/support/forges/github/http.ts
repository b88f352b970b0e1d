// GitHub's errors and paging.
import type { ErrorRequestHandler, Request, Response } from "express";

// GitHub's is 100. A low one makes a client that ignores the Link header miss things.
export const maxPageSize = 3;

export class Refusal extends Error {
  readonly status: number;
  readonly errors: object[] | undefined;

  constructor(status: number, message: string, errors?: object[]) {
    super(message);
    this.status = status;
    this.errors = errors;
  }
}

export const notFound = () => new Refusal(404, "Not Found");

export const invalid = (field: string, message: string) =>
  new Refusal(422, "Validation Failed", [{ code: "custom", field, message }]);

export function found<T>(thing: T | undefined): T {
  if (!thing) throw notFound();
  return thing;
}

export const sendError: ErrorRequestHandler = (
  { status = 500, message, errors },
  _request,
  response,
  _next,
) => {
  response.status(status).json({ message, errors, status: String(status) });
};

export function page<T>(all: T[], request: Request, response: Response): T[] {
  const size = Math.min(Number(request.query.per_page ?? 30), maxPageSize);
  const number = Number(request.query.page ?? 1);
  if (number * size < all.length) {
    const next = new URL(request.originalUrl, `${request.protocol}://${request.get("host")}`);
    next.searchParams.set("page", String(number + 1));
    response.links({ next: next.href });
  }
  return all.slice((number - 1) * size, number * size);
}

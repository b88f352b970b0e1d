import type { ErrorRequestHandler } from "express";
import type { ZodType } from "zod";

/** A refusal, in the form in which Bitbucket reports it. */
export class Refusal extends Error {
  readonly status: number;
  readonly #details: object;

  /** `exception` is the Java class below com.atlassian.bitbucket, where Bitbucket names one. */
  constructor(status: number, message: string, exception?: string, details: object = {}) {
    super(message);
    this.status = status;
    this.#details = { exceptionName: exception ? `com.atlassian.bitbucket.${exception}` : null, ...details };
  }

  get body(): object {
    return { errors: [{ context: null, message: this.message, ...this.#details }] };
  }
}

export function notPermitted(): Refusal {
  return new Refusal(401, "You are not permitted to access this resource", "AuthorisationException");
}

export function validated<T>(schema: ZodType<T>, input: unknown): T {
  const result = schema.safeParse(input);
  if (result.success) return result.data;
  const [issue] = result.error.issues;
  const context = issue?.path.join(".") || null;
  throw new Refusal(400, `${context ?? "body"}: ${issue?.message}`, undefined, { context });
}

export const sendError: ErrorRequestHandler = (error, _request, response, _next) => {
  // Express's body parser puts a status on its errors. Anything else is a fault in the stand-in.
  const refusal = error instanceof Refusal ? error : new Refusal(error.status ?? 500, String(error));
  response.status(refusal.status).json(refusal.body);
};

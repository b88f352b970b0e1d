import { UserError } from "../core/user-error.ts";

export interface Account {
  user: string;
  token: string;
  /** Undefined only if the operator chose to accept unsigned webhooks. */
  webhookSecret: string | undefined;
}

/** Checks the three settings that start with `--<prefix>`. Null if none of them is set. */
export function checkAccount(
  prefix: string,
  given: Partial<Account>,
  allowUnsigned: boolean,
): Account | null {
  const { user, token, webhookSecret } = given;
  if (!user && !token && !webhookSecret) return null;
  if (!user) throw new UserError(`--${prefix}-user is not set. Name the account that Landfall comments as.`);
  if (!token) throw new UserError(`--${prefix}-token is not set. Give it an access token of ${user}.`);
  if (/[^\x21-\x7e]/.test(token)) {
    throw new UserError(`--${prefix}-token holds a space or an unusual character. Copy the token again.`);
  }
  if (!webhookSecret && !allowUnsigned) {
    throw new UserError(
      `--${prefix}-webhook-secret is not set. Give it the secret of the webhook, or pass --allow-unsigned-webhooks.`,
    );
  }
  return { user, token, webhookSecret };
}

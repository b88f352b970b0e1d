import type { Variables } from "../variables.ts";

/** What trusts a run's token. */
export type OidcTarget =
  | { kind: "azure"; clientId: string; tenantId: string; subscriptionId?: string }
  | { kind: "aws"; roleArn: string }
  | { kind: "google"; provider: string; serviceAccount?: string }
  | { kind: "vault" }
  | { kind: "token"; variable?: string; fileVariable?: string };

/** One token that a credential set gives. */
export interface Identity {
  set: string;
  target: OidcTarget;
  audience: string;
  lifetimeSeconds: number;
}

/** Google takes none that lasts longer. */
export const MAX_LIFETIME_SECONDS = 24 * 60 * 60;

/** The ways in which a run's programs can get one identity's token. Each is set up only if it is asked for. */
export interface TokenSources {
  runId: string;
  /** The first token. */
  token: string;
  /** The path of a file that always has a current one. */
  tokenFile(): string;
  /** Writes a file, and returns its path. */
  file(text: string): string;
  /** An HTTP service that gives a current one to whoever has the secret. */
  service(): Promise<{ url: string; secret: string }>;
}

interface TargetRules {
  name: string;
  /** Variables that would win over the token, or send it elsewhere. A run inherits none, and no set may give one. */
  conflicts: RegExp | null;
  /** Further ones that a run does not inherit. A set may give one, as for a backend in another account. */
  notInherited: RegExp | null;
  /** The settings of its backend that would win as well, if `TF_CLI_ARGS` gave one. */
  backendSecrets: RegExp | null;
  /** What a program prints when the token is refused. */
  refusal: RegExp | null;
}

export const TARGETS: Record<OidcTarget["kind"], TargetRules> = {
  azure: {
    name: "Azure",
    conflicts:
      /^(ARM_(CLIENT_(ID|SECRET|CERTIFICATE)|OIDC_|USE_(OIDC|AKS)|ADO_)|AZURESUBSCRIPTION_SERVICE_CONNECTION_ID$)/,
    notInherited:
      /^(ARM_(ACCESS_KEY|SAS_TOKEN|TENANT_ID_FILE_PATH)|AZURE_(CLIENT_(ID|SECRET|CERTIFICATE_PATH)|FEDERATED_TOKEN_FILE))$/,
    backendSecrets: /backend-config\W+(client_secret|client_certificate|oidc_token|access_key|sas_token)/,
    refusal: /AADSTS(70021\d?|70025|70002[47]|50166)\b/,
  },
  aws: {
    name: "AWS",
    conflicts: /^AWS_(ACCESS_KEY(_ID)?|SECRET_(ACCESS_)?KEY|SESSION_TOKEN|ROLE_ARN|WEB_IDENTITY_TOKEN_FILE)$/,
    notInherited: /^AWS_(DEFAULT_)?PROFILE$/,
    backendSecrets: /backend-config\W+(secret_key|profile)\b/,
    refusal:
      /AssumeRoleWithWebIdentity.{0,300}(AccessDenied|InvalidIdentityToken|ExpiredToken|IDPRejectedClaim)/,
  },
  google: {
    name: "Google",
    conflicts:
      /^(GOOGLE_((APPLICATION_)?CREDENTIALS|CLOUD_KEYFILE_JSON|OAUTH_ACCESS_TOKEN)|GCLOUD_KEYFILE_JSON)$/,
    notInherited: /^GOOGLE_(BACKEND_CREDENTIALS|(BACKEND_)?IMPERSONATE_SERVICE_ACCOUNT)$/,
    backendSecrets: /backend-config\W+(credentials|access_token)\b/,
    refusal:
      /(oauth2\/google|credentials): status code 4\d\d.{0,200}(invalid_(grant|target)|unauthorized_client|getAccessToken)/,
  },
  vault: {
    name: "Vault",
    conflicts: /^(VAULT_TOKEN|TERRAFORM_VAULT_AUTH_JWT)$/,
    notInherited: null,
    backendSecrets: null,
    refusal: /error validating (token|claims)/,
  },
  token: { name: "Token", conflicts: null, notInherited: null, backendSecrets: null, refusal: null },
};

/** The variables by which Terraform's providers and backends use the token. */
export async function variablesFor(target: OidcTarget, sources: TokenSources): Promise<Variables> {
  switch (target.kind) {
    case "azure": {
      // These read a token or its file only once, and ask a service each time.
      const { url, secret } = await sources.service();
      return {
        ARM_USE_OIDC: "true",
        ARM_USE_AZUREAD: "true",
        // Some providers would fall back on these if the token is refused.
        ARM_USE_MSI: "false",
        ARM_USE_CLI: "false",
        ARM_CLIENT_ID: target.clientId,
        ARM_TENANT_ID: target.tenantId,
        ...(target.subscriptionId && { ARM_SUBSCRIPTION_ID: target.subscriptionId }),
        ARM_OIDC_REQUEST_URL: url,
        ARM_OIDC_REQUEST_TOKEN: secret,
      };
    }
    case "aws":
      return {
        AWS_ROLE_ARN: target.roleArn,
        AWS_ROLE_SESSION_NAME: `landfall-${sources.runId}`.slice(0, 64),
        AWS_WEB_IDENTITY_TOKEN_FILE: sources.tokenFile(),
      };
    case "google":
      return { GOOGLE_APPLICATION_CREDENTIALS: sources.file(externalAccount(target, sources.tokenFile())) };
    case "vault":
      return { TERRAFORM_VAULT_AUTH_JWT: sources.token };
    case "token":
      return {
        ...(target.variable && { [target.variable]: sources.token }),
        ...(target.fileVariable && { [target.fileVariable]: sources.tokenFile() }),
      };
  }
}

function externalAccount(
  { provider, serviceAccount }: OidcTarget & { kind: "google" },
  file: string,
): string {
  return JSON.stringify({
    type: "external_account",
    audience: `//iam.googleapis.com/${provider}`,
    subject_token_type: "urn:ietf:params:oauth:token-type:jwt",
    token_url: "https://sts.googleapis.com/v1/token",
    credential_source: { file },
    service_account_impersonation_url:
      serviceAccount &&
      `https://iamcredentials.googleapis.com/v1/projects/-/serviceAccounts/${serviceAccount}:generateAccessToken`,
  });
}

/** The first of these variables that must not be given along with the target's token. */
export function conflictWith(target: OidcTarget, names: string[]): string | undefined {
  const own = target.kind === "token" ? [target.variable, target.fileVariable] : [];
  return names.find((name) => own.includes(name) || TARGETS[target.kind].conflicts?.test(name));
}

export function isInheritedBeside(target: OidcTarget, name: string): boolean {
  return !conflictWith(target, [name]) && !TARGETS[target.kind].notInherited?.test(name);
}

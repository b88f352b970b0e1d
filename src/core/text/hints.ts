import { type Message, plainText, say } from "./message.ts";

export interface Diagnosis {
  cause: string;
  advice: Message;
}

/** The first that matches wins, so a precise cause comes before a vague one that it also prints. */
const DIAGNOSES = [
  {
    cause: "unknown-ca",
    pattern:
      /signed by unknown authority|unable to get (local )?issuer certificate|unable to verify the first certificate|self.signed certificate|CERTIFICATE_VERIFY_FAILED|server certificate verification failed/i,
    advice: say`A certificate comes from an authority that is not trusted. Put its root and subordinate CA in a file, and pass that as ${"--ca-bundle"} to the server and every worker.`,
  },
  {
    cause: "proxy-refused",
    pattern:
      /Proxy Authentication Required|proxyconnect tcp|CONNECT tunnel failed|from proxy after CONNECT|Proxy response \(\d+\)|Tunnel connection failed|proxy rejected connection|Socks5 Authentication failed|(ECONNREFUSED|ENOTFOUND) \S+ \(through |"https:[^"]{0,2000}": Forbidden/i,
    advice: say`The proxy refused the connection. Check the address and credentials in ${"HTTPS_PROXY"} and that the proxy allows this host, or add the host to ${"NO_PROXY"} if it is internal.`,
  },
  {
    cause: "wrong-azure-secret",
    pattern: /AADSTS70002(15|22)/,
    advice: say`Azure rejected the client secret as wrong or expired. Set ${"ARM_CLIENT_SECRET"} to the value of a current secret, not to its id.`,
  },
  {
    cause: "no-azure-credential",
    pattern:
      /exec: "az": executable file not found|\baz: (command )?not found|no Authorizer could be configured/i,
    advice: say`No Azure credential was found, and ${"az"} is missing or turned off. Set ${"ARM_TENANT_ID"}, ${"ARM_CLIENT_ID"} and ${"ARM_CLIENT_SECRET"}, or install the Azure CLI on the worker.`,
  },
  {
    cause: "azure-storage-role",
    pattern: /AuthorizationPermissionMismatch|not authorized to perform this operation using this permission/,
    advice: say`The principal may not use the state's storage. Give it the role Storage Blob Data Contributor on the account or container; Owner and Contributor do not include it.`,
  },
  {
    cause: "no-git-login",
    pattern: /fatal: could not read Username for/,
    advice: say`git has no login for a module's repository. If it is on the forge, start the server with ${"--write-git-creds"}.`,
  },
  {
    cause: "unreachable",
    pattern:
      /dial tcp.{0,200}(no such host|i\/o timeout|connection refused|network is unreachable|server misbehaving)|Could not resolve host|Connect Timeout Error|\b(ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ETIMEDOUT|ENETUNREACH|EHOSTUNREACH)\b/,
    advice: say`A host could not be reached. If it is on the internet, set ${"HTTPS_PROXY"}; if it is internal, check its name and that ${"NO_PROXY"} lists it.`,
  },
  {
    cause: "sandbox-denied",
    pattern: /Landfall's sandbox denied access to /,
    advice: say`The sandbox denied access to a path. The end of the output names it, and says what to do.`,
  },
  {
    cause: "state-locked",
    // Terraform reports any failure to lock with the first words.
    pattern: /Error acquiring the state lock.{0,2000}Lock Info:/,
    advice: say`Terraform's own state lock is held. Wait for the run that holds it; if none does, free it with ${"terraform force-unlock"} and the ID above.`,
  },
] as const satisfies (Diagnosis & { pattern: RegExp })[];

/** Output as one line, because Terraform wraps its errors and draws a bar beside them. */
export function unwrapped(output: string): string {
  return output.replace(/[\s│]+/g, " ");
}

/** Names a known cause in the output of a failure. Comments, the log and `doctor` all use it. */
export function diagnose(output: string): Diagnosis | null {
  const line = unwrapped(output);
  return DIAGNOSES.find(({ pattern }) => pattern.test(line)) ?? null;
}

/** For a failure whose cause is known without reading any output. */
export function diagnosisOf(cause: (typeof DIAGNOSES)[number]["cause"]): Diagnosis | null {
  return DIAGNOSES.find((diagnosis) => diagnosis.cause === cause) ?? null;
}

/** The fields that a log line about a failure carries. */
export function withHint(reason: string): { reason: string; hint?: string } {
  const diagnosis = diagnose(reason);
  return diagnosis ? { reason, hint: plainText(diagnosis.advice) } : { reason };
}

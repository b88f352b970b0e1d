import { existsSync, readFileSync } from "node:fs";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { UserError } from "../core/user-error.ts";
import { type CertificateFile, commonName, expiredOn, readCertificates } from "./certificates.ts";

/** Where Debian, Alpine, Red Hat, SUSE and macOS keep their roots. */
const SYSTEM_BUNDLES = [
  "/etc/ssl/certs/ca-certificates.crt",
  "/etc/pki/tls/certs/ca-bundle.crt",
  "/etc/ssl/ca-bundle.pem",
  "/etc/ssl/cert.pem",
];

/** Go, Node, git, Python and curl each read their own. All but Node's replace the system's roots. */
const CA_VARIABLES = [
  "SSL_CERT_FILE",
  "NODE_EXTRA_CA_CERTS",
  "GIT_SSL_CAINFO",
  "GIT_PROXY_SSL_CAINFO",
  "REQUESTS_CA_BUNDLE",
  "CURL_CA_BUNDLE",
  "AWS_CA_BUNDLE",
];

/** The system's roots and the operator's own, as one set for Landfall and every child. */
export class Trust {
  /** The names of the operator's own certificates. */
  readonly added: string[];
  readonly warnings: string[];
  /** All of them. */
  readonly pem: string;
  #context: SecureContext | undefined;

  constructor(caBundle: string | undefined, env: Record<string, string | undefined>) {
    const systemBundle = SYSTEM_BUNDLES.find((path) => existsSync(path));
    const own = caBundle === undefined ? [] : readOwnBundle(caBundle);
    const named = new Set(CA_VARIABLES.flatMap((name) => env[name] || []));
    const files = [...own, ...[...named].filter((path) => path !== systemBundle).flatMap(readCertificates)];
    const certificates = new Map(
      files.flatMap((file) => file.certificates).map((one) => [one.toString(), one]),
    );

    this.added = [...certificates.values()].map(({ subject }) => commonName(subject));
    this.warnings = files.flatMap((file) => [...file.faults, ...expiries(file)]);
    const system = systemBundle ? readFileSync(systemBundle, "latin1") : rootCertificates.join("\n");
    this.pem = [system, ...certificates.keys()].join("\n");
  }

  /** Made once, since parsing every root costs more than a handshake. */
  get secureContext(): SecureContext {
    // Go and curl accept a subordinate CA without its root, so Landfall must too.
    const options = { ca: [this.pem, ...rootCertificates], allowPartialTrustChain: true };
    this.#context ??= createSecureContext(options);
    return this.#context;
  }

  /** What makes a child trust `pem`, once that has been written to `file`. */
  variablesFor(file: string): Record<string, string> {
    return Object.fromEntries(CA_VARIABLES.map((name) => [name, file]));
  }
}

/** A folder may hold other files too, but a bundle that is damaged or gives nothing stops start-up. */
function readOwnBundle(path: string): CertificateFile[] {
  const files = readCertificates(path);
  const isEmpty = files.every(({ certificates }) => certificates.length === 0);
  const faults = files.filter((file) => isEmpty || file.path === path).flatMap((file) => file.faults);
  if (!isEmpty && faults.length === 0) return files;
  throw new UserError(`--ca-bundle: ${faults[0] ?? `${path} is an empty folder.`}`);
}

function expiries({ path, certificates }: CertificateFile): string[] {
  return certificates.flatMap((certificate) => {
    const day = expiredOn(certificate);
    return day ? [`"${commonName(certificate.subject)}" in ${path} expired on ${day}.`] : [];
  });
}

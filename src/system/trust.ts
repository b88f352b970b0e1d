import { X509Certificate } from "node:crypto";
import { existsSync, readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { createSecureContext, rootCertificates, type SecureContext } from "node:tls";
import { errorMessage, UserError } from "../core/user-error.ts";
import { tryOrNull } from "./files.ts";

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

const PEM_BLOCK = /-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----([^-]*)(?:-----END)?/g;

interface CertificateFile {
  path: string;
  certificates: X509Certificate[];
  /** One line for each thing in it that could not be read. */
  problems: string[];
}

/** The system's roots and the operator's own, as one set for Landfall and its child processes. */
export class Trust {
  /** The names of the operator's own certificates. */
  readonly added: string[];
  readonly warnings: string[];
  /** Every trusted certificate. */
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
    this.warnings = files.flatMap((file) => [...file.problems, ...expiries(file)]);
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

  /** The variables that make a child process trust `pem`, once that has been written to `file`. */
  variablesFor(file: string): Record<string, string> {
    return Object.fromEntries(CA_VARIABLES.map((name) => [name, file]));
  }
}

/** A folder may hold other files too, but a bundle that is damaged or gives nothing stops start-up. */
function readOwnBundle(path: string): CertificateFile[] {
  const files = readCertificates(path);
  const isEmpty = files.every(({ certificates }) => certificates.length === 0);
  const problems = files.filter((file) => isEmpty || file.path === path).flatMap((file) => file.problems);
  if (!isEmpty && problems.length === 0) return files;
  throw new UserError(`--ca-bundle: ${problems[0] ?? `${path} is an empty folder.`}`);
}

function expiries({ path, certificates }: CertificateFile): string[] {
  return certificates.flatMap((certificate) => {
    const day = expiredOn(certificate);
    return day ? [`"${commonName(certificate.subject)}" in ${path} expired on ${day}.`] : [];
  });
}

/** Reads a file, or every file of a folder: PEM as any editor saves it, or DER. */
function readCertificates(path: string): CertificateFile[] {
  try {
    if (!statSync(path).isDirectory()) return [parseCertificates(path, readFileSync(path))];
    // Kubernetes keeps a second copy of a mounted Secret under names that start with dots.
    const names = readdirSync(path).filter((name) => !name.startsWith("."));
    const files = names.sort().map((name) => join(path, name));
    return files
      .filter((file) => !statSync(file, { throwIfNoEntry: false })?.isDirectory())
      .flatMap(readCertificates);
  } catch (error) {
    return [{ path, certificates: [], problems: [`${path} cannot be read (${errorMessage(error)}).`] }];
  }
}

function parseCertificates(path: string, content: Buffer): CertificateFile {
  // Dropping NULs turns UTF-16 into the ASCII that PEM is.
  const text = content.toString("latin1").replaceAll("\0", "");
  const blocks = [...text.matchAll(PEM_BLOCK)].map(([, body = ""]) =>
    toCertificate(Buffer.from(body, "base64")),
  );
  if (blocks.length > 0) {
    const problems = blocks.flatMap((block, index) =>
      block ? [] : [`Certificate ${index + 1} of ${path} is damaged.`],
    );
    return { path, certificates: blocks.filter((block) => block !== null), problems };
  }
  const der = toCertificate(content);
  const advice =
    /\.p7[bc]$/i.test(path) || text.includes("BEGIN PKCS7")
      ? " Convert it with: openssl pkcs7 -print_certs"
      : "";
  return {
    path,
    certificates: der ? [der] : [],
    problems: der ? [] : [`${path} holds no PEM or DER certificate.${advice}`],
  };
}

function toCertificate(der: Buffer): X509Certificate | null {
  return tryOrNull(() => new X509Certificate(der));
}

/** The common name in a subject or issuer, or all of it if it has none. */
export function commonName(distinguishedName: string | undefined = ""): string {
  return /^CN=(.*)$/m.exec(distinguishedName)?.[1] ?? distinguishedName.replaceAll("\n", ", ");
}

/** The day on which it expired, or null if it has not. */
export function expiredOn(certificate: X509Certificate): string | null {
  const end = new Date(certificate.validTo);
  return end.getTime() < Date.now() ? end.toISOString().slice(0, 10) : null;
}

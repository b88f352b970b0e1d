import { X509Certificate } from "node:crypto";
import { readdirSync, readFileSync, statSync } from "node:fs";
import { join } from "node:path";
import { errorMessage } from "../core/user-error.ts";

const PEM_BLOCK = /-----BEGIN (?:TRUSTED |X509 )?CERTIFICATE-----([^-]*)(?:-----END)?/g;

export interface CertificateFile {
  path: string;
  certificates: X509Certificate[];
  /** One line for each thing in it that could not be read. */
  faults: string[];
}

/** Reads a file, or every file of a folder: PEM as any editor saves it, or DER. */
export function readCertificates(path: string): CertificateFile[] {
  try {
    if (!statSync(path).isDirectory()) return [parse(path, readFileSync(path))];
    // Kubernetes keeps a second copy of a mounted Secret under names that start with dots.
    const names = readdirSync(path).filter((name) => !name.startsWith("."));
    const files = names.sort().map((name) => join(path, name));
    return files
      .filter((file) => !statSync(file, { throwIfNoEntry: false })?.isDirectory())
      .flatMap(readCertificates);
  } catch (error) {
    return [{ path, certificates: [], faults: [`${path} cannot be read (${errorMessage(error)}).`] }];
  }
}

function parse(path: string, content: Buffer): CertificateFile {
  // Dropping NULs turns UTF-16 into the ASCII that PEM is.
  const text = content.toString("latin1").replaceAll("\0", "");
  const blocks = [...text.matchAll(PEM_BLOCK)].map(([, body = ""]) =>
    toCertificate(Buffer.from(body, "base64")),
  );
  if (blocks.length > 0) {
    const faults = blocks.flatMap((block, index) =>
      block ? [] : [`Certificate ${index + 1} of ${path} is damaged.`],
    );
    return { path, certificates: blocks.filter((block) => block !== null), faults };
  }
  const der = toCertificate(content);
  const advice =
    /\.p7[bc]$/i.test(path) || text.includes("BEGIN PKCS7")
      ? " Convert it with: openssl pkcs7 -print_certs"
      : "";
  return {
    path,
    certificates: der ? [der] : [],
    faults: der ? [] : [`${path} holds no PEM or DER certificate.${advice}`],
  };
}

function toCertificate(der: Buffer): X509Certificate | null {
  try {
    return new X509Certificate(der);
  } catch {
    return null;
  }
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

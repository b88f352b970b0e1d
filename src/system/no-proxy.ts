import { BlockList, isIP } from "node:net";
import { domainToASCII } from "node:url";

/** Go never sends these to a proxy, so nothing else may. */
const LOOPBACK = ["localhost", "127.0.0.1", "127.0.0.0/8", "::1"];

interface Entry {
  /** A domain without a leading dot, an address, or a CIDR range. */
  host: string;
  port: string | undefined;
  /** Null for a domain. */
  addresses: BlockList | null;
}

/** NO_PROXY, read one way for everyone. `c.test`, `.c.test` and `*.c.test` all mean that domain and all below it. */
export class NoProxy {
  readonly warnings: string[] = [];
  readonly #everything: boolean;
  readonly #entries: Entry[];

  constructor(text: string) {
    const words = text
      .toLowerCase()
      .split(/[\s,;"']+/)
      .filter(Boolean);
    this.#everything = words.includes("*");
    this.#entries = [...new Set([...words, ...LOOPBACK])].flatMap((word) => {
      const entry = parseEntry(word);
      if (!entry && word !== "*")
        this.warnings.push(`NO_PROXY has "${word}", which is not a domain, an address or a CIDR range.`);
      return entry ?? [];
    });
  }

  exempts(url: URL): boolean {
    const host = url.hostname.replace(/^\[|\]$/g, "");
    const port = url.port || (url.protocol === "https:" ? "443" : "80");
    const matches = (entry: Entry): boolean =>
      isIP(host)
        ? entry.addresses?.check(host, familyOf(host)) === true
        : `.${host}`.endsWith(`.${entry.host}`);
    return this.#everything || this.#entries.some((entry) => (entry.port ?? port) === port && matches(entry));
  }

  /** The same list in the spelling that the most programs read alike. */
  toString(): string {
    if (this.#everything) return "*";
    const words = this.#entries.flatMap((entry) =>
      entry.addresses ? [spell(entry)] : [spell(entry), `.${spell(entry)}`],
    );
    return [...new Set(words)].join(",");
  }

  /** The entries with a port, which curl and so git ignore, as hosts for git's `http.<url>.proxy`. */
  hostsWithPort(): string[] {
    return this.#entries
      .filter(({ port }) => port !== undefined)
      .flatMap((entry) =>
        entry.addresses ? [spell(entry)] : [spell(entry), `*.${spell(entry)}`, `*.*.${spell(entry)}`],
      );
  }
}

function parseEntry(word: string): Entry | null {
  const bare = word.replace(/^https?:\/\/|\/$/g, "");
  const [, withoutPort = bare, port] = isIP(bare) ? [] : (/^(.+):(\d+)$/.exec(bare) ?? []);
  const host = withoutPort.replace(/^\[|\]$/g, "");
  const [address = "", bits] = host.split("/");
  if (!isIP(address)) {
    const domain = host.replace(/^\*?\.?/, "");
    const ascii = /^[^*/]+$/.test(domain) && !/^[\d.]+$/.test(domain) ? domainToASCII(domain) : "";
    return ascii ? { host: ascii, port, addresses: null } : null;
  }
  const width = isIP(address) === 4 ? 32 : 128;
  if (bits !== undefined && !(/^\d+$/.test(bits) && Number(bits) <= width)) return null;
  const addresses = new BlockList();
  addresses.addSubnet(address, Number(bits ?? width), familyOf(address));
  return { host, port, addresses };
}

function spell({ host, port }: Entry): string {
  if (port === undefined) return host;
  return isIP(host) === 6 ? `[${host}]:${port}` : `${host}:${port}`;
}

function familyOf(address: string): "ipv4" | "ipv6" {
  return isIP(address) === 4 ? "ipv4" : "ipv6";
}

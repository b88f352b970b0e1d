import { UserError } from "../core/user-error.ts";
import { NoProxy } from "./no-proxy.ts";

type Environment = Record<string, string | undefined>;

const PROXY_SCHEMES = /^(https?|socks(4a?|5h?)?|pac\+(https?|file|data)):$/;
/** What both Go and curl can use. */
const CHILD_SCHEMES = /^(https?|socks5h?):$/;
const VARIABLES = ["http_proxy", "https_proxy", "all_proxy", "no_proxy"];

/** The one decision on which way a connection goes. Children are given the same in their own terms. */
export class Proxies {
  readonly warnings: string[];
  readonly #http: URL | null;
  readonly #https: URL | null;
  readonly #noProxy: NoProxy;

  constructor(env: Environment) {
    const all = proxyIn(env, "all_proxy");
    this.#http = proxyIn(env, "http_proxy") ?? all;
    this.#https = proxyIn(env, "https_proxy") ?? all;
    this.#noProxy = new NoProxy(read(env, "no_proxy"));
    const used = [this.#http, this.#https].filter((proxy) => proxy !== null);
    const beyondChildren = new Set(
      used.filter(({ protocol }) => !CHILD_SCHEMES.test(protocol)).map(describeProxy),
    );
    this.warnings = [
      ...VARIABLES.filter(
        (name) => env[name] && env[name.toUpperCase()] && env[name] !== env[name.toUpperCase()],
      ).map((name) => `${name} and ${name.toUpperCase()} differ. ${name} is used.`),
      ...(used.length > 0 ? this.#noProxy.warnings : []),
      ...[...beyondChildren].map(
        (proxy) =>
          `Terraform and its providers cannot use ${proxy}, and will connect directly. They need an http, https or socks5 proxy.`,
      ),
    ];
  }

  /** The proxy for a URL, or null to go direct. */
  routeFor(url: URL): URL | null {
    const proxy = url.protocol === "https:" ? this.#https : this.#http;
    return proxy && !this.#noProxy.exempts(url) ? proxy : null;
  }

  describe(): string {
    const route = (proxy: URL | null): string => (proxy ? `through ${describeProxy(proxy)}` : "direct");
    const routes = `https ${route(this.#https)}, http ${route(this.#http)}`;
    return this.#http || this.#https ? `${routes}, except to ${this.#noProxy}` : routes;
  }

  /** `env` with its proxy variables rewritten, in both spellings, so that every program reads them as we do. */
  applyTo(env: Record<string, string>): Record<string, string> {
    const forChild = (proxy: URL | null): string | undefined =>
      proxy && CHILD_SCHEMES.test(proxy.protocol) ? proxy.href.replace(/\/$/, "") : undefined;
    const values = {
      http_proxy: forChild(this.#http),
      https_proxy: forChild(this.#https),
      no_proxy: this.#noProxy.toString(),
    };
    const rewritten = Object.entries(values).flatMap(([name, value]) =>
      value === undefined
        ? []
        : [
            [name, value],
            [name.toUpperCase(), value],
          ],
    );
    const others = Object.entries(env).filter(([name]) => !VARIABLES.includes(name.toLowerCase()));
    return Object.fromEntries([...others, ...rewritten]);
  }

  /** The git settings that make up for what curl cannot read in NO_PROXY. */
  gitConfig(): [key: string, value: string][] {
    return this.#noProxy
      .hostsWithPort()
      .flatMap((host) =>
        ["http", "https"].map((scheme): [string, string] => [`http.${scheme}://${host}.proxy`, ""]),
      );
  }
}

/** Without its credentials. */
export function describeProxy(proxy: URL): string {
  return proxy.protocol.startsWith("pac+") ? "the PAC file" : `${proxy.protocol}//${proxy.host}`;
}

function read(env: Environment, name: string): string {
  return env[name]?.trim() || env[name.toUpperCase()]?.trim() || "";
}

function proxyIn(env: Environment, name: string): URL | null {
  const text = read(env, name);
  if (text === "") return null;
  const full = /^(pac\+|\w+:\/\/)/.test(text) ? text : `http://${text}`;
  const url = URL.canParse(full) ? new URL(full) : null;
  // An unencoded / ? or # in a password still parses, but as a path, with the user for a host.
  const isWhole =
    url?.protocol.startsWith("pac+") || !`${url?.pathname}${url?.search}${url?.hash}`.includes("@");
  if (
    url &&
    isWhole &&
    PROXY_SCHEMES.test(url.protocol) &&
    !/%(?![\da-f]{2})/i.test(url.username + url.password)
  )
    return url;
  throw new UserError(
    `${name.toUpperCase()} is not a proxy's URL. Write it as http://user:password@host:port, with special characters in the password percent-encoded.`,
  );
}

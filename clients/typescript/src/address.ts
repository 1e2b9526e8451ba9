import { InvalidError } from "./errors.js";

export interface Host {
  /** A name or an IP address, with no brackets. */
  name: string;
  port: number;
  /** As a URL spells it. */
  authority: string;
}

export interface Address {
  hosts: Host[];
  /** What follows the hosts and a slash. */
  path: string;
  secure: boolean;
  /** The URL asks for HTTP, even where RESP could be used. */
  http: boolean;
}

export const DEFAULT_URL = "tupled://127.0.0.1:8875";

const DEFAULT_PORTS = new Map([
  ["tupled", 8875],
  ["tupleds", 8875],
  ["http", 80],
  ["https", 443],
]);

export function parseAddress(url: string): Address {
  // Such a URL is not quoted, because it probably holds a secret.
  if (/[@?]/.test(url)) throw new InvalidError("a URL takes no login or query; pass a token as the option `token`");
  const refuse = (fault: string): never => {
    throw new InvalidError(`the URL ${JSON.stringify(url)} ${fault}; write one like ${DEFAULT_URL}/main`);
  };
  const [, scheme = "", authorities = "", path = ""] = /^([a-z]+):\/\/([^/]*)(?:\/(.*))?$/.exec(url) ?? [];
  const defaultPort = DEFAULT_PORTS.get(scheme) ?? refuse("must start with tupled://, tupleds://, http:// or https://");
  const hosts = authorities.split(",").map((text): Host => {
    const [, name, digits] = /^(\[[\da-fA-F:.]+\]|[\w.-]+)(?::(\d+))?$/.exec(text) ?? [];
    const port = digits === undefined ? defaultPort : Number(digits);
    if (name === undefined || port < 1 || port > 65535) return refuse("has a bad host or port");
    return { name: name.replace(/^\[|\]$/g, ""), port, authority: `${name}:${port}` };
  });
  return { hosts, path, secure: scheme.endsWith("s"), http: scheme.startsWith("http") };
}

/** Where on a host the space is. */
export interface Location {
  /** Where a web proxy serves tupled, such as `/queue`. It is empty at the root. */
  prefix: string;
  /** Undefined if nothing names it. */
  space: string | undefined;
}

/**
 * What the path can mean, likeliest first. Behind a web proxy its last part is the space, or else the end of the
 * prefix, and only the server can tell which. `space` is the option of that name.
 */
export function locations({ path, http }: Address, space: string | undefined): Location[] {
  const trimmed = path.replace(/\/$/, "");
  if (!http || trimmed === "") return [{ prefix: "", space: space ?? (trimmed || undefined) }];
  const whole = { prefix: `/${trimmed}`, space };
  const last = whole.prefix.lastIndexOf("/");
  const split = { prefix: whole.prefix.slice(0, last), space: space ?? whole.prefix.slice(last + 1) };
  return space !== undefined || path.endsWith("/") ? [whole, split] : [split, whole];
}

export function checkSpaceName(name: string): string {
  if (/^[\w-]{1,64}$/.test(name)) return name;
  throw new InvalidError(`${JSON.stringify(name)} is not a space name; use 1 to 64 of A-Z, a-z, 0-9, _ and -`);
}

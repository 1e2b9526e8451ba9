import { readFileSync } from "node:fs";
import { hostname } from "node:os";
import { type Address, DEFAULT_URL } from "./address.js";
import { connectWith } from "./connect.js";
import type { Identity } from "./entry.js";
import { InvalidError } from "./errors.js";
import { HttpTransport } from "./http.js";
import type { ConnectOptions } from "./options.js";
import { SocketTransport } from "./sockets.js";
import type { Space } from "./space.js";
import type { Transport } from "./transport.js";

export * from "./api.js";

export async function connect(url?: string | URL, options: ConnectOptions = {}): Promise<Space> {
  const { TUPLED_URL, TUPLED_TOKEN, TUPLED_AS, TUPLED_CA } = process.env;
  const { identity = parseIdentity(TUPLED_AS), ca } = options;
  const transport = ({ http, secure }: Address, prefix: string, token: string | undefined): Transport => {
    if (ca !== undefined && (http || !secure)) {
      throw new InvalidError("the option ca needs a tupleds:// URL; for https://, set NODE_EXTRA_CA_CERTS");
    }
    if (TUPLED_CA && token && !secure) {
      throw new InvalidError(
        "TUPLED_CA is set, but this URL would send the token in clear; start it with tupleds://, or unset TUPLED_CA",
      );
    }
    if (http) return new HttpTransport(secure, prefix, token);
    return new SocketTransport({ secure, token, ca: ca ?? (secure && TUPLED_CA ? readCa(TUPLED_CA) : undefined) });
  };
  const platform = { transport, instance: `${hostname()}:${process.pid}` };
  const settings = { ...options, identity, token: options.token ?? TUPLED_TOKEN };
  return connectWith(platform, url ?? (TUPLED_URL || DEFAULT_URL), settings);
}

function parseIdentity(text: string | undefined): Identity | undefined {
  try {
    return text ? JSON.parse(text) : undefined;
  } catch (cause) {
    throw new InvalidError('TUPLED_AS is not JSON; write it like {"app":"viewer","device":"front"}', { cause });
  }
}

function readCa(path: string): string {
  try {
    return readFileSync(path, "utf8");
  } catch (cause) {
    throw new InvalidError(`TUPLED_CA names ${path}, which cannot be read; name a PEM file`, { cause });
  }
}

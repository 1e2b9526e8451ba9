import { type Address, checkSpaceName, type Location, locations, parseAddress } from "./address.js";
import { milliseconds } from "./duration.js";
import { InvalidError, NoPermError, NotFoundError, unless } from "./errors.js";
import type { ConnectOptions } from "./options.js";
import { Session } from "./session.js";
import { Space } from "./space.js";
import type { Transport } from "./transport.js";

const DEFAULT_TIMEOUT = "10s";
const OPTIONS = ["space", "token", "identity", "ca", "timeout", "signal"];

/** What differs between Node.js and browsers. */
export interface Platform {
  transport(address: Address, prefix: string, token: string | undefined): Transport;
  /** Tells this program from others, as the holder of a claim. */
  instance: string;
}

export async function connectWith(platform: Platform, url: string | URL, options: ConnectOptions): Promise<Space> {
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new InvalidError(`connect has no option "${unknown}"; its options are ${OPTIONS.join(", ")}`);
  const address = parseAddress(String(url));
  const timeout = milliseconds(options.timeout ?? DEFAULT_TIMEOUT, "timeout");
  const token = options.token?.trim() || undefined;
  const caller = { identity: options.identity, token, instance: platform.instance };

  async function open({ prefix, space }: Location): Promise<Space> {
    const name = checkSpaceName(space ?? "main");
    const transport = platform.transport(address, prefix, token);
    const session = new Session({ transport, hosts: address.hosts, preferred: 0, timeout, unlooked: 0 }, name, caller);
    try {
      // Shows a wrong address, token or identity now. A token that may not read is still a good token.
      const probe = session.request("read", { type: "tupled.probe", pattern: {} }, { wait: 0, signal: options.signal });
      await unless(NoPermError, probe);
    } catch (error) {
      await session.close();
      throw error;
    }
    return new Space(session, space !== undefined);
  }

  const refusals: unknown[] = [];
  for (const location of locations(address, options.space)) {
    try {
      return await open(location);
    } catch (error) {
      if (!(error instanceof InvalidError || error instanceof NotFoundError)) throw error;
      refusals.push(error);
    }
  }
  throw refusals[0];
}

import { type Address, checkSpaceName, parseAddress } from "./address.js";
import { milliseconds } from "./duration.js";
import { InvalidError, NoPermError, unless } from "./errors.js";
import type { ConnectOptions } from "./options.js";
import { Session } from "./session.js";
import { Space } from "./space.js";
import type { Transport } from "./transport.js";

const DEFAULT_TIMEOUT = "10s";
const OPTIONS = ["space", "token", "identity", "ca", "timeout", "signal"];

export async function connectWith(
  makeTransport: (address: Address) => Transport,
  url: string | URL,
  options: ConnectOptions,
): Promise<Space> {
  const unknown = Object.keys(options).find((name) => !OPTIONS.includes(name));
  if (unknown) throw new InvalidError(`connect has no option "${unknown}"; its options are ${OPTIONS.join(", ")}`);
  const address = parseAddress(String(url));
  const name = checkSpaceName(options.space ?? address.space);
  const timeout = milliseconds(options.timeout ?? DEFAULT_TIMEOUT, "timeout");
  const route = { transport: makeTransport(address), hosts: address.hosts, preferred: 0, timeout };
  const session = new Session(route, name, options.identity);
  try {
    // Shows a wrong address, token or identity now. A token that may not read is still a good token.
    const probe = session.request("read", { type: "tupled.probe", pattern: {} }, { wait: 0, signal: options.signal });
    await unless(NoPermError, probe);
  } catch (error) {
    await session.close();
    throw error;
  }
  return new Space(session);
}

import { DEFAULT_URL } from "./address.js";
import { connectWith } from "./connect.js";
import { HttpTransport } from "./http.js";
import type { ConnectOptions } from "./options.js";
import type { Space } from "./space.js";

export * from "./api.js";

/**
 * Connects to a space, such as `tupled://host:8875/main`. Separate several hosts with commas, and use `tupleds://`
 * for TLS. In Node.js, the URL, token and identity default to `TUPLED_URL`, `TUPLED_TOKEN` and `TUPLED_AS`.
 */
export function connect(url: string | URL = DEFAULT_URL, options: ConnectOptions = {}): Promise<Space> {
  return connectWith(({ secure }) => new HttpTransport(secure, options.token || undefined), url, options);
}

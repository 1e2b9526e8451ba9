import { DEFAULT_URL } from "./address.js";
import { connectWith, type Platform } from "./connect.js";
import { HttpTransport } from "./http.js";
import type { ConnectOptions } from "./options.js";
import { randomName } from "./slots.js";
import type { Space } from "./space.js";

export * from "./api.js";

let instance: string | undefined;

const BROWSER: Platform = {
  transport: ({ secure }, prefix, token) => new HttpTransport(secure, prefix, token),
  // A page can learn neither its machine's name nor its process.
  get instance() {
    instance ??= `${globalThis.location?.hostname ?? "page"}:${randomName().slice(0, 6)}`;
    return instance;
  },
};

/**
 * Connects to a space, such as `tupled://host:8875/main`. Separate several hosts with commas, and use `tupleds://`
 * for TLS. In Node.js, the URL, token and identity default to `TUPLED_URL`, `TUPLED_TOKEN` and `TUPLED_AS`.
 */
export function connect(url: string | URL = DEFAULT_URL, options: ConnectOptions = {}): Promise<Space> {
  return connectWith(BROWSER, url, options);
}

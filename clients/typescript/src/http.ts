// HTTP through `fetch`, for browsers and for servers behind a web proxy.

import type { Host } from "./address.js";
import { errorFromCode, InvalidError, LimitError, NoAuthError, type TupledError } from "./errors.js";
import { park } from "./parking.js";
import { type Request, toObject, type Varying } from "./request.js";
import { type Answer, type Line, OPEN_TIMEOUT, type Transport, type Use } from "./transport.js";
import { WebSockets } from "./websockets.js";

export class HttpTransport implements Transport {
  readonly pipelines = false;
  readonly #scheme: string;
  readonly #prefix: string;
  readonly #headers: Record<string, string> = { "content-type": "application/json" };
  /** A failed `fetch` does not say whether it was sent, so a host is greeted before it is trusted with a request. */
  readonly #greetings = new Map<string, Promise<void>>();
  readonly #heardAt = new Map<string, number>();
  readonly #webSockets: WebSockets;

  constructor(secure: boolean, prefix: string, token: string | undefined) {
    this.#scheme = secure ? "https" : "http";
    this.#prefix = prefix;
    this.#webSockets = new WebSockets(token);
    if (token === undefined) return;
    if (!/^[!-~]+$/.test(token)) throw new NoAuthError("the token has a space or a character that no token has");
    this.#headers.authorization = `Bearer ${token}`;
  }

  async open(host: Host, use: Use): Promise<Line> {
    const origin = `${this.#scheme}://${host.authority}`;
    const greeting = this.#greetings.get(origin) ?? this.#greet(origin);
    this.#greetings.set(origin, greeting);
    await greeting;
    const leave = use === "wait" ? await park(origin) : undefined;
    if (leave === null) return this.#webSockets.open(`${origin.replace("http", "ws")}${this.#prefix}/v1/resp`);
    const hangUp = new AbortController();
    const heardAt = this.#heardAt;
    const release = (): void => {
      hangUp.abort();
      leave?.();
    };
    return {
      get heardAt() {
        return use === "quick" ? (heardAt.get(origin) ?? 0) : 0;
      },
      send: async (request, varying) => {
        const answer = await this.#post(origin, request, varying, hangUp.signal);
        if (answer.kind !== "broken") heardAt.set(origin, performance.now());
        else if (!hangUp.signal.aborted) this.#greetings.delete(origin);
        return answer;
      },
      release,
      drop: () => {
        this.#greetings.delete(origin);
        release();
      },
    };
  }

  /** The other connections belong to `fetch`. */
  close(): void {
    this.#webSockets.close();
  }

  async #greet(origin: string): Promise<void> {
    const answer = await this.#fetch(`${origin}${this.#prefix}/v1/whoami`, {
      signal: AbortSignal.timeout(OPEN_TIMEOUT),
    });
    if (answer.kind === "reply") return;
    this.#greetings.delete(origin);
    if (answer.kind === "refusal") throw answer.error;
    if (!("location" in globalThis)) throw answer.cause;
    // A browser does not tell a page whether the server is down or has refused its origin.
    throw new Error(`is it running, with --allow-origin ${location.origin}?`, { cause: answer.cause });
  }

  #post(origin: string, { op, space, values }: Request, varying: Varying, signal: AbortSignal): Promise<Answer> {
    if (op === "spaces") return this.#fetch(`${origin}${this.#prefix}/v1/spaces`, { signal });
    return this.#fetch(`${origin}${this.#prefix}/v1/spaces/${space}/${op}`, {
      method: "POST",
      body: toObject(values, varying),
      signal,
    });
  }

  async #fetch(url: string, init: RequestInit): Promise<Answer> {
    try {
      const response = await fetch(url, { ...init, headers: this.#headers, cache: "no-store" });
      const text = await response.text();
      if (response.status === 204) return { kind: "reply", text: null };
      if (response.ok && response.headers.get("content-type")?.includes("json")) return { kind: "reply", text };
      const error = readRefusal(text) ?? foreignRefusal(url, response.status);
      return error ? { kind: "refusal", error } : { kind: "broken", cause: new Error(`HTTP ${response.status}`) };
    } catch (cause) {
      return { kind: "broken", cause };
    }
  }
}

function readRefusal(text: string): TupledError | undefined {
  try {
    const { code, message } = JSON.parse(text).error;
    return typeof code === "string" && typeof message === "string" ? errorFromCode(code, message) : undefined;
  } catch {
    return undefined;
  }
}

/** For a reply from a proxy or another kind of server. One that may pass, such as a bad gateway, gives no error. */
function foreignRefusal(url: string, status: number): TupledError | undefined {
  if (status >= 500 || status === 408 || status === 429) return undefined;
  if (status === 413) return new LimitError("a proxy refused the request as too large");
  return new InvalidError(`${url} gave HTTP ${status} and no tupled reply; check the URL`);
}

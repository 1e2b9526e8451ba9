import { onAbort, pause } from "./abort.js";
import { type Duration, milliseconds } from "./duration.js";
import { isPassing } from "./errors.js";
import type { Session } from "./session.js";

const DEFAULT_LEASE = "30s";
const RETRY_AFTER = 250;

/** Keeps a claim or a transaction renewed until it ends. */
export class Lease {
  readonly #session: Session;
  readonly #token: string;
  readonly #ended = new AbortController();
  readonly #lost = new AbortController();
  #length: number;
  #rescheduled = new AbortController();
  /** Requests in flight that would end the lease, and so could make a renewal fail. */
  #ending: Promise<unknown> = Promise.resolve();

  constructor(session: Session, token: string, length: Duration | undefined, renews: boolean) {
    this.#session = session;
    this.#token = token;
    this.#length = milliseconds(length ?? DEFAULT_LEASE, "lease");
    if (renews) void this.#keepRenewed();
  }

  /** Aborts if the lease ends against the holder's will. */
  get lost(): AbortSignal {
    return this.#lost.signal;
  }

  get isOver(): boolean {
    return this.#ended.signal.aborted;
  }

  /** Notes that the holder has renewed it for another length of time. */
  resize(length: Duration): void {
    this.#length = milliseconds(length, "lease");
    this.#rescheduled.abort();
  }

  /** Ends the lease if the request succeeds. Until then it is still renewed. */
  async endWith<T>(request: Promise<T>): Promise<T> {
    this.#ending = Promise.allSettled([this.#ending, request]);
    const result = await request;
    if (result !== null) this.end();
    return result;
  }

  end(): void {
    this.#ended.abort();
    this.#rescheduled.abort();
  }

  lose(reason: unknown): void {
    if (this.isOver) return;
    this.end();
    this.#lost.abort(reason);
  }

  async #keepRenewed(): Promise<void> {
    const session = this.#session;
    const forget = onAbort(session.closing, () => this.lose(session.closing.reason));
    session.leases.set(this.#token, this);
    for (let failed = false; !this.isOver; ) {
      this.#rescheduled = new AbortController();
      await pause(Math.min(this.#length / 3, failed ? RETRY_AFTER : Infinity), this.#rescheduled.signal);
      if (this.#rescheduled.signal.aborted) continue;
      try {
        await session.request("renew", { claim: this.#token }, { signal: this.#ended.signal });
        failed = false;
      } catch (error) {
        // A claim outlasts a server that is down, so only the server can say that it is lost.
        failed = true;
        if (isPassing(error)) continue;
        await this.#ending;
        this.lose(error);
      }
    }
    session.leases.delete(this.#token);
    forget();
  }
}

import { onAbort, pause } from "./abort.js";
import { type Duration, milliseconds } from "./duration.js";
import { isPassing, LostError } from "./errors.js";
import type { Session } from "./session.js";

const DEFAULT_LEASE = "30s";
const RETRY_AFTER = 250;
/** Between renewals, so that the holder of a long lease still hears that its entry was deleted. */
const LONGEST_GAP = 10_000;

/** Keeps a claim or a transaction renewed until it ends. */
export class Lease {
  readonly #session: Session;
  readonly #token: string;
  readonly #ended = new AbortController();
  readonly #lost = new AbortController();
  readonly #renews: boolean;
  #length: number;
  #grantedAt = performance.now();
  /** Work that never looks at `lost` goes on through an outage, and its ack may yet succeed. */
  #isWatched = false;
  #rescheduled = new AbortController();
  /** Requests in flight that would end the lease, and so could make a renewal fail. */
  #ending: Promise<unknown> = Promise.resolve();

  constructor(session: Session, token: string, length: Duration | undefined, renews: boolean) {
    this.#session = session;
    this.#token = token;
    this.#length = milliseconds(length ?? DEFAULT_LEASE, "lease");
    this.#renews = renews;
    if (renews) void this.#keepRenewed();
  }

  /** Aborts if the lease ends against the holder's will, or may have, since no renewal has got through. */
  get lost(): AbortSignal {
    this.#isWatched = true;
    this.#warnIfOverdue();
    return this.#lost.signal;
  }

  /** For the end of the work, which may have stopped short if it was told to. */
  throwIfLost(): void {
    this.#lost.signal.throwIfAborted();
  }

  get isOver(): boolean {
    return this.#ended.signal.aborted;
  }

  /** Notes that the holder has renewed it for another length of time. */
  resize(length: Duration): void {
    this.#length = milliseconds(length, "lease");
    this.#grantedAt = performance.now();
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

  #timeLeft(): number {
    return this.#grantedAt + this.#length - performance.now();
  }

  #warnIfOverdue(): void {
    if (!this.#renews || !this.#isWatched || this.isOver || this.#timeLeft() > 0) return;
    this.#lost.abort(new LostError("no renewal has reached the server for a whole lease, so it may have lapsed"));
  }

  async #renew(): Promise<void> {
    const askedAt = performance.now();
    const answered = new AbortController();
    const watch = async (): Promise<void> => {
      while (!answered.signal.aborted && this.#timeLeft() > 0) await pause(this.#timeLeft(), answered.signal);
      this.#warnIfOverdue();
    };
    void watch();
    try {
      await this.#session.request("renew", { claim: this.#token }, { signal: this.#ended.signal });
      this.#grantedAt = Math.max(this.#grantedAt, askedAt);
    } finally {
      answered.abort();
    }
  }

  async #keepRenewed(): Promise<void> {
    const session = this.#session;
    const forget = onAbort(session.closing, () => this.lose(session.closing.reason));
    session.leases.set(this.#token, this);
    for (let failed = false; !this.isOver; ) {
      this.#rescheduled = new AbortController();
      await pause(Math.min(this.#length / 3, failed ? RETRY_AFTER : LONGEST_GAP), this.#rescheduled.signal);
      if (this.#rescheduled.signal.aborted) continue;
      try {
        await this.#renew();
        failed = false;
      } catch (error) {
        // A claim outlasts a server that is down, so renewal goes on until the server refuses it.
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
